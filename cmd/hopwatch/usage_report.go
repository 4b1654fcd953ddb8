package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

type usageReport struct {
	From, To time.Time
	Partial  bool
	Rows     []usageRow
	Total    usageRow
}

// usageRow keeps numbers as they were written, so that cost stays exact.
type usageRow map[string]json.RawMessage

func (r usageRow) label(name string) (text string) {
	_ = json.Unmarshal(r[name], &text) // An absent one is empty.
	return cmp.Or(printable(text), "-")
}

func (r usageRow) count(name string) string {
	var n int64
	_ = json.Unmarshal(r[name], &n) // An absent one is 0.
	return humanize.Comma(n)
}

// cost has a star if it leaves out some requests.
func (r usageRow) cost() string {
	exact, known := new(big.Rat).SetString(string(r["cost"]))
	switch {
	case !known:
		return "unpriced"
	case r.count("unpriced_requests") != "0":
		return "*" + exact.FloatString(6)
	}
	return exact.FloatString(6)
}

var usageHeadings = []string{"REQUESTS", "INPUT", "OUTPUT", "CACHED", "TOOL CALLS", "COST", "ESTIMATED"}

func (r usageRow) figures() []string {
	return []string{
		r.count("requests"), r.count("input_tokens"), r.count("output_tokens"), r.count("cached_tokens"),
		r.count("tool_calls"), r.cost(), r.count("estimated_requests"),
	}
}

func (u *usageReport) print(out io.Writer, labels []string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage from %s to %s UTC\n\n%s", u.From.Format(time.DateTime), u.To.Format(time.DateTime), u.table(labels))
	if estimated := u.Total.count("estimated_requests"); estimated != "0" {
		fmt.Fprintf(&text, "\nNo usage was reported for %s of the requests: their %s tokens, and their cost, are estimates.\n", estimated, u.Total.count("estimated_tokens"))
	}
	if unpriced := u.Total.count("unpriced_requests"); unpriced != "0" {
		fmt.Fprintf(&text, "\n* Cost leaves out %s of the requests, whose target had no price. Set `price` on a model's targets.\n", unpriced)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (u *usageReport) table(labels []string) string {
	var text strings.Builder
	table, totals := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), u.Total.figures()
	line := func(start string, figures []string) {
		for i, figure := range figures { // No figure is wider than its total.
			start += fmt.Sprintf("\t%*s", max(len(usageHeadings[i]), len(totals[i])), figure)
		}
		_, _ = fmt.Fprintln(table, start) // A strings.Builder cannot fail.
	}
	line(strings.ToUpper(strings.Join(labels, "\t")), usageHeadings)
	for _, row := range u.Rows {
		var names []string
		for _, label := range labels {
			names = append(names, row.label(label))
		}
		line(strings.Join(names, "\t"), row.figures())
	}
	line("Total"+strings.Repeat("\t", len(labels)-1), totals)
	_ = table.Flush() // As above.
	return text.String()
}
