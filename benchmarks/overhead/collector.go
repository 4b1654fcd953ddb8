//go:build linux

package main

import (
	"net"
	"sync/atomic"

	"github.com/valyala/fasthttp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers in OTLP, from an export down to a span's kind.
const (
	resourceSpansField = 1
	scopeSpansField    = 2
	spansField         = 2
	kindField          = 6
)

// A collector receives OTLP over HTTP, and counts the server spans: one for each request.
type collector struct {
	net.Listener
	requests atomic.Int64
}

func startCollector() (*collector, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c := &collector{Listener: listener}
	server := fasthttp.Server{MaxRequestBodySize: 64 << 20, Handler: func(call *fasthttp.RequestCtx) {
		c.requests.Add(countServerSpans(call.PostBody(), resourceSpansField, scopeSpansField, spansField, kindField))
		call.SetContentType("application/x-protobuf")
	}}
	go func() { _ = server.Serve(listener) }() // ends when the listener is closed
	return c, nil
}

// countServerSpans follows path through the wire format, since decoding every span would starve the load.
func countServerSpans(message []byte, path ...protowire.Number) (count int64) {
	for len(message) > 0 {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == path[0] {
			_, _, tagSize := protowire.ConsumeTag(message)
			if len(path) > 1 {
				inner, _ := protowire.ConsumeBytes(message[tagSize:])
				count += countServerSpans(inner, path[1:]...)
			} else if kind, _ := protowire.ConsumeVarint(message[tagSize:]); kind == uint64(tracepb.Span_SPAN_KIND_SERVER) {
				return 1
			}
		}
		message = message[size:]
	}
	return count
}
