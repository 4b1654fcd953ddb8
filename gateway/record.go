package gateway

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/hopwatch/hopwatch/tracing"
)

// newRecord makes room for the usual single attempt in the same allocation.
func newRecord() *tracing.Record {
	r := new(struct {
		tracing.Record
		first [1]tracing.Attempt
	})
	r.ID, r.Attempts = newRequestID(), r.first[:0]
	return &r.Record
}

// newRequestID returns "req_" and 96 random bits in hexadecimal.
func newRequestID() string {
	var random [12]byte
	binary.BigEndian.PutUint64(random[:], rand.Uint64())
	binary.BigEndian.PutUint32(random[8:], rand.Uint32())
	id := append(make([]byte, 0, 32), "req_"...)
	return string(hex.AppendEncode(id, random[:]))
}

// syncTimeline brings in the instants that the connections have noted.
func (x *exchange) syncTimeline() {
	x.timeline.Upload = x.client.upload
	if x.serving != nil {
		x.timeline.Call = x.serving.call()
	}
}

// freeze completes r for a request that ended at end.
func (x *exchange) freeze(r *tracing.Record, end time.Time) {
	if r.Status = x.reply.status; r.Status == 0 {
		r.Status = statusClientLeft
	}
	if x.endpoint != nil {
		r.Endpoint, r.Operation = x.endpoint.Path, x.endpoint.Operation
	}
	a := x.serving
	if a == nil {
		x.syncTimeline()
		x.timeline.Freeze(r, end, 0)
		return
	}
	a.estimateQueue()
	x.syncTimeline()
	r.Upstream, r.UpstreamModel, r.UpstreamRequestID = a.upstream.Name, a.model, a.requestID
	r.Tokens, r.ToolCalls = a.tokens(), a.facts().ToolCalls
	r.Cost, r.Priced = a.cost(r.Tokens)
	streamed := r.Tokens.Output
	if !a.facts().StreamedReasoning {
		streamed -= r.Tokens.Reasoning
	}
	x.timeline.Freeze(r, end, streamed)
	for _, a := range x.attempts {
		r.Attempts = append(r.Attempts, a.summary(r.Time))
	}
}
