package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	defaultRequests     = 100
	defaultInputTokens  = 512
	defaultOutputTokens = 128
	openLoopWarmup      = 5

	maxInFlight = 10_000
	maxRequests = 1_000_000
	maxLevels   = 100
)

// Options are the command's flags. A zero value takes the default.
type Options struct {
	URL, Key, Model                         string
	BaselineURL, BaselineKey, BaselineModel string

	Concurrency []int
	Rates       []float64
	Trace       string
	Speed       float64
	Requests    int
	Duration    time.Duration
	// Warmup is negative for the default.
	Warmup int

	InputTokens                    []int
	OutputTokens, SharedPrefix     int
	Prompts, Extra, MaxTokensField string
	Seed                           uint64

	Cold                            bool
	Timeout, TTFTTarget, TPOTTarget time.Duration
}

// Validate lists the mistakes in the options themselves.
func (o Options) Validate() error {
	var problems []error
	require := func(ok bool, message string) {
		if !ok {
			problems = append(problems, errors.New(message))
		}
	}
	within := func(most int, values ...int) bool {
		return !slices.ContainsFunc(values, func(n int) bool { return n < 1 || n > most })
	}
	require(o.URL != "" && o.Model != "", "bench needs --url and --model")
	require(min(len(o.Concurrency), 1)+min(len(o.Rates), 1)+min(len(o.Trace), 1) <= 1, "give only one of --concurrency, --rate and --trace")
	require(o.Requests == 0 || o.Duration == 0, "give either --requests or --duration")
	require(o.BaselineURL != "" || o.BaselineKey+o.BaselineModel == "", "--baseline-key and --baseline-model go with --baseline")
	require(o.Trace != "" || o.Speed == 0, "--speed goes with --trace")
	require(o.Trace == "" || o.Prompts == "", "a trace has its own prompts; drop --prompts")
	require(o.Trace+o.Prompts == "" || len(o.InputTokens)+o.SharedPrefix == 0, "a file gives the prompts; drop --input-tokens and --shared-prefix")
	require(within(maxInFlight, o.Concurrency...), "--concurrency must be from 1 to 10000")
	require(!slices.ContainsFunc(o.Rates, func(r float64) bool { return !(r >= 0.001 && r <= 100_000) }), "--rate must be from 0.001 to 100000 requests a second")
	require(o.Speed == 0 || (o.Speed >= 0.01 && o.Speed <= 1e6), "--speed must be from 0.01 to 1000000")
	require(within(maxRequests, cmp.Or(o.Requests, 1), max(o.Warmup, 1)), "--requests and --warmup must be from 1 to 1000000")
	require(within(MaxTokens, append([]int{cmp.Or(o.OutputTokens, 1)}, o.InputTokens...)...), "--input-tokens and --output-tokens must be from 1 to 4194304")
	require(o.Trace+o.Prompts != "" || (o.SharedPrefix >= 0 && o.SharedPrefix <= slices.Min(o.inputTokens())), "--shared-prefix must be from 0 to --input-tokens, which includes it")
	require(max(len(o.Concurrency), len(o.Rates), 1)*len(o.inputTokens()) <= maxLevels, "a run has at most 100 levels")
	require(distinct(o.Concurrency) && distinct(o.Rates) && distinct(o.InputTokens), "a level is listed twice")
	require(min(o.Duration, o.TTFTTarget, o.TPOTTarget) >= 0 && o.Timeout > 0, "times must be above zero")
	require(o.Extra == "" || json.Unmarshal([]byte(o.Extra), new(map[string]json.RawMessage)) == nil, `--extra must be a JSON object, such as '{"ignore_eos":true}'`)
	for flag, base := range map[string]string{"--url": o.URL, "--baseline": o.BaselineURL} {
		if _, err := newEndpoint(base, "", "", false); base != "" && err != nil {
			problems = append(problems, fmt.Errorf("%s %w", flag, err))
		}
	}
	return errors.Join(problems...)
}

func distinct[N int | float64](values []N) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(values)))) == len(values)
}

func (o Options) inputTokens() []int {
	if len(o.InputTokens) == 0 {
		return []int{defaultInputTokens}
	}
	return o.InputTokens
}

// Plan is a run that is ready to start.
type Plan struct {
	conditions     Conditions
	sides          []*endpoint // the endpoint under test, and then any baseline
	steps          []step
	prompts        []userPrompt
	trace          []traceEntry
	extra          map[string]json.RawMessage
	maxTokensField string
	timeout        time.Duration
}

// step is a level to run. It ends after requests for each side, or after duration if that is set.
type step struct {
	index, concurrency, inputTokens int
	rate                            float64
	warmup, requests                int
	duration                        time.Duration
}

// NewPlan reads the files of valid options.
func NewPlan(o Options) (*Plan, error) {
	p := &Plan{maxTokensField: cmp.Or(o.MaxTokensField, "max_tokens"), timeout: o.Timeout, conditions: conditionsOf(o)}
	if err := errors.Join(p.connect(o), p.readFiles(o)); err != nil {
		return nil, err
	}
	if o.Extra != "" {
		if err := json.Unmarshal([]byte(o.Extra), &p.extra); err != nil {
			return nil, err
		}
		p.conditions.Extra = string(encoded(p.extra))
	}
	p.layOutSteps(o)
	return p, nil
}

func conditionsOf(o Options) Conditions {
	c := Conditions{
		Model: o.Model, Load: ClosedLoop, Concurrency: o.Concurrency, Rates: o.Rates, Connections: "warm",
		OutputTokens: cmp.Or(o.OutputTokens, defaultOutputTokens), SharedPrefix: o.SharedPrefix,
		Requests: o.Requests, Seconds: o.Duration.Seconds(), TTFTTarget: millis(o.TTFTTarget), TPOTTarget: millis(o.TPOTTarget),
		// A fresh seed keeps a run from finding the last one's prompts in a cache.
		Seed: cmp.Or(o.Seed, 1+rand.Uint64N(1<<31)),
	}
	switch {
	case o.Trace != "":
		c.Load, c.Speed, c.OutputTokens = Replay, cmp.Or(o.Speed, 1), o.OutputTokens
	case len(o.Rates) > 0:
		c.Load = OpenLoop
	case len(o.Concurrency) == 0:
		c.Concurrency = []int{1}
	}
	if o.Trace+o.Prompts == "" {
		c.InputTokens = o.inputTokens()
	}
	if o.Cold {
		c.Connections = "cold"
	}
	return c
}

func (p *Plan) connect(o Options) error {
	tested, err := newEndpoint(o.URL, o.Key, o.Model, o.Cold)
	if err != nil {
		return err
	}
	if p.sides, p.conditions.URL = []*endpoint{tested}, tested.shown(); o.BaselineURL == "" {
		return nil
	}
	baseline, err := newEndpoint(o.BaselineURL, o.BaselineKey, cmp.Or(o.BaselineModel, o.Model), o.Cold)
	if err == nil {
		p.sides, p.conditions.BaselineURL, p.conditions.BaselineModel = append(p.sides, baseline), baseline.shown(), baseline.model
	}
	return err
}

func (p *Plan) readFiles(o Options) (err error) {
	if o.Prompts != "" {
		p.prompts, p.conditions.Prompts, err = readLines(o.Prompts, parsePrompt)
	}
	if o.Trace != "" {
		p.trace, p.conditions.Trace, err = readLines(o.Trace, parseTraceEntry)
		slices.SortStableFunc(p.trace, func(a, b traceEntry) int { return cmp.Compare(*a.Millis, *b.Millis) })
	}
	return err
}

func (p *Plan) layOutSteps(o Options) {
	c := &p.conditions
	var loads []step
	for _, callers := range c.Concurrency {
		loads = append(loads, step{concurrency: callers, warmup: callers, requests: max(defaultRequests, callers)})
	}
	for _, rate := range c.Rates {
		loads = append(loads, step{rate: rate, warmup: openLoopWarmup, requests: defaultRequests})
	}
	if p.trace != nil {
		loads = []step{{warmup: openLoopWarmup}}
	}
	sizes := c.InputTokens
	if sizes == nil {
		sizes = []int{0}
	}
	for _, size := range sizes {
		for _, s := range loads {
			s.index, s.inputTokens = len(p.steps), size
			p.steps = append(p.steps, p.bounded(s, o))
		}
	}
}

func (p *Plan) bounded(s step, o Options) step {
	if o.Warmup >= 0 {
		s.warmup = o.Warmup
	}
	if s.requests, s.duration = cmp.Or(o.Requests, s.requests), o.Duration; s.duration > 0 {
		s.requests = maxRequests
	}
	if p.trace != nil {
		s.requests = min(cmp.Or(s.requests, maxRequests), len(p.trace))
		for s.duration > 0 && s.requests > 1 && p.traceOffset(s.requests-1) >= s.duration {
			s.requests--
		}
		s.duration = 0
	}
	return s
}

func (p *Plan) traceOffset(n int) time.Duration {
	return time.Duration(min((*p.trace[n].Millis-*p.trace[0].Millis)/p.conditions.Speed, 1e12) * float64(time.Millisecond))
}

// Requests returns how many will be sent, warm-up included, or -1 if that depends on the endpoint's speed.
func (p *Plan) Requests() (total int) {
	for _, s := range p.steps {
		if s.duration > 0 {
			return -1
		}
		total += (s.warmup + s.requests) * len(p.sides)
	}
	return total
}

// Spend says about how many tokens the run will use.
func (p *Plan) Spend() string {
	var requests, input, output int64
	if longest := slices.MaxFunc(p.steps, func(a, b step) int { return a.inputTokens - b.inputTokens }); longest.duration > 0 && longest.rate == 0 {
		input, output = p.meanTokens(longest)
		return fmt.Sprintf("A request spends up to about %s input and %s output tokens. Each of %d levels sends as many as it can in %s, at most %s.",
			humanize.Comma(input), humanize.Comma(output), len(p.steps), longest.duration, humanize.Comma(int64(maxRequests*len(p.sides))))
	}
	for _, s := range p.steps {
		count := s.requests * len(p.sides)
		if s.duration > 0 {
			count = int(s.rate * s.duration.Seconds())
		}
		in, out := p.meanTokens(s)
		count += s.warmup * len(p.sides) * min(s.inputTokens, 1) // Beside a file, warm-up is a few words.
		requests, input, output = requests+int64(count), input+int64(count)*in, output+int64(count)*out
	}
	return fmt.Sprintf("This run spends about %s tokens in %s requests: %s input and up to %s output.",
		humanize.Comma(input+output), humanize.Comma(requests), humanize.Comma(input), humanize.Comma(output))
}

func (p *Plan) meanTokens(s step) (input, output int64) {
	const bytesPerToken = 4
	entries := 0
	for _, entry := range p.trace[:min(len(p.trace), s.requests)] {
		input, output, entries = input+int64(entry.Input), output+int64(cmp.Or(p.conditions.OutputTokens, *entry.Output)), entries+1
	}
	for _, prompt := range p.prompts[:min(len(p.prompts), s.requests)] {
		input += int64(len(prompt.Prompt)+len(encoded(prompt.Messages))) / bytesPerToken
		output, entries = output+int64(cmp.Or(prompt.MaxTokens, p.conditions.OutputTokens)), entries+1
	}
	if entries == 0 {
		return int64(s.inputTokens), int64(p.conditions.OutputTokens)
	}
	return input / int64(entries), output / int64(entries)
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
