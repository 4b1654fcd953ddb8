package demo

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/tracing"
)

func TestABusyAddressGivesWayToAFreePort(t *testing.T) {
	busy, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = busy.Close() })
	if got := ifFree(busy.Addr().String(), ""); got != anyPort {
		t.Errorf("took %s", got)
	}
}

func TestALineIsAlignedPlainText(t *testing.T) {
	record := &tracing.Record{Model: "\x1b[2J\n模型 and more", Outcome: tracing.OK, Total: 1500 * time.Microsecond}
	record.Phases[tracing.UpstreamQueue].Source = tracing.Unknown
	record.Phases[tracing.FirstToken] = tracing.Figure{Duration: record.Total, Source: tracing.Measured}
	got := line(record)
	want := []string{"?[2J???~", "-", "-", "-", "-", "?", "1.5", "-", "1.5", "queue", "unknown"}
	if !slices.Equal(strings.Fields(got), want) {
		t.Errorf("got %q", got)
	}
	if title := strings.TrimSpace(heading()); strings.Index(got, "queue") != strings.Index(title, "notes") {
		t.Errorf("not aligned:\n%s\n%s", title, got)
	}
}
