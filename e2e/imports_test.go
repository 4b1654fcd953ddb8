package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

const module = "github.com/hopwatch/hopwatch/"

// mayImport lists what each package may import from this module, its tests aside.
var mayImport = map[string][]string{
	"gateway":            {"middleware", "ratelimit", "tracing", "configs", "internal/wire", "internal/socket", "internal/upstream", "internal/route", "internal/recall", "internal/waiting", "internal/timeline"},
	"middleware":         {"configs", "ratelimit"},
	"ratelimit":          {},
	"tracing":            {},
	"configs":            {},
	"internal/timeline":  {"tracing"},
	"internal/wire":      {},
	"internal/recall":    {},
	"internal/socket":    {},
	"internal/upstream":  {"configs", "internal/socket"},
	"internal/route":     {"configs", "internal/recall", "internal/wire"},
	"internal/monitor":   {"configs", "tracing"},
	"internal/admin":     {"configs", "gateway", "tracing", "internal/monitor", "internal/keys", "internal/alerts", "internal/dashboard", "internal/history", "internal/notable"},
	"internal/dashboard": {"configs", "gateway", "tracing", "internal/alerts", "internal/chart", "internal/findings", "internal/history", "internal/monitor", "internal/notable"},
	"internal/alerts":    {"configs", "gateway", "internal/history", "internal/store"},
	"internal/findings":  {"gateway", "tracing", "internal/history"},
	"internal/notable":   {"tracing", "internal/monitor", "internal/store"},
	"internal/history":   {"tracing", "internal/store"},
	"internal/budget":    {"internal/store"},
	"internal/store":     {},
	"internal/keys":      {"internal/store"},
	"internal/owners":    {"internal/store"},
	"internal/waiting":   {"ratelimit"},
	"internal/sim":       {"internal/wire"},
	"internal/demo":      {"configs", "tracing", "internal/sim", "internal/findings"},
	"internal/bench":     {"internal/chart", "internal/wire"},
	"internal/chart":     {},
	"internal/testenv":   {},

	"benchmarks/traffic": {"internal/testenv"},
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	root, err := testenv.ModuleRoot()
	must(t, err)
	list := exec.Command("go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...")
	list.Dir = root
	output, err := list.Output()
	must(t, err)
	wantContains(t, "the list of packages", string(output), module+"gateway ")
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module)
		allowed, listed := mayImport[importer]
		if !listed {
			t.Errorf("%s is new: add it to mayImport and to docs/architecture.md", importer)
		}
		for _, path := range paths[1:] {
			if imported, ours := strings.CutPrefix(path, module); ours && !slices.Contains(allowed, imported) {
				t.Errorf("%s imports %s, and may import only %v", importer, imported, allowed)
			}
		}
	}
}
