package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
