package profile

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

func claude() *Profile {
	return &Profile{
		ID:        "claude-acp",
		Commands:  []string{"claude-agent-acp", "claude-code-acp"},
		InfoNames: []string{"@agentclientprotocol/claude-agent-acp", "@zed-industries/claude-agent-acp", "@zed-industries/claude-code-acp"},
		Prepare:   prepareClaude,
		AskMode:   "default",
		Relaunch:  askingDiffers,
		Aliases: func(key, value string) []string {
			// A name with a version means that model, not the family's latest.
			if family, ok := strings.CutPrefix(strings.ToLower(value), "claude-"); ok && key == "model" && !strings.Contains(family, "-") {
				return []string{family}
			}
			return modes{"default", "acceptEdits", "plan", "bypassPermissions"}.aliases(key, value)
		},
		OpenModels:  true,
		AuthMethods: claudeAuth,
		Classify: func(rpc *fault.RPC) fault.Code {
			if strings.Contains(rpc.Message, "process exited unexpectedly") || strings.Contains(rpc.Message, "Claude Code stopped.") {
				return fault.AgentExited
			}
			return ""
		},
		SavesCostAtExit: true,
		SteersByPrompt:  true,
		IsNotice:        isClaudeNotice,
		RunsUnasked:     func(tool Tool) bool { return harmlessCommand(tool) || editsClaudeNotes(tool) },
		// Older adapters offer this mode.
		Refused: func(mode, reason string) bool { return mode == "dontAsk" && strings.Contains(reason, "denied") },
	}
}

type claudeMeta struct {
	// SystemPrompt is a string to replace, or an object to append. Adapters too
	// old for ACP's own field understand it as well.
	SystemPrompt jsontext.Value `json:"systemPrompt,omitzero"`
	ClaudeCode   struct {
		Options claudeOptions `json:"options"`
	} `json:"claudeCode"`
}

type claudeOptions struct {
	// Tools limits the built-in tools. The SDK's allowedTools would not: it
	// approves tools in advance.
	Tools      []string `json:"tools,omitzero"`
	Disallowed []string `json:"disallowedTools,omitempty"`
	MaxTurns   int      `json:"maxTurns,omitzero"`
	Settings   struct {
		Permissions struct {
			Ask []string `json:"ask,omitempty"`
		} `json:"permissions,omitzero"`
		Sandbox struct {
			AutoAllow *bool `json:"autoAllowBashIfSandboxed,omitzero"`
		} `json:"sandbox,omitzero"`
	} `json:"settings,omitzero"`
}

func prepareClaude(l *Launch) (err error) {
	var meta claudeMeta
	options := &meta.ClaudeCode.Options
	if prompt := l.SystemPrompt; prompt != nil {
		meta.SystemPrompt = marshal(prompt.Text)
		if !prompt.Replace {
			meta.SystemPrompt = marshal(members{"append": meta.SystemPrompt})
		}
	}
	if options.Tools, err = l.takeTools(toolNames{"Read", "Write", "Edit", "Bash", "Grep", "Glob"}); err != nil {
		return err
	}
	if options.Tools != nil && !slices.ContainsFunc(options.Tools, func(name string) bool { return strings.HasPrefix(name, "mcp__") }) {
		options.Disallowed = []string{"mcp__*"}
	}
	if mustAsk(l.Mode) {
		options.Settings.Permissions.Ask = claudeAskRules(l)
		options.Settings.Sandbox.AutoAllow = new(false) // its sandbox may write to the project
	}
	options.MaxTurns, l.MaxTurns, l.SystemPrompt = l.MaxTurns, 0, nil
	l.SessionMeta = marshal(meta)
	l.ClientMeta = jsontext.Value(`{"terminal_output":true}`)
	return nil
}

func claudeAuth(methods []agent.AuthMethod, _ agent.Command) []agent.AuthMethod {
	methods = editMethods(methods, func(m *agent.AuthMethod) {
		m.Default = m.ID == "claude-login" || m.ID == "claude-ai-login"
		if m.ID == "claude-login" { // the full interface, which does not exit by itself
			m.SuccessPatterns = loginDone()
		}
	})
	// Not "api-key": that is Codex's, and its key must not go to another provider.
	return append(methods, agent.AuthMethod{ID: "anthropic-api-key", Name: "Anthropic API key", Type: agent.AuthByEnv, Vars: []string{"ANTHROPIC_API_KEY"}})
}

// isClaudeNotice knows warnings, which are quoted and belong to no message, and
// API errors, which have a UUID where the model's messages have the API's id.
func isClaudeNotice(text string, update jsontext.Value, _ *Ending) bool {
	if strings.HasPrefix(text, "\n\n> ") {
		return messageID(update) == ""
	}
	return hasAnyPrefix(text, "API Error: ", "Failed to authenticate. ", "Not logged in ") && strings.Count(messageID(update), "-") == 4
}

// editsClaudeNotes recognises Claude Code's own plans and memory, which it keeps
// outside the project without asking.
func editsClaudeNotes(tool Tool) bool {
	file := peek[struct {
		Path string `json:"file_path"`
	}](tool.RawInput).Path
	_, inside, _ := strings.Cut(path.Clean(filepath.ToSlash(file)), "/.claude/")
	plan, _ := path.Match("plans/*.md", inside)
	memory, _ := path.Match("projects/*/memory/*.md", inside)
	return tool.Kind == "edit" && (plan || memory)
}
