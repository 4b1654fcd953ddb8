package demo

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/findings"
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
	record := &tracing.Record{Model: "\x1b[2J\n模型 and more", Route: "chat", Outcome: tracing.OK, Total: 1500 * time.Microsecond}
	record.Phases[tracing.UpstreamQueue].Source = tracing.Unknown
	record.Phases[tracing.FirstToken] = tracing.Figure{Duration: record.Total, Source: tracing.Measured}
	got := line(record)
	want := []string{"chat", "-", "-", "-", "-", "?", "1.5", "-", "1.5", "queue", "unknown"}
	if !slices.Equal(strings.Fields(got), want) {
		t.Errorf("got %q", got)
	}
	if title := strings.TrimSpace(heading()); strings.Index(got, "queue") != strings.Index(title, "notes") {
		t.Errorf("not aligned:\n%s\n%s", title, got)
	}
}

func TestSimulatedRequestsAreSampledAndTheUsersAreNot(t *testing.T) {
	for workload, want := range map[string]int{"batch": 2, ownWorkload: 16} {
		n, text := newNarrator(), ""
		for second := range int64(16) {
			text += n.request(&tracing.Record{Time: time.Unix(second, 0), Workload: workload, Outcome: tracing.OK})
		}
		if got := strings.Count(text, "from "+workload); got != want {
			t.Errorf("%s has %d lines, want %d", workload, got, want)
		}
	}
}

func TestEachCycleTellsOfItsIncidentsAndFindingsOnce(t *testing.T) {
	n, text := newNarrator(), ""
	for elapsed := time.Duration(0); elapsed < 2*cycle; elapsed += lookEvery {
		if text += n.incidents(elapsed); inIncident(elapsed) {
			text += n.findings([]findings.Finding{{Title: "The queue grew"}})
		}
	}
	for word, want := range map[string]int{"INCIDENT": 6, "FINDING": 2, "RECOVERY": 2} {
		if got := strings.Count(text, word); got != want {
			t.Errorf("%d of %s, want %d, in:%s", got, word, want, text)
		}
	}
}
