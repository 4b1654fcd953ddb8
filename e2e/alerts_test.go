//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

const webhookSecret = "T024-B7Q1-9f3c2ab8"

type alertNotice struct{ Text, ID, Status, Name, Value, Threshold string }

// webhook records every post, and refuses the first few.
type webhook struct {
	url   string
	mu    sync.Mutex
	posts []alertNotice
}

func startWebhook(t *testing.T, refusals int) *webhook {
	hook := &webhook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n alertNotice
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("the webhook got %q: %v", r.Header.Get("Content-Type"), err)
		}
		hook.mu.Lock()
		defer hook.mu.Unlock()
		if hook.posts = append(hook.posts, n); len(hook.posts) <= refusals {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	hook.url = server.URL + "/" + webhookSecret
	return hook
}

func (h *webhook) rule(keys string) string {
	return fmt.Sprintf("\nalerts: [{name: trouble, %s, webhook: %q}]\n", keys, h.url)
}

// await returns all the posts, once there are at least n.
func (h *webhook) await(t *testing.T, n int) (posts []alertNotice) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(n, " posts to the webhook"), func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		posts = slices.Clone(h.posts)
		return len(posts) >= n
	})
	return posts
}

func (g *gateway) awaitAlert(t *testing.T, parts ...string) (body string) {
	t.Helper()
	admin := newCaller(t, g.AdminURL)
	testenv.Eventually(t, fmt.Sprint("an alert with ", parts), func() bool {
		body = admin.do(http.MethodGet, "/api/alerts", "").want(t, 200).body
		compact := strings.Join(strings.Fields(body), "")
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(compact, part) })
	})
	return body
}

func TestAnAlertFiresAndItsFailedDeliveryIsRetried(t *testing.T) {
	t.Parallel()
	hook := startWebhook(t, 1)
	failing := startUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	g := setup{url: failing.URL, more: hook.rule("metric: error_rate, above: 5%, workload: app")}.start(t)
	g.chat(plainChat)
	posts := hook.await(t, 2)
	id := posts[0].ID
	want := alertNotice{"[FIRING] trouble - error_rate (workload app): 100%, threshold 5% [" + id + "]", id, "firing", "trouble", "100%", "5%"}
	wantEqual(t, "the first post", posts[0], want)
	wantEqual(t, "the retry", posts[1], want)
	shown := g.awaitAlert(t, `"state":"firing"`, `"undelivered":0`, id)
	wantFreeOf(t, "the API and the logs", shown+g.Stderr()+g.Stdout(), webhookSecret)
}

func TestOneReplicaSendsAnAlertForTheFleet(t *testing.T) {
	t.Parallel()
	hook := startWebhook(t, 0)
	config := setup{url: simURL(t), more: patientRedis(testenv.StartRedis(t)) + hook.rule("metric: ttft_p95, above: 10ms")}
	first, second := config.start(t), config.start(t)
	for _, g := range []*gateway{first, second} {
		g.chat(streamChat, "x-sim-prefill: 100ms").want(t, 200)
	}
	id := hook.await(t, 1)[0].ID
	for _, g := range []*gateway{first, second} {
		g.awaitAlert(t, `"state":"firing"`, `"undelivered":0`, id)
	}
	for _, g := range []*gateway{first, second} {
		wantEqual(t, "exit code", g.Stop(t), 0)
	}
	wantEqual(t, "posts", len(hook.await(t, 1)), 1)
}

func TestDegradedLimitingFiresWithoutRedisAndResolves(t *testing.T) {
	t.Parallel()
	hook, redis := startWebhook(t, 0), testenv.StartRedis(t)
	more := fmt.Sprintf("redis: {url: %q, timeout: 1s}", redis.URL()) + hook.rule("metric: limiter_degraded")
	g := setup{url: simURL(t), workload: "limits: {rpm: 100000}", more: more}.start(t)
	redis.Stop()
	testenv.Eventually(t, "limiting to degrade", func() bool {
		return g.chat(plainChat).status == 200 && g.Metrics(t).Sum("hopwatch_limiter_degraded") == 1
	})
	fired := hook.await(t, 1)[0]
	wantEqual(t, "the first status", fired.Status, "firing")
	redis.Restart()
	resolved := hook.await(t, 2)[1]
	wantEqual(t, "the second status", resolved.Status, "resolved")
	wantEqual(t, "its id", resolved.ID, fired.ID)
}
