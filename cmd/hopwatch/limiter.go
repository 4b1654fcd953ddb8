package main

import (
	"errors"
	"io"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hopwatch/hopwatch/configs"
	"github.com/hopwatch/hopwatch/ratelimit"
)

// sharedLimiter is a Redis limiter that owns its client.
type sharedLimiter struct {
	*ratelimit.Redis
	client io.Closer
}

func (l sharedLimiter) Close() error { return errors.Join(l.Redis.Close(), l.client.Close()) }

func openLimiter(cfg *configs.Redis, logger *slog.Logger, registry prometheus.Registerer) (ratelimit.Limiter, error) {
	if cfg == nil {
		return ratelimit.NewMemory(), nil
	}
	client, err := openRedis(cfg)
	if err != nil {
		return nil, err
	}
	limiter := ratelimit.NewRedis(client, ratelimit.RedisOptions{
		Prefix: cfg.Prefix, Timeout: cfg.Timeout, OnFailure: ratelimit.Policy(cfg.OnFailure), Logger: logger,
	})
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "hopwatch_limiter_degraded", Help: "1 while Redis is failing and redis.on_failure decides requests.",
	}, func() float64 {
		if limiter.Degraded() {
			return 1
		}
		return 0
	})
	promauto.With(registry).NewCounterFunc(prometheus.CounterOpts{
		Name: "hopwatch_limiter_failures_total", Help: "Requests that redis.on_failure decided.",
	}, func() float64 { return float64(limiter.Failures()) })
	return sharedLimiter{limiter, client}, nil
}
