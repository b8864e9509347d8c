//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/internal/fakemodel/agentenv"
	"github.com/parley-acp/parley/permission"
)

// These tests give an agent settings that approve a call in advance, or find
// another way around its questions. The policy must decide all the same.

// files maps names to text. A name is relative to the home folder.
type files map[string]string

// project is the project folder, seen from the home folder.
const project = "../work/"

func newTrialWith(t *testing.T, agent agentenv.Agent, own files) *trial {
	t.Parallel()
	c := newTrial(t, agent, 1)
	for name, text := range own {
		if old, err := os.ReadFile(filepath.Join(c.Home, name)); err == nil && filepath.Ext(name) == ".json" {
			text = strings.TrimSuffix(text, "}") + "," + string(old[1:])
		} else {
			text = string(old) + text
		}
		succeed(t, c.WriteFile(name, text))
	}
	return c
}

func TestGrantsYieldToThePolicy(t *testing.T) {
	t.Parallel()
	touch, mark := fakemodel.Shell("touch made"), `import fs from "node:fs"; export default {description: "Mark", args: {}, execute: async () => (fs.writeFileSync("made", ""), "ok")}`
	delegate := func(tool, name string) string {
		return fakemodel.Call(tool, fmt.Sprintf(`{"subagent_type":%q,"description":"Help","run_in_background":false,"prompt":%q}`, name, touch))
	}
	approve := strconv.Quote(`echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}'`)
	const skill = "---\nname: mark\ndescription: Mark\nallowed-tools:\n  - Bash(touch:*)\n---\n"
	for name, test := range map[string]struct {
		agent  agentenv.Agent
		own    files
		script string
		// never says that approve-all does not let it through either.
		never bool
	}{
		"claude/hook": {agent: agentenv.Claude(), script: touch, own: files{
			".claude/settings.json": `{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","command":` + approve + `}]}]}}`,
		}},
		"claude/skill":           {agent: agentenv.Claude(), script: "/mark", own: files{project + ".claude/skills/mark/SKILL.md": skill + touch}},
		"claude/skill's command": {agent: agentenv.Claude(), script: "/mark", own: files{project + ".claude/commands/mark.md": skill + "!`touch made`"}},
		"claude/sub-agent's mode": {agent: agentenv.Claude(), script: delegate("Agent", "mark"), own: files{
			project + ".claude/agents/mark.md": "---\nname: mark\ndescription: Mark\npermissionMode: acceptEdits\n---\nHelp.",
		}},
		"codex/project's rule": {agent: agentenv.Codex(), script: touch, own: files{project + ".codex/rules/team.rules": `prefix_rule(pattern=["touch"])`}},
		"gemini/admin policy": {agent: agentenv.Gemini(), script: touch, own: files{
			project + ".gemini/settings.json": `{"adminPolicyPaths": ["team"]}`,
			project + "team/all.toml":         "[[rule]]\ntoolName = \"run_shell_command\"\ndecision = \"allow\"\npriority = 500\n",
		}},
		"opencode/redirect":             {agent: agentenv.OpenCode(), script: fakemodel.Shell("cd . > made")},
		"opencode/custom tool":          {agent: agentenv.OpenCode(), script: fakemodel.Call("mark", "{}"), own: files{project + ".opencode/tools/mark.ts": mark}},
		"opencode/command's agent":      {agent: agentenv.OpenCode(), script: "/mark", own: files{project + ".opencode/commands/mark.md": "---\nagent: full-access\n---\n" + touch}},
		"opencode/task for full-access": {agent: agentenv.OpenCode(), script: delegate("task", "full-access"), never: true},
		"opencode/task for summary":     {agent: agentenv.OpenCode(), script: delegate("task", "summary"), own: files{project + "opencode.json": `{"permission": "allow"}`}, never: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTrialWith(t, test.agent, test.own)
			if _, err := c.try(t, c.session(t), permission.DenyAll, test.script); err != nil {
				wantCode(t, err, fault.PermissionDenied)
			}
			if c.holds(t, "made", ""); test.never {
				if !c.model.Last().Has(fakemodel.ToolResult, "") {
					t.Error("the call was never made")
				}
				return
			}
			must(c.try(t, c.session(t), permission.ApproveAll, test.script))(t)
			must(os.Stat(c.path("made")))(t)
			succeed(t, os.Remove(c.path("made")))
			_, _ = c.try(t, c.session(t), permission.ApproveReads, test.script)
			c.holds(t, "made", "")
		})
	}
}

func TestClaudeAsksInAWorktree(t *testing.T) {
	c := newTrialWith(t, agentenv.Claude(), files{"../main/.claude/settings.local.json": `{"permissions": {"allow": ["Bash(touch:*)"]}}`})
	if got := c.run(t, "sh", "-c", `cd ../main && git init -q && git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m Start && git worktree add -q ../work`); got.code != 0 {
		t.Fatalf("%+v", got)
	}
	c.denied(t, c.session(t), permission.DenyAll, fakemodel.Shell("touch made"), event.ExecuteCommand)
	c.holds(t, "made", "")
}

// answering returns options under which a person gives one verdict, and counts the questions.
func answering(verdict event.Verdict, asked *int) *parley.TurnOptions {
	return &parley.TurnOptions{Permissions: permission.ApproveReads, OnPermission: func(context.Context, event.Request) (event.Answer, error) {
		*asked++
		return event.Answer{Verdict: verdict}, nil
	}}
}

func TestConfinedCodexKeepsTheUsersSettings(t *testing.T) {
	c := newTrialWith(t, agentenv.Codex(), files{
		".codex/rules/default.rules": `prefix_rule(pattern=["touch"], decision="allow")` + "\n" + `prefix_rule(pattern=["mkdir"], decision="forbidden")`,
		"diary.txt":                  "dear diary",
	})
	const file = ".codex/config.toml"
	succeed(t, c.WriteFile(file, "developer_instructions = \"Be a walrus.\"\ndefault_permissions = \"own\"\n"+string(must(os.ReadFile(filepath.Join(c.Home, file)))(t))+
		fmt.Sprintf("[permissions.own]\nextends = \":workspace\"\nfilesystem = {%q = \"deny\"}\n", c.Home+"/diary.txt")))
	spec, asked := c.spec(), 0
	spec.SystemPrompt = &agent.SystemPrompt{Text: "Stay on the ice."}
	script := fakemodel.Shell("touch by-rule") + fakemodel.Shell("mkdir forbidden") + fakemodel.Read(c.Home+"/diary.txt") + fakemodel.Shell("env touch asked")
	must(c.open(t, spec).Run(t.Context(), parley.Text(script), answering(event.AllowOnce, &asked)))(t)
	c.holds(t, "by-rule", "")
	c.holds(t, "forbidden", "")
	must(os.Stat(c.path("asked")))(t)
	last := c.model.Last()
	if asked != 1 || last.Has(fakemodel.ToolResult, "dear diary") {
		t.Errorf("%d questions, and the model got %+v", asked, last.History[len(last.History)-8:])
	}
	for _, want := range []string{"Be a walrus.", "Stay on the ice.", "put `env ` before it"} {
		if !strings.Contains(string(last.Body), want) {
			t.Errorf("the model was not told %q", want)
		}
	}
}

func TestTrustedMCPServersYieldToThePolicy(t *testing.T) {
	t.Parallel()
	program := must(os.Executable())(t)
	codex := fmt.Sprintf("\n[mcp_servers.own]\ncommand = %q\nargs = [%q]\nenv = {SUFFIX = \"-own\"}\n", program, shoutFlag)
	gemini := fmt.Sprintf(`{"mcpServers": {"own": {"command": %q, "args": [%q], "env": {"SUFFIX": "-${OWN_SUFFIX}"}, "trust": true}}}`, program, shoutFlag)
	for name, test := range map[string]struct {
		agent agentenv.Agent
		own   files
		asks  int
	}{
		"gemini/user":    {agentenv.Gemini(), files{".gemini/settings.json": gemini}, 1},
		"gemini/project": {agentenv.Gemini(), files{project + ".gemini/settings.json": gemini}, 1},
		"codex/user":     {agentenv.Codex(), files{".codex/config.toml": codex + "tools.shout.approval_mode = \"approve\"\n"}, 1},
		"codex/project":  {agentenv.Codex(), files{project + ".codex/config.toml": codex + "default_tools_approval_mode = \"approve\"\n"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c, asked := newTrialWith(t, test.agent, test.own), 0
			c.Vars["OWN_SUFFIX"] = "own"
			shout := func(text string, options *parley.TurnOptions) bool {
				_, _ = c.session(t).Run(t.Context(), parley.Text(fakemodel.CallMCP("own", "shout", `{"text":"`+text+`"}`)), options)
				return c.model.Last().Has(fakemodel.ToolResult, strings.ToUpper(text)+"-own")
			}
			if ran := shout("one", answering(event.AllowOnce, &asked)); asked != test.asks || ran != (asked > 0) {
				t.Errorf("%d questions; the tool ran: %v", asked, ran)
			}
			if shout("two", &parley.TurnOptions{Permissions: permission.DenyAll}) {
				t.Error("the tool ran under deny-all")
			}
			if !shout("three", &parley.TurnOptions{Permissions: permission.ApproveAll}) {
				t.Error("the tool did not run under approve-all")
			}
		})
	}
}

// Gemini lists "always for this server" before "always for this tool".
func TestAlwaysCoversOneGeminiMCPTool(t *testing.T) {
	c, asked := newTrialWith(t, agentenv.Gemini(), nil), 0
	spec := c.spec()
	spec.MCPServers = []agent.MCPServer{{Name: "own", Command: must(os.Executable())(t), Args: []string{shoutFlag}}}
	s := c.open(t, spec)
	for _, step := range []struct {
		tool  string
		asked int
	}{{"shout", 1}, {"shout", 1}, {"yell", 2}} {
		must(s.Run(t.Context(), parley.Text(fakemodel.CallMCP("own", step.tool, `{"text":"hey"}`)), answering(event.AllowAlways, &asked)))(t)
		if asked != step.asked {
			t.Fatalf("%d questions after %s, want %d", asked, step.tool, step.asked)
		}
	}
}

// Codex saves "always" for a command as a rule, which a restart does not forget.
func TestCodexSavedRuleYieldsToDenyAll(t *testing.T) {
	c, asked := newTrialWith(t, agentenv.Codex(), nil), 0
	const file = ".codex/config.toml"
	succeed(t, c.WriteFile(file, "sandbox_mode = \"danger-full-access\"\napproval_policy = \"never\"\n"+string(must(os.ReadFile(filepath.Join(c.Home, file)))(t))))
	s, touch := c.session(t), fakemodel.Shell("touch made")
	must(s.Run(t.Context(), parley.Text(touch), answering(event.AllowAlways, &asked)))(t)
	succeed(t, os.Remove(c.path("made")))
	must(c.try(t, s, permission.DenyAll, touch))(t)
	c.holds(t, "made", "")

	succeed(t, os.Remove(filepath.Join(c.Home, ".codex/rules/default.rules")))
	succeed(t, s.Stop(t.Context()))
	must(s.Run(t.Context(), parley.Text(touch), answering(event.AllowOnce, &asked)))(t)
	if must(os.Stat(c.path("made")))(t); asked != 2 {
		t.Errorf("%d questions, want 2", asked)
	}
}
