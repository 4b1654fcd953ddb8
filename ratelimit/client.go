package ratelimit

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// ClientOption says more about a Redis than its URL can.
type ClientOption func(*deployment)

type deployment struct {
	// topology has the fields for Sentinel or Cluster.
	topology redis.UniversalOptions
	roots    *x509.CertPool
}

// WithCluster says that the URL names one node of a Redis Cluster.
func WithCluster() ClientOption {
	return func(d *deployment) { d.topology.IsClusterMode = true }
}

// WithSentinel asks sentinels, with their own credentials, where the master is.
// The URL then gives only the master's credentials and database, and TLS for all.
func WithSentinel(master string, addresses []string, username, password string) ClientOption {
	return func(d *deployment) {
		d.topology.MasterName, d.topology.Addrs = master, slices.Clone(addresses)
		d.topology.SentinelUsername, d.topology.SentinelPassword = username, password
	}
}

// WithRootCAs sets the authorities that a rediss:// URL trusts.
func WithRootCAs(roots *x509.CertPool) ClientOption {
	return func(d *deployment) { d.roots = roots }
}

// NewRedisClient returns a client for a redis:// or rediss:// URL that obeys
// deadlines and leaves retries to the limiter. It does not connect yet.
//
// It turns off go-redis's logger, which is global and would print a line for
// every failed dial; the limiter reports an outage once.
func NewRedisClient(rawURL string, more ...ClientOption) (redis.UniversalClient, error) {
	var d deployment
	for _, option := range more {
		option(&d)
	}
	options, err := clientOptions(rawURL)
	if err != nil {
		return nil, err
	}
	if options.TLSConfig != nil {
		options.TLSConfig.RootCAs = d.roots
	}
	logging.Disable()
	switch {
	case d.topology.MasterName != "":
		if options.TLSConfig != nil {
			options.TLSConfig.ServerName = "" // each server answers for its own address
		}
		return redis.NewFailoverClient(d.with(options).Failover()), nil
	case d.topology.IsClusterMode && options.DB != 0:
		return nil, errors.New("a Redis Cluster has only database 0: take the number off the URL")
	case d.topology.IsClusterMode:
		d.topology.Addrs = []string{options.Addr}
		cluster := d.with(options).Cluster()
		// A frozen master sends no MOVED, so only a reload finds its successor.
		cluster.ClusterStateReloadInterval = time.Second
		return redis.NewClusterClient(cluster), nil
	}
	return redis.NewClient(options), nil
}

// with applies one server's options to every server of the deployment.
func (d deployment) with(o *redis.Options) *redis.UniversalOptions {
	u := &d.topology
	u.Username, u.Password, u.DB, u.TLSConfig = o.Username, o.Password, o.DB, o.TLSConfig
	u.DialTimeout, u.ReadTimeout, u.WriteTimeout = o.DialTimeout, o.ReadTimeout, o.WriteTimeout
	u.MaxRetries, u.DialerRetries, u.ContextTimeoutEnabled = o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled
	u.Protocol, u.DisableIdentity, u.MaintNotificationsConfig = o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig
	u.ClientName, u.PoolSize = o.ClientName, o.PoolSize
	return u
}

func clientOptions(rawURL string) (*redis.Options, error) {
	options, err := redis.ParseURL(rawURL)
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		// That error quotes the URL, password and all.
		return nil, errors.New("the Redis URL is malformed: write redis://[user:password@]host:port[/db], with the password percent-encoded")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Redis URL: %w", err)
	}
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.ContextTimeoutEnabled = true
	options.Protocol = 2 // RESP3 costs a check for push messages on every read
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return options, nil
}
