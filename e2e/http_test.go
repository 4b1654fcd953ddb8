package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func TestProbesNeedNoKey(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t)}.start(t)
	g.do(http.MethodGet, "/healthz", "", "Authorization:").want(t, 200)
	g.do(http.MethodGet, "/readyz", "", "Authorization:").want(t, 200)
}

func TestHTTP10CallersGetAStreamWithoutChunks(t *testing.T) {
	t.Parallel()
	events := newFeed(roleEvent)
	g := setup{url: startUpstream(t, events.serve).URL}.start(t)
	conn := g.dial(t).send(t, strings.Replace(rawChat(streamChat, "Connection: keep-alive"), "HTTP/1.1", "HTTP/1.0", 1))
	response, err := http.ReadResponse(conn.reader, nil) //nolint:bodyclose // the stream closes it
	must(t, err)
	wantEqual(t, "transfer encodings", len(response.TransferEncoding), 0)
	events.wantLockstep(t, stream{response: response})
}

// nginx's defaults buffer replies and speak HTTP/1.0 to the gateway.
const nginxInFront = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server { listen %s; location / { proxy_pass %s; } }
}`

func TestAStreamArrivesPieceByPieceThroughNginx(t *testing.T) {
	t.Parallel()
	nginx := testenv.Program(t, "nginx")
	events := newFeed(roleEvent)
	g := setup{url: startUpstream(t, events.serve).URL}.start(t)
	addr := testenv.FreeAddr(t)
	config := writeTemp(t, "nginx.conf", fmt.Sprintf(nginxInFront, addr, g.URL))
	testenv.StartProcess(t, exec.Command(nginx, "-e", "stderr", "-p", filepath.Dir(config), "-c", config)).AwaitListening(t, addr)
	events.wantLockstep(t, newCaller(t, "http://"+addr).open(t, streamChat))
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t)}.start(t)
	conn := g.dial(t).send(t, rawChat(streamChat, "x-sim-prefill: 100ms")+rawChat(`{"model":`)+rawChat(plainChat))
	wantContains(t, "the first reply", conn.reply().want(t, 200).body, doneEvent)
	conn.reply().wantError(t, 400, "invalid_request")
	wantPhasesAddUp(t, g.recordOf(t, conn.reply().want(t, 200)))
}

func TestExpectContinueIsGrantedOnlyToThoseWhoMaySend(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t), more: "max_body: 1MiB"}.start(t)
	const expect = "Expect: 100-continue"
	request := head(chatPath, len(plainChat), expect)
	conn := g.dial(t).send(t, request)
	conn.reply().want(t, http.StatusContinue)
	conn.send(t, plainChat).reply().want(t, 200)

	g.dial(t).send(t, strings.Replace(request, callerKey, "wrong", 1)).reply().wantError(t, 401, "invalid_api_key")
	g.dial(t).send(t, head(chatPath, 2<<20, expect)).reply().wantError(t, 413, "body_too_large")
}

func TestAStrangerIsRefusedBeforeItsBodyComes(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t)}.start(t)
	request := strings.Replace(head(chatPath, 8<<20), callerKey, "wrong", 1)
	g.dial(t).send(t, request).reply().wantError(t, 401, "invalid_api_key")

	// A client that reads only after it has sent everything must see the refusal too.
	for range 5 {
		g.dial(t).send(t, request+strings.Repeat(" ", 8<<20)).reply().wantError(t, 401, "invalid_api_key")
	}
}

func TestARefusedBodyIsNeverTakenForARequest(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, answerChat)
	g := setup{url: engine.URL}.start(t)
	conn := g.dial(t).send(t, strings.Replace(rawChat(rawChat(plainChat)), callerKey, "wrong", 1))
	conn.reply().wantError(t, 401, "invalid_api_key")
	if second := conn.reply(); second.err == nil {
		t.Errorf("the body was answered with %d", second.status)
	}
	wantEqual(t, "requests sent upstream", len(engine.arrivals()), 0)
}

func writeTemp(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
