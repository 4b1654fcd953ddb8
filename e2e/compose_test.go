package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/redis/go-redis/v9"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// composeProject is docker-compose.yml as Compose resolves it.
type composeProject struct {
	Services map[string]composeService
	Configs  map[string]struct{ Content string }
}

type composeService struct {
	Image       string
	Command     []string
	Environment map[string]string
	Volumes     []struct{ Source, Target string }
	Configs     []struct{ Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
		Target int
	}
}

func loadCompose(t *testing.T) composeProject {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "docker-compose"), "--file", "../docker-compose.yml", "config", "--format", "json")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker-compose config: %v\n%s", err, &complaints)
	}
	var project composeProject
	if err := json.Unmarshal(out, &project); err != nil {
		t.Fatal(err)
	}
	return project
}

// file returns what a service's container would find at a path.
func (p composeProject) file(t *testing.T, service, path string) string {
	t.Helper()
	for _, config := range p.Services[service].Configs {
		if config.Target == path {
			return p.Configs[config.Source].Content
		}
	}
	for _, volume := range p.Services[service].Volumes {
		if volume.Target == path {
			content, err := os.ReadFile(volume.Source)
			if err != nil {
				t.Fatal(err)
			}
			return string(content)
		}
	}
	t.Fatalf("%s has nothing mounted at %s", service, path)
	return ""
}

// scrape returns the port of the gateway that Prometheus would scrape, and the token that it would send.
func (p composeProject) scrape(t *testing.T) (port, token string) {
	t.Helper()
	var config struct {
		Jobs []struct {
			Authorization struct {
				File string `yaml:"credentials_file"`
			}
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	if err := yaml.Unmarshal([]byte(p.file(t, "prometheus", "/etc/prometheus/prometheus.yml")), &config); err != nil {
		t.Fatal(err)
	}
	job := config.Jobs[0]
	return strings.TrimPrefix(job.Static[0].Targets[0], "gateway:"), p.file(t, "prometheus", "/etc/prometheus/"+job.Authorization.File)
}

func TestComposePinsImagesAndPublishesOnlyOnLoopback(t *testing.T) {
	services := loadCompose(t).Services
	for _, name := range []string{"redis", "jaeger", "prometheus"} {
		if image := services[name].Image; !regexp.MustCompile(`:v?\d+\.\d+\.\d+`).MatchString(image) {
			t.Errorf("%s: image %q has no exact version", name, image)
		}
	}
	for name, service := range services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s: port %d is published on %q", name, port.Target, port.HostIP)
			}
		}
	}
}

func TestComposePrometheusConfigIsValid(t *testing.T) {
	project, dir := loadCompose(t), t.TempDir()
	for _, name := range []string{"prometheus.yml", "alerts.yml", "admin-token"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(project.file(t, "prometheus", "/etc/prometheus/"+name)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	check := exec.Command(testenv.Program(t, "promtool"), "check", "config", filepath.Join(dir, "prometheus.yml"))
	if out, err := check.CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, out)
	}
}

// The gateway and the engine run with Compose's commands, environment and config; only addresses change.
func TestComposeStackServesARequestNatively(t *testing.T) {
	project := loadCompose(t)
	gateway, sim := project.Services["gateway"], project.Services["sim"]
	scrapedPort, token := project.scrape(t)
	redisAddr, collector := testenv.StartRedis(t).Addr, testenv.StartCollector(t)
	dataAddr, adminAddr, simAddr := testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)

	simArgs, simListen := swapComposeFlag(sim.Command, "--listen", simAddr)
	testenv.StartHopwatch(t, testenv.Hopwatch(t, simArgs...)).AwaitListening(t, simAddr)

	configFile := filepath.Join(t.TempDir(), "hopwatch.yaml")
	gatewayArgs, mounted := swapComposeFlag(gateway.Command, "--config", configFile)
	writeRewiredConfig(t, configFile, project.file(t, "gateway", mounted), map[string]string{
		"0.0.0.0:" + strconv.Itoa(gateway.Ports[0].Target): dataAddr,
		"0.0.0.0:" + scrapedPort:                           adminAddr,
		"sim:" + strings.TrimPrefix(simListen, "0.0.0.0:"): simAddr,
		"redis:6379":         redisAddr,
		"http://jaeger:4318": collector.URL,
	})
	serve := testenv.Hopwatch(t, gatewayArgs...)
	for name, value := range gateway.Environment {
		serve.Env = append(serve.Env, name+"="+value)
	}
	process := testenv.StartHopwatch(t, serve)
	process.AwaitListening(t, dataAddr)
	process.AwaitListening(t, adminAddr)

	const chat = `{"model":"sim","stream":true,"max_tokens":3,"messages":[{"role":"user","content":"Hello"}]}`
	status, reply := composeCall(t, http.MethodPost, "http://"+dataAddr+"/v1/chat/completions", gateway.Environment["HOPWATCH_KEY"], chat)
	if status != http.StatusOK || !strings.HasSuffix(reply, "data: [DONE]\n\n") {
		t.Fatalf("status %d, reply %s", status, reply)
	}
	process.Await(t, "the request in a scrape with Prometheus's token", func() bool {
		_, metrics := composeCall(t, http.MethodGet, "http://"+adminAddr+"/metrics", token, "")
		return testenv.Metrics(metrics).Sum("hopwatch_requests_total", `outcome="ok"`) == 1
	})
	if status, _ := composeCall(t, http.MethodGet, "http://"+adminAddr+"/metrics", "wrong", ""); status != http.StatusUnauthorized {
		t.Errorf("a scrape with the wrong token got %d, want 401", status)
	}
	process.Await(t, "spans at Jaeger's address", func() bool { return len(collector.Spans()) > 0 })
	store := redis.NewClient(&redis.Options{Addr: redisAddr})
	defer store.Close()
	process.Await(t, "the limits in Redis", func() bool { return store.DBSize(t.Context()).Val() > 0 })
}

// swapComposeFlag returns the arguments with a new value for a flag, and the value that it had.
func swapComposeFlag(args []string, flag, value string) (swapped []string, old string) {
	i := slices.Index(args, flag) + 1
	return slices.Replace(slices.Clone(args), i, i+1, value), args[i]
}

// writeRewiredConfig fails the test if the config lacks an address on which the other services count.
func writeRewiredConfig(t *testing.T, path, config string, addresses map[string]string) {
	t.Helper()
	for inCompose, native := range addresses {
		if !strings.Contains(config, inCompose) {
			t.Fatalf("the gateway's config does not have %s", inCompose)
		}
		config = strings.ReplaceAll(config, inCompose, native)
	}
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
}

func composeCall(t *testing.T, method, url, bearer, body string) (status int, reply string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: testenv.Patience}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(content)
}
