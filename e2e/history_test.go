//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// historyAtRisk is the most that kill -9 may lose.
const historyAtRisk = 10 * time.Second

// requestsInHistory is how many requests of the workload "app" the gateway's history has.
func (g *gateway) requestsInHistory(t *testing.T) (requests int) {
	t.Helper()
	var usage struct {
		Rows []struct {
			Workload string
			Requests int
		}
	}
	must(t, json.Unmarshal([]byte(g.adminGet(t, "/api/usage?group_by=workload").want(t, 200).body), &usage))
	for _, row := range usage.Rows {
		if row.Workload == "app" {
			requests += row.Requests
		}
	}
	return requests
}

func (g *gateway) awaitHistory(t *testing.T, requests int) {
	t.Helper()
	g.Await(t, fmt.Sprint(requests, " requests in history"), func() bool { return g.requestsInHistory(t) >= requests })
	wantEqual(t, "requests in history", g.requestsInHistory(t), requests)
}

func (c caller) chatInTurn(t *testing.T, n int) {
	t.Helper()
	for range n {
		c.chat(plainChat).want(t, 200)
	}
}

// historySetup has an upstream that fails a request with the header x-fail.
func historySetup(t *testing.T, store string) setup {
	return setup{more: store, url: startUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("x-fail") == "" {
			answerChat(w, r)
			return
		}
		w.Header().Set("x-request-id", "upstream-failure-1")
		w.WriteHeader(http.StatusInternalServerError)
	}).URL}
}

func (g *gateway) failOnce(t *testing.T) testenv.Record {
	t.Helper()
	return g.recordOf(t, g.chat(plainChat, "x-fail: yes").want(t, 500))
}

func (g *gateway) wantToExplain(t *testing.T, failed testenv.Record) {
	t.Helper()
	for _, id := range []string{failed.ID, failed.TraceID, failed.UpstreamRequestID} {
		e := g.explain(t, id)
		wantEqual(t, "the request that why finds by "+id, e.ID, failed.ID)
		wantContains(t, "the advice", e.Explanation.Advice, "failed with 500")
	}
	wantContains(t, "the failed requests", g.adminGet(t, "/api/requests?outcome=upstream_error").want(t, 200).body, failed.ID)
}

func inEachHistoryStore(t *testing.T, test func(*testing.T, setup)) {
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		test(t, historySetup(t, fmt.Sprintf("data_dir: %q", t.TempDir())))
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, historySetup(t, patientRedis(testenv.StartRedis(t))))
	})
}

func TestHistoryOnAnyReplicaShowsTheFleetAndItsFailures(t *testing.T) {
	t.Parallel()
	config := historySetup(t, patientRedis(testenv.StartRedis(t)))
	first, second := config.start(t), config.start(t)
	first.chatInTurn(t, 7)
	second.chatInTurn(t, 4)
	failed := first.failOnce(t)
	first.awaitHistory(t, 12)
	second.awaitHistory(t, 12)
	second.Await(t, "the failure in the other replica's list", func() bool {
		var list struct{ Requests []testenv.Record }
		must(t, json.Unmarshal([]byte(second.adminGet(t, "/api/requests?outcome=upstream_error").want(t, 200).body), &list))
		return len(list.Requests) > 0
	})
	second.wantToExplain(t, failed)
}

func TestHistoryLosesNothingInACleanStop(t *testing.T) {
	t.Parallel()
	inEachHistoryStore(t, func(t *testing.T, config setup) {
		before := config.start(t)
		before.chatInTurn(t, 9)
		failed := before.failOnce(t)
		before.chatInTurn(t, 1)
		wantEqual(t, "the exit code", before.Stop(t), 0)
		after := config.start(t)
		wantEqual(t, "requests in history", after.requestsInHistory(t), 11)
		after.wantToExplain(t, failed)
		after.chatInTurn(t, 3)
		after.awaitHistory(t, 14)
	})
}

func TestHistoryLosesOnlyTheLastSecondsToAKill(t *testing.T) {
	t.Parallel()
	inEachHistoryStore(t, func(t *testing.T, config setup) {
		before := config.start(t)
		before.chatInTurn(t, 9)
		failed := before.failOnce(t)
		time.Sleep(historyAtRisk) // The promise is about time, so there is nothing to poll.
		before.chatInTurn(t, 3)
		before.Kill()
		after := config.start(t)
		wantBetween(t, "requests in history", float64(after.requestsInHistory(t)), 10, 13)
		after.wantToExplain(t, failed)
	})
}

// A thawed Redis runs the writes that had timed out, and then gets them again.
func TestHistoryCatchesUpOnceAfterAFrozenRedisThatTouchedNoTraffic(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	config := historySetup(t, fmt.Sprintf("redis: {url: %q}", server.URL()))
	busy, watching := config.start(t), config.start(t)
	busy.chatInTurn(t, 5)
	watching.awaitHistory(t, 5)

	server.Freeze()
	failed, sent := busy.failOnce(t), 6
	for frozen := time.Now(); time.Since(frozen) < historyAtRisk+2*time.Second; sent++ {
		began := time.Now()
		busy.chatInTurn(t, 1)
		wantBetween(t, "seconds for a request", time.Since(began).Seconds(), 0, 1.5)
		time.Sleep(100 * time.Millisecond)
	}
	busy.wantToExplain(t, failed)
	server.Thaw()

	watching.awaitHistory(t, sent)
	busy.awaitHistory(t, sent)
	busy.Stop(t)
	wantEqual(t, "requests after the last save", watching.requestsInHistory(t), sent)
	watching.wantToExplain(t, failed)
}
