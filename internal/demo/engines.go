package demo

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/hopwatch/hopwatch/internal/sim"
)

// An engine is a simulated upstream, and the model of the same name that it serves.
type engine struct {
	name, about string
	slots       int
	timing      sim.TimingStyle
}

// Each engine shows another way of knowing the queue.
var engines = []engine{
	{"chat", "has room, and reports its queue as vLLM does", 8, sim.TimingVLLM},
	{"busy", "has one slot, and reports only its prefill as llama.cpp does", 1, sim.TimingLlamaCpp},
	{"hosted", "reports no timings, like most hosted APIs", 8, sim.TimingNone},
}

func (e engine) options() sim.Options {
	return sim.Options{
		Slots: e.slots, Timing: e.timing, EarlyHeaders: e.timing == sim.TimingVLLM,
		PrefillBase: 30 * time.Millisecond, PrefillPerToken: 150 * time.Microsecond,
		TokenInterval: 12 * time.Millisecond, OutputTokens: 16, Jitter: 0.1, CacheTokens: 100_000,
	}
}

// startEngines returns the address of each of engines.
func (d *Demo) startEngines(ctx context.Context) ([]net.Addr, error) {
	var addresses []net.Addr
	for _, e := range engines {
		listener, err := net.Listen("tcp", anyPort)
		if err != nil {
			return nil, fmt.Errorf("the demo needs free ports on 127.0.0.1: %w", err)
		}
		addresses = append(addresses, listener.Addr())
		// An engine that stops early shows as upstream_unreachable in the table.
		d.engines.Go(func() { _ = sim.New(e.options()).Serve(ctx, listener) })
	}
	return addresses, nil
}

func configFile(listen, admin string, addresses []net.Addr) []byte {
	var upstreams, models strings.Builder
	for i, e := range engines {
		fmt.Fprintf(&upstreams, "  %s: {base_url: %q}\n", e.name, baseURL(addresses[i]))
		fmt.Fprintf(&models, "  %s: {targets: [{upstream: %[1]s}]}\n", e.name)
	}
	return fmt.Appendf(nil, `listen: %q
admin: {listen: %q}
telemetry: {access_log: "off"}
workloads:
  demo: {keys: [%s], limits: {rpm: 6000, tpm: 10000000}}
upstreams:
%smodels:
%s`, listen, admin, apiKey, &upstreams, &models)
}

func modelLegend() string {
	var legend strings.Builder
	for _, e := range engines {
		fmt.Fprintf(&legend, "  %-8s %s\n", e.name, e.about)
	}
	return legend.String()
}
