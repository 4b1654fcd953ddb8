package route

import (
	"testing"

	"github.com/hopwatch/hopwatch/configs"
)

func TestExactNameWinsThenLongestPattern(t *testing.T) {
	table := NewTable(map[string]*configs.Model{"gpt-4": {}, "gpt-*": {}, "gpt-4*-mini": {}, "org/*": {}})
	for model, want := range map[string]string{"gpt-4": "gpt-4", "gpt-4o": "gpt-*", "gpt-4o-mini": "gpt-4*-mini", "org/a/b": "org/*"} {
		if got := table.Find(model); got == nil || got.Name != want {
			t.Errorf("%s found %+v, want %s", model, got, want)
		}
	}
	if got := table.Find("claude"); got != nil {
		t.Errorf("an unknown model found %s", got.Name)
	}
}

func TestTargetsAreDrawnByWeight(t *testing.T) {
	targets := []configs.Target{{Upstream: "a", Weight: 3}, {Upstream: "b", Weight: 1}, {Upstream: "out"}}
	r := NewTable(map[string]*configs.Model{"chat": {Targets: targets}}).Find("chat")
	drawn := map[string]int{}
	for range 40_000 {
		drawn[r.Pick().Upstream]++
	}
	if drawn["a"] < 29_000 || drawn["a"] > 31_000 || drawn["out"] > 0 {
		t.Errorf("drew %v", drawn)
	}
}
