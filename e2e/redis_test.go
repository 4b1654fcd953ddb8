//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

func TestTwoGatewaysShareOneLimit(t *testing.T) {
	t.Parallel()
	const rpm = 30
	config := setup{url: simURL(t), workload: fmt.Sprintf("limits: {rpm: %d}", rpm), more: patientRedis(testenv.StartRedis(t))}
	first, second := config.start(t), config.start(t)
	began := time.Now()
	var toFirst, toSecond []reply
	var both sync.WaitGroup
	both.Go(func() { toFirst = first.chatAtOnce(rpm, plainChat) })
	both.Go(func() { toSecond = second.chatAtOnce(rpm, plainChat) })
	both.Wait()
	replies := slices.Concat(toFirst, toSecond)
	admitted := countStatus(replies, 200)
	wantBetween(t, "requests admitted", float64(admitted), rpm, rpm+rpm*time.Since(began).Minutes())
	wantEqual(t, "requests refused", countStatus(replies, 429), 2*rpm-admitted)
}

func TestAGatewayThatStopsHandsItsSlotsOver(t *testing.T) {
	t.Parallel()
	config := setup{url: simURL(t), workload: "limits: {concurrency: 1}", more: patientRedis(testenv.StartRedis(t))}
	first, second := config.start(t), config.start(t)
	s := first.open(t, streamChat, "x-sim-token-interval: 1h")
	second.chat(plainChat).wantError(t, 429, "rate_limit_exceeded")
	s.leave()
	wantEqual(t, "exit code", first.Stop(t), 0)
	second.chat(plainChat).want(t, 200)
}

func TestAPrefixKeepsDeploymentsApart(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	for _, prefix := range []string{"blue", "green"} {
		g := setup{url: simURL(t), workload: "limits: {rpm: 1}", more: fmt.Sprintf("redis: {url: %q, timeout: 10s, prefix: %s}", redis.URL(), prefix)}.start(t)
		g.chat(plainChat).want(t, 200)
		g.chat(plainChat).want(t, 429)
	}
}

func TestAFailingRedisFollowsThePolicyAndRecovers(t *testing.T) {
	t.Parallel()
	const requests = 12
	for policy, want := range map[string]map[int]int{
		"local": {200: 2, 429: requests - 2},
		"deny":  {503: requests},
		"allow": {200: requests},
	} {
		for fault, c := range map[string]struct{ fail, mend func(*testenv.Redis) }{
			"frozen":  {(*testenv.Redis).Freeze, (*testenv.Redis).Thaw},
			"stopped": {(*testenv.Redis).Stop, (*testenv.Redis).Restart},
		} {
			t.Run(policy+"/"+fault, func(t *testing.T) {
				t.Parallel()
				redis := testenv.StartRedis(t)
				g := setup{url: simURL(t), workload: "limits: {rpm: 2}", more: fmt.Sprintf("redis: {url: %q, timeout: 200ms, on_failure: %s}", redis.URL(), policy)}.start(t)
				c.fail(redis)
				statuses := map[int]int{}
				for range requests {
					statuses[g.chat(plainChat).status]++
				}
				wantEqual(t, "statuses", fmt.Sprint(statuses), fmt.Sprint(want))
				wantBreakerOpen(t, g, requests)

				c.mend(redis)
				testenv.Eventually(t, "Redis to decide again", func() bool {
					return g.chat(plainChat).status == 429 && g.Metrics(t).Sum("hopwatch_limiter_degraded") == 0
				})
			})
		}
	}
}

// wantBreakerOpen checks that no request waited long for Redis, and that some did not wait at all.
func wantBreakerOpen(t *testing.T, g *gateway, requests int) {
	t.Helper()
	shortest := delayMS
	for _, record := range g.AwaitRecords(t, requests) {
		waited := record.Phases["gateway_overhead"].MS
		wantBetween(t, "gateway_overhead", waited, 0, delayMS)
		shortest = min(shortest, waited)
	}
	wantBetween(t, "the shortest gateway_overhead", shortest, 0, 150)
	metrics := g.Metrics(t)
	wantEqual(t, "hopwatch_limiter_degraded", metrics.Sum("hopwatch_limiter_degraded"), 1)
	wantEqual(t, "hopwatch_limiter_failures_total", metrics.Sum("hopwatch_limiter_failures_total"), float64(requests))
}

func TestASlowRedisShowsInGatewayOverheadAlone(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	g := setup{url: simURL(t), workload: "limits: {rpm: 100}", more: fmt.Sprintf("redis: {url: %q, timeout: %v}", redis.URL(), delay)}.start(t)
	redis.Freeze()
	wantDelayOnlyIn(t, g.recordOf(t, g.chat(streamChat).want(t, 200)), "gateway_overhead", "measured")
}

func TestACallerWhoLeavesDuringAdmissionKeepsNoSlot(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	engine := startUpstream(t, answerChat)
	g := setup{url: engine.URL, workload: "limits: {concurrency: 1}", more: patientRedis(redis)}.start(t)
	redis.Freeze()
	conn := g.dial(t).send(t, rawChat(plainChat))
	time.Sleep(delay / 2) // for the request to reach Redis
	must(t, conn.Close())
	time.Sleep(delay / 2) // for the gateway to notice
	redis.Thaw()
	wantEqual(t, "outcome", g.AwaitRecords(t, 1)[0].Outcome, "client_left")
	g.awaitAdmission(t, plainChat).want(t, 200)
	wantEqual(t, "requests sent upstream", len(engine.arrivals()), 1)
}
