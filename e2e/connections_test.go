package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func TestUpstreamConnectionsAreReused(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, emitting(textEvent("Hi"), finishEvent, doneEvent))
	g := setup{url: engine.URL}.start(t)
	for _, pooled := range []bool{false, true, true} {
		record := g.recordOf(t, g.chat(streamChat).want(t, 200))
		_, connected := record.Phases["upstream_connect"]
		wantEqual(t, "has upstream_connect", connected, !pooled)
		wantEqual(t, "reused", record.Attempts[0].Reused, pooled)
		wantEqual(t, "connection", engine.last(t).from, engine.arrivals()[0].from)
	}
}

func TestAConnectionClosedWhileIdleGoesUnnoticed(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, answerChat)
	g := setup{url: engine.URL}.start(t)
	for range 20 {
		g.chat(plainChat).want(t, 200)
		engine.CloseClientConnections()
	}
	wantEqual(t, "requests sent upstream", len(engine.arrivals()), 20)
}

func TestAConnectionClosedAsItIsReusedGoesUnnoticed(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	g := setup{url: startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		answerChat(w, r)
	}).URL}.start(t)
	g.recordOf(t, g.chat(plainChat).want(t, 200))
	wantEqual(t, "reply", g.chat(plainChat).want(t, 200).body, chatAnswer)
}

func TestANewConnectionThatDiesIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, dyingAfter())
	setup{url: engine.URL}.start(t).chat(plainChat).wantError(t, 502, "upstream_broke")
	wantEqual(t, "requests sent upstream", len(engine.arrivals()), 1)
}

// fasthttp's own client stops at 512 connections.
func TestOpenStreamsHaveNoHiddenCap(t *testing.T) {
	t.Parallel()
	g := setup{url: startUpstream(t, silentAfter(roleEvent)).URL}.start(t)
	for range 530 {
		g.open(t, streamChat).expect(t, roleEvent)
	}
}

func TestAnUnreachableUpstreamIs502(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	g := setup{url: "http://" + addr}.start(t)
	r := g.chat(streamChat).wantError(t, 502, "upstream_unreachable")
	wantFreeOf(t, "the error", r.body, addr)
	wantEqual(t, "outcome", g.recordOf(t, r).Outcome, "upstream_unreachable")
}

func TestASilentUpstreamIs504(t *testing.T) {
	t.Parallel()
	g := setup{url: startUpstream(t, silentAfter()).URL, upstream: "read_timeout: 200ms"}.start(t)
	wantEqual(t, "outcome", g.recordOf(t, g.chat(plainChat).wantError(t, 504, "upstream_timeout")).Outcome, "upstream_timeout")
}

func TestReadTimeoutBoundsSilenceAndNotTheStream(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t), upstream: "read_timeout: 1s"}.start(t)
	began := time.Now()
	r := g.chat(strings.Replace(streamChat, `:5`, `:30`, 1), "x-sim-token-interval: 50ms").want(t, 200)
	wantContains(t, "the stream", r.body, doneEvent)
	wantBetween(t, "seconds streamed", time.Since(began).Seconds(), 1.4, testenv.Patience.Seconds())
}
