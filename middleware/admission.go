package middleware

import (
	"github.com/hopwatch/hopwatch/configs"
	"github.com/hopwatch/hopwatch/ratelimit"
)

// defaultOutputTokens is reserved for a request that sets no maximum.
const defaultOutputTokens = 1024

// Admission holds requests to their workloads' limits. It does not change once built.
type Admission struct {
	limiter ratelimit.Limiter
	scopes  map[string][]ratelimit.Scope
}

// Demand is what a request is expected to use.
type Demand struct {
	PromptTokens int64
	// Answers is how many outputs are asked for, and MaxTokens the most for each, or zero.
	Answers   int64
	MaxTokens int64
	// RequestOnly is for a call that counts against RPM alone.
	RequestOnly bool
}

// NewAdmission compiles the configured limits. Their counters live in limiter.
func NewAdmission(cfg *configs.Config, limiter ratelimit.Limiter) *Admission {
	a := &Admission{limiter: limiter, scopes: map[string][]ratelimit.Scope{}}
	for name, workload := range cfg.Workloads {
		if workload.Limits != (configs.Limits{}) {
			limits := ratelimit.Limits{RPM: workload.Limits.RPM, TPM: workload.Limits.TPM, Concurrency: workload.Limits.Concurrency}
			a.scopes[name] = []ratelimit.Scope{{Name: "workload:" + name, Limits: limits}}
		}
	}
	return a
}

// Admit takes all of the workload's limits, or none. A workload without limits
// gets the zero Decision, with neither a lease nor a refusal.
func (a *Admission) Admit(workload *Workload, demand Demand) (ratelimit.Decision, error) {
	scopes := a.scopes[workload.Name]
	if len(scopes) == 0 {
		return ratelimit.Decision{}, nil
	}
	return a.limiter.Acquire(ratelimit.Claim{Group: workload.Name, Scopes: scopes, Tokens: demand.reservation(scopes), RequestOnly: demand.RequestOnly})
}

func (d Demand) reservation(scopes []ratelimit.Scope) int64 {
	output := d.MaxTokens
	if output == 0 {
		output = defaultOutputTokens
		for _, scope := range scopes {
			if scope.Limits.TPM > 0 {
				output = min(output, scope.Limits.TPM/10)
			}
		}
	}
	// No limit comes near the caps, which keep the product from overflowing.
	return d.PromptTokens + min(d.Answers, 1<<16)*min(output, 1<<36)
}
