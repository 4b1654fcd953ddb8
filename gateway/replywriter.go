package gateway

import (
	"net/http"
	"strconv"
	"time"

	"github.com/valyala/bytebufferpool"
	"github.com/valyala/fasthttp"
)

// frames are borrowed for one write, so that a waiting stream holds none.
var frames bytebufferpool.Pool

// replyWriter frames one HTTP/1 reply. Its headers leave with the first write.
type replyWriter struct {
	client  *client
	request *fasthttp.RequestHeader
	// status is zero until the reply has begun.
	status int
	frame  *bytebufferpool.ByteBuffer
	// A body that is neither chunked nor sized ends when the connection does.
	chunked, sized bool
}

func (w *replyWriter) begin(status int) {
	w.status, w.frame = status, frames.Get()
	w.frame.B = strconv.AppendInt(append(w.frame.B, "HTTP/1.1 "...), int64(status), 10)
	w.frame.B = append(append(append(w.frame.B, ' '), http.StatusText(status)...), "\r\n"...)
}

// header adds a header whose value holds no line break.
func (w *replyWriter) header(name, value string) { w.frame.B = appendHeader(w.frame.B, name, value) }

func appendHeader[Name, Value string | []byte](dst []byte, name Name, value Value) []byte {
	dst = append(append(dst, name...), ": "...)
	return append(append(dst, value...), "\r\n"...)
}

func (w *replyWriter) numberHeader(name string, value int64) {
	w.frame.B = appendHeader(w.frame.B, name, strconv.AppendInt(make([]byte, 0, 20), value, 10))
}

// endHeaders chooses the framing for a body of the given length, negative if not known.
func (w *replyWriter) endHeaders(length int64) {
	switch {
	case w.status == http.StatusNoContent || w.status == http.StatusNotModified:
		w.sized = true
	case length >= 0:
		w.sized = true
		w.numberHeader("Content-Length", length)
	case w.request.IsHTTP11():
		w.chunked = true
		w.header("Transfer-Encoding", "chunked")
	default:
		w.client.closing = true
	}
	if w.client.closing || w.request.ConnectionClose() {
		w.header("Connection", "close")
	} else if !w.request.IsHTTP11() {
		w.header("Connection", "keep-alive")
	}
	w.frame.B = append(w.frame.B, "\r\n"...)
}

// write sends a part of the body, and with last its end, in one write.
func (w *replyWriter) write(body []byte, last bool) error {
	frame := w.frame
	if w.frame = nil; frame == nil {
		frame = frames.Get()
	}
	defer frames.Put(frame)
	switch {
	case w.request.IsHead():
	case w.chunked:
		frame.B = appendChunk(frame.B, body, last)
	default:
		frame.B = append(frame.B, body...)
	}
	if len(frame.B) == 0 {
		return nil
	}
	return w.client.send(frame.B)
}

func appendChunk(dst, body []byte, last bool) []byte {
	if len(body) > 0 {
		dst = append(strconv.AppendInt(dst, int64(len(body)), 16), "\r\n"...)
		dst = append(append(dst, body...), "\r\n"...)
	}
	if last {
		dst = append(dst, "0\r\n\r\n"...)
	}
	return dst
}

// finishWith completes a reply of the gateway's own.
func (w *replyWriter) finishWith(body []byte) error {
	w.frame.B = appendHeader(w.frame.B, "Date", fasthttp.AppendHTTPDate(make([]byte, 0, 32), time.Now()))
	w.endHeaders(int64(len(body)))
	return w.write(body, true)
}

// abort ends a reply so that it cannot be taken for whole.
func (w *replyWriter) abort() {
	w.client.closing = true
	if !w.chunked && !w.sized {
		w.client.socket.Reset()
	}
}
