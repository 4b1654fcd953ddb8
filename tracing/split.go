package tracing

import "time"

// reportSlack is how far a reported figure may exceed the measured wait, beyond
// the round trip, and still be believed: providers round to whole milliseconds.
const reportSlack = time.Millisecond

// ledger shares out a length of time. No phase gets more than is left, so the
// phases are never negative and always add up.
type ledger struct {
	phases Phases
	left   time.Duration
}

func (l *ledger) give(p Phase, d time.Duration, source Source) {
	d = min(max(d, 0).Truncate(time.Microsecond), l.left)
	l.phases[p] = Figure{Duration: d, Source: source}
	l.left -= d
}

// Phases divides the time up to end. What no other phase accounts for is the gateway's own.
func (t *Timeline) Phases(end time.Time) Phases {
	l := ledger{left: t.elapsed(end)}
	if !t.pace.firstOutput.IsZero() {
		l.give(Decode, l.left-t.elapsed(t.pace.firstOutput), Measured)
	}
	l.give(ClientToGateway, t.Lead+t.Upload, Measured)
	if t.Held > 0 {
		l.give(GatewayWait, t.Held, Measured)
	}
	if t.Failed > 0 {
		l.give(FailedAttempts, t.Failed, Measured)
	}
	if call := t.Call; !call.Started.IsZero() {
		if !call.Ended.IsZero() { // Waiting for a slow reader is part of the reply's time, not the gateway's.
			call.Ended = latest(call.Ended, t.pace.stallEnded)
		}
		if early := t.pace.backdated(call.Sent); early > 0 {
			call.FirstOutput = t.pace.backlog.Arrived.Add(-early)
		}
		call.divide(&l, end)
	}
	l.give(GatewayOverhead, l.left, Measured)
	return l.phases
}

func (c *Call) divide(l *ledger, end time.Time) {
	if c.Connected.IsZero() {
		l.give(UpstreamConnect, c.answered(end).Sub(c.Started), Measured)
		return
	}
	if !c.Reused {
		l.give(UpstreamConnect, c.Connected.Sub(c.Started), Measured)
	}
	wait := c.Wait(end)
	if !c.Sent.IsZero() {
		l.give(UpstreamNetwork, c.Sending+c.answered(end).Sub(c.Sent)-wait, Estimated)
	}
	if c.Streamed {
		c.divideFirstOutput(l, wait)
	} else {
		c.divideWholeReply(l, wait)
	}
}

// answered is when the wait for the upstream ended.
func (c *Call) answered(end time.Time) time.Time {
	switch {
	case !c.FirstOutput.IsZero():
		return c.FirstOutput
	case !c.Ended.IsZero():
		return c.Ended
	}
	return end
}

// Wait is the time that the request spent at the upstream before it answered.
func (c *Call) Wait(end time.Time) time.Duration {
	if c.Sent.IsZero() {
		return 0
	}
	return max(c.answered(end).Sub(c.Sent)-c.RoundTrip, 0)
}

// fits reports whether a reported figure can be true of a wait.
func fits(reported Timing, wait time.Duration) bool {
	return reported.Known && reported.Duration >= 0 && reported.Duration <= wait+reportSlack
}

// believe returns a reported figure as a part of wait. One that is a little
// too long is cut to fit, and is then no longer the upstream's own.
func (c *Call) believe(reported Timing, wait time.Duration) (Figure, bool) {
	switch {
	case !fits(reported, wait+c.RoundTrip):
		return Figure{}, false
	case reported.Duration > wait:
		return Figure{Duration: wait, Source: Derived}, true
	}
	return Figure{Duration: reported.Duration, Source: Reported}, true
}

func (c *Call) divideFirstOutput(l *ledger, wait time.Duration) {
	if queue, ok := c.believe(c.Report.Queue, wait); ok {
		l.give(UpstreamQueue, queue.Duration, queue.Source)
		l.give(FirstToken, wait-queue.Duration, Derived)
	} else if prefill, ok := c.believe(c.Report.Prefill, wait); ok {
		l.give(UpstreamQueue, wait-prefill.Duration, Derived)
		l.give(FirstToken, prefill.Duration, prefill.Source)
	} else if c.Unloaded.Known {
		l.give(UpstreamQueue, wait-c.Unloaded.Duration, Estimated)
		l.give(FirstToken, min(c.Unloaded.Duration, wait), Estimated)
	} else {
		l.give(UpstreamQueue, 0, Unknown)
		l.give(FirstToken, wait, Measured)
	}
}

func (c *Call) divideWholeReply(l *ledger, wait time.Duration) {
	if decode, ok := c.believe(c.Report.Decode, wait); ok {
		c.divideFirstOutput(l, wait-decode.Duration)
		if l.phases[UpstreamQueue].Source == Unknown {
			l.phases[FirstToken].Source = Derived
		}
		l.give(Decode, decode.Duration, decode.Source)
		return
	}
	queue, ok := c.believe(c.Report.Queue, wait)
	if !ok {
		l.give(UpstreamUnsplit, wait, Measured)
		return
	}
	l.give(UpstreamQueue, queue.Duration, queue.Source)
	rest := wait - queue.Duration
	if prefill, ok := c.believe(c.Report.Prefill, rest); ok {
		l.give(FirstToken, prefill.Duration, prefill.Source)
		l.give(Decode, rest-prefill.Duration, Derived)
	} else {
		l.give(UpstreamUnsplit, rest, Derived)
	}
}
