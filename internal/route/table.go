// Package route decides which targets serve a model, and in which order.
package route

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/hopwatch/hopwatch/configs"
)

// Table maps model names to routes. It does not change once built.
type Table struct {
	exact    map[string]*Route
	patterns []*Route
}

// Route is one entry of the configured models.
type Route struct {
	// Name is the configured name or pattern.
	Name    string
	targets []*Target
	weight  int
}

// Target is a model on an upstream.
type Target struct {
	Upstream string
	// Model is the upstream's name for it, or empty to keep the caller's.
	Model  string
	weight int
}

// NewTable compiles the configured models.
func NewTable(models map[string]*configs.Model) *Table {
	t := &Table{exact: map[string]*Route{}}
	for name, model := range models {
		r := &Route{Name: name}
		for _, target := range model.Targets {
			if target.Weight > 0 {
				r.targets = append(r.targets, &Target{Upstream: target.Upstream, Model: target.Model, weight: target.Weight})
				r.weight += target.Weight
			}
		}
		if strings.Contains(name, "*") {
			t.patterns = append(t.patterns, r)
		} else {
			t.exact[name] = r
		}
	}
	slices.SortFunc(t.patterns, func(a, b *Route) int {
		return cmp.Or(cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(a.Name, b.Name))
	})
	return t
}

// Find returns the route with the exact name, else the longest pattern that matches, else nil.
func (t *Table) Find(model string) *Route {
	if r := t.exact[model]; r != nil {
		return r
	}
	for _, r := range t.patterns {
		if configs.Match(r.Name, model) {
			return r
		}
	}
	return nil
}

// Names returns the configured names that are not patterns, sorted.
func (t *Table) Names() []string { return slices.Sorted(maps.Keys(t.exact)) }

// Transparent returns the table's only route if that passes every name on unchanged, else nil.
func (t *Table) Transparent() *Route {
	if len(t.exact) > 0 || len(t.patterns) != 1 {
		return nil
	}
	r := t.patterns[0]
	if r.Name != "*" || slices.ContainsFunc(r.targets, func(target *Target) bool { return target.Model != "" }) {
		return nil
	}
	return r
}

// Pick draws a target by weight. It returns nil if every target has been taken out.
func (r *Route) Pick() *Target {
	if r.weight == 0 {
		return nil
	}
	draw := rand.IntN(r.weight)
	for _, target := range r.targets {
		if draw -= target.weight; draw < 0 {
			return target
		}
	}
	return nil
}
