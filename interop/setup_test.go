//go:build interop

package interop

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func setupStory() story {
	return story{"setup", []scenario{
		{"Effort by name", (*trial).effort},
		always("Modes by their common names", (*trial).modes),
		always("Model by name", (*trial).switchModel),
		always("Replaced system prompt, also after a resume", (*trial).replacePrompt),
		always("MCP servers, on stdio and HTTP", (*trial).mcpServers),
		{"Allowed tools", (*trial).allowedTools},
		{"A limit on model turns", (*trial).maxTurns},
		always("The user's own allow rules yield to the policy", (*trial).ownAllowRules),
	}}
}

func (c *trial) effort(t *testing.T) bool {
	s := c.session(t)
	for _, level := range []string{"low", "high"} {
		metadata, err := s.Set(t.Context(), event.KeyEffort, level, nil)
		if errors.Is(err, fault.Unsupported) {
			return false
		}
		succeed(t, err)
		if c.say(t, s, "Thought "+level+"."); c.model.Last().Effort != level || metadata.Effort != level {
			t.Errorf("set %q: the metadata has %q, and the model got %q", level, metadata.Effort, c.model.Last().Effort)
		}
	}
	return true
}

func (c *trial) modes(t *testing.T) {
	s := c.session(t)
	if _, err := s.Set(t.Context(), event.KeyMode, "full-access", nil); c.Name == "claude" {
		wantCode(t, err, fault.Invalid) // it has none for root, which the suite runs as
	} else {
		succeed(t, err)
		must(c.try(t, s, permission.DenyAll, fakemodel.SandboxedShell("echo yes > full.txt")))(t)
		c.holds(t, "full.txt", "yes\n")
	}

	must(s.Set(t.Context(), event.KeyMode, "edit", nil))(t)
	// The user chose this mode, so the policy is not asked.
	result := must(c.try(t, s, permission.DenyAll, fakemodel.Write(c.path("free.txt"), "yes\n")))(t)
	if c.holds(t, "free.txt", "yes\n"); result.Text != fakemodel.DefaultText {
		t.Errorf("the answer is %q", result.Text)
	}

	must(s.Set(t.Context(), event.KeyMode, "plan", nil))(t)
	result, err := c.try(t, s, permission.ApproveReads, fakemodel.Write(c.path("planned.txt"), "no\n"))
	if c.holds(t, "planned.txt", ""); c.Name != "opencode" { // which takes the tool away, and reports no failure
		wantCode(t, err, fault.PermissionDenied)
	}
	if calls := c.calls(t, s, result.TurnID); (c.Name == "gemini" || c.Name == "pi") && (len(calls) != 1 || calls[0].Operation.Denial != event.DenialByMode) {
		t.Errorf("want one call that the mode refused, got %s", show(calls))
	}

	must(s.Set(t.Context(), event.KeyMode, "ask", nil))(t)
	c.wantDenied(t, s, "asked.txt")
	_, err = s.Set(t.Context(), event.KeyMode, "no-such-mode", nil)
	wantCode(t, err, fault.Invalid)
}

func (c *trial) switchModel(t *testing.T) {
	s := c.session(t)
	must(s.Set(t.Context(), event.KeyModel, c.OtherModel, nil))(t)
	if c.say(t, s, "Switched."); !strings.Contains(c.model.Last().Model, c.OtherModel) {
		t.Errorf("the model is %q", c.model.Last().Model)
	}
	succeed(t, s.Stop(t.Context()))
}

func (c *trial) replacePrompt(t *testing.T) {
	const instructions = "You are a \"walrus\" who costs $5 and `never` leaves\nthe ice."
	spec := c.spec()
	spec.SystemPrompt = &agent.SystemPrompt{Text: instructions, Replace: true}
	s := c.open(t, spec)
	own := map[string]string{
		"claude": "software engineering", "codex": "You are Codex", "gemini": "You are Gemini CLI", "opencode": "You are opencode", "pi": "expert coding assistant",
	}[c.Name]
	for _, answer := range []string{"At first.", "After a resume."} {
		c.say(t, s, answer)
		if system := c.model.Last().System; !strings.Contains(system, instructions) || strings.Contains(system, own) {
			t.Errorf("%s The system prompt is %.2000q", answer, system)
		}
		succeed(t, s.Stop(t.Context()))
	}
}

// shoutFlag makes the test binary an MCP server on stdio.
const shoutFlag = "--serve-shout"

// shoutServer has two tools, shout and yell, which answer in capitals and add suffix.
func shoutServer(suffix string) *mcp.Server {
	type input struct {
		Text string `json:"text"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shout", Version: "1"}, nil)
	for _, name := range []string{"shout", "yell"} {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: "Shout"}, func(_ context.Context, _ *mcp.CallToolRequest, in input) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.ToUpper(in.Text) + suffix}}}, nil, nil
		})
	}
	return server
}

func (c *trial) mcpServers(t *testing.T) {
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server { return shoutServer(r.Header.Get("X-Suffix")) }, nil))
	defer web.Close()
	defer web.CloseClientConnections()
	if c.Name == "gemini" { // which takes its list of allowed servers as a grant
		const file = ".gemini/settings.json"
		settings := string(must(os.ReadFile(filepath.Join(c.Home, file)))(t))
		succeed(t, c.WriteFile(file, strings.Replace(settings, "{", `{"mcp": {"allowed": ["near", "far"]}, `, 1)))
	}
	spec := c.spec()
	spec.MCPServers = []agent.MCPServer{
		{Name: "near", Command: must(os.Executable())(t), Args: []string{shoutFlag}, Env: []agent.Pair{{Name: "SUFFIX", Value: " from near"}}},
		{Name: "far", Type: "http", URL: web.URL, Headers: []agent.Pair{{Name: "X-Suffix", Value: "!from far"}}},
	}
	s := c.open(t, spec)
	must(c.try(t, s, permission.ApproveAll, fakemodel.CallMCP("near", "shout", `{"text":"one"}`)+fakemodel.CallMCP("far", "shout", `{"text":"two"}`)))(t)
	if last := c.model.Last(); !last.Has(fakemodel.ToolResult, "ONE from near") || !last.Has(fakemodel.ToolResult, "TWO!from far") {
		t.Errorf("the model got %+v", last.History[max(0, len(last.History)-4):])
	}
	_, err := c.try(t, s, permission.DenyAll, fakemodel.CallMCP("near", "shout", `{"text":"three"}`))
	if wantCode(t, err, fault.PermissionDenied); c.model.Last().Has(fakemodel.ToolResult, "THREE") {
		t.Error("the denied tool ran")
	}
	succeed(t, s.Stop(t.Context()))
}

func (c *trial) allowedTools(t *testing.T) bool {
	spec := c.spec()
	spec.AllowedTools = []string{"read"}
	s, err := c.rt.Start(t.Context(), spec)
	if errors.Is(err, fault.Unsupported) {
		return false
	}
	succeed(t, err)
	must(c.try(t, s, permission.ApproveAll, fakemodel.Shell("touch unlisted.txt")))(t)
	tools := slices.DeleteFunc(c.model.Last().Tools, func(name string) bool { return name == "DeferredToolPlaceholder" }) // Claude's, which does nothing
	if c.holds(t, "unlisted.txt", ""); len(tools) == 0 || slices.ContainsFunc(tools, func(name string) bool { return !strings.Contains(strings.ToLower(name), "read") }) {
		t.Errorf("the model was offered %q", tools)
	}
	succeed(t, s.Stop(t.Context()))
	return true
}

func (c *trial) maxTurns(t *testing.T) bool {
	spec := c.spec()
	spec.MaxTurns = 2
	s, err := c.rt.Start(t.Context(), spec)
	if errors.Is(err, fault.Unsupported) {
		return false
	}
	succeed(t, err)
	before := len(c.model.Requests())
	result, err := c.try(t, s, permission.ApproveAll, strings.Repeat(fakemodel.Shell("echo again >> turns.txt"), 5))
	if calls := len(c.model.Requests()) - before; calls != 2 {
		t.Errorf("the model was called %d times: %+v (%v)", calls, result.Outcome, err)
	}
	succeed(t, s.Stop(t.Context()))
	return true
}

// ownAllowRules starts in a free mode, whose launch leaves the user's rules alone.
func (c *trial) ownAllowRules(t *testing.T) {
	rules := map[string][2]string{
		"claude":   {".claude/settings.json", `{"permissions": {"allow": ["Bash(touch:*)", "Write"]}}`},
		"codex":    {".codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="allow")`},
		"gemini":   {".gemini/policies/own.toml", "[[rule]]\ntoolName = \"run_shell_command\"\ndecision = \"allow\"\npriority = 500\n"},
		"opencode": {".config/opencode/config.json", `{"permission": {"bash": {"touch *": "allow"}, "edit": "allow"}}`},
		"pi":       {".pi/agent/unused", ""}, // it has no rules, and allows everything
	}[c.Name]
	succeed(t, c.WriteFile(rules[0], rules[1]))
	spec := c.spec()
	spec.Settings = []state.Setting{{Key: event.KeyMode, Value: "edit", Required: true}}
	s := c.open(t, spec)
	if c.Name != "opencode" && c.Name != "pi" { // whose edit mode always asks for a command
		must(c.try(t, s, permission.DenyAll, fakemodel.SandboxedShell("touch by-rule.txt")))(t)
		must(os.Stat(c.path("by-rule.txt")))(t)
	} else {
		c.say(t, s, "In edit mode.")
	}

	must(s.Set(t.Context(), event.KeyMode, "ask", nil))(t)
	_, err := c.try(t, s, permission.DenyAll, fakemodel.SandboxedShell("touch against-policy.txt"))
	if c.Name != "codex" { // whose sandbox refuses, as for any command that does not ask to leave it
		wantCode(t, err, fault.PermissionDenied)
	}
	c.holds(t, "against-policy.txt", "")
	must(c.try(t, s, permission.ApproveAll, fakemodel.Shell("touch approved.txt")))(t)
	must(os.Stat(c.path("approved.txt")))(t)
	if text := must(os.ReadFile(filepath.Join(c.Home, rules[0])))(t); c.Name != "opencode" && string(text) != rules[1] { // OpenCode adds $schema
		t.Errorf("the user's file now holds %s", text)
	}
}
