package ratelimit

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	renewEvery     = 5 * time.Second
	heartbeatEvery = time.Second
	// evalShaRest is how long EVAL stands in after EVALSHA failed where EVAL passed.
	evalShaRest = time.Minute
	probeEvery  = 100 * time.Millisecond
	// minCallTimeout lets a call outlast its callers' patience: a handshake can
	// finish, and a short pause in Redis does not cost the connection.
	minCallTimeout = time.Second
)

// sender is the goroutine that talks to Redis. It has one round in flight at a
// time, and what queues meanwhile is the next round.
type sender struct {
	client  redis.UniversalClient
	replica string
	timeout time.Duration
	queue   *queue
	breaker *breaker
	local   *Memory
	// nowMs returns 0 for Redis's own clock.
	nowMs      func() int64
	renewEvery time.Duration
	stopping   chan struct{}
	stopped    chan error

	ledger          ledger
	work            work
	sequence        int64
	evalShaFailedAt time.Time
}

func newSender(client redis.UniversalClient, prefix string, timeout time.Duration, q *queue, b *breaker, local *Memory) *sender {
	return &sender{
		client: client, replica: "replica:" + rand.Text()[:16], timeout: timeout, queue: q, breaker: b, local: local,
		nowMs: func() int64 { return 0 }, renewEvery: renewEvery,
		stopping: make(chan struct{}), stopped: make(chan error, 1),
		ledger: ledger{prefix: prefix, accounts: map[scopeID]*account{}, calls: map[string]*call{}},
	}
}

func (s *sender) run() {
	renewal := time.NewTicker(s.renewEvery)
	defer renewal.Stop()
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	s.beat() // connect before the first request has to
	for {
		wake, retry := s.queue.wake, (<-chan time.Time)(nil)
		if err := s.round(); err != nil {
			wake, retry = nil, time.After(probeEvery)
		} else if len(s.ledger.calls) > 0 || s.breaker.open.Load() {
			s.queue.signal()
		}
		select {
		case <-wake:
			runtime.Gosched() // requests that are ready to run join this round
		case <-retry:
		case <-renewal.C:
			s.ledger.renew()
		case <-heartbeat.C:
			s.beat()
		case <-s.stopping:
			s.stopped <- s.flush()
			return
		}
	}
}

func (s *sender) stop() error {
	s.queue.close()
	close(s.stopping)
	return <-s.stopped
}

// flush sends what is left. It loops because a round can leave abandoned leases to undo.
func (s *sender) flush() error {
	s.collect()
	delete(s.ledger.calls, replicasScope.group)
	delete(s.ledger.accounts, replicasScope)
	for len(s.ledger.calls) > 0 {
		if err := s.deliver(); err != nil {
			return fmt.Errorf("sending the last settlements to Redis: %w", err)
		}
	}
	if !s.breaker.open.Load() {
		s.ledger.touch(replicasScope, reported) // with no slot held
		_ = s.send(true)                        // unheard, the heartbeat expires
	}
	return nil
}

// replicasScope counts the live replicas: each holds one slot in it.
var replicasScope = scopeID{"hopwatch:replicas", "live"}

// beat is also the probe in an outage: it writes, so a demoted master fails it.
func (s *sender) beat() { s.ledger.touch(replicasScope, reported).held = 1 }

// round sends all that has queued. One that is quick enough ends an outage.
func (s *sender) round() error {
	s.collect()
	if len(s.ledger.calls) == 0 {
		if !s.breaker.open.Load() {
			return nil
		}
		s.beat()
	}
	start := time.Now()
	err := s.deliver()
	if err == nil && time.Since(start) <= s.timeout && s.breaker.reset() {
		s.ledger.renew() // Redis may have come back empty
	}
	return err
}

func (s *sender) collect() {
	s.work = s.queue.take(s.work)
	for _, settled := range s.work.settlements {
		s.ledger.settle(settled)
	}
	for _, t := range s.work.tickets {
		if !t.over.Load() {
			s.ledger.admit(t)
		}
	}
}

// deliver makes the ledger's calls and answers every ticket. Its second try
// covers a stale connection and a Redis that lacks the script, which EVAL loads.
func (s *sender) deliver() error {
	withSource := time.Since(s.evalShaFailedAt) < evalShaRest
	err := s.send(withSource)
	if err != nil && (!os.IsTimeout(err) || !s.breaker.open.Load()) {
		// Proxies refuse a command in many ways, and some just hang up.
		suspect := !withSource && !redis.HasErrorPrefix(err, "NOSCRIPT")
		if err = s.send(true); err == nil && suspect {
			s.evalShaFailedAt = time.Now()
		}
	}
	if err != nil {
		s.breaker.trip(err)
		for _, c := range s.ledger.calls {
			c.fail()
		}
	}
	return err
}

// send makes the ledger's calls in one pipeline. Those that fail stay in it.
func (s *sender) send(withSource bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), max(2*s.timeout, minCallTimeout))
	defer cancel()
	run := syncScript.EvalSha
	if withSource {
		run = syncScript.Eval
	}
	s.sequence++
	pipeline, now := s.client.Pipeline(), s.nowMs()
	for _, c := range s.ledger.calls {
		c.command = run(ctx, pipeline, c.keys(), s.replica, c.encode(s.sequence, now))
	}
	_, err := pipeline.Exec(ctx)
	return s.receive(err)
}

// receive handles each call's reply, and returns the pipeline's error or else a call's.
func (s *sender) receive(failure error) error {
	var abandoned []*Lease
	for group, c := range s.ledger.calls {
		err := c.read()
		if err == nil {
			delete(s.ledger.calls, group)
			abandoned = append(abandoned, c.answer()...)
			c.answerInspections()
			s.local.learn(group, c.accounts)
			continue
		}
		if failure == nil {
			failure = err
		}
		for _, a := range c.accounts {
			a.doubt(s.sequence)
		}
	}
	for _, lease := range abandoned {
		s.ledger.settle(settlement{lease: lease, canceled: true})
	}
	return failure
}
