package gateway

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"github.com/valyala/fasthttp"
)

// trustedLength is how much room a body gets on the word of its Content-Length.
// Past it, the room grows fourfold as bytes come.
const trustedLength = 1 << 20

func hasBody(h *fasthttp.RequestHeader) bool { return h.ContentLength() > 0 || isChunked(h) }

func isChunked(h *fasthttp.RequestHeader) bool { return h.ContentLength() == -1 }

func (x *exchange) maxBody() int { return int(x.snapshot.config.MaxBody) }

func (x *exchange) checkBodyHeaders() error {
	h := &x.request.Header
	coding := h.ContentEncoding()
	switch {
	case h.ContentLength() > x.maxBody():
		return bodyTooLarge(x.maxBody())
	case x.gateway.bodyBytes.Load()+int64(h.ContentLength()) > int64(x.snapshot.config.MaxBodyMemory) && hasBody(h):
		return errOverloaded
	case !x.direct && len(coding) > 0 && !bytes.EqualFold(coding, []byte("identity")):
		return errCompressedBody
	case h.ConnectionClose() && framesTwice(h): // fasthttp marks such a request for closing, and reads on.
		return errAmbiguousLength
	}
	return nil
}

func framesTwice(h *fasthttp.RequestHeader) bool {
	raw := append([]byte("\n"), bytes.ToLower(h.RawHeaders())...)
	return bytes.Contains(raw, []byte("\ncontent-length:")) && bytes.Contains(raw, []byte("\ntransfer-encoding:"))
}

func (x *exchange) readBody() error {
	x.body = bodies.small.Get()
	if hasBody(&x.request.Header) {
		if err := x.readStream(x.request.BodyStream(), x.request.Header.ContentLength()); err != nil {
			return err
		}
	}
	x.bodyRead = true
	return nil
}

// readStream reads a body of the given length, or of any up to the limit if that is negative.
func (x *exchange) readStream(stream io.Reader, length int) error {
	for {
		if err := x.makeRoom(length); err != nil {
			return err
		}
		read := x.body.B
		n, err := stream.Read(read[len(read):max(x.bodyRoom, len(read)+1)])
		x.body.B = read[:len(read)+n]
		switch {
		case x.body.Len() > x.maxBody():
			return bodyTooLarge(x.maxBody())
		case errors.Is(err, io.EOF) && x.body.Len() >= length:
			return nil
		case err != nil:
			return x.unreadableBody(err)
		}
	}
}

func (x *exchange) unreadableBody(err error) *failure {
	switch {
	case x.gateway.running.Err() != nil:
		return errShuttingDown
	case errors.Is(x.client.readErr, syscall.ECONNRESET):
		return errClientLeft
	case isTimeout(err):
		return errSlowBody
	}
	return errShortBody
}

// makeRoom keeps space after the body for the next read, and counts it against max_body_memory.
func (x *exchange) makeRoom(length int) error {
	read := x.body.Len()
	if read < x.bodyRoom {
		return nil
	}
	more := min(max(read, 4<<10), x.maxBody()-read)
	if length >= 0 {
		more = min(max(3*read, trustedLength), length-read)
	}
	x.bodyRoom += more
	if x.gateway.bodyBytes.Add(int64(more)) > int64(x.snapshot.config.MaxBodyMemory) {
		return errOverloaded
	}
	x.body = bodies.grow(x.body, read+more+1) // One more byte shows the end, or a body over the limit.
	return nil
}

// releaseBody frees the prompt, which a long stream must not hold.
func (x *exchange) releaseBody() {
	x.gateway.bodyBytes.Add(-int64(x.bodyRoom))
	if x.body != nil {
		bodies.put(x.body)
	}
	if x.prefixes != nil {
		prefixLists.Put(x.prefixes)
	}
	x.body, x.prefixes, x.bodyRoom = nil, nil, 0
}
