//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"
)

// hopwatchConfig has limits that every request is charged to, and that none reaches.
const hopwatchConfig = `
listen: %s
admin:
  listen: %s
upstreams:
  mock:
    base_url: http://%s/v1
    api_key: sk-upstream-9d2b6e0a7c4f41358e6b
models:
  ` + model + `:
    targets: [{upstream: mock}]
workloads:
  benchmark:
    keys: [` + callerKey + `]
    limits: {rpm: 100000000, tpm: 10000000000}
telemetry:
  access_log: %q
`

// hopwatch is the gateway under test, with what it should have counted so far.
type hopwatch struct {
	*proxy
	adminAddr string
	logPath   string
	want      counters
}

type counters struct{ requests, outputTokens int }

func buildHopwatch(ctx context.Context, path string) error {
	build := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/hopwatch/hopwatch/cmd/hopwatch")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building Hopwatch: %w\n%s", err, out)
	}
	return nil
}

func (b *bench) startHopwatch(ctx context.Context, upstreamAddr string) (*hopwatch, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	h := &hopwatch{logPath: filepath.Join(b.dir, "access.log")}
	if h.adminAddr, err = freeAddr(); err != nil {
		return nil, err
	}
	config := filepath.Join(b.dir, "hopwatch.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, hopwatchConfig, addr, h.adminAddr, upstreamAddr, h.logPath), 0o600); err != nil {
		return nil, err
	}
	h.proxy, err = startProxy(ctx, b.proxyCore, addr, b.hopwatchPath, "serve", "--config", config)
	return h, err
}

// checkedRound is a round whose every request must have been limited, counted and logged.
// It then empties the log, which grows by tens of megabytes a second.
func (h *hopwatch) checkedRound(ctx context.Context, plan roundPlan) (round, error) {
	r, err := h.round(ctx, plan)
	if err != nil {
		return r, err
	}
	if !r.limited {
		return r, errors.New("a reply has no x-ratelimit headers, so the limits are not on")
	}
	h.want.requests += r.Requests
	h.want.outputTokens += r.Requests * plan.exchange.outputTokens
	if err := poll(ctx, h.checkMetrics); err != nil {
		return r, err
	}
	if err := poll(ctx, func() error { return h.checkLog(r.Requests) }); err != nil {
		return r, err
	}
	return r, os.Truncate(h.logPath, 0)
}

func (h *hopwatch) checkMetrics() error {
	client := http.Client{Timeout: pollTimeout}
	reply, err := client.Get("http://" + h.adminAddr + "/metrics")
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(prommodel.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	if err != nil {
		return fmt.Errorf("reading the metrics: %w", err)
	}
	sum := func(name, labelName, labelValue string) (total int) {
		for _, metric := range families[name].GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == labelName && label.GetValue() == labelValue {
					total += int(metric.GetCounter().GetValue())
				}
			}
		}
		return total
	}
	got := counters{sum("hopwatch_requests_total", "outcome", "ok"), sum("hopwatch_tokens_total", "type", "output")}
	if got != h.want {
		return fmt.Errorf("the metrics count %+v, want %+v", got, h.want)
	}
	return nil
}

func (h *hopwatch) checkLog(want int) error {
	file, err := os.Open(h.logPath)
	if err != nil {
		return err
	}
	defer file.Close()
	got := 0
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if strings.Contains(lines.Text(), `"workload":"benchmark"`) {
			got++
		}
	}
	if lines.Err() == nil && got != want {
		return fmt.Errorf("the access log has %d records, want %d", got, want)
	}
	return lines.Err()
}
