package routing

import (
	"math"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/benchmarks/traffic"
	"github.com/hopwatch/hopwatch/internal/testenv"
)

// The prefill is long so that the kill finds many requests still waiting for their first token.
func BenchmarkOneOfThreeKilled(b *testing.B) {
	const requests, perSecond, tokens, killAfter = 2000, 400, 20, 2 * time.Second
	for b.Loop() {
		victim, first := startSimProcess(b)
		_, second := startSimProcess(b)
		_, third := startSimProcess(b)
		g := testenv.StartGateway(b, config([]string{first, second, third}, "balance: weighted", ""))
		wait := steady(b.Context(), requests, perSecond, tokens).start(to(b, g.URL))
		time.Sleep(killAfter)
		victim.Kill()
		replies := wait()

		retried := traffic.Count(g.AwaitRecords(b, requests), func(r testenv.Record) bool { return len(r.Attempts) > 1 })
		traffic.Report(b, "failed-over", retried, 1, math.Inf(1))
		traffic.Note(b, "cut-after-text", traffic.Count(replies, reply.cut))
		reportNone(b, "errors-before-text", replies, reply.failedBeforeText)
	}
}

func startSimProcess(b *testing.B) (process *testenv.Process, url string) {
	addr := testenv.FreeAddr(b)
	process = testenv.StartHopwatch(b, testenv.Hopwatch(b, "sim", "--listen", addr, "--slots", "0", "--prefill-base", "300ms", "--early-headers"))
	process.AwaitListening(b, addr)
	return process, "http://" + addr
}
