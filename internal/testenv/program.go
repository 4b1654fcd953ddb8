// Package testenv starts the real programs that tests run against.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

var installCommands = map[string]string{
	"redis-server":   "apt-get install redis-server",
	"curl":           "apt-get install curl",
	"chromium":       "apt-get install chromium",
	"nginx":          "apt-get install nginx-light",
	"promtool":       "apt-get install prometheus",
	"valkey-server":  "micromamba install -c conda-forge valkey-server",
	"llama-server":   "micromamba install -c conda-forge llama.cpp",
	"docker-compose": "micromamba install -c conda-forge docker-compose",
}

// Program returns the path of a program on PATH. If it is missing, the test
// skips with the command that installs it, or fails when CI=true.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	stop := t.Skipf
	if os.Getenv("CI") == "true" {
		stop = t.Fatalf
	}
	stop("%s is not on PATH; install it with: %s", name, installCommands[name])
	return ""
}
