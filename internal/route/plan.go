package route

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopwatch/hopwatch/configs"
	"github.com/hopwatch/hopwatch/internal/wire"
)

// Hints are what a request offers for choosing its target.
type Hints struct {
	Model string
	// Session is a hash of the caller's own key for its conversation, or zero.
	Session  uint64
	Prefixes []wire.Prefix
	// Instructions is how many of the prompt's first bytes are tools and system prompt.
	Instructions int
}

// Plan hands out one request's targets, each at most once.
type Plan struct {
	route    *Route
	hints    Hints
	used     [configs.MaxTargets / 64]uint64
	attempts int
}

// Plan begins a request.
func (r *Route) Plan(hints Hints, now time.Time) Plan {
	if len(r.targets) > 1 {
		r.budgets.earn(now)
	}
	return Plan{route: r, hints: hints}
}

// candidate is a target that the request has not used.
type candidate struct {
	*Target
	standing
}

// First returns the first target. If all are out or resting, that is the one that is due back soonest.
func (p *Plan) First(now time.Time) *Target {
	if len(p.route.targets) == 1 {
		return p.take(p.route.targets[0])
	}
	if c, ok := p.choose(now, isOut); ok {
		return p.take(c.Target)
	}
	all := p.appendUnused(nil, p.route.targets, now)
	return p.take(slices.MinFunc(all, func(a, b candidate) int { return cmp.Compare(a.readyIn, b.readyIn) }).Target)
}

// Retry returns the target to try after a failure, or nil. Moving to one that is
// doing well is free. Only a retry on one that is failing too could feed a storm.
func (p *Plan) Retry(now time.Time) *Target {
	b := p.route.budgets
	c, ok := p.choose(now, isOut)
	if ok && c.failing && !b.spend(&b.retries) {
		c, ok = p.choose(now, func(c candidate) bool { return isOut(c) || c.failing })
	}
	if !ok {
		return nil
	}
	return p.take(c.Target)
}

// Hedge returns a target to try beside a slow one, or nil.
func (p *Plan) Hedge(now time.Time) *Target {
	b := p.route.budgets
	if c, ok := p.choose(now, isOut); ok && b.spend(&b.hedges) {
		return p.take(c.Target)
	}
	return nil
}

// HasMore reports whether another attempt could follow.
func (p *Plan) HasMore() bool {
	return p.attempts < min(p.route.Config.MaxAttempts, len(p.route.targets))
}

func (p *Plan) take(t *Target) *Target {
	p.used[t.index/64] |= 1 << (t.index % 64)
	p.attempts++
	return t
}

func isOut(c candidate) bool { return c.readyIn > 0 }

func (p *Plan) choose(now time.Time, notReady func(candidate) bool) (candidate, bool) {
	if !p.HasMore() {
		return candidate{}, false
	}
	r, room := p.route, make([]candidate, 0, 8)
	if ready := slices.DeleteFunc(p.appendUnused(room, r.targets[:r.balanced], now), notReady); len(ready) > 0 {
		return p.balance(ready, now), true
	}
	if ready := slices.DeleteFunc(p.appendUnused(room, r.targets[r.balanced:], now), notReady); len(ready) > 0 {
		return ready[0], true
	}
	return candidate{}, false
}

func (p *Plan) appendUnused(dst []candidate, targets []*Target, now time.Time) []candidate {
	for _, t := range targets {
		if p.used[t.index/64]&(1<<(t.index%64)) == 0 {
			dst = append(dst, candidate{t, t.Health.standing(cmp.Or(t.Model, p.hints.Model), now)})
		}
	}
	return dst
}

func (p *Plan) balance(ready []candidate, now time.Time) candidate {
	if p.attempts > 0 && slices.ContainsFunc(ready, func(c candidate) bool { return !c.failing }) {
		ready = slices.DeleteFunc(ready, func(c candidate) bool { return c.failing })
	}
	switch p.route.Config.Balance {
	case configs.BalanceLatency:
		return p.byLatency(ready, now)
	case configs.BalanceAffinity:
		return p.byAffinity(ready, now)
	}
	return byWeight(ready)
}
