package tracing

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"time"
)

type recordJSON struct {
	Time              time.Time             `json:"time"`
	ID                string                `json:"id"`
	TraceID           string                `json:"trace_id"`
	Team              string                `json:"team"`
	WaitedFor         string                `json:"waited_for"`
	Shadow            bool                  `json:"shadow"`
	Workload          string                `json:"workload"`
	KeyID             string                `json:"key_id"`
	Endpoint          string                `json:"endpoint"`
	Model             string                `json:"model"`
	Stream            bool                  `json:"stream"`
	Upstream          string                `json:"upstream"`
	UpstreamModel     string                `json:"upstream_model"`
	UpstreamRequestID string                `json:"upstream_request_id"`
	Status            int                   `json:"status"`
	Outcome           Outcome               `json:"outcome"`
	ErrorCode         string                `json:"error_code"`
	Limit             string                `json:"limit"`
	TTFT              *millisJSON           `json:"ttft_ms"`
	FirstText         *millisJSON           `json:"first_text_ms"`
	TPOT              *millisJSON           `json:"tpot_ms"`
	MaxGap            *millisJSON           `json:"max_gap_ms"`
	Total             millisJSON            `json:"total_ms"`
	RelayDelay        *millisJSON           `json:"relay_delay_ms"`
	ClientStall       *millisJSON           `json:"client_stall_ms"`
	Prefill           *millisJSON           `json:"prefill_ms"`
	Processing        *millisJSON           `json:"upstream_processing_ms"`
	TTFTTarget        *millisJSON           `json:"ttft_target_ms"`
	Prefix            prefixJSON            `json:"prefix"`
	Phases            map[string]figureJSON `json:"phases"`
	Tokens            tokensJSON            `json:"tokens"`
	ToolCalls         int64                 `json:"tool_calls"`
	Cost              *float64              `json:"cost"`
	Attempts          []attemptJSON         `json:"attempts"`
}

type figureJSON struct {
	Length millisJSON `json:"ms"`
	Source Source     `json:"source"`
}

type tokensJSON struct {
	Input      int64  `json:"input"`
	Output     int64  `json:"output"`
	Cached     int64  `json:"cached"`
	CacheWrite int64  `json:"cache_write"`
	Reasoning  int64  `json:"reasoning"`
	Source     Source `json:"source"`
}

type prefixJSON struct {
	Bytes     int64 `json:"bytes"`
	SeenBytes int64 `json:"seen_bytes"`
}

type attemptJSON struct {
	Upstream string     `json:"upstream"`
	Status   int        `json:"status"`
	Outcome  Outcome    `json:"outcome"`
	Reused   bool       `json:"reused"`
	Hedge    bool       `json:"hedge"`
	Wasted   int64      `json:"wasted_tokens"`
	Length   millisJSON `json:"ms"`
}

type millisJSON float64

func (m millisJSON) duration() time.Duration {
	return time.Duration(math.Round(float64(m)*1000)) * time.Microsecond
}

func timingOf(m *millisJSON) Timing {
	if m == nil {
		return Timing{}
	}
	return Known(m.duration())
}

// UnmarshalJSON reads what [Record.AppendJSON] wrote. Fields that only spans
// and metrics use stay zero; fields and phases that it does not know are skipped.
func (r *Record) UnmarshalJSON(data []byte) error {
	var line recordJSON
	if err := json.Unmarshal(data, &line); err != nil {
		return err
	}
	traceID, err := hex.DecodeString(line.TraceID)
	if err != nil || (len(traceID) != 0 && len(traceID) != len(r.Trace.ID)) {
		return fmt.Errorf("trace_id %q is not 32 hexadecimal digits", line.TraceID)
	}
	*r = line.record()
	copy(r.Trace.ID[:], traceID)
	return nil
}

func (j *recordJSON) record() Record {
	r := Record{
		Time: j.Time, ID: j.ID, Team: j.Team, Shadow: j.Shadow, WaitedFor: j.WaitedFor, Workload: j.Workload, KeyID: j.KeyID,
		Endpoint: j.Endpoint, Model: j.Model, Stream: j.Stream,
		Upstream: j.Upstream, UpstreamModel: j.UpstreamModel, UpstreamRequestID: j.UpstreamRequestID,
		Status: j.Status, Outcome: j.Outcome, ErrorCode: j.ErrorCode, Limit: j.Limit,
		Total: j.Total.duration(), TTFT: timingOf(j.TTFT), FirstText: timingOf(j.FirstText),
		TPOT: timingOf(j.TPOT), MaxGap: timingOf(j.MaxGap), RelayDelay: timingOf(j.RelayDelay),
		ClientStall: timingOf(j.ClientStall), Prefill: timingOf(j.Prefill),
		UpstreamProcessing: timingOf(j.Processing), TTFTTarget: timingOf(j.TTFTTarget),
		Tokens: Tokens(j.Tokens), Prefix: Prefix(j.Prefix), ToolCalls: j.ToolCalls,
	}
	if j.Cost != nil {
		r.Cost, r.Priced = int64(math.Round(*j.Cost*1e9)), true
	}
	for phase, name := range phaseNames {
		figure := j.Phases[name]
		r.Phases[phase] = Figure{Duration: figure.Length.duration(), Source: figure.Source}
	}
	for _, a := range j.Attempts {
		r.Attempts = append(r.Attempts, Attempt{
			Upstream: a.Upstream, Status: a.Status, Outcome: a.Outcome, Reused: a.Reused,
			Hedge: a.Hedge, WastedTokens: a.Wasted, Duration: a.Length.duration(),
		})
	}
	return r
}
