package ratelimit

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// warnEvery keeps a Redis that comes and goes from flooding the log.
const warnEvery = 10 * time.Second

// breaker keeps requests away from a failing Redis. It has no half-open state:
// the sender probes, so that no request has to.
type breaker struct {
	logger *slog.Logger
	policy Policy
	open   atomic.Bool

	mu       sync.Mutex
	cause    error
	warned   bool // of the present outage
	warnedAt time.Time
}

// trip opens the breaker. It leaves logging to report, since requests call it
// and a log may block.
func (b *breaker) trip(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cause = cause
	b.open.Store(true)
}

// report logs the present outage, once. Only the sender calls it.
func (b *breaker) report() {
	if !b.open.Load() || b.warned || time.Since(b.warnedAt) < warnEvery {
		return
	}
	b.warned, b.warnedAt = true, time.Now()
	b.mu.Lock()
	cause := b.cause
	b.mu.Unlock()
	b.logger.Warn("Redis is failing; limits follow on_failure until it is back", "on_failure", string(b.policy), "error", cause)
}

// reset closes the breaker and reports whether it was open. Only the sender calls it.
func (b *breaker) reset() bool {
	wasOpen := b.open.Swap(false)
	if b.warned {
		b.warned = false
		b.logger.Info("Redis is back; limits are shared again")
	}
	return wasOpen
}
