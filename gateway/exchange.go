package gateway

import (
	"net/http"
	"time"

	"github.com/valyala/bytebufferpool"
	"github.com/valyala/fasthttp"

	"github.com/hopwatch/hopwatch/internal/route"
	"github.com/hopwatch/hopwatch/internal/wire"
	"github.com/hopwatch/hopwatch/middleware"
	"github.com/hopwatch/hopwatch/ratelimit"
	"github.com/hopwatch/hopwatch/tracing"
)

// exchange is one request's life. Its stages return errors and write no
// refusal; whatever happens, it leaves through close.
type exchange struct {
	gateway  *Gateway
	snapshot *snapshot
	client   *client
	request  *fasthttp.Request
	reply    replyWriter
	timeline tracing.Timeline
	record   *tracing.Record

	viaTrustedProxy bool

	endpoint *wire.Endpoint
	caller   middleware.Caller
	body     *bytebufferpool.ByteBuffer
	bodyRead bool
	fields   wire.Request
	prefixes *[]wire.Prefix
	route    *route.Route
	decision ratelimit.Decision
	// serving is the attempt whose reply the caller gets, or else the last one.
	serving *attempt
}

func (g *Gateway) begin(c *client, ctx *fasthttp.RequestCtx) *exchange {
	g.inFlight.Add(1)
	if c.arrived.IsZero() { // A pipelined request, read along with the one before.
		c.arrived = time.Now()
	}
	header := &ctx.Request.Header
	c.exchange = exchange{
		gateway: g, snapshot: g.snapshot.Load(), client: c, request: &ctx.Request,
		reply:    replyWriter{client: c, request: header},
		timeline: tracing.Timeline{Arrived: c.arrived},
		record: &tracing.Record{
			ID:    tracing.NewRequestID(),
			Trace: g.options.Sampler.Start(header.Peek("Traceparent"), header.Peek("Tracestate")),
		},
	}
	x := &c.exchange
	x.viaTrustedProxy = x.snapshot.trusts(c.RemoteAddr())
	x.timeline.Lead, c.handshake = x.lead(), 0
	return x
}

func (x *exchange) open() bool { return x.record != nil }

// screen runs the stages that need only the headers.
func (x *exchange) screen() error {
	x.identifyEndpoint()
	if x.gateway.draining.Load() {
		return errShuttingDown
	}
	if err := x.authenticate(); err != nil {
		return err
	}
	if x.endpoint == nil {
		return errNotFound
	}
	return x.checkBodyHeaders()
}

// run takes a screened request to the end of its reply.
func (x *exchange) run() error {
	if err := x.readBody(); err != nil {
		return err
	}
	if x.endpoint == modelsEndpoint {
		return x.serveModels()
	}
	if err := x.inspect(); err != nil {
		return err
	}
	if err := x.plan(); err != nil {
		return err
	}
	if err := x.admit(); err != nil {
		return err
	}
	return x.proxy()
}

func (x *exchange) identifyEndpoint() {
	path, header := x.request.URI().PathOriginal(), &x.request.Header
	switch {
	case header.IsPost():
		x.endpoint, x.record.Method = wire.FindEndpoint(path), http.MethodPost
	case header.IsGet():
		x.record.Method = http.MethodGet
		if _, ok := modelsPath(path); ok {
			x.endpoint = modelsEndpoint
		}
	}
	if x.endpoint != nil {
		x.record.Endpoint, x.record.Operation = x.endpoint.Path, x.endpoint.Operation
	}
}

func (x *exchange) authenticate() error {
	caller, err := x.snapshot.authenticator.Authenticate(credential(&x.request.Header))
	if err != nil {
		return err
	}
	x.caller = caller
	x.record.Workload, x.record.KeyID = caller.Workload.Name, caller.KeyID
	target := caller.Workload.Config.TTFTTarget
	x.record.TTFTTarget = tracing.Timing{Duration: target, Known: target > 0}
	return nil
}

func (x *exchange) inspect() error {
	if err := x.fields.Inspect(x.endpoint, x.body.B); err != nil {
		return err
	}
	x.record.Model, x.record.Stream, x.record.MaxTokens = x.fields.Model, x.fields.Stream, x.fields.MaxTokens
	return nil
}

// plan comes before admit, so that an unknown model costs no quota.
func (x *exchange) plan() error {
	model := x.fields.Model
	if x.route = x.snapshot.routes.Find(model); x.route == nil {
		return modelNotFound(model)
	}
	x.record.Route = x.route.Name
	if !x.caller.Workload.Allows(model) {
		return modelNotAllowed(x.caller.Workload.Name, model)
	}
	return nil
}

func (x *exchange) admit() (err error) {
	demand := middleware.Demand{PromptTokens: x.fields.PromptTokens, MaxTokens: x.fields.MaxTokens}
	if x.endpoint.Generates {
		demand.Answers = x.fields.Choices
	}
	if x.decision, err = x.snapshot.admission.Admit(x.caller.Workload, demand); err != nil {
		return err
	}
	if x.decision.Refusal != nil {
		return overLimit(x.decision.Refusal)
	}
	return nil
}

func (x *exchange) proxy() error {
	target := x.route.Pick()
	if target == nil {
		return errNoTarget
	}
	x.hashPrompt()
	x.serving = x.newAttempt(target)
	x.serving.open(x.client.present)
	x.recallPrompt(x.serving.reply.Status == http.StatusOK)
	x.releaseBody()
	return x.relay(x.serving)
}

// api is the dialect in which the caller expects errors.
func (x *exchange) api() wire.API {
	if x.endpoint == nil {
		return wire.Other
	}
	return x.endpoint.API
}
