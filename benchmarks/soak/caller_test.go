package soak

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hopwatch/hopwatch/benchmarks/traffic"
	"github.com/hopwatch/hopwatch/internal/testenv"
)

// habit is one way in which a caller, or its upstream, behaves.
type habit struct {
	name     string
	perMille int
	model    string
	stream   bool
	header   string
	act      func(conn net.Conn, request string) error
}

const leavesInHeaders = "leaves in the headers"

var habits = []habit{
	{"stream", 440, "chat", true, "", readWhole},
	{"plain", 250, "chat", false, "", readWhole},
	{"waits for a slot", 30, "scarce", true, "", readAny},
	{"unknown model", 10, "unknown", false, "", readAny},
	{"reset by a", 20, "chat", true, "x-fault: reset a", readAny},
	{"reset by b", 20, "chat", false, "x-fault: reset b", readAny},
	{"failed by a", 20, "chat", true, "x-fault: fail a", readAny},
	{"reset midway", 20, "chat", true, "x-fault: reset midway", readAny},
	{"broken plain", 10, "chat", false, "x-sim-break-after: 2", readAny},
	{leavesInHeaders, 20, "chat", true, "", leaveInHeaders},
	{"leaves in the body", 20, "chat", true, "", leaveInBody},
	{"leaves at once", 20, "chat", true, "", leaveAfter(0)},
	{"leaves while waiting", 30, "scarce", true, "x-sim-queue: 1h", leaveAfter(200 * time.Millisecond)},
	{"leaves in the queue", 20, "chat", false, "x-sim-queue: 1h", leaveAfter(50 * time.Millisecond)},
	{"leaves in prefill", 20, "chat", true, "x-sim-prefill: 1h", leaveAfter(100 * time.Millisecond)},
	{"leaves in a hedge", 20, "chat", true, "x-sim-prefill: 1h", leaveAfter(400 * time.Millisecond)},
	{"leaves in the stream", 24, "chat", true, "x-sim-token-interval: 1h", leaveAfter(150 * time.Millisecond)},
	{"reads slowly", 3, "chat", true, "x-fault: flood", readSlowly},
	{"never reads", 3, "chat", true, "x-fault: flood", leaveAfter(2 * time.Second)},
}

// quick is a plain call that takes no time.
var quick = habit{name: "quick", model: "scarce", header: "x-sim-prefill: 0s\r\nx-sim-token-interval: 0s", act: readWhole}

func drawHabit(random *rand.Rand) habit {
	draw := random.IntN(1000)
	for _, h := range habits {
		if draw -= h.perMille; draw < 0 {
			return h
		}
	}
	panic("the habits' shares are below 1000")
}

// call is one request on its own connection. Its record is found by its trace id.
type call struct {
	habit
	traceID string
	err     error
}

func (c *call) headless() bool { return c.name == leavesInHeaders }

func (c *call) request() string {
	body := fmt.Sprintf(`{"model":%q,"stream":%t,"max_tokens":5,"messages":[{"role":"user","content":"%s%s"}]}`,
		c.model, c.stream, c.traceID, strings.Repeat(" word", 400))
	head := fmt.Sprintf("POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\ntraceparent: 00-%s-00f067aa0ba902b7-01\r\n%s",
		traffic.Key, len(body), c.traceID, c.header)
	return strings.TrimSpace(head) + "\r\n\r\n" + body
}

func (c *call) run(addr string) {
	conn, err := net.Dial("tcp", addr)
	if c.err = err; err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	c.err = c.act(conn, c.request())
}

func send(conn net.Conn, text string) error {
	_, err := io.WriteString(conn, text)
	return err
}

// exchange waits for the pause before it reads the whole reply.
func exchange(conn net.Conn, request string, pause time.Duration) (status int, body string, err error) {
	if err := send(conn, request); err != nil {
		return 0, "", err
	}
	time.Sleep(pause)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func wantWhole(status int, body string, err error) error {
	if err == nil && (status != http.StatusOK || strings.HasPrefix(body, "data:") && !strings.HasSuffix(body, done)) {
		return fmt.Errorf("status %d, ending in %q", status, body[max(0, len(body)-200):])
	}
	return err
}

func readWhole(conn net.Conn, request string) error { return wantWhole(exchange(conn, request, 0)) }

func readSlowly(conn net.Conn, request string) error {
	return wantWhole(exchange(conn, request, 2*time.Second))
}

// readAny is content with an error, or with a reply that is cut short.
func readAny(conn net.Conn, request string) error {
	if status, _, err := exchange(conn, request, 0); status == 0 {
		return err
	}
	return nil
}

func leaveInHeaders(conn net.Conn, request string) error { return send(conn, request[:50]) }

func leaveInBody(conn net.Conn, request string) error { return send(conn, request[:len(request)-100]) }

func leaveAfter(pause time.Duration) func(net.Conn, string) error {
	return func(conn net.Conn, request string) error {
		defer time.Sleep(pause)
		return send(conn, request)
	}
}
