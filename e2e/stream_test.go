package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func TestEachEventLeavesBeforeTheNextExists(t *testing.T) {
	t.Parallel()
	events := newFeed(roleEvent)
	s := setup{url: startUpstream(t, events.serve).URL}.start(t).open(t, streamChat)
	wantEqual(t, "Content-Type", s.response.Header.Get("Content-Type"), "text/event-stream")
	wantEqual(t, "X-Accel-Buffering", s.response.Header.Get("X-Accel-Buffering"), "no")
	events.wantLockstep(t, s)
}

func TestStreamsPassUnchangedHoweverTheyAreCut(t *testing.T) {
	t.Parallel()
	for name, lineEnd := range map[string]string{"LF": "\n", "CRLF": "\r\n", "CR": "\r"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ends := strings.NewReplacer("\n", lineEnd)
			shown := ends.Replace(": hello\n\n" + roleEvent + "id: 1\n" + textEvent("é😀") + finishEvent)
			var bytes []string
			for _, b := range []byte(shown + ends.Replace(usageEvent+doneEvent)) {
				bytes = append(bytes, string([]byte{b}))
			}
			g := setup{url: startUpstream(t, emitting(bytes...)).URL}.start(t)
			r := g.chat(streamChat).want(t, 200)
			wantEqual(t, "stream", r.body, shown+ends.Replace(doneEvent))
			wantEqual(t, "tokens", g.recordOf(t, r).Tokens, reportedTokens)
		})
	}
}

func TestUsageChunkIsShownOnlyToCallersWhoAsked(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, emitting(textEvent("Hi"), finishEvent, usageEvent, doneEvent))
	g := setup{url: engine.URL}.start(t)
	for options, usage := range map[string]string{
		``:                       "",
		`"stream_options":null,`: "",
		`"stream_options":{"include_usage":false},`: "",
		`"stream_options":{"include_usage":true},`:  usageEvent,
	} {
		r := g.chat("{"+options+streamChat[1:]).want(t, 200)
		wantContains(t, "the upstream's request", engine.last(t).body, `"include_usage":true`)
		wantEqual(t, "stream_options in the upstream's request", strings.Count(engine.last(t).body, "stream_options"), 1)
		wantEqual(t, "stream for "+options, r.body, textEvent("Hi")+finishEvent+usage+doneEvent)
		wantEqual(t, "tokens", g.recordOf(t, r).Tokens, reportedTokens)
	}
}

func TestWithoutRequestUsageAStreamIsUntouchedAndEstimated(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, emitting(textEvent("Hi"), finishEvent, doneEvent))
	g := setup{url: engine.URL, upstream: "request_usage: false"}.start(t)
	r := g.chat(streamChat).want(t, 200)
	wantEqual(t, "request", engine.last(t).body, streamChat)
	wantEqual(t, "tokens.source", g.recordOf(t, r).Tokens.Source, "estimated")
}

func TestAVeryLargeEventLeavesInPieces(t *testing.T) {
	t.Parallel()
	event := textEvent(strings.Repeat("0123456789abcdef", 1<<19))
	half := len(event) / 2
	events := newFeed(event[:half])
	g := setup{url: startUpstream(t, events.serve).URL}.start(t)
	s := g.open(t, streamChat)
	s.expect(t, event[:half/2])
	events <- event[half:] + finishEvent + usageEvent + doneEvent
	close(events)
	r := s.rest().want(t, 200)
	wantEqual(t, "the rest", r.body, event[half/2:]+finishEvent+doneEvent)
	wantEqual(t, "tokens", g.recordOf(t, r).Tokens, reportedTokens)
}

func TestASlowReaderHoldsTheUpstreamBack(t *testing.T) {
	t.Parallel()
	const ceiling = 96 << 20 // far more than the kernel buffers on two connections
	event := textEvent(strings.Repeat("x", 16<<10))
	var sent atomic.Int64
	var enough atomic.Bool
	g := setup{url: startUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		for !enough.Load() && sent.Load() < ceiling && emit(w, event) {
			sent.Add(int64(len(event)))
		}
		emit(w, doneEvent)
	}).URL}.start(t)

	s := g.open(t, streamChat)
	testenv.Eventually(t, "the upstream to stop sending", func() bool {
		before := sent.Load()
		time.Sleep(time.Second)
		return sent.Load() == before
	})
	if sent.Load() >= ceiling {
		t.Fatalf("the gateway took %d bytes that its caller had not read", sent.Load())
	}
	enough.Store(true)
	received, err := io.Copy(io.Discard, s.response.Body)
	must(t, err)
	wantEqual(t, "bytes received", received, sent.Load()+int64(len(doneEvent)))
	record := g.recordOf(t, s.rest())
	wantBetween(t, "client_stall_ms", record.ClientStall, 500, record.Total)
}

func TestABrokenStreamEndsWithAnErrorEvent(t *testing.T) {
	t.Parallel()
	whole := roleEvent + textEvent("Hi")
	for name, c := range map[string]struct {
		upstream http.HandlerFunc
		outcome  string
	}{
		"dropped between events": {dyingAfter(whole), "upstream_broke"},
		"dropped inside a line":  {dyingAfter(whole, `data: {"half`), "upstream_broke"},
		"ended before finishing": {emitting(whole), "upstream_broke"},
		"silent between events":  {silentAfter(whole), "upstream_timeout"},
		"silent inside a line":   {silentAfter(whole, `data: {"half`), "upstream_timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := setup{url: startUpstream(t, c.upstream).URL, upstream: "read_timeout: 2s"}.start(t)
			r := g.chat(streamChat).want(t, 200)
			added, found := strings.CutPrefix(r.body, whole)
			if !found || !strings.HasSuffix(added, "\n\n") || strings.Count(added, "\n\n") != 1 {
				t.Fatalf("got %q, want the upstream's whole events and one more", r.body)
			}
			wantContains(t, "the last event", added, `data: {"error":{`, c.outcome)
			wantFreeOf(t, "the last event", added, "[DONE]", "finish_reason", "half")
			wantEqual(t, "outcome", g.recordOf(t, r).Outcome, c.outcome)
		})
	}
}

func TestABreakAfterHalfAnEventHasLeftAbortsTheConnection(t *testing.T) {
	t.Parallel()
	half := textEvent(strings.Repeat("x", 2<<20))[:1<<20]
	g := setup{url: startUpstream(t, dyingAfter(half)).URL}.start(t)
	r := g.chat(streamChat)
	if r.err == nil || r.body == "" || !strings.HasPrefix(half, r.body) {
		t.Errorf("got %d bytes (error: %v), want only the upstream's bytes and then an error", len(r.body), r.err)
	}
	wantEqual(t, "outcome", g.recordOf(t, r).Outcome, "upstream_broke")
}

func TestAPlainReplyCutShortNeverLooksWhole(t *testing.T) {
	t.Parallel()
	g := setup{url: simURL(t)}.start(t)
	if r := g.chat(plainChat, "x-sim-break-after: 2"); r.err == nil {
		r.wantError(t, 502, "upstream_broke")
	}
	wantEqual(t, "outcome", g.AwaitRecords(t, 1)[0].Outcome, "upstream_broke")
}

func TestAnUpstreamsErrorEventPassesAndIsRecorded(t *testing.T) {
	t.Parallel()
	events := textEvent("Hi") + `data: {"error":{"message":"Out of memory."}}` + "\n\n"
	g := setup{url: startUpstream(t, emitting(events)).URL}.start(t)
	r := g.chat(streamChat).want(t, 200)
	wantEqual(t, "stream", r.body, events)
	wantEqual(t, "outcome", g.recordOf(t, r).Outcome, "upstream_error")
}
