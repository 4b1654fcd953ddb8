package configs

import (
	"strings"
	"testing"
	"time"
)

func withAlert(keys string) string { return minimal + "alerts: [{name: a, " + keys + "}]\n" }

func TestAnAlertTakesATimeOrAShare(t *testing.T) {
	for keys, want := range map[string]Alert{
		"metric: TTFT_p95, above: 2s, for: 5m":   {Metric: "ttft_p95", Above: Threshold{Time: 2 * time.Second}, For: Delay(5 * time.Minute)},
		"metric: error_rate, above: 5%, for: 0s": {Metric: "error_rate", Above: Threshold{Share: 0.05}},
		"metric: error_rate, above: 0":           {Metric: "error_rate"},
		"metric: limit_usage, above: 0.05":       {Metric: "limit_usage", Above: Threshold{Share: 0.05}},
		"metric: budget_usage, above: 100 %":     {Metric: "budget_usage", Above: Threshold{Share: 1}},
		"metric: limiter_degraded":               {Metric: "limiter_degraded"},
	} {
		want.Name = "a"
		if got := mustParse(t, withAlert(keys)).Alerts[0]; got != want {
			t.Errorf("%s: got %+v, want %+v", keys, got, want)
		}
	}
}

func TestAMistakenAlertIsOneProblem(t *testing.T) {
	const errors = "metric: error_rate, above: 5%, "
	for keys, want := range map[string]string{
		"above: 2s":                                    "metric: is required",
		"metric: ttft_p90, above: 2s":                  "metric: must be one of",
		"metric: ttft_p95, above: 2":                   "above: must be a time with its unit",
		"metric: ttft_p95, above: soon":                "above: must be a time above zero",
		"metric: error_rate":                           "above: must be a share",
		"metric: error_rate, above: 5":                 "above: must be a share",
		"metric: error_rate, above: 2s":                "above: must be a share",
		"metric: limit_usage, above: 100%":             "above: must be below 100%",
		"metric: limiter_degraded, above: 1":           "above: has no meaning",
		"metric: limiter_degraded, workload: app":      "workload: does not apply",
		"metric: budget_usage, above: 5%, upstream: a": "upstream: does not apply",
		errors + "for: -1s":                            "for: must be a time",
		errors + "workload: ap":                        "workload: no workload is named",
		errors + "team: t":                             "team: no team is named",
		errors + "upstream: b":                         "upstream: no upstream is named",
		errors + "model: 'gpt-*'":                      "model: must be one model's name",
		errors + "webhook: hooks.example/hunter2":      "webhook: must be a URL",
		errors + "}, {" + errors + "name: a":           "name: is the name of an earlier alert",
	} {
		if got := refusal(t, withAlert(keys)); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %q, want only %q", keys, got, want)
		}
	}
}
