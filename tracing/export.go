package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

const (
	// Both count requests, each of about eight spans. A batch stays under gRPC's 4 MiB.
	exportQueueSize = 16384
	exportBatchSize = 512

	exportInterval   = 500 * time.Millisecond
	exportFlushLimit = 5 * time.Second
)

var spanScope = &commonpb.InstrumentationScope{Name: "github.com/hopwatch/hopwatch/tracing"}

// ExportOptions configures an [Exporter]. The standard OTEL_* variables give the rest.
type ExportOptions struct {
	// Endpoint is the collector's base URL. If it is empty, the variables name the collector.
	Endpoint string
	// SampleRatio is as for [NewSampler]. OTEL_TRACES_SAMPLER overrides it.
	SampleRatio float64
	// Version is the service.version attribute.
	Version string
	// Logger hears when exports begin to fail and when they recover. The default is [slog.Default].
	Logger *slog.Logger
}

// Exporter turns records into spans and sends them over OTLP, in the background.
type Exporter struct {
	client   otlptrace.Client
	resource *resourcepb.Resource
	sampler  Sampler
	logger   *slog.Logger

	queue     chan *Record
	batchFull chan struct{}
	dropped   atomic.Uint64

	beginFlush context.CancelFunc
	abort      context.CancelFunc
	done       chan struct{}

	// Only the exporting goroutine uses these.
	batch   spanBatch
	failing bool
}

// NewExporter starts an Exporter without waiting for the collector.
// It returns [ErrNoCollector] if spans are switched off.
func NewExporter(options ExportOptions) (*Exporter, error) {
	collector, err := findCollector(options.Endpoint)
	if err != nil {
		return nil, err
	}
	e := &Exporter{
		logger:    cmp.Or(options.Logger, slog.Default()).With("collector", collector.url),
		queue:     make(chan *Record, exportQueueSize),
		batchFull: make(chan struct{}, 1),
		done:      make(chan struct{}),
	}
	if e.sampler, err = samplerFromEnv(options.SampleRatio); err != nil {
		return nil, err
	}
	if e.resource, err = resourceFromEnv(options.Version); err != nil {
		return nil, err
	}
	if e.client, err = collector.startClient(context.Background(), true); err != nil {
		return nil, err
	}
	var uploads, running context.Context
	uploads, e.abort = context.WithCancel(context.Background())
	running, e.beginFlush = context.WithCancel(uploads)
	go e.run(uploads, running.Done())
	return e, nil
}

// Sampler returns the sampler that the options and variables chose.
func (e *Exporter) Sampler() Sampler { return e.sampler }

// Export queues a record if it is sampled, and keeps it until it is sent. It never blocks.
func (e *Exporter) Export(r *Record) {
	if !r.Trace.Sampled {
		return
	}
	select {
	case e.queue <- r:
	default:
		e.dropped.Add(1)
	}
	if len(e.queue) >= exportBatchSize {
		select {
		case e.batchFull <- struct{}{}:
		default:
		}
	}
}

// Dropped counts the records that found the queue full or whose export failed.
func (e *Exporter) Dropped() uint64 { return e.dropped.Load() }

// Close sends what is queued, and reports any loss. It gives up at the first
// failed export, when ctx ends, or after five seconds.
func (e *Exporter) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exportFlushLimit)
	defer cancel()
	context.AfterFunc(ctx, e.abort)
	before := e.Dropped()
	e.beginFlush()
	<-e.done
	if lost := e.Dropped() - before; lost > 0 {
		return fmt.Errorf("the spans of %d requests did not reach the collector", lost)
	}
	return nil
}

// run wakes for a full batch or a tick, never for one record.
func (e *Exporter) run(ctx context.Context, flush <-chan struct{}) {
	defer close(e.done)
	ticker := time.NewTicker(exportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-e.batchFull:
			e.sendWhileQueued(ctx, exportBatchSize)
		case <-ticker.C:
			e.sendBatch(ctx)
		case <-flush:
			e.finish(ctx)
			return
		}
	}
}

func (e *Exporter) finish(ctx context.Context) {
	e.sendWhileQueued(ctx, 1)
	e.dropped.Add(uint64(len(e.queue)))
	_ = e.client.Stop(ctx) // Nothing is in flight, so nothing can be lost.
}

func (e *Exporter) sendWhileQueued(ctx context.Context, atLeast int) {
	for len(e.queue) >= atLeast {
		if e.sendBatch(ctx); e.failing {
			return
		}
	}
}

func (e *Exporter) sendBatch(ctx context.Context) {
	records := min(len(e.queue), exportBatchSize)
	if records == 0 {
		return
	}
	e.batch.reset()
	for range records {
		e.batch.add(<-e.queue)
	}
	err := e.client.UploadTraces(ctx, []*tracepb.ResourceSpans{{
		Resource:   e.resource,
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: spanScope, Spans: e.batch.spans}},
	}})
	e.logChange(err)
	if err != nil {
		e.dropped.Add(uint64(records))
	}
}

// logChange logs once for an outage, however many batches it costs.
func (e *Exporter) logChange(err error) {
	if err != nil && !e.failing {
		e.logger.Warn("cannot export spans; dropping them until the collector takes them", "error", err)
	} else if err == nil && e.failing {
		e.logger.Info("exporting spans again")
	}
	e.failing = err != nil
}
