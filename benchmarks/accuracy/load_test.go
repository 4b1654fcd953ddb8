package accuracy

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/benchmarks/traffic"
	"github.com/hopwatch/hopwatch/internal/testenv"
)

const (
	duration = 25 * time.Second
	shortest = 30 // words

	// Calm and busy spells alternate. Their rates are shares of the engine's capacity.
	calmSpell, calmRate = 3500 * time.Millisecond, 0.35
	busySpell, busyRate = 1500 * time.Millisecond, 1.5

	// One prompt in sharingEvery begins with one of the system prompts.
	sharingEvery, systemPrompts = 3, 2
)

// load is seeded traffic that arrives at random, whether or not earlier requests have ended.
type load struct {
	// longest is the most words in a user's message. Sizes are uniform in their logarithm.
	longest int
	// capacity is the mean time between requests that would keep the engine just full.
	capacity time.Duration
}

// run sends the load through a new gateway, and returns its records.
func (l load) run(b *testing.B, upstream string) []testenv.Record {
	g := testenv.StartGateway(b, fmt.Sprintf("upstreams:\n  engine: {base_url: %q}\nworkloads:\n  app: {keys: [%s]}\n", upstream, traffic.Key))
	arrivals, nextChat := rand.New(rand.NewPCG(1, 1)), l.chats(2)
	var callers sync.WaitGroup
	sent, start := 0, time.Now()
	for at := time.Duration(0); at < duration; at += l.gapAt(at, arrivals) {
		body := nextChat()
		time.Sleep(time.Until(start.Add(at)))
		callers.Go(func() { send(b, g.URL+"/v1", body) })
		sent++
	}
	callers.Wait()
	return g.AwaitRecords(b, sent)
}

func (l load) gapAt(at time.Duration, random *rand.Rand) time.Duration {
	rate := calmRate
	if at%(calmSpell+busySpell) >= calmSpell {
		rate = busyRate
	}
	return time.Duration(random.ExpFloat64() * float64(l.capacity) / rate)
}

// meanServiceTime times requests one by one, so that a real engine is loaded alike on any machine.
func (l load) meanServiceTime(b *testing.B, engine string) time.Duration {
	const samples = 20
	nextChat, start := l.chats(3), time.Now()
	for range samples {
		send(b, engine, nextChat())
	}
	return time.Since(start) / samples
}

// chats returns an endless series of request bodies.
func (l load) chats(seed uint64) func() string {
	random := rand.New(rand.NewPCG(seed, seed))
	var shared [systemPrompts]string
	for i := range shared {
		shared[i] = fmt.Sprintf(`{"role":"system","content":%q},`, traffic.Words(random, l.longest/2))
	}
	return func() string {
		var system string
		if random.IntN(sharingEvery) == 0 {
			system = shared[random.IntN(systemPrompts)]
		}
		size := shortest * math.Pow(float64(l.longest)/shortest, random.Float64())
		return fmt.Sprintf(`{"model":"chat","stream":true,"max_tokens":8,"messages":[%s{"role":"user","content":%q}]}`,
			system, traffic.Words(random, int(size)))
	}
}

// send reads a whole reply. Any goroutine may call it.
func send(b *testing.B, base, body string) {
	response, err := traffic.Post(b.Context(), base, strings.NewReader(body))
	if err != nil {
		b.Error(err)
		return
	}
	defer func() { _ = response.Body.Close() }()
	if reply, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		b.Errorf("got %s %.200q (error: %v), want a whole 200", response.Status, reply, err)
	}
}
