// Package routing measures how the built binary steers round slow and failing engines, and stays up:
//
//	go test ./benchmarks/routing -bench . -benchtime 1x
//
// A missed target fails its benchmark. Each starts new gateways, so the figures include their learning.
package routing

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/benchmarks/traffic"
)

// load gives the bodies of requests, each with its time since the start.
type load iter.Seq2[time.Duration, string]

// steady is seeded chats that arrive at random, until the context ends or count have.
func steady(ctx context.Context, count int, perSecond float64, tokens int) load {
	return func(yield func(time.Duration, string) bool) {
		random := rand.New(rand.NewPCG(1, 1))
		var at time.Duration
		for range count {
			if ctx.Err() != nil || !yield(at, chat(traffic.Words(random, 50), tokens)) {
				return
			}
			at += time.Duration(random.ExpFloat64() * float64(time.Second) / perSecond)
		}
	}
}

// chat takes a prompt that needs no escaping.
func chat(prompt string, tokens int) string {
	return fmt.Sprintf(`{"model":"chat","stream":true,"max_tokens":%d,"messages":[{"role":"user","content":"%s"}]}`, tokens, prompt)
}

// run sends each request at its time, whether or not earlier ones have ended.
func (l load) run(send func(body string) reply) (replies []reply) {
	var callers sync.WaitGroup
	var mu sync.Mutex
	start := time.Now()
	for at, body := range l {
		time.Sleep(time.Until(start.Add(at)))
		callers.Go(func() {
			r := send(body)
			mu.Lock()
			defer mu.Unlock()
			replies = append(replies, r)
		})
	}
	callers.Wait()
	return replies
}

// start runs the load in the background, and returns a function that waits for its replies.
func (l load) start(send func(body string) reply) func() []reply {
	replies := make(chan []reply, 1)
	go func() { replies <- l.run(send) }()
	return func() []reply { return <-replies }
}

// reply is what a caller saw.
type reply struct {
	// ttft is zero if no text came.
	ttft time.Duration
	// err is nil only for a stream that ran to its end.
	err error
}

func (r reply) ttftMS() float64        { return r.ttft.Seconds() * 1000 }
func (r reply) failedBeforeText() bool { return r.err != nil && r.ttft == 0 }
func (r reply) cut() bool              { return r.err != nil && r.ttft > 0 }

// to returns a caller of one gateway.
func to(b *testing.B, gateway string) func(body string) reply {
	return func(body string) reply {
		sent := time.Now()
		response, err := traffic.Post(b.Context(), gateway+"/v1", strings.NewReader(body))
		if err != nil {
			return reply{err: err}
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode != http.StatusOK {
			refusal, _ := io.ReadAll(response.Body) // the status is failure enough
			return reply{err: fmt.Errorf("%s: %s", response.Status, refusal)}
		}
		return readStream(response.Body, sent)
	}
}

var textDelta = regexp.MustCompile(`"content":"[^"]`)

func readStream(stream io.Reader, sent time.Time) (r reply) {
	lines, done := bufio.NewScanner(stream), false
	for lines.Scan() {
		switch line := lines.Text(); {
		case line == "data: [DONE]":
			done = true
		case strings.Contains(line, `"error":`):
			r.err = errors.New(line)
		case r.ttft == 0 && textDelta.MatchString(line):
			r.ttft = time.Since(sent)
		}
	}
	if r.err = errors.Join(r.err, lines.Err()); r.err == nil && (!done || r.ttft == 0) {
		r.err = errors.New("the stream lacks its text or its [DONE]")
	}
	return r
}

// whole stops the benchmark if a request failed, since figures without it would flatter.
func whole(b *testing.B, replies []reply) []reply {
	b.Helper()
	for _, r := range replies {
		if r.err != nil {
			b.Fatalf("a request failed: %v", r.err)
		}
	}
	return replies
}

// reportNone wants no reply to have failed in some way, and shows one that did.
func reportNone(b *testing.B, unit string, replies []reply, failed func(reply) bool) {
	b.Helper()
	traffic.Report(b, unit, traffic.Count(replies, failed), 0, 0)
	for _, r := range replies {
		if failed(r) {
			b.Logf("the first of the %s: %v", unit, r.err)
			return
		}
	}
}
