package tracing

import "time"

// Timeline collects the instants of one request. Its zero value is ready to
// use, and instants that were never reached stay zero.
type Timeline struct {
	// Arrived is when the request's first bytes reached this machine.
	Arrived time.Time
	// Lead is the client's time before Arrived: its handshake and its one-way trip.
	Lead time.Duration
	// Upload is the time spent waiting for the rest of the request.
	Upload time.Duration
	// Held is the time spent waiting for a limit or a slot.
	Held time.Duration
	// Failed is the time spent on attempts other than Call, while it was not running.
	Failed time.Duration
	// Call is the attempt that served the reply or, if none did, the last one.
	Call Call

	firstOutput, firstText time.Time // when each had been written to the client
	lastOutput             time.Time // when it arrived
	stallSinceOutput       time.Duration
	stallEnded             time.Time
	generating             time.Duration
	maxGap                 Timing
	relayDelay, stall      Timing
}

// Call is the instants of one attempt.
type Call struct {
	Started, Connected, Sent time.Time
	// FirstOutput is when the first output of a stream arrived.
	FirstOutput time.Time
	// Ended is when the last bytes arrived, or when the attempt was given up.
	Ended     time.Time
	RoundTrip time.Duration
	Reused    bool
	// Streamed is true for a stream, and for a request for one that got no reply.
	Streamed bool
	Report   Report
}

// Report is what an upstream said about its own time. Prefill excludes the queue.
type Report struct {
	Queue, Prefill, Decode Timing
}

// Chunk is one write of reply bytes to the client.
type Chunk struct {
	// Arrived is when the bytes came from the upstream, and Written when the write returned.
	Arrived, Written time.Time
	// Stall is how long the write was blocked on the client.
	Stall time.Duration
	// Output and Text say whether it holds any output, and any visible text.
	Output, Text bool
}

// Relayed notes a chunk. Chunks are noted in order.
func (t *Timeline) Relayed(c Chunk) {
	// Bytes that came while the client was stalling waited for the client, not for the gateway.
	held := c.Written.Sub(latest(c.Arrived, t.stallEnded)) - c.Stall
	t.relayDelay = Known(max(t.relayDelay.Duration, held))
	t.stall = Known(t.stall.Duration + c.Stall)
	if c.Stall > 0 {
		t.stallEnded = c.Written
	}
	if c.Output {
		t.noteOutput(c)
	}
	if c.Text && t.firstText.IsZero() {
		t.firstText = c.Written
	}
	t.stallSinceOutput += c.Stall
}

func (t *Timeline) noteOutput(c Chunk) {
	if t.firstOutput.IsZero() {
		t.firstOutput, t.stallSinceOutput = c.Written, 0
		t.lastOutput = c.Arrived
		return
	}
	gap := max(c.Arrived.Sub(t.lastOutput)-t.stallSinceOutput, 0)
	t.generating += gap
	t.maxGap = Known(max(t.maxGap.Duration, gap))
	t.lastOutput, t.stallSinceOutput = c.Arrived, 0
}

// Freeze writes the times of a request that ended at end into r, in whole
// microseconds. streamedTokens counts the output tokens that the client was sent.
func (t *Timeline) Freeze(r *Record, end time.Time, streamedTokens int64) {
	r.Time = t.Began()
	r.Phases = t.Phases(end)
	r.Total = t.elapsed(end)
	r.MaxGap, r.RelayDelay, r.ClientStall = whole(t.maxGap), whole(t.relayDelay), whole(t.stall)
	if !t.firstOutput.IsZero() {
		r.TTFT = Known(min(t.elapsed(t.firstOutput), r.Total))
	}
	if !t.firstText.IsZero() {
		r.FirstText = Known(min(t.elapsed(t.firstText), r.Total))
	}
	if t.maxGap.Known && streamedTokens > 1 {
		r.TPOT = whole(Known(t.generating / time.Duration(streamedTokens-1)))
	}
	if prefill := t.Call.Report.Prefill; fits(prefill, t.Call.wait(end)) {
		r.Prefill = whole(prefill)
	}
}

// Began returns the start of the request's first phase.
func (t *Timeline) Began() time.Time { return t.Arrived.Add(-t.Lead) }

func (t *Timeline) elapsed(at time.Time) time.Duration {
	return max(at.Sub(t.Arrived)+t.Lead, 0).Truncate(time.Microsecond)
}

func whole(t Timing) Timing {
	t.Duration = t.Duration.Truncate(time.Microsecond)
	return t
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
