package main

import (
	"cmp"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/hopwatch/hopwatch/configs"
	"github.com/hopwatch/hopwatch/ratelimit"
)

// openRedis returns a new client, which obeys deadlines and has not connected yet.
func openRedis(cfg *configs.Redis) (redis.UniversalClient, error) {
	var options []ratelimit.ClientOption
	if cfg.Cluster {
		options = append(options, ratelimit.WithCluster())
	}
	if s := cfg.Sentinel; s != nil {
		options = append(options, ratelimit.WithSentinel(s.Master, s.Addresses, s.Username, string(s.Password)))
	}
	if cfg.CAFile != "" {
		roots, err := configs.LoadRoots(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("redis.ca_file: %w", err)
		}
		options = append(options, ratelimit.WithRootCAs(roots))
	}
	client, err := ratelimit.NewRedisClient(cmp.Or(string(cfg.URL), "redis://"), options...)
	if err != nil {
		return nil, fmt.Errorf("redis.url: %w", err)
	}
	return client, nil
}
