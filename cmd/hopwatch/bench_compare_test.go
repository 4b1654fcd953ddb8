package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBenchCompareSetsTheExitCode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result.json")
	result := `{"format":1,"conditions":{},"levels":[{"concurrency":8,"requests":200,"errors":0,"ttft_ms":{"p50":10}}]}`
	if err := os.WriteFile(path, []byte(result), 0o600); err != nil {
		t.Fatal(err)
	}
	for gate, want := range map[string]int{"ttft_p50<=+5%": 0, "ttft_p50<=-25%": exitFailure, "ttft_p50<5": exitUsage} {
		code, stdout, stderr := runCommand(t, "bench", "compare", path, path, "--json", "--gate", gate)
		if code != want || !strings.Contains(stdout+stderr, gate) {
			t.Errorf("%s: exit %d, want %d\n%s%s", gate, code, want, stdout, stderr)
		}
	}
}
