package bench

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"

	"github.com/hopwatch/hopwatch/internal/chart"
)

var (
	//go:embed html.tmpl
	htmlSource string
	//go:embed html.css
	htmlStyle string
)

// htmlReport is a result as its template sees it.
type htmlReport struct{ *Result }

// WriteHTML writes the result as one page that needs no other file.
func (r *Result) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{"rows": htmlRows, "breakdown": phaseBreakdown}).Parse(htmlSource)
	if err != nil {
		return err
	}
	return page.Execute(w, htmlReport{r})
}

func (htmlReport) Style() template.CSS {
	return chart.Stylesheet() + template.CSS(htmlStyle) //nolint:gosec // Our own file.
}

// Findings are what the figures say, in words.
func (r htmlReport) Findings() (findings []string) {
	say := func(format string, args ...any) { findings = append(findings, fmt.Sprintf(format, args...)) }
	var busiest Level
	for _, l := range r.Levels {
		if l.OutputPerSecond > busiest.OutputPerSecond {
			busiest = l
		}
	}
	if busiest.TTFT != nil {
		say("The highest throughput was %.0f output tokens a second (%s), with a median TTFT of %s.", busiest.OutputPerSecond, busiest.Name(), chart.Milliseconds.Format(busiest.TTFT.P50))
	}
	if r.QueueingStartsAt > 0 {
		say("Queueing starts at %s %g: median TTFT is over %g times the lightest level's.", r.Conditions.Load, r.QueueingStartsAt, queueingRise)
	}
	if r.PrefillPer1000 != nil {
		say("Prefill takes about %.1f ms for each 1,000 uncached input tokens.", *r.PrefillPer1000)
	}
	for _, l := range r.Levels {
		if l.AddedTTFT != nil {
			e := l.AddedTTFT.At(50)
			say("At %s, median TTFT is %+.2f ms against the baseline (%+.2f to %+.2f)%s.", l.Name(), e.Value, e.Low, e.High, noiseRemark(e))
		}
	}
	return findings
}

func noiseRemark(difference Estimate) string {
	if difference.Low <= 0 && difference.High >= 0 {
		return ": within the noise"
	}
	return ""
}

func (r htmlReport) Warnings() (warnings []string) {
	if r.Interrupted {
		warnings = append(warnings, "The run was interrupted: these are the requests that had ended.")
	}
	for _, l := range r.Levels {
		for _, warning := range l.Warnings {
			warnings = append(warnings, fmt.Sprintf("At %s: %s.", l.Name(), warning))
		}
	}
	return warnings
}

type htmlRow struct {
	Label string
	Cells []htmlCell
}

type htmlCell struct {
	Value, Low, High string
	// Doubtful is true if there were too few samples for the percentile.
	Doubtful bool
}

func htmlRows(l Level) (rows []htmlRow) {
	add := func(label string, d *Distribution) {
		if d != nil {
			rows = append(rows, htmlRow{label, htmlCells(d)})
		}
	}
	add("TTFT, ms", l.TTFT)
	add("TPOT, ms", l.TPOT)
	add("Total, ms", l.Total)
	add("Tokens a second", l.TokenRate)
	if l.Baseline != nil {
		add("Baseline TTFT, ms", l.Baseline.TTFT)
	}
	add("Added TTFT, ms", l.AddedTTFT)
	add("Gateway overhead, ms", l.Phases[overheadPhase])
	return rows
}

func htmlCells(d *Distribution) (cells []htmlCell) {
	layout := "%.1f"
	if math.Abs(d.P50) < 10 {
		layout = "%.2f"
	}
	for _, p := range Percentiles {
		e := d.At(p)
		cells = append(cells, htmlCell{fmt.Sprintf(layout, e.Value), fmt.Sprintf(layout, e.Low), fmt.Sprintf(layout, e.High), d.Samples < p.needs()})
	}
	return cells
}
