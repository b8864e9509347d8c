package profile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

// testLaunch is a launch whose home folder is root.
type testLaunch struct {
	Launch
	t    *testing.T
	root string
	env  map[string]string
}

func newLaunch(t *testing.T) *testLaunch {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	env := map[string]string{"HOME": root, "USERPROFILE": root, "PATH": root}
	return &testLaunch{t: t, root: root, env: env, Launch: Launch{
		Command: agent.Command{Argv: []string{"agent"}, Env: map[string]string{}},
		Getenv:  func(name string) string { return env[name] },
		Dir:     filepath.Join(root, "repo", "sub"),
		Scratch: func() (string, error) { return filepath.Join(root, "it's scratch"), nil },
	}}
}

func (l *testLaunch) write(name, text string) {
	path := filepath.Join(l.root, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		l.t.Fatal(err)
	}
}

func (l *testLaunch) prepare(p *Profile) {
	l.t.Helper()
	if err := p.Prepare(&l.Launch); err != nil {
		l.t.Fatal(err)
	}
}

// policy joins the files that Gemini CLI is given.
func (l *testLaunch) policy() (text string) {
	for _, arg := range l.Command.Argv {
		if file, ok := strings.CutPrefix(arg, "--policy="); ok {
			text += read(l.t, file)
		}
	}
	return text
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %s in:\n%s", part, text)
		}
	}
}

func TestWhatEachAgentLeavesUndelivered(t *testing.T) {
	for id, want := range map[string][3]bool{
		"claude-acp": {}, "opencode": {}, "pi-acp": {}, "codex-acp": {true, true, true}, "gemini": {2: true}, "qoder": {0: true},
	} {
		l := newLaunch(t)
		l.write(piProgram, "")
		l.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
		l.SystemPrompt, l.AllowedTools, l.MaxTurns = &agent.SystemPrompt{Text: "more"}, []string{}, 3
		l.prepare(For(id, nil))
		if got := [3]bool{l.SystemPrompt != nil, l.AllowedTools != nil, l.MaxTurns != 0}; got != want {
			t.Errorf("%s: system prompt, tools and turns left: %v, want %v", id, got, want)
		}
	}
}

func TestRefusedLaunches(t *testing.T) {
	for _, c := range []struct {
		id     string
		change func(*testLaunch)
		want   fault.Code
	}{
		{"claude-acp", func(l *testLaunch) { l.AllowedTools = []string{"Bash(git:*)"} }, fault.Invalid},
		{"opencode", func(l *testLaunch) { l.env["OPENCODE_CONFIG_CONTENT"] = `{"key": secret}` }, fault.Invalid},
		{"opencode", func(l *testLaunch) { l.env["OPENCODE_PURE"] = "1" }, fault.Settings},
		{"gemini", func(l *testLaunch) { l.SystemPrompt = &agent.SystemPrompt{Text: "more"} }, fault.SystemPrompt},
		{"gemini", func(l *testLaunch) {
			l.AllowedTools, l.Scratch = []string{}, func() (string, error) { return filepath.Join(l.root, "a,b"), nil }
		}, fault.Settings},
		{"pi-acp", func(*testLaunch) {}, fault.AgentMissing},
	} {
		l := newLaunch(t)
		c.change(l)
		if err := For(c.id, nil).Prepare(&l.Launch); !errors.Is(err, c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", c.id, err, c.want)
		}
	}
}

func TestClaudeAsksForWhatSettingsAllow(t *testing.T) {
	l := newLaunch(t)
	l.write(".claude/settings.json", "\ufeff"+`{"permissions":{"allow":["Bash(make:*)","Read(~/x)"]}}`)
	l.write("repo/.claude/settings.local.json", `{"permissions":{"allow":["Edit(/src/**)"]}}`)
	l.SystemPrompt, l.AllowedTools = &agent.SystemPrompt{Text: "more"}, []string{"read", "WebFetch"}
	l.prepare(claude())
	contains(t, string(l.SessionMeta), `"ask":["Bash(make:*)","Edit","NotebookEdit","Write"]`, `"autoAllowBashIfSandboxed":false`,
		`"systemPrompt":{"append":"more"}`, `"tools":["Read","WebFetch"]`)

	l.Mode, l.SystemPrompt = "edit", &agent.SystemPrompt{Text: "only", Replace: true}
	l.prepare(claude())
	if want := `{"systemPrompt":"only","claudeCode":{"options":{}}}`; string(l.SessionMeta) != want {
		t.Errorf("in a chosen mode: %s", l.SessionMeta)
	}
}

func TestTheUsersVariablesAreKept(t *testing.T) {
	l := newLaunch(t)
	l.env["CODEX_CONFIG"] = `{"model":"m"}`
	l.SystemPrompt = &agent.SystemPrompt{Text: "only", Replace: true}
	l.prepare(codex())
	if config := peek[map[string]string](jsontext.Value(l.Command.Env["CODEX_CONFIG"])); config["model"] != "m" || read(t, config["model_instructions_file"]) != "only" {
		t.Errorf("got %v", config)
	}

	// The order of OpenCode's rules decides which one wins.
	l.env["OPENCODE_CONFIG_CONTENT"] = `{"plugin":["mine",], /* why */ "permission":{"z":"allow","*":"deny"}, "url":"a//b"} // end`
	l.SystemPrompt = &agent.SystemPrompt{Text: "`${more}`"}
	l.prepare(opencode())
	contains(t, l.Command.Env["OPENCODE_CONFIG_CONTENT"], `"plugin":["mine","file:///`, `%20scratch/parley.ts"]`, `{"z":"allow","*":"deny"}`, `"a//b"`)
	contains(t, read(t, l.root, "it's scratch", "parley.ts"), "Settings = {\"systemPrompt\":{\"text\":\"`${more}`\"},")
}

func TestGeminiPolicy(t *testing.T) {
	l := newLaunch(t)
	if l.prepare(gemini()); len(l.Command.Argv) != 1 {
		t.Errorf("as installed it needs no policy: %q", l.Command.Argv)
	}
	l.write(".gemini/settings.json", `{"tools":{"allowed":["run_shell_command(git)","read_file"]}} // mine`)
	l.write(".gemini/policies/mine.toml", "[[rule]]\r\ndecision = 'allow'\r\n[[rule]]\r\ndecision = \"deny\"\r\n")
	l.write("repo/sub/.gemini/settings.json", `{"policyPaths":["untrusted"]}`)
	l.Mode = "yolo"
	if l.prepare(gemini()); len(l.Command.Argv) != 1 {
		t.Errorf("a chosen mode needs no policy: %q", l.Command.Argv)
	}
	l.Mode, l.AllowedTools = "", []string{"Read", "bash"}
	l.prepare(gemini())
	contains(t, l.policy(), "decision = \"ask_user\"\r\n", "decision = \"deny\"\r\n", `commandPrefix = "git"`, `"write_file"`, `"mcp_*"`)
	if policy := l.policy(); strings.Contains(policy, "allow") || strings.Contains(policy, `"read_file"`) {
		t.Errorf("got:\n%s", policy)
	}
}

func TestGeminiAppendsOnlyInATrustedFolder(t *testing.T) {
	for level, want := range map[string]bool{"TRUST_FOLDER": true, "DO_NOT_TRUST": false} {
		l := newLaunch(t)
		l.write(".gemini/trustedFolders.json", string(marshal(map[string]string{l.root: "TRUST_FOLDER", filepath.Dir(l.Dir): level})))
		l.SystemPrompt = &agent.SystemPrompt{Text: "more"}
		if err := gemini().Prepare(&l.Launch); (err == nil) != want || len(l.Command.Env) > 0 {
			t.Fatalf("%s: %v, environment %v", level, err, l.Command.Env)
		}
		if want {
			contains(t, read(t, strings.TrimPrefix(l.Command.Argv[1], "--include-directories="), "GEMINI.md"), "more")
		}
	}
}

func FuzzLooseJSON(f *testing.F) {
	f.Add([]byte(`{"a":["//", "/*\"", ",]"], "b": {} }`))
	f.Add([]byte(`/* "\`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var strict, loose jsontext.Value
		err := unmarshalLoose(data, &loose)
		if json.Unmarshal(data, &strict) != nil {
			return
		}
		if err = errors.Join(err, strict.Compact(), loose.Compact()); err != nil || !slices.Equal(strict, loose) {
			t.Errorf("%s became %s (%v)", strict, loose, err)
		}
	})
}
