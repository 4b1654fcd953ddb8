package main

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func runCommand(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, diagnostics strings.Builder
	code = execute(t.Context(), args, &out, &diagnostics)
	return code, out.String(), diagnostics.String()
}

func TestErrorsNameTheCauseAndSetTheExitCode(t *testing.T) {
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"serv", exitUsage, "serve"},
		{"serve", exitUsage, "config"},
		{"check", exitUsage, "--config FILE"},
		{"version extra", exitUsage, "extra"},
		{"sim --slot 1", exitUsage, "--slot"},
		{"sim --timing fast", exitUsage, "use vllm, groq, llamacpp or none"},
		{"demo --listen 4100", exitUsage, "--listen"},
		{"demo --admin-listen :0", exitUsage, "loopback"},
		{"check --config missing.yaml", exitFailure, "missing.yaml"},
	} {
		code, stdout, stderr := runCommand(t, strings.Fields(c.args)...)
		if code != c.code || stdout != "" || !strings.Contains(stderr, c.says) || strings.Contains(stderr, "Flags:") {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want %d and %q", c.args, code, stdout, stderr, c.code, c.says)
		}
	}
}

func TestVersionIsTheSameAsTextAndJSON(t *testing.T) {
	_, text, _ := runCommand(t, "version")
	_, asJSON, _ := runCommand(t, "version", "--json")
	if version := gjson.Get(asJSON, "version").Str; version == "" || !strings.Contains(text, version) {
		t.Errorf("got %q and %q", text, asJSON)
	}
}
