package ratelimit

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// NewRedisClient returns a client for a redis:// or rediss:// URL that obeys
// deadlines and leaves retries to the limiter. It does not connect yet.
//
// It turns off go-redis's logger, which is global and would print a line for
// every failed dial; the limiter reports an outage once.
func NewRedisClient(rawURL string) (*redis.Client, error) {
	options, err := redis.ParseURL(rawURL)
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		// That error quotes the URL, password and all.
		return nil, errors.New("the Redis URL is malformed: write redis://[user:password@]host:port[/db], with the password percent-encoded")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Redis URL: %w", err)
	}
	logging.Disable()
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.ContextTimeoutEnabled = true
	options.Protocol = 2 // RESP3 costs a check for push messages on every read
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options), nil
}
