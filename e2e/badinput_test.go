package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// guarded starts a gateway that allows one request a minute. Its check shows
// that nothing so far has reached the upstream, spent that request or done harm.
func guarded(t *testing.T) (g *gateway, wantUnharmed func()) {
	t.Helper()
	engine := startUpstream(t, answerChat)
	g = setup{url: engine.URL, workload: "models: [chat*], limits: {rpm: 1, tpm: 1000, concurrency: 1}", more: `
max_body: 9MiB
models:
  chat: {targets: [{upstream: engine}]}
  secret: {targets: [{upstream: engine}]}`}.start(t)
	return g, func() {
		t.Helper()
		wantEqual(t, "requests sent upstream", len(engine.arrivals()), 0)
		g.chat(chatFor("chat", 950)).want(t, 200)
		g.chat(plainChat).wantError(t, 429, "rate_limit_exceeded")
		wantFreeOf(t, "the gateway's output", g.Stdout()+g.Stderr(), callerKey)
	}
}

func TestBadJSONIsRefusedAndCostsNothing(t *testing.T) {
	t.Parallel()
	g, wantUnharmed := guarded(t)
	for name, body := range map[string]string{
		"empty":                  ``,
		"not JSON":               `model=chat`,
		"cut short":              `{"model":"chat","messages":[`,
		"trailing comma":         `{"model":"chat",}`,
		"two documents":          `{"model":"chat"}{"model":"secret"}`,
		"not an object":          `["model","chat"]`,
		"deep and open":          `{"model":"chat","x":` + strings.Repeat("[", 8<<20),
		"deep and closed":        `{"model":"chat","x":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + "}",
		"no model":               `{"messages":[]}`,
		"empty model":            `{"model":""}`,
		"model is a number":      `{"model":7}`,
		"model twice":            `{"model":"chat","model":"secret"}`,
		"model twice, escaped":   `{"model":"chat","mod\u0065l":"secret"}`,
		"model in capitals":      `{"model":"chat","MODEL":"secret"}`,
		"max_tokens twice":       `{"model":"chat","max_tokens":1,"max_tokens":99999}`,
		"model only when nested": `{"metadata":{"model":"chat"}}`,
	} {
		t.Run(name, func(t *testing.T) { g.chat(body).wantError(t, 400, "invalid_request") })
	}
	wantUnharmed()
}

func TestRefusalsByPolicyCostNothing(t *testing.T) {
	t.Parallel()
	g, wantUnharmed := guarded(t)
	g.chat(plainChat, "Authorization: Bearer wrong").wantError(t, 401, "invalid_api_key")
	g.chat(chatFor("secret", 5)).wantError(t, 403, "model_not_allowed")
	g.chat(`{"model":"s\u0065cret"}`).wantError(t, 403, "model_not_allowed")
	g.chat(chatFor("chat-missing", 5)).wantError(t, 404, "model_not_found")
	g.do(http.MethodDelete, chatPath, "").wantError(t, 404, "not_found")
	tooLarge := g.chat(chatFor("chat", 5000)).wantError(t, 429, "request_too_large")
	wantEqual(t, "x-should-retry", tooLarge.header.Get("x-should-retry"), "false")
	g.chat(`{"model":"chat","max_tokens":9223372036854775807}`).wantError(t, 429, "request_too_large")
	wantUnharmed()
}

func TestPathTricksReachNothing(t *testing.T) {
	t.Parallel()
	g, wantUnharmed := guarded(t)
	for _, path := range []string{
		"/", "/v1/files", "/metrics", "/v1/v1/chat/completions", "/v1/chat/completions/../../admin",
		"/v1/images/../files", "/v1/images/..", "/v1/images/%2e%2e/files", "/v1/audio/a%2Fb/..%2F../admin",
		"/v1/images/..;/files", `/v1/images/..\files`, "/v1/images/%252e%252e/files", "/v1/audio/x%0d%0aX-Added:1", "/v1/audio/x%00",
	} {
		t.Run(path, func(t *testing.T) {
			g.dial(t).send(t, head(path, len(plainChat))+plainChat).reply().wantError(t, 404, "not_found")
		})
	}
	wantUnharmed()
}

func TestBadHTTPIsRefusedAndCostsNothing(t *testing.T) {
	t.Parallel()
	g, wantUnharmed := guarded(t)
	const chunked = "Transfer-Encoding: chunked"
	oversize := strings.Repeat(" ", 10<<20)
	for name, c := range map[string]struct {
		request string
		status  int
		code    string
	}{
		"not HTTP":              {"hello\r\n\r\n", 400, "invalid_request"},
		"broken header":         {rawChat(plainChat, "No colon "+callerKey), 400, "invalid_request"},
		"huge header":           {rawChat(plainChat, "X-Pad: "+strings.Repeat("x", 17<<10)), 431, "invalid_request"},
		"two lengths":           {rawChat(plainChat, "Content-Length: 3"), 400, "invalid_request"},
		"length and chunks":     {rawChat(fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(plainChat), plainChat), chunked), 400, "invalid_request"},
		"bad chunk size":        {head(chatPath, -1, chunked) + "zz\r\n", 400, "invalid_request"},
		"oversize, announced":   {head(chatPath, 1<<30), 413, "body_too_large"},
		"oversize, sent":        {rawChat(plainChat + oversize), 413, "body_too_large"},
		"oversize, sent chunks": {head(chatPath, -1, chunked) + fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(oversize), oversize), 413, "body_too_large"},
	} {
		t.Run(name, func(t *testing.T) {
			r := g.dial(t).send(t, c.request).reply().wantError(t, c.status, c.code)
			wantFreeOf(t, "the error", r.body, callerKey)
		})
	}
	wantUnharmed()
}

func TestAShortBodyIsRefusedThoughItIsValidJSON(t *testing.T) {
	t.Parallel()
	g, wantUnharmed := guarded(t)
	conn := g.dial(t).send(t, head(chatPath, len(plainChat)+10)+plainChat)
	must(t, conn.CloseWrite())
	conn.reply().wantError(t, 400, "invalid_request")
	wantUnharmed()
}

func TestSlowHeadersAreCutOffWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	g, wantUnharmed := guarded(t)
	began := time.Now()
	conn := g.dial(t).send(t, "POST "+chatPath+" HTTP/1.1\r\nAuthorization: Bearer "+callerKey+"\r\nX-Slow: ")
	wantUnharmed()
	for time.Since(began) < 8*time.Second {
		time.Sleep(time.Second)
		_, _ = io.WriteString(conn, "x") // too early a cut shows in the time below
	}
	conn.reply().wantError(t, 408, "invalid_request")
	wantBetween(t, "seconds until the cut", time.Since(began).Seconds(), 9.5, 15)
}

func TestErrorsOnMessagesHaveAnthropicsShape(t *testing.T) {
	t.Parallel()
	g, _ := guarded(t)
	r := g.do(http.MethodPost, "/v1/messages", plainChat, "Authorization:").want(t, 401)
	wantContains(t, "the error", r.body, `"type":"error"`, `"type":"authentication_error"`, `"message":"`)
}
