package profile

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

func codex() *Profile {
	return &Profile{
		ID:        "codex-acp",
		Commands:  []string{"codex-acp"},
		InfoNames: []string{"@agentclientprotocol/codex-acp", "codex-acp"},
		Prepare:   prepareCodex,
		AskMode:   "read-only",
		Relaunch:  askingDiffers,
		Aliases:   modes{"read-only", "workspace-write", "read-only", "agent-full-access"}.aliases,
		AuthMethods: func(methods []agent.AuthMethod, _ agent.Command) []agent.AuthMethod {
			// Its code comes as a question, and outside a turn nobody is asked.
			methods = slices.DeleteFunc(slices.Clone(methods), func(m agent.AuthMethod) bool { return m.ID == "chat-gpt-device-code" })
			return editMethods(methods, func(m *agent.AuthMethod) {
				m.Default = m.ID == "chat-gpt"
				if m.ID == "api-key" {
					m.Vars = []string{"CODEX_API_KEY", "OPENAI_API_KEY"}
				}
			})
		},
		Classify: func(rpc *fault.RPC) fault.Code {
			if rpc.Code == 1001 { // Codex died under its adapter
				return fault.AgentExited
			}
			return ""
		},
		// Warnings and errors are paragraphs that belong to no message. In ACP v2
		// an error is a message, which follows the thread's failure.
		IsNotice: func(text string, update jsontext.Value, turn *Ending) bool {
			return strings.HasSuffix(text, "\n\n") && messageID(update) == "" || turn != nil && codexThreadFailed(turn.InfoMeta)
		},
		Failure: codexFailure,
		// Its other way to refuse, "cancel", ends the turn.
		PreferredOptions: []string{"decline", "reject_permissions"},
		RunsUnasked:      harmlessCommand,
	}
}

// prepareCodex leaves an append to ACP's own field, where the adapter adds it
// to the user's developer_instructions; CODEX_CONFIG would displace those.
func prepareCodex(l *Launch) error {
	if err := withdrawCodexGrants(l); err != nil {
		return err
	}
	if l.SystemPrompt == nil || !l.SystemPrompt.Replace {
		return nil
	}
	file, err := l.writeScratch("system.md", l.SystemPrompt.Text)
	if err != nil {
		return err
	}
	l.SystemPrompt = nil
	return l.editEnvJSON("CODEX_CONFIG", func(config members) error {
		config["model_instructions_file"] = marshal(file)
		return nil
	})
}

// codexThreadFailed reads the thread's last status.
func codexThreadFailed(infoMeta []jsontext.Value) bool {
	for _, meta := range slices.Backward(infoMeta) {
		status := peek[struct {
			Codex struct {
				Status struct {
					Type string `json:"type"`
				} `json:"threadStatus"`
			} `json:"codex"`
		}](meta).Codex.Status.Type
		if status != "" {
			return status == "systemError"
		}
	}
	return false
}

// codexFailure goes by the thread's status, since the adapter offers typed
// failures only to a client that claims to be JetBrains Air.
func codexFailure(end Ending) *fault.Error {
	if !codexThreadFailed(end.InfoMeta) || end.StopReason == "cancelled" {
		return nil
	}
	if len(end.Notices) == 0 {
		return providerFailure("")
	}
	return providerFailure(end.Notices[len(end.Notices)-1])
}
