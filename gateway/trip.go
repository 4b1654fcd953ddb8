package gateway

import (
	"bytes"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/hopwatch/hopwatch/configs"
)

// longestTrip is the oldest X-Request-Start that is taken for a time, and not for a wrong clock.
const longestTrip = time.Minute

func (s *snapshot) trusts(peer net.Addr) bool {
	tcp, ok := peer.(*net.TCPAddr)
	return ok && slices.ContainsFunc(s.config.TrustedProxies, func(n configs.Network) bool { return n.Contains(tcp.AddrPort().Addr()) })
}

// lead is the client's time before its request arrived.
func (x *exchange) lead() time.Duration {
	c := x.client
	if x.viaTrustedProxy {
		if trip, ok := sinceRequestStart(x.request.Header.Peek("X-Request-Start"), c.arrived); ok {
			return trip // It covers the proxy's handshake too.
		}
	}
	return c.handshake + c.socket.RoundTrip()/2
}

// sinceRequestStart reads an epoch time, with or without "t=", in whichever
// unit from seconds to nanoseconds makes it plausible.
func sinceRequestStart(header []byte, arrived time.Time) (time.Duration, bool) {
	stamp, err := strconv.ParseFloat(string(bytes.TrimPrefix(header, []byte("t="))), 64)
	if err != nil {
		return 0, false
	}
	for _, unit := range [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond} {
		if trip := float64(arrived.UnixNano()) - stamp*float64(unit); trip >= 0 && trip <= float64(longestTrip) {
			return time.Duration(trip), true
		}
	}
	return 0, false
}
