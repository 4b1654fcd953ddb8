//go:build linux

// Overhead measures what Hopwatch costs beside nginx as a plain proxy, and
// exits 1 if a target is missed. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

type options struct {
	workloads  []workload
	rounds     int
	duration   time.Duration
	profileDir string
	json       bool
}

func main() {
	opts, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "overhead:", err)
		os.Exit(2)
	}
	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "overhead:", err)
		os.Exit(1)
	}
}

func parseFlags() (opts options, err error) {
	names := flag.String("workloads", workloadNames(), "the workloads to run, with commas between")
	seconds := flag.Float64("seconds", 2, "the length of a round")
	flag.IntVar(&opts.rounds, "rounds", 5, "rounds for each proxy and workload")
	flag.StringVar(&opts.profileDir, "profile", "", "run one more round of Hopwatch under perf, and keep the profile in this `folder`")
	flag.BoolVar(&opts.json, "json", false, "print JSON, with every round")
	flag.Parse()
	if flag.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q; see --help", flag.Arg(0))
	}
	opts.duration = time.Duration(*seconds * float64(time.Second))
	if opts.rounds <= 0 || opts.duration <= 0 {
		return opts, errors.New("--rounds and --seconds must be above 0")
	}
	opts.workloads, err = chooseWorkloads(*names)
	return opts, err
}

func run(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "hopwatch-overhead-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	bench, err := prepare(ctx, opts, dir)
	if err != nil {
		return err
	}
	var results []result
	for _, w := range opts.workloads {
		rows, err := w.compare(ctx, bench, w)
		if err != nil {
			return fmt.Errorf("workload %s: %w", w.name, err)
		}
		results = append(results, rows...)
	}

	write := writeTable
	if opts.json {
		write = writeJSON
	}
	if err := write(os.Stdout, results); err != nil {
		return err
	}
	if slices.ContainsFunc(results, func(r result) bool { return !r.Met }) {
		return errors.New("a target was missed; --profile shows where the time goes")
	}
	return nil
}
