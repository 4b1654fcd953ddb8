package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// stalling opens a stream without output. The channel closes when the gateway hangs up.
func stalling() (http.HandlerFunc, <-chan struct{}) {
	closed := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		defer close(closed)
		silentAfter(": waiting\n\n", roleEvent)(w, r)
	}, closed
}

func awaitHangUp(t *testing.T, closed <-chan struct{}) {
	t.Helper()
	select {
	case <-closed:
	case <-time.After(testenv.Patience):
		t.Fatal("the abandoned attempt's connection stayed open")
	}
}

func TestFirstTokenTimeoutFailsOverWhenNoRealOutputComes(t *testing.T) {
	t.Parallel()
	stall, closed := stalling()
	g, _ := startFleet(t, fmt.Sprint(aThenBCD, ", first_token_timeout: ", delay), stall, neverAnswering, emitting(wholeStream), neverAnswering)
	r := g.chat(streamChat).want(t, 200)
	wantEqual(t, "body", r.body, wholeStream)
	record := g.wantTrail(t, r, "a:upstream_timeout b:upstream_timeout c:ok")
	wantBetween(t, "failed_attempts", record.Phases["failed_attempts"].MS, 2*delayMS-slackMS, 3*delayMS)
	wantPhasesAddUp(t, record)
	awaitHangUp(t, closed)
}

func TestFirstTokenTimeoutOnTheLastTargetIs504(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]string{"alone": onlyA, "after another": aThenB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, route+", first_token_timeout: 200ms", silentAfter(roleEvent), silentAfter(roleEvent))
			g.chat(streamChat).wantError(t, 504, "upstream_timeout")
		})
	}
}

func TestFirstOutputEndsTheTimeoutAndTheHedge(t *testing.T) {
	t.Parallel()
	g, _ := startFleet(t, fmt.Sprint(aThenB, ", first_token_timeout: ", delay, ", hedge_after: ", delay*2/3), func(w http.ResponseWriter, r *http.Request) {
		emit(w, deltaEvent("reasoning_content", "Hmm"))
		answeringAfter(delay*3/2, emitting(wholeStream))(w, r)
	}, emitting(wholeStream))
	g.wantTrail(t, g.chat(streamChat).want(t, 200), "a:ok")
}

func TestAPlainRequestIsNeitherTimedOutNorHedged(t *testing.T) {
	t.Parallel()
	g, _ := startFleet(t, aThenB+", first_token_timeout: 100ms, hedge_after: 50ms", answeringAfter(delay/2, answerChat), answerChat)
	g.wantTrail(t, g.chat(plainChat).want(t, 200), "a:ok")
}

func TestHeadersWaitForOutputOnlyWhileFailoverIsPossible(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		route     string
		low, high float64
	}{"no fallback": {onlyA, 0, 5}, "a fallback": {aThenB, 10, 15}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pieces := newFeed(roleEvent)
			g, _ := startFleet(t, c.route, pieces.serve, emitting(wholeStream))
			start := time.Now()
			s := g.open(t, streamChat)
			wantBetween(t, "seconds until the headers", time.Since(start).Seconds(), c.low, c.high)
			s.expect(t, roleEvent)
			pieces <- textEvent("Late") + finishEvent + doneEvent
			close(pieces)
			g.wantTrail(t, s.rest().want(t, 200), "a:ok")
		})
	}
}

func TestAHedgeThatAnswersFirstServesAndTheOtherIsCancelled(t *testing.T) {
	t.Parallel()
	collector := testenv.StartCollector(t)
	stall, closed := stalling()
	pieces := newFeed(textEvent("Hedged"))
	config := fleetConfig(fmt.Sprint(aThenB, ", hedge_after: ", delay), startUpstreams(t, stall, pieces.serve)...)
	g := serve(t, config+fmt.Sprintf("telemetry: {otlp_endpoint: %q}", collector.URL))
	s := g.open(t, streamChat)
	s.expect(t, textEvent("Hedged"))
	awaitHangUp(t, closed)
	pieces <- finishEvent + doneEvent
	close(pieces)
	r := s.rest().want(t, 200)
	wantEqual(t, "served by", r.servedBy(), "b")
	wantDelayOnlyIn(t, g.wantTrail(t, r, "a:cancelled b+hedge:ok"), "failed_attempts", "measured")
	wantEqual(t, "the loser's failures", g.healthOf(t, "a").Failures, 0)
	g.awaitAttempts(t, 1, `upstream="a"`, `kind="first"`, `outcome="cancelled"`)
	g.awaitAttempts(t, 1, `upstream="b"`, `kind="hedge"`, `outcome="ok"`)
	g.Await(t, "the hedge's cost", func() bool { return g.Metrics(t).Sum("hopwatch_hedge_tokens_total") > 0 })
	g.Stop(t)
	wantEqual(t, "attempt spans", attemptSpans(collector), 2)
}

// afterArrivalAt lets the other upstream be reached first, and a moment pass.
func afterArrivalAt(other *upstream, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for len(other.arrivals()) == 0 && r.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		answeringAfter(delay/2, handler)(w, r)
	}
}

func TestTheFirstAttemptCanStillWin(t *testing.T) {
	t.Parallel()
	stall, closed := stalling()
	for name, c := range map[string]struct {
		hedge   http.HandlerFunc
		outcome string
	}{"slow hedge": {stall, "cancelled"}, "failed hedge": {refusing(500), "upstream_error"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startUpstream(t, c.hedge)
			a := startUpstream(t, afterArrivalAt(b, emitting(wholeStream)))
			g := serve(t, fleetConfig(aThenB+", hedge_after: 100ms", a, b))
			r := g.chat(streamChat).want(t, 200)
			wantEqual(t, "body", r.body, wholeStream)
			record := g.recordOf(t, r)
			wantContains(t, "attempts", trail(record), "a:ok", "b+hedge:"+c.outcome)
			wantEqual(t, "upstream", record.Upstream, "a")
			wantBetween(t, "failed_attempts", record.Phases["failed_attempts"].MS, 0, slackMS)
			wantPhasesAddUp(t, record)
			if c.outcome == "cancelled" {
				awaitHangUp(t, closed)
			}
		})
	}
}

func TestAHedgeOutlivesAFirstAttemptThatFails(t *testing.T) {
	t.Parallel()
	b := startUpstream(t, answeringAfter(delay, emitting(wholeStream)))
	a := startUpstream(t, afterArrivalAt(b, refusing(500)))
	g := serve(t, fleetConfig(aThenB+", hedge_after: 100ms", a, b))
	wantPhasesAddUp(t, g.wantTrail(t, g.chat(streamChat).want(t, 200), "a:upstream_error b+hedge:ok"))
}

func TestAHedgeNeedsAnotherTargetAndAnotherAttempt(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]string{"one target": onlyA, "one attempt": aThenB + ", max_attempts: 1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, route+", hedge_after: 50ms", answeringAfter(delay/2, emitting(wholeStream)), emitting(wholeStream))
			g.wantTrail(t, g.chat(streamChat).want(t, 200), "a:ok")
		})
	}
}

func TestLeavingCancelsBothAttempts(t *testing.T) {
	t.Parallel()
	first, firstClosed := stalling()
	second, secondClosed := stalling()
	g, upstreams := startFleet(t, aThenB+", hedge_after: 50ms", first, second)
	conn := g.dial(t).send(t, rawChat(streamChat))
	g.Await(t, "both attempts", func() bool { return len(upstreams[0].arrivals())+len(upstreams[1].arrivals()) == 2 })
	must(t, conn.Close())
	awaitHangUp(t, firstClosed)
	awaitHangUp(t, secondClosed)
	record := g.AwaitRecords(t, 1)[0]
	wantEqual(t, "outcome", record.Outcome, "client_left")
	wantEqual(t, "attempts", len(record.Attempts), 2)
}

func TestHedgesAreCappedAtAShareOfTraffic(t *testing.T) {
	t.Parallel()
	const requests, waves = 20, 3
	slow := answeringAfter(delay/2, emitting(wholeStream))
	g, upstreams := startFleet(t, aThenB+", hedge_after: 50ms", slow, slow)
	for range waves {
		wantEqual(t, "served", countStatus(g.chatAtOnce(requests, streamChat), 200), requests)
	}
	wantBetween(t, "hedges", float64(len(upstreams[1].arrivals())), 6, 5+0.1*requests*waves)
}

func TestAHedgeThatFailsNeitherEndsTheRaceNorStopsIt(t *testing.T) {
	t.Parallel()
	stalled := startUpstream(t, silentAfter(roleEvent))
	lacking := startUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) })
	g := serve(t, fmt.Sprintf(`
upstreams: {stalled: {base_url: %q}, lacking: {base_url: %q}, good: {base_url: %q, api_key: %s}}
models: {chat: {targets: [{upstream: stalled}], fallbacks: [{upstream: lacking}, {upstream: good}], hedge_after: 50ms}}
workloads: {app: {keys: [%s]}}`, stalled.URL, lacking.URL, simURL(t), upstreamKey, callerKey))
	wantEqual(t, "upstream", g.recordOf(t, g.chat(streamChat).want(t, http.StatusOK)).Upstream, "good")
}
