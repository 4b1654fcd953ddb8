package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// The keys of a route over upstreams named a, b, c and d.
const (
	onlyA       = "targets: [{upstream: a}]"
	aThenB      = onlyA + ", fallbacks: [{upstream: b}]"
	aThenBCD    = onlyA + ", fallbacks: [{upstream: b}, {upstream: c}, {upstream: d}]"
	aOrB        = "targets: [{upstream: a}, {upstream: b}]"
	aOrBOrC     = "targets: [{upstream: a}, {upstream: b}, {upstream: c}]"
	breakerTrip = 5
)

var wholeStream = roleEvent + textEvent("Hi") + finishEvent + doneEvent

// fleetConfig names the upstreams a, b, c and so on, and sends every model along one route.
func fleetConfig(route string, upstreams ...*upstream) string {
	var config strings.Builder
	config.WriteString("upstreams:\n")
	for i, u := range upstreams {
		fmt.Fprintf(&config, "  %c: {base_url: %q}\n", 'a'+i, u.URL)
	}
	fmt.Fprintf(&config, "models:\n  chat: {%[1]s}\n  \"gpt-*\": {%[1]s}\nworkloads:\n  app: {keys: [%s]}\n", route, callerKey)
	return config.String()
}

func startUpstreams(t *testing.T, handlers ...http.HandlerFunc) (upstreams []*upstream) {
	for _, handler := range handlers {
		upstreams = append(upstreams, startUpstream(t, handler))
	}
	return upstreams
}

func startFleet(t *testing.T, route string, handlers ...http.HandlerFunc) (*gateway, []*upstream) {
	t.Helper()
	upstreams := startUpstreams(t, handlers...)
	return serve(t, fleetConfig(route, upstreams...)), upstreams
}

func refusal(status int) string {
	return fmt.Sprintf(`{"error":{"message":"refused with %d"}}`, status)
}

func refusing(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, refusal(status))
	}
}

func throttling(retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		refusing(429)(w, r)
	}
}

func hangingUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func neverAnswering(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func answeringAfter(wait time.Duration, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(wait):
			handler(w, r)
		case <-r.Context().Done():
		}
	}
}

// inTurn gives each request to the next handler, and the rest to the last one.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(calls.Add(1)), len(handlers))-1](w, r)
	}
}

func (r reply) servedBy() string { return r.header.Get("x-hopwatch-upstream") }

// trail lists a record's attempts as "a:upstream_error b+hedge:ok".
func trail(record testenv.Record) string {
	var steps []string
	for _, attempt := range record.Attempts {
		if attempt.Hedge {
			attempt.Upstream += "+hedge"
		}
		steps = append(steps, attempt.Upstream+":"+attempt.Outcome)
	}
	return strings.Join(steps, " ")
}

func (g *gateway) wantTrail(t *testing.T, r reply, want string) testenv.Record {
	t.Helper()
	record := g.recordOf(t, r)
	wantEqual(t, "attempts", trail(record), want)
	return record
}

func (g *gateway) awaitAttempts(t *testing.T, want float64, labels ...string) {
	t.Helper()
	g.Await(t, fmt.Sprint(want, " attempts with ", labels), func() bool {
		return g.Metrics(t).Sum("hopwatch_attempts_total", labels...) == want
	})
}

type targetHealth struct {
	State    string               `json:"state"`
	InFlight int                  `json:"in_flight"`
	Failures int                  `json:"consecutive_failures"`
	TTFT     float64              `json:"ttft_ms"`
	Resting  map[string]time.Time `json:"resting"`
}

// healthOf is what the admin port says of an upstream's target for the model "chat".
func (g *gateway) healthOf(t *testing.T, name string) targetHealth {
	t.Helper()
	var list struct {
		Upstreams []struct {
			Name    string
			Targets []struct {
				Model string
				targetHealth
			}
		}
	}
	body := g.adminGet(t, "/api/upstreams").want(t, 200).body
	must(t, json.Unmarshal([]byte(body), &list))
	for _, u := range list.Upstreams {
		for _, target := range u.Targets {
			if u.Name == name && (target.Model == "chat" || len(u.Targets) == 1) {
				return target.targetHealth
			}
		}
	}
	t.Fatalf("no target of %s in %s", name, body)
	return targetHealth{}
}

func errorOpening(fields string) string {
	return `data: {"error":{"message":"no",` + fields + "}}\n\n"
}

func TestAnUpstreamsFailureMovesToTheFallback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first   http.HandlerFunc
		outcome string
	}{
		"401":                  {refusing(401), "upstream_error"},
		"408":                  {refusing(408), "upstream_error"},
		"429":                  {refusing(429), "upstream_error"},
		"500":                  {refusing(500), "upstream_error"},
		"503":                  {refusing(503), "upstream_error"},
		"break before output":  {dyingAfter(": waiting\n\n", roleEvent), "upstream_broke"},
		"opening error":        {emitting(errorOpening(`"type":"server_error"`)), "upstream_error"},
		"error after the role": {emitting(roleEvent, errorOpening(`"code":503`)), "upstream_error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, aThenB, c.first, emitting(wholeStream))
			r := g.chat(streamChat).want(t, 200)
			wantEqual(t, "body", r.body, wholeStream)
			wantEqual(t, "served by", r.servedBy(), "b")
			wantPhasesAddUp(t, g.wantTrail(t, r, "a:"+c.outcome+" b:ok"))
		})
	}
}

func TestAnUnreachableTargetFailsOverUnderTheFallbacksModelName(t *testing.T) {
	t.Parallel()
	dead, spare := &upstream{Server: &httptest.Server{URL: "http://" + testenv.FreeAddr(t)}}, startUpstream(t, answerChat)
	config := fleetConfig("targets: [{upstream: a, model: big}], fallbacks: [{upstream: b, model: small}]", dead, spare)
	g := serve(t, config)
	record := g.wantTrail(t, g.chat(plainChat).want(t, 200), "a:upstream_unreachable b:ok")
	wantEqual(t, "upstream_model", record.UpstreamModel, "small")
	wantEqual(t, "the fallback's body", spare.last(t).body, strings.Replace(plainChat, `"chat"`, `"small"`, 1))
}

func TestEveryTargetIsTriedOnceBeforeAFallback(t *testing.T) {
	t.Parallel()
	g, upstreams := startFleet(t, aOrBOrC+", fallbacks: [{upstream: d}], max_attempts: 9", refusing(500), refusing(500), refusing(500), answerChat)
	wantEqual(t, "served by", g.chat(plainChat).want(t, 200).servedBy(), "d")
	for _, u := range upstreams {
		wantEqual(t, "arrivals", len(u.arrivals()), 1)
	}
}

func TestMaxAttemptsCoversTargetsAndFallbacks(t *testing.T) {
	t.Parallel()
	for setting, last := range map[string]int{"": 503, ", max_attempts: 1": 500, ", max_attempts: 2": 502, ", max_attempts: 9": 504} {
		t.Run(fmt.Sprint(last), func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, aThenBCD+setting, refusing(500), refusing(502), refusing(503), refusing(504))
			wantEqual(t, "body", g.chat(plainChat).want(t, last).body, refusal(last))
		})
	}
}

func TestWhenAllFailTheCallerGetsTheLastRealAnswer(t *testing.T) {
	t.Parallel()
	for name, last := range map[string]http.HandlerFunc{"hang-up": hangingUp, "our key refused": refusing(401)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, _ := startFleet(t, aThenBCD, refusing(500), throttling("7"), last, answerChat)
			r := g.chat(plainChat).want(t, 429)
			wantEqual(t, "body", r.body, refusal(429))
			wantEqual(t, "Retry-After", r.header.Get("Retry-After"), "7")
			wantEqual(t, "served by", r.servedBy(), "b")
			record := g.recordOf(t, r)
			wantEqual(t, "attempts", len(record.Attempts), 3)
			wantPhasesAddUp(t, record)
		})
	}
}

func TestACallersMistakeIsNeitherRetriedNorHeldAgainstTheUpstream(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status int
		body   string
	}{
		"400":             {400, refusal(400)},
		"404":             {404, refusal(404)},
		"422":             {422, refusal(422)},
		"invalid request": {200, errorOpening(`"type":"invalid_request_error"`)},
		"context length":  {200, errorOpening(`"code":"context_length_exceeded"`)},
		"4xx code":        {200, errorOpening(`"code":400`)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := refusing(c.status)
			if c.status == 200 {
				first = emitting(c.body)
			}
			g, upstreams := startFleet(t, aThenB, first, emitting(wholeStream))
			for range 2 * breakerTrip {
				wantEqual(t, "body", g.chat(streamChat).want(t, c.status).body, c.body)
			}
			wantEqual(t, "retries", len(upstreams[1].arrivals()), 0)
			wantEqual(t, "failures", g.healthOf(t, "a").Failures, 0)
		})
	}
}

func TestNoRetryOnceTheCallerHasAByte(t *testing.T) {
	t.Parallel()
	g, _ := startFleet(t, aThenB, dyingAfter(roleEvent, textEvent("One")), emitting(wholeStream))
	r := g.chat(streamChat)
	wantContains(t, "body", r.body, textEvent("One"), "upstream_broke")
	g.wantTrail(t, r, "a:upstream_broke")
}

func TestNoRetryOnceTheCallerHasLeft(t *testing.T) {
	t.Parallel()
	g, upstreams := startFleet(t, aThenB, neverAnswering, emitting(wholeStream))
	conn := g.dial(t).send(t, rawChat(streamChat))
	g.Await(t, "the first attempt", func() bool { return len(upstreams[0].arrivals()) == 1 })
	wantEqual(t, "in flight", g.healthOf(t, "a").InFlight, 1)
	must(t, conn.Close())
	record := g.AwaitRecords(t, 1)[0]
	wantEqual(t, "outcome", record.Outcome, "client_left")
	wantEqual(t, "attempts", len(record.Attempts), 1)
	wantEqual(t, "retries", len(upstreams[1].arrivals()), 0)
	g.Await(t, "nothing in flight", func() bool { return g.healthOf(t, "a").InFlight == 0 })
	wantEqual(t, "failures", g.healthOf(t, "a").Failures, 0)
}

func TestEveryAttemptShowsInTheRecordSpansAndMetrics(t *testing.T) {
	t.Parallel()
	collector := testenv.StartCollector(t)
	upstreams := startUpstreams(t, answeringAfter(delay, refusing(503)), emitting(wholeStream))
	g := serve(t, fleetConfig(aThenB, upstreams...)+fmt.Sprintf("telemetry: {otlp_endpoint: %q}", collector.URL))
	record := g.wantTrail(t, g.chat(streamChat).want(t, 200), "a:upstream_error b:ok")
	wantDelayOnlyIn(t, record, "failed_attempts", "measured")
	wantEqual(t, "the first status", record.Attempts[0].Status, 503)
	wantBetween(t, "the first attempt", record.Attempts[0].MS, delayMS, delayMS+slackMS)
	g.awaitAttempts(t, 1, `workload="app"`, `model="chat"`, `upstream="a"`, `kind="first"`, `outcome="upstream_error"`)
	g.awaitAttempts(t, 1, `upstream="b"`, `kind="retry"`, `outcome="ok"`)
	g.Stop(t)
	wantEqual(t, "attempt spans", attemptSpans(collector), 2)
}

func attemptSpans(collector *testenv.Collector) (n int) {
	for _, span := range collector.Spans() {
		if span.GetKind() == tracepb.Span_SPAN_KIND_CLIENT {
			n++
		}
	}
	return n
}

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
