//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// figures describe a proxy under load. A unit is the workload's: a request or a chunk.
type figures struct {
	CPU     float64 `json:"cpu_us_per_unit"`
	Rate    float64 `json:"units_per_second"`
	Busy    float64 `json:"core_busy"` // from 0 to 1
	PerRead float64 `json:"units_per_read"`
}

type round struct {
	figures
	Requests int `json:"requests"`
	limited  bool
}

// A summary holds one proxy's rounds, and the median of each figure.
type summary struct {
	figures
	Rounds []round `json:"rounds"`
}

type result struct {
	Workload string  `json:"workload"`
	Unit     string  `json:"unit"`
	Nginx    summary `json:"nginx"`
	Hopwatch summary `json:"hopwatch"`
	Ratio    float64 `json:"ratio"`
	Target   float64 `json:"target"`
	Met      bool    `json:"met"`
}

func newResult(w workload, nginxRounds, hopwatchRounds []round) result {
	r := result{Workload: w.name, Unit: w.unit, Nginx: summarize(nginxRounds), Hopwatch: summarize(hopwatchRounds), Target: w.target}
	r.Ratio = r.Hopwatch.CPU / r.Nginx.CPU
	r.Met = r.Ratio <= r.Target
	return r
}

func summarize(rounds []round) summary {
	return summary{Rounds: rounds, figures: figures{
		CPU:     median(rounds, func(r round) float64 { return r.CPU }),
		Rate:    median(rounds, func(r round) float64 { return r.Rate }),
		Busy:    median(rounds, func(r round) float64 { return r.Busy }),
		PerRead: median(rounds, func(r round) float64 { return r.PerRead }),
	}}
}

func median(rounds []round, figure func(round) float64) float64 {
	var values []float64
	for _, r := range rounds {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func writeJSON(out io.Writer, results []result) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(results)
}

func writeTable(out io.Writer, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tNGINX\tHOPWATCH\tRATIO\tTARGET\tRESULT")
	for _, r := range results {
		verdict := "missed"
		if r.Met {
			verdict = "met"
		}
		fmt.Fprintf(table, "%s: CPU per %s\t%.1f µs\t%.1f µs\t%.2f×\t%.2f×\t%s\n",
			r.Workload, r.Unit, r.Nginx.CPU, r.Hopwatch.CPU, r.Ratio, r.Target, verdict)
	}
	fmt.Fprintln(table, "\nLOAD\tPER SECOND\tCORE BUSY\tPER READ")
	for _, r := range results {
		const row = "%s: %ss through %s\t%.0f\t%.0f%%\t%.2f\n"
		fmt.Fprintf(table, row, r.Workload, r.Unit, "nginx", r.Nginx.Rate, 100*r.Nginx.Busy, r.Nginx.PerRead)
		fmt.Fprintf(table, row, r.Workload, r.Unit, "Hopwatch", r.Hopwatch.Rate, 100*r.Hopwatch.Busy, r.Hopwatch.PerRead)
	}
	return table.Flush()
}
