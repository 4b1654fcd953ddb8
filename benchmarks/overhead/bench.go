//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const (
	warmUp = time.Second

	// settle is how long CPU time is still counted after the last reply,
	// so that work put off until later, such as writing the log, is paid for.
	settle = 500 * time.Millisecond
)

// bench is what every workload shares.
type bench struct {
	options
	dir                               string
	proxyCore                         int
	nginxPath, hopwatchPath, perfPath string
}

// prepare builds Hopwatch on all cores, then confines this process to one.
func prepare(ctx context.Context, opts options, dir string) (b *bench, err error) {
	// perf needs the binary to name the functions in a profile, so they are kept together.
	b = &bench{options: opts, dir: dir, hopwatchPath: filepath.Join(cmp.Or(opts.profileDir, dir), "hopwatch")}
	if b.hopwatchPath, err = filepath.Abs(b.hopwatchPath); err != nil {
		return nil, err
	}
	if b.nginxPath, err = findProgram("nginx", "nginx-light"); err != nil {
		return nil, err
	}
	if opts.profileDir != "" {
		if b.perfPath, err = findProgram("perf", "linux-perf"); err != nil {
			return nil, err
		}
	}
	if err := buildHopwatch(ctx, b.hopwatchPath); err != nil {
		return nil, err
	}
	b.proxyCore, err = reserveProxyCore()
	return b, err
}

// compare runs one workload through a new process of each proxy.
func (b *bench) compare(ctx context.Context, w workload) (result, error) {
	upstream, err := startUpstream(w.exchange)
	if err != nil {
		return result{}, err
	}
	defer upstream.Close()
	nginx, err := b.startNginx(ctx, upstream.Addr().String())
	if err != nil {
		return result{}, err
	}
	defer nginx.stop()
	gateway, err := b.startHopwatch(ctx, upstream.Addr().String())
	if err != nil {
		return result{}, err
	}
	defer gateway.stop()

	res, err := b.interleave(ctx, w, nginx, gateway)
	if err == nil && b.profileDir != "" {
		err = b.profile(ctx, w, gateway)
	}
	return res, err
}

// interleave gives the proxies turns, so that a machine whose speed drifts treats them alike.
func (b *bench) interleave(ctx context.Context, w workload, nginx *proxy, gateway *hopwatch) (result, error) {
	if _, _, err := roundOfEach(ctx, roundPlan{w, warmUp}, nginx, gateway); err != nil {
		return result{}, err
	}
	var nginxRounds, hopwatchRounds []round
	for i := range b.rounds {
		n, h, err := roundOfEach(ctx, roundPlan{w, b.duration}, nginx, gateway)
		if err != nil {
			return result{}, err
		}
		fmt.Fprintf(os.Stderr, "%s, round %d of %d: nginx %.1f µs, Hopwatch %.1f µs\n", w.name, i+1, b.rounds, n.CPU, h.CPU)
		nginxRounds, hopwatchRounds = append(nginxRounds, n), append(hopwatchRounds, h)
	}
	return newResult(w, nginxRounds, hopwatchRounds), nil
}

func roundOfEach(ctx context.Context, plan roundPlan, nginx *proxy, gateway *hopwatch) (n, h round, err error) {
	if n, err = nginx.round(ctx, plan); err != nil {
		return n, h, fmt.Errorf("through nginx: %w", err)
	}
	if h, err = gateway.checkedRound(ctx, plan); err != nil {
		return n, h, fmt.Errorf("through Hopwatch: %w", err)
	}
	return n, h, nil
}

// profile samples a round of its own, since sampling costs the proxy CPU time.
func (b *bench) profile(ctx context.Context, w workload, gateway *hopwatch) error {
	path := filepath.Join(b.profileDir, w.name+".perf")
	perf := exec.CommandContext(ctx, b.perfPath, "record", "-g", "--no-buildid-cache", "--output", path,
		"--pid", strconv.Itoa(gateway.cmd.Process.Pid), "--", "sleep", fmt.Sprint(b.duration.Seconds()))
	perf.Stderr = os.Stderr
	if err := perf.Start(); err != nil {
		return err
	}
	_, err := gateway.checkedRound(ctx, roundPlan{w, b.duration})
	if perfErr := perf.Wait(); perfErr != nil {
		err = errors.Join(err, fmt.Errorf("perf record: %w", perfErr))
	}
	return err
}

type roundPlan struct {
	workload
	duration time.Duration
}

func (p *proxy) round(ctx context.Context, plan roundPlan) (round, error) {
	before, err := p.cpuTime()
	if err != nil {
		return round{}, err
	}
	start := time.Now()
	sent, err := drive(ctx, p.addr, plan.workload, plan.duration)
	if err != nil {
		return round{}, err
	}
	elapsed := time.Since(start)
	time.Sleep(settle)
	after, err := p.cpuTime()
	cpu, units := (after - before).Seconds(), float64(sent.requests*len(plan.exchange.reply))
	return round{
		figures: figures{
			CPU:     cpu * 1e6 / units,
			Rate:    units / elapsed.Seconds(),
			Busy:    cpu / elapsed.Seconds(),
			PerRead: units / float64(sent.reads),
		},
		Requests: sent.requests,
		limited:  sent.limited == sent.requests,
	}, err
}
