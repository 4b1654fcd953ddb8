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
	warned   bool // of the present outage
	warnedAt time.Time
	logged   chan struct{} // closed once the latest line is written
}

func (b *breaker) trip(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open.Store(true)
	if !b.warned && time.Since(b.warnedAt) >= warnEvery {
		b.warned, b.warnedAt = true, time.Now()
		b.log(func() {
			b.logger.Warn("Redis is failing; limits follow on_failure until it is back", "on_failure", string(b.policy), "error", cause)
		})
	}
}

// reset closes the breaker and reports whether it was open.
func (b *breaker) reset() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.warned {
		b.warned = false
		b.log(func() { b.logger.Info("Redis is back; limits are shared again") })
	}
	return b.open.Swap(false)
}

// log writes lines in order but in the background, since a log may block.
func (b *breaker) log(write func()) {
	previous, done := b.logged, make(chan struct{})
	b.logged = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		write()
	}()
}
