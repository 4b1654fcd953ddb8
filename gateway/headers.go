package gateway

import (
	"bytes"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hopwatch/hopwatch/ratelimit"
	"github.com/hopwatch/hopwatch/tracing"
)

// Header names that are compared here are in fasthttp's canonical form.

const maxUpstreamRequestID = 128

// credential returns the caller's key, or nil.
func credential(h *fasthttp.RequestHeader) []byte {
	scheme, key, _ := bytes.Cut(h.Peek("Authorization"), []byte(" "))
	if key = bytes.TrimSpace(key); len(key) > 0 && bytes.EqualFold(scheme, []byte("Bearer")) {
		return key
	}
	if key = h.Peek("Api-Key"); len(key) > 0 {
		return key
	}
	return h.Peek("X-Api-Key")
}

// staysOnHop reports whether a header concerns one connection only, given that
// connection's Connection header, or is the gateway's own.
func staysOnHop(name, connection []byte) bool {
	switch string(name) {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Content-Length", "Alt-Svc":
		return true
	}
	if bytes.HasPrefix(name, []byte("X-Hopwatch-")) || bytes.IndexByte(name, ' ') >= 0 {
		return true
	}
	if len(connection) >= len(name) {
		for listed := range bytes.SplitSeq(connection, []byte(",")) {
			if bytes.EqualFold(bytes.TrimSpace(listed), name) {
				return true
			}
		}
	}
	return false
}

// appendUpstreamHeaders appends the caller's end-to-end headers, and the attempt's place in the trace.
func (x *exchange) appendUpstreamHeaders(dst []byte, a *attempt) []byte {
	h := &x.request.Header
	connection := h.Peek("Connection")
	for name, value := range h.All() {
		if x.goesUpstream(name) && !staysOnHop(name, connection) && !a.upstream.Sets(name) {
			dst = appendHeader(dst, name, value)
		}
	}
	dst = append(x.record.Trace.AppendTraceparent(append(dst, "traceparent: "...), a.spanID), "\r\n"...)
	if state := x.record.Trace.State; state != "" {
		dst = appendHeader(dst, "tracestate", state)
	}
	return dst
}

func (x *exchange) goesUpstream(name []byte) bool {
	switch string(name) {
	case "Expect", "Traceparent", "Tracestate", "X-Request-Start":
		return false
	case "X-Forwarded-For":
		return x.viaTrustedProxy
	case "Authorization", "Api-Key", "X-Api-Key", "Cookie", "Openai-Organization", "Openai-Project":
		return x.snapshot.forwardsKeys()
	}
	return true
}

// beginReply starts any reply, with the headers that the gateway adds.
func (x *exchange) beginReply(status int) {
	x.client.closing = x.client.closing || x.gateway.draining.Load()
	w := &x.reply
	w.begin(status)
	w.header("x-hopwatch-request-id", x.record.ID)
	if x.serving != nil {
		w.header("x-hopwatch-upstream", x.serving.upstream.Name)
	}
	w.quotaHeaders(x.decision.Requests, "x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "x-ratelimit-reset-requests")
	w.quotaHeaders(x.decision.Tokens, "x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens")
	x.syncTimeline()
	phases := x.timeline.Phases(time.Now())
	known := phases[:]
	if x.serving != nil && (x.serving.streamed() || x.serving.err == nil) {
		known = phases[:tracing.UpstreamQueue]
	}
	w.frame.B = appendServerTiming(w.frame.B, known)
}

func (w *replyWriter) quotaHeaders(q ratelimit.Quota, limit, remaining, reset string) {
	if q.Limit > 0 {
		w.numberHeader(limit, q.Limit)
		w.numberHeader(remaining, q.Remaining)
		w.header(reset, roundUp(q.Reset, time.Millisecond).String())
	}
}

func appendServerTiming(dst []byte, phases []tracing.Figure) []byte {
	separator := "Server-Timing: "
	for phase, figure := range phases {
		if !figure.HasDuration() {
			continue
		}
		dst = append(append(append(dst, separator...), tracing.Phase(phase).String()...), ";dur="...)
		micros := figure.Duration.Microseconds()
		dst = strconv.AppendInt(dst, micros/1000, 10)
		dst = append(dst, '.', byte('0'+micros/100%10), byte('0'+micros/10%10), byte('0'+micros%10))
		if figure.Source != tracing.Measured {
			dst = append(append(dst, ";desc="...), figure.Source...)
		}
		separator = ", "
	}
	return append(dst, "\r\n"...)
}

// relayHeaders starts the reply with the upstream's status and end-to-end headers.
func (x *exchange) relayHeaders(a *attempt) {
	x.beginReply(a.reply.Status)
	w, h := &x.reply, a.reply.Header
	connection := h.Peek("Connection")
	for name, value := range h.All() {
		if x.comesBack(name, a) && !staysOnHop(name, connection) {
			w.frame.B = appendHeader(w.frame.B, name, value)
		}
	}
	length := a.reply.Length
	if a.streamed() {
		length = -1 // An event may be hidden or added.
		w.header("X-Accel-Buffering", "no")
	}
	w.endHeaders(length)
	a.reply.ReleaseHeader()
}

func (x *exchange) comesBack(name []byte, a *attempt) bool {
	switch string(name) {
	case "Set-Cookie":
		return x.snapshot.forwardsKeys()
	case "Content-Encoding":
		return !a.reply.Decoded
	case "X-Accel-Buffering":
		return !a.streamed()
	case "X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests":
		return x.decision.Requests.Limit == 0
	case "X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens":
		return x.decision.Tokens.Limit == 0
	}
	return true
}

func upstreamRequestID(h *fasthttp.ResponseHeader) string {
	for _, name := range [...]string{"X-Request-Id", "Request-Id", "Apim-Request-Id"} {
		if id := h.Peek(name); len(id) > 0 {
			return string(id[:min(len(id), maxUpstreamRequestID)])
		}
	}
	return ""
}
