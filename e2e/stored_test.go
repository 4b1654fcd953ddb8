//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

const responsesPath = "/v1/responses"

// storing is a provider of Responses whose ids carry its name.
func storing(name string) http.HandlerFunc {
	var made atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // it has been read into memory
		response := fmt.Sprintf(`{"id":"resp_%s_%d","object":"response","status":"completed","output":[],"usage":{"input_tokens":3,"output_tokens":2}}`, name, made.Add(1))
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Header.Get("x-fail") != "":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path != responsesPath:
			_, _ = io.WriteString(w, "{}")
		case strings.Contains(string(body), `"stream":true`):
			emit(w, `event: response.created`+"\n"+`data: {"type":"response.created","response":`+response+"}\n\n",
				`event: response.output_text.delta`+"\n"+`data: {"type":"response.output_text.delta","delta":"Hi"}`+"\n\n",
				`event: response.completed`+"\n"+`data: {"type":"response.completed","response":`+response+"}\n\n")
		default:
			_, _ = io.WriteString(w, response)
		}
	}
}

const storingConfig = `
upstreams: {a: {base_url: %q}, b: {base_url: %q}}
models:
  chat: {targets: [{upstream: a}, {upstream: b}]}
workloads:
  app: {keys: [%s]}
%s%s`

func startStoring(t *testing.T, store string) (config string, providers map[string]*upstream) {
	a, b := startUpstream(t, storing("a")), startUpstream(t, storing("b"))
	return fmt.Sprintf(storingConfig, a.URL, b.URL, callerKey, workloadNamed("other", ""), store), map[string]*upstream{"a": a, "b": b}
}

// storedResponse is a Response's id, and the upstream that made it.
type storedResponse struct{ id, maker string }

var storedID = regexp.MustCompile(`resp_(\w)_\d+`)

func storedIn(t *testing.T, r reply) storedResponse {
	t.Helper()
	match := storedID.FindStringSubmatch(r.want(t, 200).body)
	if match == nil {
		t.Fatalf("no id in %q", r.body)
	}
	return storedResponse{match[0], match[1]}
}

func (c caller) respond(t *testing.T, stream bool) storedResponse {
	t.Helper()
	return storedIn(t, c.do(http.MethodPost, responsesPath, fmt.Sprintf(`{"model":"chat","input":"Hi","stream":%t}`, stream)))
}

func (c caller) followUp(id string, headers ...string) reply {
	return c.do(http.MethodPost, responsesPath, fmt.Sprintf(`{"model":"chat","input":"More","previous_response_id":%q}`, id), headers...)
}

var storedCalls = []struct{ method, suffix string }{{"GET", ""}, {"GET", "/input_items?limit=5"}, {"POST", "/cancel"}, {"DELETE", ""}}

// wantEveryUseReachesTheMaker ends by deleting the response.
func (c caller) wantEveryUseReachesTheMaker(t *testing.T, s storedResponse, providers map[string]*upstream) {
	t.Helper()
	next := storedIn(t, c.followUp(s.id))
	wantEqual(t, "the follow-up's upstream", next.maker, s.maker)
	wantEqual(t, "the second follow-up's upstream", storedIn(t, c.followUp(next.id)).maker, s.maker)
	for _, call := range storedCalls {
		path := responsesPath + "/" + s.id + call.suffix
		wantEqual(t, call.method+" "+path, c.do(call.method, path, "").want(t, 200).servedBy(), s.maker)
		wantEqual(t, "the upstream's path", providers[s.maker].last(t).uri, path)
	}
}

func TestAStoredResponseGoesBackToItsMakerFromAnyReplica(t *testing.T) {
	t.Parallel()
	config, providers := startStoring(t, patientRedis(testenv.StartRedis(t)))
	first, second := serve(t, config), serve(t, config)
	for i := range 16 {
		second.wantEveryUseReachesTheMaker(t, first.respond(t, i%2 == 0), providers)
	}
}

func TestAStoredResponseIsRememberedAcrossARestart(t *testing.T) {
	t.Parallel()
	config, providers := startStoring(t, fmt.Sprintf("data_dir: %q", t.TempDir()))
	before := serve(t, config)
	var stored []storedResponse
	for i := range 16 {
		stored = append(stored, before.respond(t, i%2 == 0))
	}
	before.Stop(t)
	after := serve(t, config)
	for _, s := range stored {
		after.wantEveryUseReachesTheMaker(t, s, providers)
	}
}

func TestAFollowUpHasNoFallback(t *testing.T) {
	inEachStore(t, func(t *testing.T, store string) {
		config, providers := startStoring(t, store)
		g := serve(t, config)
		s := g.respond(t, false)
		g.followUp(s.id, "x-fail: yes").want(t, 503)
		providers[s.maker].Close()
		g.followUp(s.id).wantError(t, 502, "upstream_unreachable")
		delete(providers, s.maker)
		for _, other := range providers {
			wantEqual(t, "requests to the other upstream", len(other.arrivals()), 0)
		}
	})
}

func TestAnothersResponseLooksLikeNone(t *testing.T) {
	inEachStore(t, func(t *testing.T, store string) {
		config, providers := startStoring(t, store)
		g := serve(t, config)
		s := g.respond(t, false)
		for _, id := range []string{s.id, "resp_unknown"} {
			g.followUp(id, as("other")).wantError(t, 404, "not_found")
			for _, call := range storedCalls {
				g.do(call.method, responsesPath+"/"+id+call.suffix, "", as("other")).wantError(t, 404, "not_found")
			}
		}
		wantEqual(t, "requests sent upstream", len(providers["a"].arrivals())+len(providers["b"].arrivals()), 1)
		g.wantEveryUseReachesTheMaker(t, s, providers)
	})
}
