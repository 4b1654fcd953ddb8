package gateway

import (
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/hopwatch/hopwatch/tracing"
)

// Budgets counts spend by UTC month. Its methods are on every request's path, and must not block.
type Budgets interface {
	// Charge adds a positive cost, in billionths, to a workload and to its team, which may be empty.
	Charge(team, workload string, cost int64)
	// Spent returns this month's spend of a "team" or a "workload", in the currency of the prices.
	Spent(level, name string) float64
}

// maxCost, a million in billionths, keeps an upstream's absurd usage from overflowing a sum.
const maxCost = 1e15

// cost prices the attempt's usage, to the nearest billionth.
func (a *attempt) cost(used tracing.Tokens) (billionths int64, priced bool) {
	price := a.target.Price
	if price == nil {
		return 0, false
	}
	fresh := max(used.Input-used.Cached-used.CacheWrite, 0)
	millionths := float64(fresh)*price.Input + float64(used.Cached)*price.CachedInput +
		float64(used.CacheWrite)*price.CacheWrite + float64(used.Output)*price.Output
	return int64(math.Round(min(max(millionths*1000, 0), maxCost))), true
}

// charge adds to the budgets whatever part of the cost they have not had yet.
func (x *exchange) charge(used tracing.Tokens) {
	if cost, _ := x.serving.cost(used); cost > x.charged && x.gateway.options.Budgets != nil {
		x.gateway.options.Budgets.Charge(x.record.Team, x.record.Workload, cost-x.charged)
		x.charged = cost
	}
}

// checkBudgets refuses a call that could cost something, once its team's or its workload's budget is spent.
func (x *exchange) checkBudgets() error {
	if x.gateway.options.Budgets == nil || x.demand().RequestOnly {
		return nil
	}
	workload := x.caller.Workload
	var spent *failure
	if team := x.snapshot.config.Teams[workload.Config.Team]; team != nil {
		spent = x.overBudget("team", workload.Config.Team, team.MonthlyBudget)
	}
	if spent == nil {
		spent = x.overBudget("workload", workload.Name, workload.Config.MonthlyBudget)
	}
	switch {
	case spent == nil:
	case workload.Config.Shadow:
		x.record.Limit, x.record.Shadow = spent.limit, true
	default:
		return spent
	}
	return nil
}

func (x *exchange) overBudget(level, name string, budget float64) *failure {
	if budget == 0 || x.gateway.options.Budgets.Spent(level, name) < budget {
		return nil
	}
	return &failure{
		status: http.StatusTooManyRequests, outcome: tracing.RateLimited, code: "insufficient_quota", final: true,
		limit: level + ":" + name + ":monthly_budget",
		message: fmt.Sprintf("The monthly budget of %s for %s:%s is spent. It starts again on the 1st at 00:00 UTC; the gateway's operator can raise monthly_budget.",
			strconv.FormatFloat(budget, 'f', -1, 64), level, name),
	}
}
