package gateway

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hopwatch/hopwatch/internal/route"
	"github.com/hopwatch/hopwatch/tracing"
)

// This file decides whose fault an attempt's failure was, and tells its target.

// retryable reports whether another target might do better. It is asked only while the caller has had nothing.
func (a *attempt) retryable() bool {
	return a.upstreamAtFault() && (a.failed() || a.firstOutput.IsZero())
}

func (a *attempt) upstreamAtFault() bool {
	if a.failed() {
		return a.outcome != tracing.ClientLeft && a.outcome != tracing.Shutdown && a.outcome != tracing.Cancelled
	}
	if a.reply.Status >= http.StatusMultipleChoices {
		return isUpstreamsStatus(a.reply.Status) && !a.callersOwnQuota()
	}
	return a.facts().Failed && !isCallersError(a.facts().ErrorCode)
}

// callersOwnQuota reports whether a 429 is about the caller's own key, and so says nothing of the target.
func (a *attempt) callersOwnQuota() bool {
	return a.reply.Status == http.StatusTooManyRequests && a.exchange.snapshot.forwardsKeys()
}

func isUpstreamsStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// isCallersError judges the code or type of an error that came under a 200.
func isCallersError(code string) bool {
	if status, err := strconv.Atoi(code); err == nil {
		return status >= http.StatusBadRequest && status != http.StatusUnauthorized && !isUpstreamsStatus(status)
	}
	code = strings.ToLower(code)
	for _, sign := range [...]string{"invalid", "badrequest", "bad_request", "context_", "content_", "validation", "too_l", "tool_use_failed", "not_found"} {
		if strings.Contains(code, sign) {
			return code != "invalid_api_key"
		}
	}
	return false
}

// judgeOpening tells the target how the reply began.
func (a *attempt) judgeOpening() {
	status := a.reply.Status
	if a.reply.Header == nil || !a.upstreamAtFault() || status < http.StatusMultipleChoices {
		return
	}
	rest, named := retryAfter(a.reply.Header, a.reply.Arrived)
	if !named && status == http.StatusTooManyRequests {
		rest = route.DefaultRest
	}
	if rest > 0 {
		a.use.Rest(a.model, rest, a.reply.Arrived)
	}
}

// retryAfter prefers milliseconds as SDKs do, unless they are zero, as Azure's can be beside a real wait.
func retryAfter(h *fasthttp.ResponseHeader, now time.Time) (wait time.Duration, named bool) {
	capped := func(seconds float64) time.Duration {
		return time.Duration(min(seconds, route.MaxRest.Seconds()) * float64(time.Second))
	}
	if millis, err := strconv.ParseFloat(string(h.Peek("Retry-After-Ms")), 64); err == nil && millis > 0 {
		return capped(millis / 1000), true
	}
	value := string(h.Peek("Retry-After"))
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return capped(seconds), true
	}
	date, err := http.ParseTime(value)
	return max(date.Sub(now), 0), err == nil
}

// noteAnswer tells the target, once, how long a good reply took to begin.
func (a *attempt) noteAnswer(at time.Time) {
	if !a.answered {
		a.answered = true
		a.use.Answered(at.Sub(a.reply.Started), at)
	}
}

// judgeEnd tells the target how the attempt ended.
func (a *attempt) judgeEnd() {
	verdict := route.Neutral
	switch {
	case a.outcome == tracing.OK:
		a.noteAnswer(a.ended)
		verdict = route.Succeeded
	case a.upstreamAtFault() && a.reply.Status != http.StatusTooManyRequests:
		verdict = route.Failed
	}
	if !a.answered && a.failed() {
		a.use.Outwaited(a.ended.Sub(a.reply.Started), a.ended)
	}
	a.use.End(verdict, a.ended)
}
