package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Hopwatch returns a command that runs the built binary, free of any proxy or
// OpenTelemetry settings in the developer's environment.
func Hopwatch(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(binary, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), steersHopwatch), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// StartHopwatch is [StartProcess], and also fails the test on a data race in the child.
func StartHopwatch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	process := StartProcess(t, cmd)
	t.Cleanup(func() {
		process.Kill()
		if _, report, found := strings.Cut(process.Stderr(), "WARNING: DATA RACE"); found {
			t.Errorf("data race in hopwatch:%s", report)
		}
	})
	return process
}

func steersHopwatch(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "HOPWATCH_")
}

// buildOnce puts the binary beside the test's own, in a folder that go test removes.
var buildOnce = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(filepath.Dir(self), "hopwatch"+strings.TrimPrefix(filepath.Ext(self), ".test"))
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", underRaceDetector()), "-o", binary, "./cmd/hopwatch")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build hopwatch: %w\n%s", err, output)
	}
	return binary, nil
})

// ModuleRoot returns the checkout's folder. It also lists every source folder,
// because go test's cache watches what a test reads but not what its children do.
func ModuleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find go.mod: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	return root, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
}

func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
