package gateway

import (
	"errors"
	"net/http"

	"github.com/valyala/fasthttp"
)

const maxHeaderBytes = 16 << 10

// newServer sets fasthttp up to read requests. The gateway writes the replies
// itself (see client.Write), so an exchange runs from start to end in one call.
func (g *Gateway) newServer() *fasthttp.Server {
	return &fasthttp.Server{
		HeaderReceived: pauseBeforeBody,
		ExpectHandler:  g.onHeaders,
		Handler:        g.onBody,
		ErrorHandler:   g.onUnreadable,

		ReadBufferSize:               maxHeaderBytes,
		WriteBufferSize:              128,
		StreamRequestBody:            true,
		MaxRequestBodySize:           1, // With streaming, only how much is read ahead.
		DisablePreParseMultipartForm: true,
		SecureErrorLogMessage:        true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		NoDefaultDate:                true,
	}
}

// pauseBeforeBody makes fasthttp call onHeaders before it waits for any of the
// body, which it does only for requests that expect a 100 Continue.
func pauseBeforeBody(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	h.Add(fasthttp.HeaderExpect, "100-continue")
	return fasthttp.RequestConfig{}
}

// awaitsContinue reports whether the caller sent an Expect header besides pauseBeforeBody's.
func awaitsContinue(h *fasthttp.RequestHeader) bool {
	return h.IsHTTP11() && len(h.PeekAll(fasthttp.HeaderExpect)) > 1
}

func (g *Gateway) onHeaders(ctx *fasthttp.RequestCtx) (status int) {
	c := ctx.Conn().(*client)
	if isProbe(&ctx.Request) {
		return http.StatusContinue
	}
	x := g.begin(c, ctx)
	if err := x.screen(); err != nil {
		x.close(err)
		return http.StatusExpectationFailed // Any other status ends the connection.
	}
	if awaitsContinue(&ctx.Request.Header) {
		_ = c.send([]byte("HTTP/1.1 100 Continue\r\n\r\n")) // Reading the body fails next.
	}
	return http.StatusContinue
}

func (g *Gateway) onBody(ctx *fasthttp.RequestCtx) {
	c := ctx.Conn().(*client)
	switch {
	case c.exchange.open():
		c.exchange.close(c.exchange.run())
	case isProbe(&ctx.Request):
		g.answerProbe(c, ctx)
	case !ctx.Request.Header.IsHTTP11(): // HTTP/1.0 has no Expect, so onHeaders has not run.
		x := g.begin(c, ctx)
		err := x.screen()
		if err == nil {
			err = x.run()
		}
		x.close(err)
	default: // An Expect header of the caller's hid pauseBeforeBody's.
		g.begin(c, ctx).close(errUnknownExpectation)
	}
	if c.closing {
		ctx.SetConnectionClose()
	}
	c.awaitNextRequest()
}

// onUnreadable answers a request that is not HTTP, or that stopped short.
func (g *Gateway) onUnreadable(ctx *fasthttp.RequestCtx, err error) {
	c := ctx.Conn().(*client)
	if c.exchange.open() {
		c.exchange.close(c.exchange.unreadableBody(err))
		return
	}
	if c.arrived.IsZero() && c.readErr != nil {
		return // The connection ended between requests.
	}
	refusal := errMalformed
	if _, tooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err); tooLarge {
		refusal = errHeadersTooLarge
	} else if isTimeout(c.readErr) {
		refusal = errSlowHeaders
	}
	g.begin(c, ctx).close(refusal)
}

func isProbe(request *fasthttp.Request) bool {
	path := request.URI().PathOriginal()
	return (string(path) == "/healthz" || string(path) == "/readyz") && (request.Header.IsGet() || request.Header.IsHead())
}

func (g *Gateway) answerProbe(c *client, ctx *fasthttp.RequestCtx) {
	status, body := http.StatusOK, "ok\n"
	switch keys := g.options.IssuedKeys; {
	case string(ctx.URI().PathOriginal()) != "/readyz":
	case g.draining.Load():
		status, body = http.StatusServiceUnavailable, "shutting down\n"
	case keys != nil && !keys.Loaded() && !g.snapshot.Load().forwardsKeys():
		status, body = http.StatusServiceUnavailable, "issued keys are not loaded yet\n"
	}
	c.closing = hasBody(&ctx.Request.Header)
	reply := replyWriter{client: c, request: &ctx.Request.Header}
	reply.begin(status)
	reply.header("Content-Type", "text/plain; charset=utf-8")
	_ = reply.finishWith([]byte(body)) // A prober that has left needs no answer.
}
