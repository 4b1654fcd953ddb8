package ratelimit

import (
	"sync"
	"sync/atomic"
	"time"
)

// queue carries work from requests to the sender.
type queue struct {
	wake chan struct{}

	mu     sync.Mutex
	work   work
	closed bool
}

type work struct {
	tickets     []*ticket
	settlements []settlement
}

func newQueue() *queue { return &queue{wake: make(chan struct{}, 1)} }

// admit reports false if the queue is closed.
func (q *queue) admit(t *ticket) bool {
	q.mu.Lock()
	open := !q.closed
	if open {
		q.work.tickets = append(q.work.tickets, t)
	}
	q.mu.Unlock()
	q.signal()
	return open
}

func (q *queue) settle(s settlement) {
	q.mu.Lock()
	if !q.closed {
		q.work.settlements = append(q.work.settlements, s)
	}
	q.mu.Unlock()
	q.signal()
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// take returns all that has queued, and reuses the memory of finished work.
func (q *queue) take(finished work) work {
	clear(finished.tickets)
	clear(finished.settlements)
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.work
	q.work = work{finished.tickets[:0], finished.settlements[:0]}
	return taken
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

// ticket is a request waiting for its decision, or an inspection for its usages.
type ticket struct {
	claim    Claim
	usages   []Usage // to be filled in; nil for a request
	decision Decision
	failed   bool
	// over is set by whoever is first: the sender answering or the caller giving up.
	over     atomic.Bool
	answered chan struct{}
	timer    *time.Timer
}

var tickets = sync.Pool{New: func() any {
	return &ticket{answered: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
}}

func newTicket(claim Claim, usages []Usage) *ticket {
	t := tickets.Get().(*ticket)
	t.claim, t.usages = claim, usages
	t.over.Store(false)
	return t
}

// wait reports whether the answer came in time. It waits in steps and counts no
// step for more than twice its length: when this process has been stalled, the
// answer is usually there and only needs a moment to be read.
func (t *ticket) wait(timeout time.Duration) bool {
	step := max(timeout/5, time.Millisecond)
	for left := timeout; left > 0; {
		start := time.Now()
		t.timer.Reset(min(step, left))
		select {
		case <-t.answered:
			t.timer.Stop()
			return true
		case <-t.timer.C:
			left -= min(time.Since(start), 2*step)
		}
	}
	if !t.over.Swap(true) {
		return false
	}
	<-t.answered
	return true
}

// answer reports false if the caller has given up. The sender must not touch
// the ticket afterwards.
func (t *ticket) answer(decision Decision) bool { return t.finish(decision, false) }

// fail is the answer when Redis gave none.
func (t *ticket) fail() { t.finish(Decision{}, true) }

func (t *ticket) finish(decision Decision, failed bool) bool {
	if t.over.Swap(true) {
		return false
	}
	t.decision, t.failed = decision, failed
	t.answered <- struct{}{}
	return true
}

// redeem returns a finished ticket's decision, or false if it failed, and recycles the ticket.
func (t *ticket) redeem() (Decision, bool) {
	decision, ok := t.decision, !t.failed
	t.claim, t.usages, t.decision = Claim{}, nil, Decision{}
	tickets.Put(t)
	return decision, ok
}
