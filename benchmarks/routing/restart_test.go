//go:build unix

package routing

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hopwatch/hopwatch/benchmarks/traffic"
	"github.com/hopwatch/hopwatch/internal/testenv"
)

func BenchmarkReloadsAndRollingRestart(b *testing.B) {
	// The load ends with the restarts, long before mostRequests.
	const reloads, mostRequests, perSecond, tokens = 100, 10_000, 100, 50
	for b.Loop() {
		p := startPair(b)
		running, stop := context.WithCancel(b.Context())
		wait := steady(running, mostRequests, perSecond, tokens).start(p.balancer(b))
		time.Sleep(time.Second)
		traffic.Report(b, "slots-under-load", p.slotsHeld(b), 1, math.Inf(1))
		for n := range reloads {
			p.reload(b, n)
			time.Sleep(40 * time.Millisecond)
		}
		for i := range p.replicas {
			p.restart(b, i)
			time.Sleep(time.Second)
		}
		stop()
		replies := wait()

		traffic.Report(b, "streams", float64(len(replies)), 1, mostRequests-1)
		traffic.Report(b, "moved", float64(p.moved.Load()), 1, math.Inf(1))
		reportNone(b, "streams-cut", replies, reply.cut)
		reportNone(b, "errors-before-text", replies, reply.failedBeforeText)
		time.Sleep(time.Second) // settlement follows the reply
		traffic.Report(b, "slots-left", p.slotsHeld(b), 0, 0)
	}
}

// pair is two replicas that share limits.
type pair struct {
	replicas [2]*testenv.Gateway
	engines  []string
	redis    *testenv.Redis
	// moved counts the requests that one replica turned away.
	moved atomic.Int64
}

func startPair(b *testing.B) *pair {
	p := &pair{engines: startFleet(b, healthy, healthy, healthy).urls, redis: testenv.StartRedis(b)}
	for i := range p.replicas {
		p.replicas[i] = testenv.StartGateway(b, p.config(0))
	}
	return p
}

// config differs from one version to the next in its limits, its balance and whether it has the third engine.
// Under on_failure: deny, every request that is served has taken its slot in Redis.
func (p *pair) config(version int) string {
	balance := []string{"weighted", "latency", "affinity"}[version%3]
	limits := fmt.Sprintf("limits: {rpm: 100000, tpm: 10000000, concurrency: %d}", 1000+version)
	return config(p.engines[:3-version%2], "balance: "+balance, limits) +
		fmt.Sprintf("redis: {url: %q, timeout: 2s, on_failure: deny}\n", p.redis.URL())
}

// reload takes the replicas in turn.
func (p *pair) reload(b *testing.B, n int) {
	g, version := p.replicas[n%2], n/2+1
	g.Rewrite(b, p.config(version))
	g.Signal(b, syscall.SIGHUP)
	g.Await(b, "the reload", func() bool { return strings.Count(g.Stderr(), "reloaded") >= version })
}

func (p *pair) restart(b *testing.B, i int) {
	old := p.replicas[i]
	old.Signal(b, syscall.SIGTERM)
	if code := old.Wait(b); code != 0 {
		b.Errorf("replica %d exited with %d, want 0", i, code)
	}
	p.replicas[i] = testenv.StartGateway(b, p.config(0), testenv.WithListen(old.Addr))
}

// balancer takes the replicas in turn, and tries the other if one is stopping or has stopped.
func (p *pair) balancer(b *testing.B) func(body string) reply {
	callers := [2]func(string) reply{to(b, p.replicas[0].URL), to(b, p.replicas[1].URL)}
	var turns atomic.Int64
	return func(body string) reply {
		turn := turns.Add(1)
		if r := callers[turn%2](body); !turnedAway(r.err) {
			return r
		}
		p.moved.Add(1)
		return callers[(turn+1)%2](body)
	}
}

func turnedAway(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) ||
		err != nil && strings.HasPrefix(err.Error(), "503 ") && strings.Contains(err.Error(), "shutting_down")
}

// slotsHeld adds up what every replica last told Redis, whether or not it still runs.
func (p *pair) slotsHeld(b *testing.B) (slots float64) {
	client := redis.NewClient(&redis.Options{Addr: p.redis.Addr})
	defer func() { _ = client.Close() }()
	fields, err := client.HGetAll(b.Context(), "hopwatch:v1:{app}:workload:app").Result()
	if err != nil || len(fields) == 0 {
		b.Fatalf("Redis has no counters for the workload (error: %v)", err)
	}
	for name, value := range fields {
		if !strings.HasPrefix(name, "replica:") {
			continue
		}
		var at, held float64
		if _, err := fmt.Sscan(value, &at, &held); err != nil {
			b.Fatalf("%s is %q: %v", name, value, err)
		}
		slots += held
	}
	return slots
}
