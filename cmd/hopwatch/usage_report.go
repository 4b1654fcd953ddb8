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

func (r usageRow) figures() []string {
	cost := "-"
	if exact, ok := new(big.Rat).SetString(string(r["cost"])); ok {
		cost = exact.FloatString(6)
	}
	return []string{
		r.count("requests"), r.count("input_tokens"), r.count("output_tokens"), r.count("cached_tokens"),
		r.count("tool_calls"), cost, r.count("estimated_requests"),
	}
}

func (u *usageReport) print(out io.Writer, labels []string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage from %s to %s UTC\n\n", u.From.Format(time.DateTime), u.To.Format(time.DateTime))
	headings, totals := []string{"REQUESTS", "INPUT", "OUTPUT", "CACHED", "TOOL CALLS", "COST", "ESTIMATED"}, u.Total.figures()
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(start string, figures []string) {
		for i, figure := range figures { // No figure is wider than its total.
			start += fmt.Sprintf("\t%*s", max(len(headings[i]), len(totals[i])), figure)
		}
		_, _ = fmt.Fprintln(table, start) // A strings.Builder cannot fail.
	}
	line(strings.ToUpper(strings.Join(labels, "\t")), headings)
	for _, row := range u.Rows {
		var names []string
		for _, label := range labels {
			names = append(names, row.label(label))
		}
		line(strings.Join(names, "\t"), row.figures())
	}
	line("Total"+strings.Repeat("\t", len(labels)-1), totals)
	_ = table.Flush() // As above.
	if estimated := u.Total.count("estimated_requests"); estimated != "0" {
		fmt.Fprintf(&text, "\nNo usage was reported for %s of the requests: their %s tokens, and their cost, are estimates.\n", estimated, u.Total.count("estimated_tokens"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
