//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A workload repeats one exchange on each of its connections.
type workload struct {
	name        string
	unit        string  // what a piece of the reply is called; CPU is divided by their number
	target      float64 // the most that Hopwatch may cost, as a multiple of nginx
	connections int
	exchange    exchange
}

var workloads = []workload{
	{name: "A", unit: "request", target: 2, connections: 64, exchange: completion()},
	{name: "C", unit: "chunk", target: 1.5, connections: 200, exchange: stream(200, 5*time.Millisecond)},
}

func workloadNames() string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return strings.Join(names, ",")
}

func chooseWorkloads(names string) ([]workload, error) {
	var chosen []workload
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		i := slices.IndexFunc(workloads, func(w workload) bool { return strings.EqualFold(w.name, name) })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; choose from %s", name, workloadNames())
		}
		chosen = append(chosen, workloads[i])
	}
	return chosen, nil
}

// An exchange is a request's body, and the reply's body in the pieces that the upstream writes.
type exchange struct {
	request      string
	reply        []string
	interval     time.Duration // between a stream's pieces; 0 for a reply that is no stream
	outputTokens int           // as the reply reports them
}

const (
	model    = "gpt-4o-mini"
	identity = `"id":"chatcmpl-7Qm2xKd9TfLw4ZbN8vRcY1hGs","created":1767225600,"model":"` + model + `"`

	// prose is text as it stands in a JSON string, with the escapes and accents of real prompts.
	prose = `The café's order queue backed up at noon, and the on-call engineer wrote \"tickets are slow\" in the log.\n`
)

// completion is a chat completion of about 1 KB each way.
func completion() exchange {
	const tokens = 130
	reply := `{` + identity + `,"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"` +
		strings.Repeat(prose, 5) + `","refusal":null},"logprobs":null,"finish_reason":"stop"}],` + usage(tokens) + `,"service_tier":"default"}`
	return exchange{request: chatRequest(""), reply: []string{reply}, outputTokens: tokens}
}

// stream is a streamed chat completion with an event of about 200 B for each token.
// The caller asks for usage itself, so that both proxies relay the same bytes.
func stream(tokens int, interval time.Duration) exchange {
	words := strings.Fields(prose)
	events := []string{deltaEvent(`{"role":"assistant","content":""}`, "null")}
	for i := range tokens {
		events = append(events, deltaEvent(`{"content":" `+words[i%len(words)]+`"}`, "null"))
	}
	events = append(events, deltaEvent(`{}`, `"stop"`), event(`"choices":[],`+usage(tokens)), "data: [DONE]\n\n")
	return exchange{
		request:      chatRequest(`,"stream":true,"stream_options":{"include_usage":true}`),
		reply:        events,
		interval:     interval,
		outputTokens: tokens,
	}
}

func chatRequest(moreFields string) string {
	return `{"messages":[{"role":"system","content":"You explain incidents briefly and plainly."},{"role":"user","content":"` +
		strings.Repeat(prose, 8) + `"}],"model":"` + model + `","max_tokens":256,"temperature":0.7` + moreFields + `}`
}

func deltaEvent(delta, finishReason string) string {
	return event(`"choices":[{"index":0,"delta":` + delta + `,"finish_reason":` + finishReason + `}]`)
}

func event(fields string) string {
	return `data: {` + identity + `,"object":"chat.completion.chunk",` + fields + "}\n\n"
}

func usage(outputTokens int) string {
	const inputTokens = 220
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,`+
		`"prompt_tokens_details":{"cached_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}`,
		inputTokens, outputTokens, inputTokens+outputTokens)
}
