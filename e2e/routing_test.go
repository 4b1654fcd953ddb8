package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const routes = `
upstreams:
  a: {base_url: %[1]s/a}
  b: {base_url: %[1]s/b}
  c: {base_url: %[1]s/c}
models:
  chat:
    targets:
      - {upstream: a, model: big-32b, weight: 3}
      - {upstream: b}
      - {upstream: c, weight: 0}
  renamed: {targets: [{upstream: a, model: 'org/"quoted"'}]}
  "gpt-*": {targets: [{upstream: a}]}
  "gpt-4*": {targets: [{upstream: b}]}
  gpt-4o: {targets: [{upstream: c}]}
workloads:
  app: {keys: [%[2]s]}
  narrow: {keys: [narrow-key-0123456789], models: ["gpt-4*"]}
`

const narrowCaller = "Authorization: Bearer narrow-key-0123456789"

func startRoutes(t *testing.T) (*gateway, *upstream) {
	t.Helper()
	engine := startUpstream(t, answerChat)
	return serve(t, fmt.Sprintf(routes, engine.URL, callerKey)), engine
}

func TestAnExactNameWinsThenTheLongestPattern(t *testing.T) {
	t.Parallel()
	g, engine := startRoutes(t)
	for model, want := range map[string]string{"gpt-4o": "c", "gpt-4o-mini": "b", "gpt-5": "a"} {
		r := g.chat(chatFor(model, 5)).want(t, 200)
		wantEqual(t, "path for "+model, engine.last(t).uri, "/"+want+"/chat/completions")
		wantEqual(t, "x-hopwatch-upstream", r.header.Get("x-hopwatch-upstream"), want)
	}
	g.chat(chatFor("other", 5)).wantError(t, 404, "model_not_found")
}

func TestTrafficFollowsTheWeights(t *testing.T) {
	t.Parallel()
	g, _ := startRoutes(t)
	served := map[string]float64{}
	for range 400 {
		served[g.chat(plainChat).want(t, 200).header.Get("x-hopwatch-upstream")]++
	}
	wantBetween(t, "requests at weight 3", served["a"], 250, 350) // over five standard deviations
	wantEqual(t, "requests at weight 1", served["b"], 400-served["a"])
}

func TestRenamingChangesOnlyTheModel(t *testing.T) {
	t.Parallel()
	g, engine := startRoutes(t)
	const request = `{"metadata":{"model":"renamed"}, "model" : %s ,"seed":12345678901234567890}`
	r := g.chat(fmt.Sprintf(request, `"renamed"`)).want(t, 200)
	wantEqual(t, "request", engine.last(t).body, fmt.Sprintf(request, `"org/\"quoted\""`))
	wantEqual(t, "reply", r.body, chatAnswer)
	record := g.recordOf(t, r)
	wantEqual(t, "model", record.Model, "renamed")
	wantEqual(t, "upstream_model", record.UpstreamModel, `org/"quoted"`)
}

func modelIDs(t *testing.T, r reply) string {
	t.Helper()
	var list struct {
		Object string
		Data   []struct{ ID string }
	}
	must(t, json.Unmarshal([]byte(r.want(t, 200).body), &list))
	wantEqual(t, "object", list.Object, "list")
	var ids []string
	for _, model := range list.Data {
		ids = append(ids, model.ID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func TestCallersSeeAndUseOnlyTheirModels(t *testing.T) {
	t.Parallel()
	g, _ := startRoutes(t)
	wantEqual(t, "every model", modelIDs(t, g.do(http.MethodGet, "/v1/models", "")), "chat gpt-4o renamed")
	wantEqual(t, "allowed models", modelIDs(t, g.do(http.MethodGet, "/models", "", narrowCaller)), "gpt-4o")
	g.do(http.MethodGet, "/v1/models", "", "Authorization:").wantError(t, 401, "invalid_api_key")
	g.chat(chatFor("gpt-4o-mini", 5), narrowCaller).want(t, 200)
	g.chat(chatFor("gpt-5", 5), narrowCaller).wantError(t, 403, "model_not_allowed")
}

func TestWithNoModelsConfiguredTheUpstreamListsItsOwn(t *testing.T) {
	t.Parallel()
	wantEqual(t, "models", modelIDs(t, setup{url: simURL(t)}.start(t).do(http.MethodGet, "/v1/models", "")), "sim")
}
