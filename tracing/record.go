// Package tracing says where a request's time went. Each request ends as a
// [Record], of which the access log, metrics and OpenTelemetry spans are views.
package tracing

import "time"

// Record is all that is kept of one request. It holds no prompt, reply or
// secret, and nobody changes it once it has been handed to a sink.
type Record struct {
	// Time is when the request began: the start of its first phase.
	Time  time.Time
	ID    string
	Trace Trace

	Team     string
	Workload string
	KeyID    string

	// Endpoint is the path with its /v1 prefix, or empty for an unknown path.
	Endpoint string
	// Operation is the endpoint's name in OpenTelemetry's GenAI conventions.
	Operation string
	Method    string
	// Model is the caller's text. Route is the configured name or pattern that it matched.
	Model     string
	Route     string
	Stream    bool
	MaxTokens int64

	Upstream          string
	UpstreamModel     string
	UpstreamRequestID string

	// Status is what the caller was sent, or 499 if it left before any.
	Status    int
	Outcome   Outcome
	ErrorCode string
	// Limit names the limit that refused the request or, if Shadow is true, would have.
	Limit  string
	Shadow bool
	// WaitedFor names the last limit that held the request.
	WaitedFor string

	Total       time.Duration
	TTFT        Timing
	FirstText   Timing
	TPOT        Timing
	MaxGap      Timing
	RelayDelay  Timing
	ClientStall Timing
	Prefill     Timing
	Phases      Phases
	// TTFTTarget is the workload's own. UpstreamProcessing is the upstream's own total, from its headers.
	TTFTTarget         Timing
	UpstreamProcessing Timing

	Tokens    Tokens
	Prefix    Prefix
	ToolCalls int64
	// Cost is in billionths of the currency of the prices. Priced is false if the target has none.
	Cost     int64
	Priced   bool
	Attempts []Attempt
}

// Timing is a duration that not every request has: "not reached" differs from zero.
type Timing struct {
	Duration time.Duration
	Known    bool
}

// Known returns a Timing that holds d.
func Known(d time.Duration) Timing { return Timing{Duration: d, Known: true} }

// Tokens is a request's usage. Input includes Cached and CacheWrite, and Output
// includes Reasoning. Source is empty when no upstream worked on the request.
type Tokens struct {
	Input      int64
	Output     int64
	Cached     int64
	CacheWrite int64
	Reasoning  int64
	Source     Source
}

// Prefix tells a changing prompt from a cold cache. Bytes is the size of the
// prompt, and SeenBytes how much of its beginning the workload had sent lately.
type Prefix struct {
	Bytes, SeenBytes int64
}

// Attempt is one try at one upstream.
type Attempt struct {
	Upstream string
	Model    string
	// Host and Port are the upstream's address.
	Host string
	Port int
	// SpanID is the parent id in the traceparent header that the upstream got.
	SpanID [8]byte
	// Status is zero if no reply came.
	Status  int
	Outcome Outcome
	// Reused is true if the connection came from the pool.
	Reused bool
	// Hedge is true if it was started beside a slow one, and Served if the record tells of its reply.
	Hedge, Served bool
	// WastedTokens estimates what the loser of a hedge cost.
	WastedTokens int64
	// Start counts from the record's Time.
	Start    time.Duration
	Duration time.Duration
}

// Outcome is how a request or an attempt ended. The first cause of an end wins.
type Outcome string

// The ways to end.
const (
	OK                  Outcome = "ok"
	Rejected            Outcome = "rejected"
	RateLimited         Outcome = "rate_limited"
	UpstreamError       Outcome = "upstream_error"
	UpstreamUnreachable Outcome = "upstream_unreachable"
	UpstreamTimeout     Outcome = "upstream_timeout"
	UpstreamBroke       Outcome = "upstream_broke"
	ClientLeft          Outcome = "client_left"
	Shutdown            Outcome = "shutdown"
	Internal            Outcome = "internal"
	// Cancelled is for attempts alone: another gave output first.
	Cancelled Outcome = "cancelled"
)
