//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/parleytest"
)

// agreement is what the two tools must have in common, besides the exit status.
type agreement int

const (
	// sameText is all of stdout, once ids, times and paths are masked.
	sameText agreement = iota
	// sameJSON is every member of acpx's last line, with the same masked value.
	// Parley may have more.
	sameJSON
	// sameFields is every `key: value` line of acpx's.
	sameFields
	// sameTurns is the lines of a watch that start and end turns, but for their cursors,
	// and the place of each prompt among them.
	sameTurns
	// sameEscalation is the mark on an escalated refusal, up to its message.
	sameEscalation
	// sameExit is nothing more.
	sameExit
)

// acpxStep is one command of a script that both tools run. Each of except is a
// difference that docs/from-acpx.md lists: a JSON path or a field's key.
type acpxStep struct {
	line   string
	agree  agreement
	except []string
}

func bothPrint(line string) acpxStep { return acpxStep{line: line} }

func bothGive(line string, except ...string) acpxStep {
	return acpxStep{"--format json " + line, sameJSON, except}
}

func TestAcpxScriptsRunUnchanged(t *testing.T) {
	// Sentences are each tool's own.
	const summary, message = ".summary", ".error.message"
	measures := []string{".0.wall_ms", ".0.input_tokens", ".0.output_tokens", ".0.total_tokens"}
	record := []string{
		".eventLog.active_path", ".eventLog.segment_count", ".eventLog.max_segment_bytes", ".eventLog.max_segments", ".eventLog.last_write_error",
		".cumulative_token_usage", ".acpx.config_options",
		".request_token_usage.ID", // its keys are one once they are masked
	}
	var listed []string
	for _, path := range record {
		listed = append(listed, ".0"+path)
	}
	for name, steps := range map[string][]acpxStep{
		"one-shot": {
			bothPrint("exec /say two words"),
			bothPrint("exec -f script.txt"),
			bothPrint("exec /read lines.txt"),
			bothPrint("--format quiet exec -f script.txt"),
			bothPrint("--format quiet exec -f blocks.json"),
			bothPrint("--format quiet --model sim-large exec --config-option effort=high /say set"),
			bothGive("--json-strict exec /say hi", ".id"),
			bothGive("exec /error", ".id"),
			bothGive("exec", message),
			bothGive("--timeout 1 exec /wait", message),
			{line: "exec /crash", agree: sameExit},
			{line: "--json-strict exec hi", agree: sameExit},
			{line: "--approve-all --deny-all exec hi", agree: sameExit},
		},
		"permissions": {
			bothPrint("--format quiet --approve-all exec /ask edit"),
			bothPrint("--format quiet exec /ask read"),
			bothPrint("--format quiet exec /ask edit"),
			bothPrint("--format quiet --deny-all exec /ask read"),
			bothPrint(`--format quiet --policy '{"autoApprove":["execute"]}' exec /ask execute`),
			bothPrint(`--format quiet --approve-all --policy '{"autoDeny":["edit"]}' exec /ask edit`),
			{line: `--format json --policy '{"escalate":["execute"]}' exec /run echo x`, agree: sameEscalation},
			bothGive("--non-interactive-permissions fail exec /ask edit", message),
		},
		"session": {
			bothGive("status", summary),
			bothPrint("status"),
			bothGive("cancel"),
			bothGive("prompt -s absent hi", message),
			bothGive("sessions new"),
			bothPrint("sessions ensure"),
			bothPrint("--format quiet prompt -f lines.txt"),
			bothGive("prompt /say again", ".id"),
			bothGive("status", summary),
			{"status", sameFields, []string{"mode"}},
			bothGive("sessions show", record...),
			{"sessions show", sameFields, []string{"agentSessionId"}},
			bothGive("sessions history --limit 3"),
			bothPrint("sessions history --limit 3"),
			bothGive("sessions read"),
			bothPrint("--format quiet sessions read --tail 3"),
			bothPrint("sessions list --local"),
			bothGive("sessions list --local", listed...),
			bothGive("sessions watch --cursor absent", message, ".error.data.retryable"),
			bothGive("sessions list"),
			bothPrint("sessions"),
			bothPrint("cancel"),
			bothPrint("--format quiet prompt -f script.txt"),
			bothGive("sessions show", record...),
			{line: "set-mode absent", agree: sameExit},
			{line: "set effort absent", agree: sameExit},
			{line: "set absent value", agree: sameExit},
			{line: "set model absent", agree: sameExit},
		},
		"controls": {
			bothPrint("sessions new --name work"),
			bothPrint("sessions new -s work"),
			bothGive("sessions ensure --name work"),
			bothGive("prompt -s work --no-wait /say queued"),
			bothPrint("--format quiet prompt -s work /history"),
			bothGive("set -s work model sim-large"),
			bothGive("set -s work effort high", ".configOptions.3"),
			bothPrint("set -s work effort low"),
			bothPrint("set-mode -s work auto"),
			bothGive("set-mode -s work ask"),
			bothGive("sessions close work"),
			bothGive("sessions history work"),
			bothPrint("--format quiet sessions show work"),
			{line: "--format json sessions watch -s work", agree: sameTurns},
			bothGive("status -s work", summary),
			bothGive("sessions prune --dry-run"),
			bothPrint("sessions prune --older-than 1"),
			bothGive("sessions prune", ".bytesFreed"),
			bothPrint("sessions list --local"),
		},
		"config": {
			bothGive("config show", ".queueMaxDepth", ".paths"),
			bothGive("config init", ".path"),
			bothGive("config init", ".path"),
			bothGive("compare SIM '/say same'", measures...),
			bothGive("compare --deny-all SIM '/ask edit'", append(measures, ".0.error")...),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			theirs, ours := newSide(t, "acpx"), newSide(t, "parley")
			for _, step := range steps {
				want, wantStatus := theirs.run(t, step.line)
				got, status := ours.run(t, step.line)
				if problems := step.differences(want, got); status != wantStatus || problems != nil {
					t.Errorf("%s: %v\nacpx exits %d:\n%s\nparley exits %d:\n%s", step.line, problems, wantStatus, want, status, got)
				}
			}
		})
	}
}

// side is one tool with its own home.
type side struct{ tool, home, sim string }

func newSide(t *testing.T, tool string) *side {
	binary, err := exec.LookPath("parley")
	if err != nil {
		t.Fatal(err)
	}
	s := &side{tool, t.TempDir(), binary + " --parley-sim"}
	for name, text := range map[string]string{
		"script.txt":  "/think hmm\n/plan\n/tools 1\n/say done\n",
		"lines.txt":   "/say one\n/say  two\n",
		"blocks.json": `[{"type":"text","text":"/say blocks"}]`,
	} {
		if err := os.WriteFile(filepath.Join(s.home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		s.run(t, "sessions close")
		parleytest.StopOwners(t, filepath.Join(s.home, ".parley"))
	})
	return s
}

// run gives the masked stdout and the exit status.
func (s *side) run(t *testing.T, line string) (string, int) {
	t.Helper()
	if !strings.Contains(line, "SIM") {
		line = "--agent SIM " + line
	}
	args, err := agent.SplitCommand(strings.ReplaceAll(line, "SIM", "'"+s.sim+"'"))
	if err != nil {
		t.Fatal(err)
	}
	var stdout bytes.Buffer
	cmd := exec.Command(s.tool, args...)
	cmd.Dir, cmd.Env, cmd.Stdout = s.home, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.home}, &stdout
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(stdout.String(), s.home, "HOME")
	for _, mask := range [][2]string{
		{`"lastSeq":[1-9]\d*`, `"lastSeq":1`}, // acpx starts the agent once more
		{`cursor=\S+`, "cursor=C"},
		{`(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d(\.\d{3}Z)?`, "TIME"},
		{`\b(sim-[0-9a-f]{24}|[0-9a-f-]{36}|[0-9a-z]{20}|[0-9a-z]{16})\b`, "ID"},
		{`(pid"?: ?)\d+`, "${1}1"},
	} {
		text = regexp.MustCompile(mask[0]).ReplaceAllString(text, mask[1])
	}
	return text, cmd.ProcessState.ExitCode()
}

func (step acpxStep) differences(want, got string) (problems []string) {
	wanted, present := strings.Split(strings.TrimSpace(want), "\n"), strings.Split(strings.TrimSpace(got), "\n")
	switch step.agree {
	case sameText:
		if want != got {
			return []string{"the text differs"}
		}
	case sameTurns:
		turnLine := regexp.MustCompile(`"type":"turn_.*|"method":"session/prompt"`)
		if turns := turnLine.FindAllString(want, -1); turns == nil || !slices.Equal(turns, turnLine.FindAllString(got, -1)) {
			return []string{"the turns differ"}
		}
	case sameEscalation:
		mark := regexp.MustCompile(`"permissionEscalation":.*"message"`)
		if theirs := mark.FindString(want); theirs == "" || theirs != mark.FindString(got) {
			return []string{"the marks differ"}
		}
	case sameFields:
		for _, line := range wanted {
			if key, _, _ := strings.Cut(line, ":"); !slices.Contains(present, line) && !slices.Contains(step.except, key) {
				problems = append(problems, key)
			}
		}
	case sameJSON:
		var theirs, ours any
		if codec.Unmarshal([]byte(wanted[len(wanted)-1]), &theirs) != nil || codec.Unmarshal([]byte(present[len(present)-1]), &ours) != nil {
			return []string{"not JSON"}
		}
		return step.lacking("", theirs, ours)
	}
	return problems
}

// lacking lists the paths at which got does not have what want has.
func (step acpxStep) lacking(path string, want, got any) (paths []string) {
	if slices.Contains(step.except, path) {
		return nil
	}
	switch want := want.(type) {
	case map[string]any:
		members, ok := got.(map[string]any)
		if !ok {
			return []string{path}
		}
		for key, value := range want {
			member, has := members[key]
			if !has {
				member = "(absent)"
			}
			paths = append(paths, step.lacking(path+"."+key, value, member)...)
		}
	case []any:
		items, ok := got.([]any)
		if !ok || len(items) != len(want) {
			return []string{path}
		}
		for i := range want {
			paths = append(paths, step.lacking(fmt.Sprint(path, ".", i), want[i], items[i])...)
		}
	default:
		if want != got {
			return []string{path}
		}
	}
	return paths
}
