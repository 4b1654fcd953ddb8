package gateway

import (
	"maps"
	"slices"
	"time"
)

// UpstreamStatus is an upstream as this gateway sees it now.
type UpstreamStatus struct {
	Name        string         `json:"name"`
	Connections Connections    `json:"connections"`
	Targets     []TargetStatus `json:"targets"`
}

// Connections counts a pool's. Open includes Idle.
type Connections struct {
	Idle int `json:"idle"`
	Open int `json:"open"`
}

// TargetStatus is the health of one model, or pattern, on an upstream.
type TargetStatus struct {
	Model string `json:"model"`
	// State is healthy, out, or probing once one request may try it again.
	State               string `json:"state"`
	InFlight            int    `json:"in_flight"`
	ConsecutiveFailures int    `json:"consecutive_failures"`
	// TTFTMillis is the moving average that latency balancing goes by.
	TTFTMillis float64 `json:"ttft_ms,omitempty"`
	// Resting says until when each model is left alone.
	Resting map[string]time.Time `json:"resting,omitempty"`
}

// Upstreams returns every upstream's status, in order of name.
func (g *Gateway) Upstreams() []UpstreamStatus {
	s, now := g.snapshot.Load(), time.Now()
	var all []UpstreamStatus
	for _, name := range slices.Sorted(maps.Keys(s.upstreams)) {
		status := UpstreamStatus{Name: name, Targets: []TargetStatus{}}
		status.Connections.Idle, status.Connections.Open = s.upstreams[name].Connections()
		health := s.routes.HealthOf(name)
		for _, model := range slices.Sorted(maps.Keys(health)) {
			r := health[model].Report(now)
			status.Targets = append(status.Targets, TargetStatus{
				Model: model, State: r.State, InFlight: r.InFlight, ConsecutiveFailures: r.Failures,
				TTFTMillis: float64(r.Latency.Microseconds()) / 1000, Resting: r.Resting,
			})
		}
		all = append(all, status)
	}
	return all
}
