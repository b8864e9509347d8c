//go:build unix

package permission_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/permission"
)

// The shell is the judge: a line that the rule "true" grants must print nothing and make no file.
func FuzzFirstWordGrantsOneCommand(f *testing.F) {
	pieces := []string{" ", "echo x", ";", "&", "|", "(", ")", "`", "\n", "<", ">", "$", "#", `\`, "'", `"`, ">&1", "{", "}"}
	for _, seed := range [][]byte{{14, 2, 1, 14}, {15, 11, 5, 1, 6, 15}, {13, 14, 2, 1, 13, 14}, {12, 14, 8, 1, 0, 12, 14}, {16, 1}, {15, 14, 15, 2, 1, 14}} {
		f.Add(seed)
	}
	policy := permission.Policy{AutoApprove: []string{"true"}}
	f.Fuzz(func(t *testing.T, choices []byte) {
		var line strings.Builder
		line.WriteString("true ")
		for _, choice := range choices {
			line.WriteString(pieces[int(choice)%len(pieces)])
		}
		if policy.Decide(event.Operation{Kind: event.ExecuteCommand, Title: line.String()}) != permission.Approve {
			return
		}
		shell := exec.CommandContext(t.Context(), "sh", "-c", line.String())
		shell.Dir = t.TempDir()
		output, _ := shell.Output()
		if made, _ := os.ReadDir(shell.Dir); len(output) > 0 || len(made) > 0 {
			t.Errorf("%q was granted, printed %q and made %v", line.String(), output, made)
		}
	})
}
