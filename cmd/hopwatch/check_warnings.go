package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hopwatch/hopwatch/configs"
)

// routeWarnings names the settings that are valid, and cannot do what they seem to.
func routeWarnings(cfg *configs.Config) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Models)) {
		model := cfg.Models[name]
		targets, fallbacks := inService(model.Targets), inService(model.Fallbacks)
		if fallbacks > 0 && model.MaxAttempts <= targets {
			warnings = append(warnings, fmt.Sprintf("model %s: its targets use up max_attempts (%d), so a fallback is tried only while enough of them are out or full; set it to %d or more", name, model.MaxAttempts, targets+1))
		}
		if model.HedgeAfter > 0 && min(model.MaxAttempts, targets+fallbacks) < 2 {
			warnings = append(warnings, fmt.Sprintf("model %s: hedge_after has no effect; it needs a second target or fallback, and max_attempts of 2 or more", name))
		}
	}
	return warnings
}

func budgetWarnings(cfg *configs.Config) (warnings []string) {
	teams, workloads := slices.Collect(maps.Values(cfg.Teams)), slices.Collect(maps.Values(cfg.Workloads))
	if !slices.ContainsFunc(teams, func(t *configs.Team) bool { return t.MonthlyBudget > 0 }) &&
		!slices.ContainsFunc(workloads, func(w *configs.Workload) bool { return w.MonthlyBudget > 0 }) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Models)) {
		model := cfg.Models[name]
		if slices.ContainsFunc(slices.Concat(model.Targets, model.Fallbacks), func(t configs.Target) bool { return t.Price == nil && t.Weight > 0 }) {
			warnings = append(warnings, fmt.Sprintf("model %s: a target has no price, so what it serves counts against no monthly_budget", name))
		}
	}
	return warnings
}

func inService(targets []configs.Target) int {
	return len(slices.DeleteFunc(slices.Clone(targets), func(t configs.Target) bool { return t.Weight == 0 }))
}
