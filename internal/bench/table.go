package bench

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Name says which level this is.
func (l Level) Name() string {
	name := "trace"
	if l.Concurrency > 0 {
		name = fmt.Sprint("concurrency ", l.Concurrency)
	} else if l.Rate > 0 {
		name = fmt.Sprintf("rate %g/s", l.Rate)
	}
	if l.InputTokens > 0 {
		name += fmt.Sprintf(", %d tokens", l.InputTokens)
	}
	return name
}

// Lines returns the conditions as labels and values.
func (c Conditions) Lines() (lines [][2]string) {
	add := func(applies bool, label, format string, args ...any) {
		if applies {
			lines = append(lines, [2]string{label, fmt.Sprintf(format, args...)})
		}
	}
	lines = append(lines, [2]string{"Endpoint", c.URL}, [2]string{"Model", c.Model})
	if c.BaselineURL != "" {
		lines = append(lines, [2]string{"Baseline", c.BaselineURL + ", " + c.BaselineModel})
	}
	add(c.Load == closedLoop, "Load", "closed loop, concurrency %s", listed(c.Concurrency))
	add(c.Load == openLoop, "Load", "open loop, Poisson, %s a second", listed(c.Rates))
	if c.Trace != nil {
		add(true, "Load", "trace %s at %g× speed", c.Trace.Name, c.Speed)
	}
	if c.Prompts != nil {
		add(true, "Input", "prompts from %s", c.Prompts.Name)
	}
	add(c.InputTokens != nil && c.SharedPrefix == 0, "Input", "%s tokens, unique", listed(c.InputTokens))
	add(c.SharedPrefix > 0, "Input", "%s tokens, the first %d shared", listed(c.InputTokens), c.SharedPrefix)
	add(c.OutputTokens > 0, "Output", "up to %d tokens", c.OutputTokens)
	if c.Extra != "" {
		lines = append(lines, [2]string{"Extra", c.Extra})
	}
	add(true, "Connections", "%s", c.Connections)
	add(c.TTFTTarget > 0, "TTFT target", "%g ms", c.TTFTTarget)
	add(c.TPOTTarget > 0, "TPOT target", "%g ms", c.TPOTTarget)
	add(true, "Seed", "%d", c.Seed)
	return lines
}

func listed[N int | float64](values []N) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ")
}

// WriteTable writes the result for a terminal.
func (r *Result) WriteTable(out io.Writer) error {
	var text strings.Builder
	for _, line := range r.Conditions.Lines() {
		fmt.Fprintf(&text, "%s\t%s\n", line[0], line[1])
	}
	for _, l := range r.Levels {
		l.writeTable(&text)
	}
	text.WriteString("\nBrackets hold 95% confidence intervals.\n")
	if r.PrefillPer1000 != nil {
		fmt.Fprintf(&text, "Prefill takes about %.1f ms for each 1,000 uncached input tokens.\n", *r.PrefillPer1000)
	}
	if r.QueueingStartsAt > 0 {
		fmt.Fprintf(&text, "Queueing starts at %s %g: median TTFT is over %g times the lightest level's.\n", r.Conditions.Load, r.QueueingStartsAt, queueingRise)
	}
	if r.Interrupted {
		text.WriteString("The run was interrupted: these are the requests that had ended.\n")
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func (l Level) writeTable(text *strings.Builder) {
	fmt.Fprintf(text, "\n== %s: %d requests, %d errors, in %.1f s\n", l.Name(), l.Requests, l.Errors, l.Seconds)
	if l.TTFT != nil {
		l.writeFigures(text)
	}
	for _, warning := range l.Warnings {
		fmt.Fprintf(text, "Warning: %s\n", warning)
	}
}

func (l Level) writeFigures(text *strings.Builder) {
	text.WriteString("\tp50\tp95\tp99\n")
	writeRow(text, "TTFT, ms", l.TTFT)
	writeRow(text, "TPOT, ms", l.TPOT)
	writeRow(text, "Total, ms", l.Total)
	writeRow(text, "Tokens a second", l.TokenRate)
	if l.Baseline != nil {
		writeRow(text, "Baseline TTFT, ms", l.Baseline.TTFT)
		writeRow(text, "Added TTFT, ms", l.AddedTTFT)
	}
	if len(l.Phases) > 0 {
		text.WriteString("The gateway's account, ms\t\t\t\n")
	}
	for _, name := range phaseNames {
		writeRow(text, "  "+name, l.Phases[name])
	}
	fmt.Fprintf(text, "Throughput: %.1f requests and %.0f output tokens a second", l.RequestsPerSecond, l.OutputPerSecond)
	if l.Baseline != nil {
		text.WriteString(", beside the baseline's share")
	}
	if l.Goodput != nil {
		fmt.Fprintf(text, "; goodput %.1f requests a second", *l.Goodput)
	}
	fmt.Fprintf(text, "\nMean tokens: %.0f in (%.0f cached), %.0f out\n", l.MeanInput, l.MeanCached, l.MeanOutput)
}

func writeRow(text *strings.Builder, label string, d *Distribution) {
	if d == nil {
		return
	}
	text.WriteString(label)
	decimals := 1
	if d.P50 < 10 {
		decimals = 2
	}
	for _, p := range Percentiles {
		e := d.At(p)
		if fmt.Fprintf(text, "\t%.*f ", decimals, e.Value); d.Samples < p.needs() {
			text.WriteString("[too few]")
		} else {
			fmt.Fprintf(text, "[%.*f, %.*f]", decimals, e.Low, decimals, e.High)
		}
	}
	text.WriteString("\n")
}
