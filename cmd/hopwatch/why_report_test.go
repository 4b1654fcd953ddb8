package main

import (
	"strings"
	"testing"

	"github.com/hopwatch/hopwatch/tracing"
)

func TestWhyCountsOneTokenInTheSingular(t *testing.T) {
	for n, want := range map[int64]string{
		1: "Prompt    1 token (reported), 0% cached\nOutput    1 token\n",
		2: "Prompt    2 tokens (reported), 0% cached\nOutput    2 tokens\n",
	} {
		report := whyReport{record: tracing.Record{Tokens: tracing.Tokens{Input: n, Output: n, Source: tracing.Reported}}}
		if got := report.String(); !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}
