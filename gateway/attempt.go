package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/hopwatch/hopwatch/internal/route"
	"github.com/hopwatch/hopwatch/internal/upstream"
	"github.com/hopwatch/hopwatch/internal/wire"
	"github.com/hopwatch/hopwatch/tracing"
)

var (
	attempts = sync.Pool{New: func() any { return new(attempt) }}
	// scraps are borrowed for a request's headers, and for reply bytes until they are written.
	scraps bytebufferpool.Pool

	errUnfinished = fmt.Errorf("%w: the stream ended before its last event", upstream.ErrBroke)
)

// attempt is one try at one target. It reads the reply and never writes to the caller.
type attempt struct {
	exchange   *exchange
	upstream   *upstream.Upstream
	model      string
	edits      wire.Edits
	spanID     [8]byte
	header     *bytebufferpool.ByteBuffer
	bodyPieces [4][]byte

	target *route.Target
	use    route.Call
	permit permit
	// replaceable is true if another attempt could follow, and answered once the target knows its latency.
	hedge, replaceable, answered bool
	firstTokenTimeout            time.Duration
	tether                       *upstream.Tether
	// cancel is set if the tether is the attempt's own, and not the connection's.
	cancel context.CancelCauseFunc

	reply     upstream.Reply
	requestID string
	streamed  bool
	stream    *wire.Stream // nil unless streamed
	document  wire.Document

	// ready holds the bytes that may go to the caller, and seen says what is in them.
	ready          *bytebufferpool.ByteBuffer
	seen           wire.Seen
	relayedOutputs int64
	remembered     bool // its response's owner has been noted
	// terminated is true once the event has come at which SDKs stop reading.
	terminated         bool
	firstOutput, ended time.Time
	// err is nil while there is more to read, and io.EOF after a whole reply.
	err     error
	outcome tracing.Outcome
	// unloaded is the wait to expect with no queue, once estimated is true.
	unloaded  tracing.Timing
	estimated bool
}

// newAttempt takes all that the attempt needs from the request's headers, which only the exchange's goroutine may read.
func (x *exchange) newAttempt(target *route.Target) *attempt {
	a := attempts.Get().(*attempt)
	a.exchange, a.target, a.upstream, a.spanID = x, target, x.snapshot.upstreams[target.Upstream], tracing.NewSpanID()
	a.use, a.replaceable = target.Health.Begin(time.Now()), x.plan.HasMore()
	a.permit, x.place = x.place, permit{}
	x.attempts = append(x.attempts, a)
	if a.model = cmp.Or(target.Model, x.fields.Model); a.model != x.fields.Model {
		a.edits.Model = a.model
	}
	optionalUsage := x.endpoint.API == wire.Chat || x.endpoint.API == wire.Completions
	a.edits.AskUsage = optionalUsage && x.fields.Stream && !x.fields.WantsUsage && a.upstream.Config.RequestUsage
	a.header = scraps.Get()
	a.header.B = x.appendUpstreamHeaders(a.header.B, a)
	if x.fields.Stream {
		a.firstTokenTimeout = x.route.Config.FirstTokenTimeout
	}
	a.tether, a.cancel = x.tetherFor(a)
	return a
}

// tetherFor lends the connection's tether, unless an earlier attempt may still have it, or a timer or a hedge may end this one.
func (x *exchange) tetherFor(a *attempt) (*upstream.Tether, context.CancelCauseFunc) {
	if a == x.attempts[0] && a.firstTokenTimeout == 0 && !x.mayHedge() {
		return x.client.tether, nil
	}
	ctx, cancel := context.WithCancelCause(x.client.present)
	return upstream.NewTether(ctx), cancel
}

// readHeaders sends the request and reads the reply's headers, with whatever came along.
func (a *attempt) readHeaders() {
	if err := a.send(); err != nil {
		a.end(err)
		return
	}
	x := a.exchange
	a.requestID = upstreamRequestID(a.reply.Header)
	if a.reply.Status == http.StatusUnauthorized && !x.snapshot.forwardsKeys() {
		a.end(errUpstreamAuth)
		return
	}
	if a.streamed = a.isEventStream(); a.streamed {
		a.stream = wire.NewStream(x.endpoint.API, a.edits.AskUsage)
	} else {
		a.document.Reset(x.endpoint.API)
	}
	for name, value := range a.reply.Header.All() {
		if a.streamed {
			a.stream.Header(name, value)
		} else {
			a.document.Header(name, value)
		}
	}
	a.pullArrived()
}

func (a *attempt) send() error {
	x := a.exchange
	defer func() {
		scraps.Put(a.header)
		a.header, a.bodyPieces = nil, [len(a.bodyPieces)][]byte{} // A long stream must not hold its prompt.
	}()
	request := upstream.Request{Method: x.record.Method, Path: x.upstreamPath(), Query: x.request.URI().QueryString(), Header: a.header.B}
	request.Body = x.fields.AppendEdited(a.bodyPieces[:0], x.body.B, a.edits)
	return a.upstream.Do(a.tether, &request, &a.reply)
}

func (a *attempt) isEventStream() bool {
	h := a.reply.Header
	if a.reply.Status >= http.StatusMultipleChoices || (len(h.ContentEncoding()) > 0 && !a.reply.Decoded && string(h.ContentEncoding()) != "identity") {
		return false
	}
	mediaType, _, _ := bytes.Cut(h.ContentType(), []byte(";"))
	return bytes.EqualFold(bytes.TrimSpace(mediaType), []byte("text/event-stream")) || (len(mediaType) == 0 && a.exchange.fields.Stream)
}

// pullArrived reads what is already here, so that it can leave in one write. It never waits for more.
func (a *attempt) pullArrived() {
	for a.err == nil && a.reply.Ready() && len(a.readyBytes()) < maxWrite {
		a.pull()
	}
}

// pull waits for more of the reply.
func (a *attempt) pull() {
	arrived, err := a.reply.Next()
	if a.ready == nil {
		a.ready = scraps.Get()
	}
	if a.streamed {
		a.note(a.stream.Feed(a.ready.B, arrived))
	} else {
		a.document.Feed(arrived)
		a.ready.B = append(a.ready.B, arrived...)
	}
	switch {
	case err == nil:
	case a.streamed:
		a.end(a.endOfStream(err))
	default:
		a.document.Finish()
		a.end(err)
	}
}

func (a *attempt) note(ready []byte, seen wire.Seen) {
	a.ready.B, a.seen = ready, a.seen|seen
	a.terminated = a.terminated || seen&wire.SeenEnd != 0
	if seen&wire.SeenOutput != 0 && a.firstOutput.IsZero() {
		a.firstOutput = a.reply.Arrived
		a.noteAnswer(a.firstOutput)
	}
}

// endOfStream judges a stream by its events, since SDKs take a cut one for whole.
func (a *attempt) endOfStream(err error) error {
	if err == io.EOF { //nolint:errorlint // The reply's end is a bare EOF.
		a.note(a.stream.Flush(a.ready.B))
		facts := &a.stream.Facts
		if a.stream.MidEvent() || (a.exchange.endpoint.API != wire.Other && !facts.Finished && !facts.Failed) {
			return errUnfinished
		}
	}
	if (a.terminated || a.stream.Facts.Failed) && !a.stream.MidEvent() {
		return io.EOF
	}
	return err
}

// end stops reading, and frees the connection. The first cause wins.
func (a *attempt) end(cause error) {
	if a.err != nil {
		return
	}
	a.err, a.ended = cause, a.reply.Arrived
	a.reply.Close()
	switch {
	case a.failed():
		a.ended, a.outcome = time.Now(), failureOf(cause).outcome
	case a.reply.Status >= http.StatusBadRequest || a.facts().Failed:
		a.outcome = tracing.UpstreamError
	default:
		a.outcome = tracing.OK
	}
	a.judgeEnd()
	a.settle()
}

// settle gives back the attempt's share of its upstream's capacity.
func (a *attempt) settle() {
	switch g := a.exchange.gateway; {
	case a.permit.lease == nil:
	case a.reply.Sent.IsZero():
		g.refund(&a.permit)
	default:
		used := a.tokens()
		g.settle(&a.permit, used.Input+used.Output)
	}
}

// finish ends an attempt that the exchange is done with, for the given reason if it is still running.
// One that has already had an error in the upstream's own words ends as that.
func (a *attempt) finish(reason error) {
	if reason == nil || (errors.Is(reason, errCancelled) && (a.reply.Status >= http.StatusBadRequest || a.facts().Failed)) {
		reason = io.EOF
	}
	a.end(reason)
}

// failed reports whether the attempt ended without a whole reply.
func (a *attempt) failed() bool { return a.err != nil && a.err != io.EOF } //nolint:errorlint // As in endOfStream.

func (a *attempt) readyBytes() []byte {
	if a.ready == nil {
		return nil
	}
	return a.ready.B
}

func (a *attempt) dropReady() {
	if a.ready != nil {
		scraps.Put(a.ready)
	}
	a.ready, a.seen = nil, 0
}

func (a *attempt) release() {
	if a.cancel != nil {
		a.cancel(errCancelled)
	}
	a.dropReady()
	a.reply.ReleaseHeader()
	*a = attempt{}
	attempts.Put(a)
}
