package findings

import (
	"math"
	"slices"
)

const (
	// noiseMargin is how many median absolute deviations a rise must clear.
	noiseMargin = 8
	// freshPoints is how near the end a series must have samples to be judged.
	freshPoints = 3
)

// A rise is a test of whether a figure went up and stayed up.
type rise struct {
	figure func(series) float64
	// Each window holds enough samples.
	samples counter
	enough  int64
	// The figure must reach factor times its usual value, and exceed it by margin.
	factor, margin float64
}

// A change is the two sides of a rise: the earlier windows, and those since. The last of them is latest.
type change struct {
	before, now, latest series
}

// in looks for the earliest window from which every one is clearly above the median of those before.
func (r rise) in(s series) (found change, ok bool) {
	if s.slice(max(len(s.points)-freshPoints, 0), len(s.points)).sum(r.samples) == 0 {
		return change{}, false
	}
	windows := s.windows(r.samples, r.enough)
	if len(windows) < 2 {
		return change{}, false
	}
	values := make([]float64, len(windows))
	for i, window := range windows {
		values[i] = r.figure(window)
	}
	lowest, lowestSince := slices.Min(values), math.Inf(1)
	for i := len(windows) - 1; i > 0; i-- {
		if lowestSince = min(lowestSince, values[i]); !r.clears(lowestSince, lowest, 0) {
			break
		}
		if usual, spread := medianAndSpread(values[:i]); r.clears(lowestSince, usual, spread) {
			since := windows[i].start
			found, ok = change{s.between(windows[0].start, since), s.between(since, s.end()), windows[len(windows)-1]}, true
		}
	}
	return found, ok
}

func (r rise) clears(value, usual, spread float64) bool {
	return value >= usual*r.factor && value-usual >= max(r.margin, noiseMargin*spread)
}

// medianAndSpread also returns the median absolute deviation. An earlier incident moves neither much.
func medianAndSpread(values []float64) (middle, spread float64) {
	middle = median(values)
	deviations := make([]float64, len(values))
	for i, value := range values {
		deviations[i] = math.Abs(value - middle)
	}
	return middle, median(deviations)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
