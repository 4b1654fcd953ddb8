package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func needKernelTimestamps(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says when bytes arrived")
	}
}

// stoppedDuring keeps the gateway off the CPU while meanwhile runs.
func (g *gateway) stoppedDuring(t *testing.T, meanwhile func()) {
	t.Helper()
	// The shell sends the signals, as Go does not name them on every system.
	must(t, exec.Command("sh", "-c", fmt.Sprint("kill -STOP ", g.Pid())).Run())
	g.Await(t, "every thread to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", g.Pid()))
		return !slices.ContainsFunc(threads, func(file string) bool {
			stat, _ := os.ReadFile(file)
			return !strings.Contains(string(stat), ") T ")
		})
	})
	meanwhile()
	must(t, exec.Command("sh", "-c", fmt.Sprint("kill -CONT ", g.Pid())).Run())
}

func TestAPauseWhileARequestArrivesIsOurOverhead(t *testing.T) {
	t.Parallel()
	needKernelTimestamps(t)
	for name, reuse := range map[string]bool{"new connection": false, "kept connection": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := setup{url: simURL(t)}.start(t)
			conn := g.dial(t)
			g.recordOf(t, conn.send(t, rawChat(streamChat)).reply().want(t, 200))
			g.stoppedDuring(t, func() {
				if !reuse {
					conn = g.dial(t)
				}
				conn.send(t, rawChat(streamChat))
				time.Sleep(delay)
			})
			wantDelayOnlyIn(t, g.recordOf(t, conn.reply().want(t, 200)), "gateway_overhead", "measured")
		})
	}
}

func TestAPauseWhileTheFirstTokenArrivesIsOurOverhead(t *testing.T) {
	t.Parallel()
	needKernelTimestamps(t)
	for name, c := range map[string]struct {
		before []string
		tokens int
	}{
		"headers first, then quiet":       {[]string{roleEvent}, 1},
		"headers first, then more tokens": {[]string{roleEvent}, 12},
		"headers with it, then quiet":     {nil, 1},
		"headers with it, then more":      {nil, 12},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFeed(c.before...)
			engine := startUpstream(t, f.serve)
			g := setup{url: engine.URL}.start(t)
			conn := g.dial(t).send(t, rawChat(streamChat))
			g.Await(t, "the request to reach the upstream", func() bool { return len(engine.arrivals()) > 0 })
			if c.before != nil {
				conn.awaitBytes(t)
			}
			g.stoppedDuring(t, func() {
				for range c.tokens {
					f <- textEvent("word")
					time.Sleep(delay / time.Duration(c.tokens))
				}
			})
			record := g.recordOf(t, conn.replyEndedAfterText(t, f))
			wantDelayOnlyIn(t, record, "gateway_overhead", "measured")
			wantBetween(t, "relay_delay_ms", record.RelayDelay, delayMS-slackMS, delayMS+slackMS)
		})
	}
}

func (w wire) awaitBytes(t *testing.T) {
	t.Helper()
	_, err := w.reader.Peek(1)
	must(t, err)
}

// replyEndedAfterText ends the feed only once its first word has come through.
func (w wire) replyEndedAfterText(t *testing.T, f feed) reply {
	t.Helper()
	for seen := []byte(nil); !strings.Contains(string(seen), "word"); {
		var err error
		seen, err = w.reader.Peek(len(seen) + 1)
		must(t, err)
	}
	f <- finishEvent + doneEvent
	close(f)
	return w.reply().want(t, 200)
}

func TestASlowReaderIsNotTakenForASlowModel(t *testing.T) {
	t.Parallel()
	const tokens, stall = 256, 3 * delay
	event := textEvent(strings.Repeat("x", 64<<10)) // together, more than the sockets hold
	usage := strings.Replace(usageEvent, `"completion_tokens":7`, fmt.Sprint(`"completion_tokens":`, tokens), 1)
	pieces := append(slices.Repeat([]string{event}, tokens), finishEvent, usage, doneEvent)
	g := setup{url: startUpstream(t, emitting(pieces...)).URL}.start(t)
	s := g.open(t, streamChat)
	time.Sleep(stall)
	record := g.recordOf(t, s.rest().want(t, 200))
	wantBetween(t, "client_stall_ms", record.ClientStall, delayMS, record.Total)
	wantBetween(t, "max_gap_ms", record.MaxGap, 0, record.ClientStall/2)
	wantBetween(t, "tpot_ms over all tokens", record.TPOT*(tokens-1), 0, record.Total-record.ClientStall+slackMS)
}

const trustLoopback = "trusted_proxies: [127.0.0.0/8]"

func TestATrustedProxysRequestStartCountsInAnyUnit(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t), more: trustLoopback}.start(t)
	for _, label := range []string{"", "t="} {
		for _, unit := range []struct {
			format    string
			perSecond float64
		}{{"%.3f", 1}, {"%.0f", 1e3}, {"%.0f", 1e6}} {
			stamp := float64(time.Now().Add(-delay).UnixMicro()) / 1e6 * unit.perSecond
			r := g.chat(streamChat, "X-Request-Start: "+label+fmt.Sprintf(unit.format, stamp)).want(t, 200)
			record := g.recordOf(t, r)
			wantBetween(t, fmt.Sprint("client_to_gateway for ", label, stamp), record.Phases["client_to_gateway"].MS, delayMS-1, delayMS+slackMS)
			wantPhasesAddUp(t, record)
		}
	}
	r := g.chat(streamChat, fmt.Sprint("X-Request-Start: t=", time.Now().Unix()-30)).want(t, 200)
	wantBetween(t, "client_to_gateway for whole seconds", g.recordOf(t, r).Phases["client_to_gateway"].MS, 30_000, 31_000+slackMS)
}

func TestAnImplausibleRequestStartIsIgnored(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t), more: trustLoopback}.start(t)
	now := time.Now().UnixMilli()
	for _, value := range []string{fmt.Sprint(now + 50_000), fmt.Sprint("t=", now-62_000), "t=", "0", "-5", "NaN", "Inf", "1e400", "yesterday"} {
		record := g.recordOf(t, g.chat(streamChat, "X-Request-Start: "+value).want(t, 200))
		wantBetween(t, "client_to_gateway for "+value, record.Phases["client_to_gateway"].MS, 0, slackMS)
	}
}

func TestOnlyATrustedProxyIsBelieved(t *testing.T) {
	t.Parallel()
	const origin = "203.0.113.7"
	for name, c := range map[string]struct {
		config, forwarded string
		tripMS            float64
	}{
		"trusted":         {trustLoopback, origin, delayMS - 1},
		"another network": {config: "trusted_proxies: [10.0.0.0/8]"},
		"nobody":          {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := startUpstream(t, answerChat)
			g := setup{url: engine.URL, more: c.config}.start(t)
			r := g.chat(plainChat, "X-Forwarded-For: "+origin, fmt.Sprint("X-Request-Start: ", time.Now().Add(-delay).UnixMilli()))
			wantBetween(t, "client_to_gateway", g.recordOf(t, r.want(t, 200)).Phases["client_to_gateway"].MS, c.tripMS, c.tripMS+slackMS)
			wantEqual(t, "X-Forwarded-For", engine.last(t).header.Get("X-Forwarded-For"), c.forwarded)
		})
	}
}

func TestTheTimingCommentFollowsTheLastEventOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	const relayed = roleEvent + `data: {"choices":[{"delta":{"content":"Hi"}}]}` + "\n\n" + finishEvent + usageEvent + doneEvent
	request := strings.Replace(streamChat, "{", `{"stream_options":{"include_usage":true},`, 1)
	g := setup{url: startUpstream(t, emitting(relayed)).URL}.start(t)
	wantEqual(t, "the stream, unasked", g.chat(request).want(t, 200).body, relayed)
	wantEqual(t, "the stream, declined", g.chat(request, "x-hopwatch-timing: 0").want(t, 200).body, relayed)

	r := g.chat(request, "x-hopwatch-timing: 1").want(t, 200)
	events, comment, _ := strings.Cut(r.body, ": hopwatch ")
	wantEqual(t, "the stream before the comment", events, relayed)
	object, rest, _ := strings.Cut(comment, "\n")
	wantEqual(t, "the stream after the comment's line", rest, "\n")
	var told testenv.Record
	must(t, json.Unmarshal([]byte(object), &told))
	record := g.recordOf(t, r)
	wantEqual(t, "id", told.ID, record.ID)
	wantEqual(t, "tokens", told.Tokens, reportedTokens)
	wantEqual(t, "ttft_ms", told.TTFT, record.TTFT)
	wantBetween(t, "total_ms", told.Total, told.TTFT, record.Total)
	wantEqual(t, "phases", fmt.Sprint(slices.Sorted(maps.Keys(told.Phases))), fmt.Sprint(slices.Sorted(maps.Keys(record.Phases))))
	wantPhasesAddUp(t, told)
}

func TestAReplyThatIsNotStreamedGetsNoTimingComment(t *testing.T) {
	t.Parallel()
	g := setup{url: startUpstream(t, answerChat).URL}.start(t)
	wantEqual(t, "the reply", g.chat(plainChat, "x-hopwatch-timing: 1").want(t, http.StatusOK).body, chatAnswer)
}
