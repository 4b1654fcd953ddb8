package gateway

import (
	"time"

	"github.com/hopwatch/hopwatch/internal/wire"
	"github.com/hopwatch/hopwatch/tracing"
)

// maxWrite stops the joining of reply bytes that have already arrived.
const maxWrite = 64 << 10

// relay passes an attempt's reply on as it arrives. It reads no more while a
// write is blocked, so a slow caller slows the upstream and costs no memory.
func (x *exchange) relay(a *attempt) error {
	if a.failed() && a.firstOutput.IsZero() {
		return a.err
	}
	x.relayHeaders(a)
	for {
		err := x.forward(a)
		switch {
		case err != nil:
			return err
		case a.failed():
			return a.err
		case a.err != nil:
			return nil
		}
		a.pull()
		a.pullArrived()
	}
}

// forward writes what the attempt has ready, and notes when.
func (x *exchange) forward(a *attempt) error {
	whole := a.err != nil && !a.failed()
	if whole || a.terminated {
		x.settle()
	}
	ready, seen, blocked := a.readyBytes(), a.seen, x.client.socket.Blocked()
	err := x.reply.write(ready, whole)
	a.dropReady()
	if len(ready) == 0 && whole {
		return nil // The caller has every byte, and may rightly have left.
	}
	if len(ready) > 0 {
		x.timeline.Relayed(tracing.Chunk{
			Arrived: a.reply.Arrived, Written: time.Now(), Stall: x.client.socket.Blocked() - blocked,
			Output: seen&wire.SeenOutput != 0, Text: seen&wire.SeenText != 0,
		})
	}
	return err
}
