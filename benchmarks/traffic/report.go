package traffic

import (
	"math"
	"slices"
	"testing"
)

// Report gives a figure, and fails the benchmark unless it is from low to high.
// It also logs the figure, because a failed benchmark prints no metrics.
func Report(b *testing.B, unit string, value, low, high float64) {
	b.Helper()
	b.ReportMetric(0, "ns/op") // hides it: the load sets the time
	b.ReportMetric(value, unit)
	if math.IsNaN(value) || value < low || value > high {
		b.Errorf("%.4g %s, want %g to %g", value, unit, low, high)
		return
	}
	b.Cleanup(func() {
		if b.Failed() {
			b.Logf("%.4g %s", value, unit)
		}
	})
}

// Note is [Report] for a figure that has no target.
func Note(b *testing.B, unit string, value float64) {
	b.Helper()
	Report(b, unit, value, math.Inf(-1), math.Inf(1))
}

// Count returns for how many items a condition holds.
func Count[T any](items []T, holds func(T) bool) (n float64) {
	for _, item := range items {
		if holds(item) {
			n++
		}
	}
	return n
}

// Quantile returns the qth quantile of the items' figures, by nearest rank.
func Quantile[T any](items []T, figure func(T) float64, q float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = figure(item)
	}
	slices.Sort(values)
	return values[int(math.Ceil(q*float64(len(values))))-1]
}
