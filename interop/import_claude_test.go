//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/internal/fakemodel/agentenv"
)

// TestImportClaudeFromAcpx continues under Parley a conversation that the real
// acpx began with the real Claude.
func TestImportClaudeFromAcpx(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentenv.Claude())
	// acpx's own "claude" would be fetched with npx.
	succeed(t, r.WriteFile(".acpx/config.json", `{"agents": {"claude": {"argv": ["claude-agent-acp"]}}}`))
	run := func(program string, args ...string) string {
		t.Helper()
		got := r.run(t, program, append([]string{"--format", "quiet", "--ttl", "1"}, args...)...)
		if got.code != 0 {
			t.Fatalf("%s %q: %+v", program, args, got)
		}
		return strings.TrimSpace(got.stdout)
	}
	run("acpx", "claude", "sessions", "new", "-s", "api")
	run("acpx", "claude", "prompt", "-s", "api", "Remember the heron. "+fakemodel.Say("Noted under acpx."))
	until(t, "acpx's owner exits", func() bool {
		owners, _ := os.ReadDir(filepath.Join(r.Home, ".acpx", "queues"))
		return len(owners) == 0
	})

	if run("parley", "import-acpx") == "" {
		t.Fatal("no session was imported")
	}
	if answer := run("parley", "claude", "prompt", "-s", "api", fakemodel.Say("Continued.")); answer != "Continued." {
		t.Errorf("the answer is %q", answer)
	}
	if last := r.model.Last(); !last.Has(fakemodel.User, "Continued.") || !last.Has(fakemodel.User, "Remember the heron.") || !last.Has(fakemodel.Assistant, "Noted under acpx.") {
		t.Errorf("the model got %+v", last.History)
	}
}
