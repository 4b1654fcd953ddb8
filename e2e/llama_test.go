package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func TestLlamaServer(t *testing.T) {
	t.Parallel()
	llama := testenv.StartLlama(t)

	// llama-server advertises keep-alive and yet closes after each stream.
	t.Run("back-to-back streams all arrive", func(t *testing.T) {
		const streams = 40
		g := setup{url: llama.URL}.start(t)
		for range streams {
			choice, err := g.streamWithSDK(t, sdkChat())
			must(t, err)
			wantEqual(t, "words", len(strings.Fields(choice.Message.Content)), 8)
		}
		for _, record := range g.AwaitRecords(t, streams) {
			wantEqual(t, "outcome", record.Outcome, "ok")
			wantEqual(t, "output tokens", record.Tokens.Output, 8)
			wantEqual(t, "tokens.source", record.Tokens.Source, "reported")
		}
	})

	t.Run("queue is derived from its timings", func(t *testing.T) {
		g := setup{url: llama.URL}.start(t)
		record := g.recordOf(t, g.chat(strings.Replace(streamChat, "Hello", strings.Repeat("x", 500), 1)).want(t, 200))
		wantEqual(t, "upstream_queue.source", record.Phases["upstream_queue"].Source, "derived")
		wantBetween(t, "prefill_ms", record.Prefill, 0.001, record.TTFT)
		wantPhasesAddUp(t, record)
	})

	t.Run("Responses and Messages are counted", func(t *testing.T) {
		g := setup{url: llama.URL}.start(t)
		for path, request := range map[string]string{
			"/v1/responses": `{"model":"chat","stream":true,"max_output_tokens":5,"input":"Hi"}`,
			"/v1/messages":  streamChat,
		} {
			record := g.recordOf(t, g.do(http.MethodPost, path, request).want(t, 200))
			wantEqual(t, "outcome of "+path, record.Outcome, "ok")
			wantEqual(t, "output tokens of "+path, record.Tokens.Output, 5)
			wantEqual(t, "tokens.source of "+path, record.Tokens.Source, "reported")
		}
	})
}
