package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestRetryAfterRestsOneModelOfOneUpstream(t *testing.T) {
	t.Parallel()
	for _, model := range []string{"chat", "gpt-busy"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, aThenB, inTurn(throttling("60"), answerChat), answerChat)
			g.wantTrail(t, g.chat(chatFor(model, 1)).want(t, 200), "a:upstream_error b:ok")
			g.wantTrail(t, g.chat(chatFor("gpt-idle", 1)).want(t, 200), "a:ok")
			g.wantTrail(t, g.chat(chatFor(model, 1)).want(t, 200), "b:ok")
		})
	}
}

func TestARestIsCappedAndIsNoFailure(t *testing.T) {
	t.Parallel()
	for retryAfter, seconds := range map[string]float64{"60": 60, "86400": 300} {
		t.Run(retryAfter, func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, aThenB, throttling(retryAfter), answerChat)
			g.chat(plainChat).want(t, 200)
			health := g.healthOf(t, "a")
			wantBetween(t, "seconds of rest", time.Until(health.Resting["chat"]).Seconds(), seconds-20, seconds+1)
			wantEqual(t, "failures", health.Failures, 0)
		})
	}
}

func TestARestWithoutRetryAfterLastsASecond(t *testing.T) {
	t.Parallel()
	g, _ := startFleet(t, aThenB, inTurn(throttling(""), answerChat), answerChat)
	start := time.Now()
	g.Await(t, "a to serve again", func() bool { return g.chat(plainChat).want(t, 200).servedBy() == "a" })
	wantBetween(t, "seconds of rest", time.Since(start).Seconds(), 1, 5)
}

func TestTheBreakerTakesATargetOutAndOneRequestProbesItBack(t *testing.T) {
	t.Parallel()
	probe, failure := newFeed(), refusing(500)
	g, upstreams := startFleet(t, aThenB, inTurn(failure, failure, failure, failure, failure, probe.serve, emitting(wholeStream)), emitting(wholeStream))
	var tripped time.Time
	for range breakerTrip {
		tripped = time.Now()
		g.wantTrail(t, g.chat(streamChat).want(t, 200), "a:upstream_error b:ok")
	}
	health := g.healthOf(t, "a")
	wantEqual(t, "state", health.State, "out")
	wantEqual(t, "failures", health.Failures, breakerTrip)

	probed := make(chan reply, 1)
	go func() { probed <- g.chatUntilNotServedBy("b") }()
	g.Await(t, "the probe", func() bool { return len(upstreams[0].arrivals()) > breakerTrip })
	wantBetween(t, "seconds out", time.Since(tripped).Seconds(), 2, 6)
	wantEqual(t, "state", g.healthOf(t, "a").State, "probing")
	g.wantTrail(t, g.chat(streamChat).want(t, 200), "b:ok")

	probe <- wholeStream
	close(probe)
	g.wantTrail(t, (<-probed).want(t, 200), "a:ok")
	wantEqual(t, "state", g.healthOf(t, "a").State, "healthy")
	g.wantTrail(t, g.chat(streamChat).want(t, 200), "a:ok")
}

func (c caller) chatUntilNotServedBy(name string) reply {
	for {
		if r := c.chat(streamChat); r.servedBy() != name {
			return r
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func TestAFailedProbeDoublesTheTimeOut(t *testing.T) {
	t.Parallel()
	g, upstreams := startFleet(t, aThenB, refusing(500), answerChat)
	start := time.Now()
	for len(upstreams[0].arrivals()) < breakerTrip+2 && time.Since(start) < 15*time.Second {
		g.chat(plainChat).want(t, 200)
		time.Sleep(50 * time.Millisecond)
	}
	wantBetween(t, "seconds until the second probe", time.Since(start).Seconds(), 2+4, 14)
}

func TestASuccessResetsTheBreakersCount(t *testing.T) {
	t.Parallel()
	failure := refusing(500)
	g, upstreams := startFleet(t, aThenB, inTurn(failure, failure, failure, failure, answerChat, failure), answerChat)
	for range 9 {
		g.recordOf(t, g.chat(plainChat).want(t, 200))
	}
	wantEqual(t, "arrivals", len(upstreams[0].arrivals()), 9)
	wantEqual(t, "state", g.healthOf(t, "a").State, "healthy")
}

func TestWhenEveryTargetIsOutOneIsStillTried(t *testing.T) {
	t.Parallel()
	for status, handler := range map[int]http.HandlerFunc{500: refusing(500), 429: throttling("60")} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, aOrB, handler, handler)
			for range breakerTrip {
				g.chat(plainChat).want(t, status)
			}
			r := g.chat(plainChat).want(t, status)
			wantEqual(t, "body", r.body, refusal(status))
			wantEqual(t, "attempts", len(g.recordOf(t, r).Attempts), 1)
		})
	}
}

// flapping fails three requests in four, which never trips the breaker.
func flapping() http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1)%4 == 0 {
			answerChat(w, r)
			return
		}
		refusing(500)(w, r)
	}
}

func TestTheRetryBudgetPreventsAStorm(t *testing.T) {
	t.Parallel()
	const requests = 400
	g, upstreams := startFleet(t, aOrBOrC, flapping(), flapping(), flapping())
	start := time.Now()
	for range requests {
		must(t, g.chat(plainChat).err)
	}
	budget := 20 + 0.2*requests + time.Since(start).Seconds()
	retries := float64(len(upstreams[0].arrivals()) + len(upstreams[1].arrivals()) + len(upstreams[2].arrivals()) - requests)
	var paid float64
	lastFailed := map[string]bool{}
	for _, record := range g.AwaitRecords(t, requests) {
		for i, attempt := range record.Attempts {
			if i > 0 && lastFailed[attempt.Upstream] {
				paid++
			}
			lastFailed[attempt.Upstream] = attempt.Outcome != "ok"
		}
	}
	const loggedOutOfOrder = 20
	wantBetween(t, "retries to a failing target", paid, 60, budget+loggedOutOfOrder)
	g.awaitAttempts(t, retries, `kind="retry"`)
}

func TestRetriesToAHealthyTargetAreFree(t *testing.T) {
	t.Parallel()
	const requests = 60
	var arrived atomic.Int64
	all := make(chan struct{})
	g, _ := startFleet(t, aThenB, func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == requests {
			close(all)
		}
		select {
		case <-all:
			refusing(500)(w, r)
		case <-r.Context().Done():
		}
	}, answerChat)
	wantEqual(t, "served", countStatus(g.chatAtOnce(requests, plainChat), 200), requests)
}
