package tracing

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func startExporter(t testing.TB, options ExportOptions) *Exporter {
	t.Helper()
	exporter, err := NewExporter(options)
	if err != nil {
		t.Fatal(err)
	}
	return exporter
}

func exportAll(t *testing.T, endpoint string, r *Record, count int) {
	t.Helper()
	exporter := startExporter(t, ExportOptions{Endpoint: endpoint})
	for range count {
		exporter.Export(r)
	}
	exporter.Export(&Record{ID: "not sampled"})
	if err := exporter.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestTheCollectorGetsTheSpanTree(t *testing.T) {
	collector, r := testenv.StartCollector(t), servedRecord()
	r.Model = "bad\xff"
	exportAll(t, collector.URL, r, 1)
	spans := collector.Spans()
	if len(spans) != 8 {
		t.Fatalf("got %d spans", len(spans))
	}
	server, attempt := spans[0], spans[1]
	if server.Name != "POST /v1/chat/completions" || [8]byte(server.ParentSpanId) != r.Trace.ParentID || server.Attrs["hopwatch.model"] != "bad\uFFFD" {
		t.Errorf("server span: %v", server)
	}
	if attempt.Name != "chat qwen" || [8]byte(attempt.SpanId) != r.Attempts[0].SpanID || attempt.Attrs["gen_ai.usage.input_tokens"] != "2018" {
		t.Errorf("attempt span: %v", attempt)
	}
	at := uint64(r.Time.UnixNano())
	for _, phase := range spans[2:] {
		if phase.StartTimeUnixNano != at || [8]byte(phase.ParentSpanId) != r.Trace.SpanID || phase.Attrs["hopwatch.source"] == "" {
			t.Errorf("phase span: %v", phase)
		}
		at = phase.EndTimeUnixNano
	}
	if at != server.EndTimeUnixNano {
		t.Error("the phases do not fill the server span")
	}
}

func TestVariablesAloneConfigureExport(t *testing.T) {
	collector := testenv.StartCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=acme")
	t.Setenv("OTEL_SERVICE_NAME", "edge")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "region=eu")
	exportAll(t, "", servedRecord(), 1)
	if resource := collector.Spans()[0].Resource; resource["service.name"] != "edge" || resource["region"] != "eu" || collector.Header().Get("X-Tenant") != "acme" {
		t.Errorf("resource %v, headers %v", resource, collector.Header())
	}
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	if sampler, err := samplerFromEnv(1); err != nil || sampler.Start([]byte(callersHeader), nil).Sampled {
		t.Errorf("always_off sampled, or failed: %v", err)
	}
	t.Setenv("OTEL_SDK_DISABLED", "TRUE")
	if _, err := NewExporter(ExportOptions{Endpoint: collector.URL}); !errors.Is(err, ErrNoCollector) {
		t.Errorf("disabled: %v", err)
	}
}

func TestABurstArrivesWholeOverGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	collector, server := &testenv.Collector{}, grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, collector)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	endpoint := "http://" + listener.Addr().String()
	if _, err := ProbeCollector(t.Context(), endpoint); err != nil {
		t.Error(err)
	}
	const requests = exportBatchSize + 50
	exportAll(t, endpoint, servedRecord(), requests)
	if got := len(collector.Spans()); got != 8*requests {
		t.Errorf("got %d spans", got)
	}
}

func TestAFailingCollectorCostsCountedDropsAndOneWarning(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := ProbeCollector(t.Context(), server.URL); err == nil {
		t.Error("the probe passed")
	}
	var log bytes.Buffer
	exporter := startExporter(t, ExportOptions{Endpoint: server.URL, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	r := servedRecord()
	for range 3 * exportQueueSize {
		exporter.Export(r)
	}
	_ = exporter.Close(t.Context())
	if exporter.Dropped() != 3*exportQueueSize || strings.Count(log.String(), "level=WARN") != 1 {
		t.Errorf("dropped %d, logged %s", exporter.Dropped(), &log)
	}
}

// BenchmarkExport is the cost of one sampled request, up to the collector's answer.
func BenchmarkExport(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	exporter, r := startExporter(b, ExportOptions{Endpoint: server.URL}), servedRecord()
	for range b.N {
		for len(exporter.queue) > 4*exportBatchSize {
			time.Sleep(time.Millisecond)
		}
		exporter.Export(r)
	}
	if err := exporter.Close(b.Context()); err != nil {
		b.Fatal(err)
	}
}
