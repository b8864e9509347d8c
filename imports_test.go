package parley_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/parley-acp/parley"

func goList(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	must(t, err)
	return string(output)
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	frontEnds := []string{"cli", "config", "acpxjson", "terminal", "archive", "editor", "mcpserver", "web"}
	// The editor bridge and the import of acpx's journals read ACP frames themselves.
	forFrontEnds := append([]string{"atomicfile", "codec", "finalanswer", "acp", "guest"}, frontEnds...)
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module+"/internal/")
		for _, path := range paths[1:] {
			imported, internal := strings.CutPrefix(path, module+"/internal/")
			switch {
			case !internal:
			case slices.Contains(frontEnds, importer) && !slices.Contains(forFrontEnds, imported):
				t.Errorf("front end %s goes behind the public API to %s", importer, imported)
			case slices.Contains(frontEnds, imported) && !slices.Contains(frontEnds, importer) && importer != module+"/cmd/parley":
				t.Errorf("%s imports the front end %s", importer, imported)
			}
		}
	}
}

func TestHeavyModulesStayOut(t *testing.T) {
	t.Parallel()
	testOnly := []string{"nats-server", "chromedp", "acp-go-sdk", "otel/sdk", "internal/fakemodel", "internal/acptest"}
	for target, unwanted := range map[string][]string{".": append([]string{"nats", "cobra", "modelcontextprotocol"}, testOnly...), "./cmd/parley": testOnly} {
		dependencies := goList(t, "-deps", target)
		for _, name := range unwanted {
			if strings.Contains(dependencies, name) {
				t.Errorf("%s links %s", target, name)
			}
		}
	}
}
