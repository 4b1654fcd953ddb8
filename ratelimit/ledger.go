package ratelimit

import (
	"cmp"
	"maps"
	"net/url"
	"time"
)

const (
	keyFormat = "v1"
	// maxUnsentAge bounds how long settlements are retried. It must be less
	// than the time for which sync.lua remembers a replica's last call, or one
	// could be applied twice.
	maxUnsentAge = time.Minute
)

// ledger is this replica's side of the books: what it holds in each scope, and
// what Redis has yet to hear. Only the sender uses it.
type ledger struct {
	prefix   string
	accounts map[scopeID]*account
	// calls has, by group, the next call of each group that has something to say.
	calls map[string]*call
}

type account struct {
	key      string
	id       scopeID
	limits   Limits
	held     int64 // slots
	reserved int64 // tokens
	unsent   unsent
	// doubtedFrom is the first of the calls that failed since the last success,
	// or 0. Any of them may have run, or may still run.
	doubtedFrom int64

	position int // in its group's call, from 1; 0 if not in one
	use      use // that the call makes of it
	shared   counters
}

// use is what a call does with an account. Each includes those before it, and
// sync.lua knows them by number.
type use int64

const (
	inspected use = iota // read
	reported             // written, under the limits that Redis has
	claimed              // moved to the account's limits
)

// unsent is any number of settlements folded into one, so that neither a call
// nor an outage costs more for there being many.
type unsent struct {
	requests, tokens int64
	// tokenFloor is what the settlements, in their order, would leave spent in a
	// full bucket. Their sum alone would let a refund that overflows the bucket
	// cancel a later charge.
	tokenFloor int64
	failedAt   time.Time
}

// touch returns a scope's account, and puts it in its group's next call.
func (l *ledger) touch(id scopeID, use use) *account {
	a := l.accounts[id]
	if a == nil {
		// An empty hash tag would count for none, and scatter the group over a cluster.
		tag := cmp.Or(url.PathEscape(id.group), "%")
		a = &account{id: id, key: l.prefix + ":" + keyFormat + ":{" + tag + "}:" + id.name}
		l.accounts[id] = a
	}
	a.use = max(a.use, use)
	if a.position == 0 {
		c := l.call(id.group)
		c.accounts = append(c.accounts, a)
		a.position = len(c.accounts)
	}
	return a
}

func (l *ledger) call(group string) *call {
	c := l.calls[group]
	if c == nil {
		c = &call{}
		l.calls[group] = c
	}
	return c
}

func (l *ledger) admit(t *ticket) {
	c := l.call(t.claim.Group)
	if t.usages != nil {
		c.inspections = append(c.inspections, t)
		for _, scope := range t.claim.Scopes {
			c.inspected = append(c.inspected, l.touch(scopeID{t.claim.Group, scope.Name}, inspected))
		}
		return
	}
	c.tickets = append(c.tickets, t)
	for _, scope := range t.claim.Scopes {
		a := l.touch(scopeID{t.claim.Group, scope.Name}, claimed)
		a.limits = scope.Limits.bounded()
		c.claimed = append(c.claimed, a)
	}
}

// settle books the end of a lease.
func (l *ledger) settle(s settlement) {
	for _, scope := range s.lease.claim.Scopes {
		a := l.touch(scopeID{s.lease.claim.Group, scope.Name}, reported)
		owed := s.tokensOwed(scope)
		a.held--
		a.reserved -= s.lease.claim.Tokens
		a.unsent.requests += s.requestsOwed(scope)
		a.unsent.tokens += owed
		a.unsent.tokenFloor = max(a.unsent.tokenFloor+owed, 0)
	}
}

// renew has every held slot reported again, and drops idle accounts.
func (l *ledger) renew() {
	maps.DeleteFunc(l.accounts, func(id scopeID, a *account) bool {
		if a.held > 0 {
			l.touch(id, reported)
		}
		return a.position == 0
	})
}

// confirm notes that Redis has all that the account had to say.
func (a *account) confirm() {
	a.unsent, a.doubtedFrom, a.position, a.use = unsent{}, 0, 0, inspected
}

// doubt notes that a call which carried the account failed.
func (a *account) doubt(sequence int64) {
	if a.doubtedFrom == 0 {
		a.doubtedFrom = sequence
	}
	if a.unsent.failedAt.IsZero() {
		a.unsent.failedAt = time.Now()
	} else if time.Since(a.unsent.failedAt) > maxUnsentAge {
		a.unsent = unsent{}
	}
}
