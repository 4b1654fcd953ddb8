package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

const extraPaths = "extra_paths: {upstream: engine, paths: [files, batches]}"

func TestExtraPathsAreRelayedAsTheyAre(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = io.WriteString(w, r.Method)
	})
	g := setup{url: engine.URL + "/base", workload: "models: [chat], " + extraPaths}.start(t)
	for _, c := range []struct{ method, path, body, header string }{
		{http.MethodPost, "/files", upload("file"), formHeader},
		{http.MethodGet, "/files?purpose=batch&after=a%2Fb", "", "Content-Type:"},
		{http.MethodGet, "/files/file-1/content", "", "Content-Type:"},
		{http.MethodDelete, "/files/file-1", "", "Content-Type:"},
		{http.MethodPost, "/batches", `{"model":"unlisted", "stream":true}`, "Content-Type: application/json"},
		{http.MethodPost, "/batches/batch_1/cancel", "", "Content-Type:"},
		{http.MethodPut, "/batches/batch_1", "not JSON", "Content-Type: text/plain"},
	} {
		wantEqual(t, "method", g.do(c.method, "/v1"+c.path, c.body, c.header).want(t, 200).body, c.method)
		got := engine.last(t)
		wantEqual(t, "path", got.uri, "/base"+c.path)
		wantEqual(t, "body", got.body, c.body)
		wantEqual(t, "Content-Type", strings.TrimSpace("Content-Type: "+got.header.Get("Content-Type")), c.header)
		wantEqual(t, "key", got.header.Get("Authorization"), "Bearer "+upstreamKey)
	}
	g.do(http.MethodHead, "/v1/files/file-1", "").want(t, 200)
	g.do(http.MethodGet, "/v1/files", "").want(t, 200)
}

func TestExtraPathsAreUnderRPMAlone(t *testing.T) {
	t.Parallel()
	events := newFeed(roleEvent)
	engine := startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/completions") {
			events.serve(w, r)
			return
		}
		_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":90000,"completion_tokens":90000}}`)
	})
	g := setup{url: engine.URL, workload: "limits: {rpm: 3, tpm: 100, concurrency: 1}, " + extraPaths}.start(t)
	s := g.open(t, streamChat)
	s.expect(t, roleEvent)
	for range 2 {
		g.do(http.MethodPost, "/v1/batches", chatFor("chat", 5000)).want(t, 200)
	}
	wantContains(t, "the error", g.do(http.MethodGet, "/v1/files", "").wantError(t, 429, "rate_limit_exceeded").body, "rpm")
	s.leave()
}

func TestExtraPathsOpenNothingElse(t *testing.T) {
	t.Parallel()
	const otherKey = "other-key-0123456789"
	engine := startUpstream(t, answerChat)
	g := setup{url: engine.URL, workload: extraPaths, more: "  other: {keys: [" + otherKey + "]}"}.start(t)
	g.do(http.MethodGet, "/v1/files", "", "Authorization: Bearer "+otherKey).want(t, 404)
	g.do(http.MethodGet, "/v1/files", "", "Authorization:").want(t, 401)
	for _, path := range []string{
		"fine_tuning/jobs", "filesX", "Files", "%66iles", "files%2f..%2fassistants",
		"files/../assistants", "files/..", "files/./x", "files/%2e%2e/assistants", "files/.%2E/assistants",
		"files/..%2fassistants", "files/%252e%252e/assistants", "files/..;/assistants", `files/..\assistants`, "files/..%5cassistants",
	} {
		wantEqual(t, "status of "+path, g.dial(t).send(t, head("/v1/"+path, 0)).reply().status, 404)
	}
	wantEqual(t, "requests relayed", len(engine.arrivals()), 0)
}
