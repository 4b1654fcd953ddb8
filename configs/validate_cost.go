package configs

// The bounds keep sums of money exact in billionths.
const (
	maxPrice  = 1e6
	maxBudget = 1e9
)

func (v validator) price(at keyPath, p *Price) {
	if p == nil {
		return
	}
	if !v.given(at.key("input")) {
		v.fail(at.key("input"), "is required: the price of a million input tokens, which may be 0")
	}
	for key, amount := range sorted(map[string]*float64{"input": &p.Input, "cached_input": &p.CachedInput, "cache_write": &p.CacheWrite, "output": &p.Output}) {
		switch {
		case *amount < 0 || *amount > maxPrice:
			v.fail(at.key(key), "must be between 0 and %.0f, for a million tokens", maxPrice)
		case !v.given(at.key(key)) && key != "output":
			*amount = p.Input
		}
	}
}

func (v validator) budget(at keyPath, amount float64) {
	if v.given(at) && (amount <= 0 || amount > maxBudget) {
		v.fail(at, "must be above 0 and at most %.0f; remove the key for no budget", maxBudget)
	}
}
