package gateway

import (
	"bytes"
	"net/http"
	"time"

	"github.com/hopwatch/hopwatch/tracing"
)

const (
	// longestHold is how long a reply is kept from the caller beyond any hedge_after, when no first_token_timeout says.
	longestHold = 10 * time.Second
	largestHold = 1 << 20
)

var errFirstTokenTimeout = upstreamFailure(http.StatusGatewayTimeout, tracing.UpstreamTimeout, "upstream_timeout", "The upstream gave no output within first_token_timeout.")

// open sends the request, and reads as much of the reply as shows whether to relay it.
func (a *attempt) open() {
	if a.firstTokenTimeout > 0 {
		cancel := a.cancel // The timer may outlive the attempt, which is reused.
		timer := time.AfterFunc(a.firstTokenTimeout, func() { cancel(errFirstTokenTimeout) })
		defer func() {
			if !timer.Stop() {
				a.end(errFirstTokenTimeout)
			}
		}()
	}
	a.readHeaders()
	if a.err == nil && a.reply.Status < http.StatusMultipleChoices && (a.replaceable || a.firstTokenTimeout > 0) {
		a.hold()
	}
	a.judgeOpening()
}

// hold reads on without relaying, since engines send their headers before they
// queue, and a caller who has had a byte cannot be moved to another target.
func (a *attempt) hold() {
	var until time.Time
	if a.firstTokenTimeout == 0 {
		until = a.reply.Started.Add(a.exchange.route.Config.HedgeAfter + longestHold)
	}
	a.reply.WakeAt(until)
	for a.err == nil && !a.proven() && (until.IsZero() || time.Now().Before(until)) {
		a.pull()
	}
	a.reply.WakeAt(time.Time{})
}

// proven reports whether enough has come to tell a good reply from a bad one. JSON must come whole.
func (a *attempt) proven() bool {
	switch held := len(a.readyBytes()); {
	case held >= largestHold:
		return true
	case a.streamed():
		return !a.firstOutput.IsZero() || a.terminated || a.stream.Facts.Failed
	default:
		return held > 0 && !bytes.Contains(a.reply.Header.ContentType(), []byte("json"))
	}
}
