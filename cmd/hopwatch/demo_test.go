package main

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// printed waits for the process to print pattern, and returns its first group.
func printed(t *testing.T, process *testenv.Process, pattern string) string {
	t.Helper()
	expression := regexp.MustCompile(pattern)
	testenv.Eventually(t, pattern, func() bool { return expression.MatchString(process.Stdout()) })
	return expression.FindStringSubmatch(process.Stdout())[1]
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func interrupt(t *testing.T, process *testenv.Process) {
	t.Helper()
	process.Signal(t, os.Interrupt)
	if code := process.Wait(t); code != 0 || process.Stderr() != "" {
		t.Errorf("exit %d after Ctrl-C, with %q", code, process.Stderr())
	}
}

func TestDemoPrintsPhasesAndAWorkingCurlAndLeavesNoFile(t *testing.T) {
	testenv.Program(t, "curl")
	cmd := testenv.Hopwatch(t, "demo", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir, "TMPDIR="+cmd.Dir)
	demo := testenv.StartHopwatch(t, cmd)

	curl := exec.Command("sh", "-c", printed(t, demo, `(curl .*)\n`))
	curl.Env = cmd.Env
	if reply, err := curl.Output(); err != nil || !strings.HasSuffix(string(reply), "data: [DONE]\n\n") {
		t.Errorf("the curl gave %v: %s", err, reply)
	}
	printed(t, demo, `\n(chat) [-\d. ]+ queue reported`)
	printed(t, demo, `\n(busy) [-\d. ]+ queue derived`)
	if metrics := fetch(t, printed(t, demo, `Metrics: (.*)\n`)); !strings.Contains(metrics, "hopwatch_phase_seconds") {
		t.Errorf("no phases in:\n%s", metrics)
	}
	interrupt(t, demo)
	if files, err := os.ReadDir(cmd.Dir); err != nil || len(files) > 0 {
		t.Errorf("left %v, %v", files, err)
	}
}

func TestSimServesOnTheAddressThatItPrints(t *testing.T) {
	engine := testenv.StartHopwatch(t, testenv.Hopwatch(t, "sim", "--listen", "127.0.0.1:0", "--models", "tiny"))
	if models := fetch(t, printed(t, engine, `listening on (.*)\n`)+"/v1/models"); !strings.Contains(models, `"tiny"`) {
		t.Errorf("got %s", models)
	}
	interrupt(t, engine)
}
