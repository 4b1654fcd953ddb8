package middleware

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	refreshInterval = 5 * time.Minute
	// After a failure, the pause before the next fetch doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
	// A token with an unknown key may cause a fetch every refetchInterval, and waits refetchWait for it.
	refetchInterval = 10 * time.Second
	refetchWait     = 2 * time.Second
)

// keySet follows one JWKS, and keeps its last good keys.
type keySet struct {
	current  atomic.Pointer[[]publishedKey] // nil until a fetch succeeds
	demands  chan chan struct{}             // each is closed after a fetch that began later
	throttle *rate.Limiter
	stop     context.CancelFunc
}

type fetchKeys func(context.Context) ([]publishedKey, error)

// followKeys returns at once, and fetches in the background until the set is stopped.
func followKeys(fetch fetchKeys, logger *slog.Logger) *keySet {
	ctx, stop := context.WithCancel(context.Background())
	s := &keySet{demands: make(chan chan struct{}), throttle: rate.NewLimiter(rate.Every(refetchInterval), 1), stop: stop}
	go s.follow(ctx, fetch, logger)
	return s
}

func (s *keySet) follow(ctx context.Context, fetch fetchKeys, logger *slog.Logger) {
	var retry time.Duration // zero while the provider is well
	for fetched := make(chan struct{}); ctx.Err() == nil; {
		pause := refreshInterval
		if keys, err := fetch(ctx); err == nil {
			s.current.Store(&keys)
			if retry > 0 {
				logger.Info("the JWKS can be fetched again", "keys", len(keys))
			}
			retry = 0
		} else {
			if retry == 0 && ctx.Err() == nil {
				logger.Warn("cannot fetch the JWKS; its last good keys, if any, stay in use", "error", err)
			}
			retry = min(max(2*retry, firstRetry), lastRetry)
			pause = retry
		}
		close(fetched)
		fetched = s.rest(ctx, pause)
	}
}

// rest returns the channel to close after the next fetch.
func (s *keySet) rest(ctx context.Context, pause time.Duration) chan struct{} {
	select {
	case demand := <-s.demands:
		return demand
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return make(chan struct{})
}

// refetch reports whether a new fetch has ended. Most calls are throttled, and return at once.
func (s *keySet) refetch() bool {
	if !s.throttle.Allow() {
		return false
	}
	fetched, timeout := make(chan struct{}), time.After(refetchWait)
	select {
	case s.demands <- fetched:
	case <-timeout:
		return false
	}
	select {
	case <-fetched:
		return true
	case <-timeout:
		return false
	}
}
