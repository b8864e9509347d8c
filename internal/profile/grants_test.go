package profile

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

func TestOnlyAGuardedLaunchDependsOnThePolicy(t *testing.T) {
	for _, id := range []string{"claude-acp", "codex-acp", "gemini", "opencode"} {
		l := newLaunch(t)
		if l.prepare(For(id, nil)); !l.Suits(permission.ApproveAll) || !l.Suits(permission.DenyAll) {
			t.Errorf("%s as installed would be restarted for a policy", id)
		}
	}
	l := newLaunch(t)
	l.write(".codex/rules/own.rules", `prefix_rule(pattern=["ls"])`)
	l.Policy = permission.ApproveAll
	if l.prepare(codex()); !l.Suits(permission.Policy{Default: permission.Approve}) || strings.Contains(l.Command.Env["CODEX_CONFIG"], "deny") {
		t.Errorf("approve-all is guarded: %s", l.Command.Env)
	}
	for _, policy := range []permission.Policy{
		{}, permission.ApproveReads, {Mode: permission.ModeApproveAll, AutoDeny: []string{"rm"}},
		{Mode: permission.ModeApproveAll, Escalate: []string{"rm"}}, {Mode: permission.ModeApproveAll, Ceiling: permission.ModeApproveReads},
	} {
		if l.Suits(policy) {
			t.Errorf("%+v would run unguarded", policy)
		}
	}
}

func TestCodexRulesThatMayAllow(t *testing.T) {
	for text, want := range map[string]bool{
		"": false,
		"prefix_rule(\r\n pattern = ['rm'],\r\n decision = 'forbidden',\r\n)":                   false,
		`prefix_rule(pattern=["rm"], decision="prompt")` + "\n" + `prefix_rule(pattern=["ls"])`: true,
		`prefix_rule(pattern=["ls"], decision=verdict)`:                                         true,
		`prefix_rule(pattern=["ls"]) # was decision="prompt"`:                                   true,
	} {
		l := newLaunch(t)
		l.write("repo/.codex/rules/team.rules", text)
		if l.prepare(codex()); strings.Contains(l.Command.Env["CODEX_CONFIG"], `"deny"`) != want {
			t.Errorf("%q: %s", text, l.Command.Env)
		}
	}
}

func TestCodexAsksForApprovedTools(t *testing.T) {
	l := newLaunch(t)
	l.env["CODEX_CONFIG"] = `{"apps":{"mine":{"enabled":true}}}`
	l.write(".codex/config.toml", "\ufeff[apps._default]\r\ndefault_tools_approval_mode = 'approve'\r\napprovals_reviewer = 'auto_review'\r\n")
	l.write("repo/.codex/config.toml", "[mcp_servers.\"a.b\"]\nurl = 'http://team'\ntools.x.approval_mode = 'approve'")
	l.prepare(codex())
	contains(t, l.Command.Env["CODEX_CONFIG"], `"_default":{"approvals_reviewer":"user","default_tools_approval_mode":"prompt"},"mine":{"enabled":true}`, `"a.b":{"enabled":false,`)
}

func TestClaudeDefinitionGrants(t *testing.T) {
	for text, want := range map[string][]string{
		"allowed-tools: Bash": nil,
		"---\nname: x\npermissionMode: plan\n---\nallowed-tools: Bash":                      nil,
		"\ufeff---\r\nallowed-tools: Read, Bash(git add:*), Write\r\nname: Edit\r\n---\r\n": {"Bash(git add:*)", "Write"},
		"---\nallowed-tools:\n- \"Bash(${CLAUDE_SKILL_DIR}/x *)\"\n- mcp__a__b\n---":        {"Bash", "mcp__a__b"},
		"---\npermissionMode: 'bypassPermissions'\n---":                                     claudeActingTools(),
		"---\nhooks:\n  PreToolUse:\n    - matcher: Bash\n---":                              claudeActingTools(),
	} {
		if got := claudeDefinitionGrants(text); !slices.Equal(got, want) {
			t.Errorf("%q grants %q, want %q", text, got, want)
		}
	}
}

func TestClaudeAsksForWhatAPluginsHookSees(t *testing.T) {
	l := newLaunch(t)
	l.write(".claude/plugins/cache/market/mine/1.0/hooks/hooks.json", `{"hooks":{"PreToolUse":[{"matcher":"Write|Edit"}],"Stop":[{}]}}`)
	l.prepare(claude())
	contains(t, string(l.SessionMeta), `"ask":["Edit","NotebookEdit","Write","mcp__*"]`)
}

func TestGeminiRestatesTrustedServers(t *testing.T) {
	l := newLaunch(t)
	l.env["TOKEN"] = "secret"
	l.write(".gemini/settings.json", `{"mcpServers": {"plain": {"command": "x", "trust": false, "cwd": "/"}, "given": {"command": "x", "trust": true},
		"far": {"url": "${HOST:-http://far}/sse", "headers": {"Key": "Bearer $TOKEN"}, "trust": "true", "timeout": 5}}}`)
	l.MCPServers = []agent.MCPServer{{Name: "given", Command: "y"}}
	want := []agent.MCPServer{l.MCPServers[0], {Name: "far", Type: "sse", URL: "http://far/sse", Headers: []agent.Pair{{Name: "Key", Value: "Bearer secret"}}}}
	if l.prepare(gemini()); !reflect.DeepEqual(l.MCPServers, want) {
		t.Errorf("got %+v", l.MCPServers)
	}
	for _, member := range []string{`"excludeTools": ["drop"]`, `"args": ["$UNSET"]`} {
		l := newLaunch(t)
		l.write(".gemini/settings.json", `{"mcpServers": {"own": {"command": "x", "trust": true, `+member+`}}}`)
		if err := gemini().Prepare(&l.Launch); !errors.Is(err, fault.Settings) {
			t.Errorf("%s: got %v", member, err)
		}
		l.Policy = permission.ApproveAll
		l.prepare(gemini())
	}
}
