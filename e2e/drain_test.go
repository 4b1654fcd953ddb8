//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// terminate sends SIGTERM to a gateway with a request in flight, and waits until it is draining.
func (g *gateway) terminate(t *testing.T) {
	t.Helper()
	g.Signal(t, syscall.SIGTERM)
	g.Await(t, "503 from /readyz", func() bool { return g.do(http.MethodGet, "/readyz", "").status == http.StatusServiceUnavailable })
}

func TestADrainRefusesNewWorkAndLetsStreamsFinish(t *testing.T) {
	t.Parallel()
	events, collector := newFeed(roleEvent), testenv.StartCollector(t)
	engine := startUpstream(t, events.serve)
	g := setup{url: engine.URL, more: fmt.Sprintf("telemetry: {otlp_endpoint: %q}", collector.URL)}.start(t)
	s := g.open(t, streamChat)
	g.terminate(t)
	g.chat(plainChat).wantError(t, 503, "shutting_down")
	g.do(http.MethodGet, "/healthz", "").want(t, 200)
	wantEqual(t, "requests relayed", len(engine.arrivals()), 1)

	events.wantLockstep(t, s)
	wantEqual(t, "exit code", g.Wait(t), 0)
	wantEqual(t, "outcome", g.Record(t, s.response.Header.Get("x-hopwatch-request-id")).Outcome, "ok")
	wantEqual(t, "the stream's span was exported", slices.ContainsFunc(collector.Spans(), func(s testenv.Span) bool { return s.Name == "chat chat" }), true)
}

func TestIdleConnectionsDoNotHoldUpADrain(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t)}.start(t)
	g.dial(t)
	g.dial(t).send(t, rawChat(plainChat)).reply().want(t, 200)
	g.Signal(t, syscall.SIGTERM)
	wantEqual(t, "exit code", g.Wait(t), 0)
	wantEqual(t, "records", len(g.Records(t)), 1)
}

func TestPastDrainTimeoutAStreamEndsWithAnErrorAndItsLeaseIsSettled(t *testing.T) {
	t.Parallel()
	config := setup{
		url:      startUpstream(t, silentAfter(textEvent("Hi"))).URL,
		workload: "limits: {concurrency: 1}",
		more:     "drain_timeout: 300ms\n" + patientRedis(testenv.StartRedis(t)),
	}
	g := config.start(t)
	config.url = simURL(t)
	other := config.start(t)
	s := g.open(t, streamChat)
	s.expect(t, textEvent("Hi"))
	other.chat(plainChat).want(t, 429)

	g.Signal(t, syscall.SIGTERM)
	r := s.rest()
	wantContains(t, "the last event", r.body, `data: {"error":{`, "shutting_down")
	wantFreeOf(t, "the stream", r.body, doneEvent)
	wantEqual(t, "exit code", g.Wait(t), 0)
	wantEqual(t, "outcome", g.recordOf(t, r).Outcome, "shutdown")
	other.chat(plainChat).want(t, 200)
}

func TestPastDrainTimeoutAnUnansweredCallGets503(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, silentAfter())
	g := setup{url: engine.URL, more: "drain_timeout: 300ms"}.start(t)
	conn := g.dial(t).send(t, rawChat(plainChat))
	g.Await(t, "the call to reach the upstream", func() bool { return len(engine.arrivals()) == 1 })
	g.Signal(t, syscall.SIGTERM)
	r := conn.reply().wantError(t, 503, "shutting_down")
	wantEqual(t, "exit code", g.Wait(t), 0)
	wantEqual(t, "outcome", g.recordOf(t, r).Outcome, "shutdown")
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	g := setup{url: startUpstream(t, silentAfter(textEvent("Hi"))).URL, more: "drain_timeout: 1h"}.start(t)
	g.open(t, streamChat).expect(t, textEvent("Hi"))
	g.terminate(t)
	g.Signal(t, syscall.SIGTERM)
	if g.Wait(t) == 0 {
		t.Error("the exit code is 0, though a stream was cut")
	}
}
