package acp

import (
	"os/exec"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

// Opening is a way to attach to a conversation.
type Opening string

// The openings, by their version 1 methods.
const (
	New    Opening = "session/new"
	Load   Opening = "session/load"
	Resume Opening = "session/resume"
	Fork   Opening = "session/fork"
)

// Setup is what an opening tells the agent.
type Setup struct {
	SessionID    string
	Dir          string
	MCPServers   []agent.MCPServer
	SystemPrompt *agent.SystemPrompt
	Meta         jsontext.Value
}

type mcpServer struct {
	Type    string       `json:"type,omitempty"`
	Name    string       `json:"name"`
	Command string       `json:"command,omitempty"`
	Args    []string     `json:"args,omitzero"`
	Env     []agent.Pair `json:"env,omitzero"`
	URL     string       `json:"url,omitempty"`
	Headers []agent.Pair `json:"headers,omitzero"`
}

type systemPrompt struct {
	Mode    string        `json:"mode"`
	Content []event.Block `json:"content"`
}

type tagged struct {
	Type string `json:"type"`
}

type openParams struct {
	SessionID    string         `json:"sessionId,omitempty"`
	Dir          string         `json:"cwd"`
	MCPServers   []mcpServer    `json:"mcpServers"`
	SystemPrompt *systemPrompt  `json:"systemPrompt,omitzero"`
	ReplayFrom   *tagged        `json:"replayFrom,omitzero"`
	Meta         jsontext.Value `json:"_meta,omitzero"`
}

// Open attaches to a conversation.
func (d Dialect) Open(how Opening, setup Setup) Call {
	params := openParams{SessionID: setup.SessionID, Dir: setup.Dir, Meta: setup.Meta}
	if d == V2 && how == Load {
		how, params.ReplayFrom = Resume, &tagged{"start"}
	}
	if prompt := setup.SystemPrompt; prompt != nil {
		params.SystemPrompt = &systemPrompt{"append", []event.Block{{Type: event.BlockText, Text: prompt.Text}}}
		if prompt.Replace {
			params.SystemPrompt.Mode = "override"
		}
	}
	redacted := params
	for _, server := range setup.MCPServers {
		params.MCPServers = append(params.MCPServers, d.mcpServer(server, func(value string) string { return value }))
		redacted.MCPServers = append(redacted.MCPServers, d.mcpServer(server, func(string) string { return "[redacted]" }))
	}
	return Call{Method: string(how), Params: &params, Redacted: &redacted}
}

func (d Dialect) mcpServer(server agent.MCPServer, show func(string) string) mcpServer {
	shown := func(pairs []agent.Pair) []agent.Pair {
		result := make([]agent.Pair, len(pairs))
		for i, pair := range pairs {
			result[i] = agent.Pair{Name: pair.Name, Value: show(pair.Value)}
		}
		return result
	}
	if server.URL != "" {
		return mcpServer{Type: server.Type, Name: server.Name, URL: show(server.URL), Headers: shown(server.Headers)}
	}
	stdio := mcpServer{Name: server.Name, Command: server.Command, Args: []string{}, Env: shown(server.Env)}
	for _, arg := range server.Args {
		stdio.Args = append(stdio.Args, show(arg))
	}
	if d == V2 {
		stdio.Type = "stdio"
		if path, err := exec.LookPath(server.Command); err == nil {
			stdio.Command = path // version 2 wants an absolute path
		}
	}
	return stdio
}

type sessionParams struct {
	SessionID string `json:"sessionId"`
}

// Cancel is the notification that stops a session's turn.
func Cancel(sessionID string) Call {
	return Call{Method: "session/cancel", Params: sessionParams{sessionID}}
}

// Close frees the agent's resources for a session.
func Close(sessionID string) Call {
	return Call{Method: "session/close", Params: sessionParams{sessionID}}
}

type promptParams[Meta any] struct {
	SessionID string        `json:"sessionId"`
	Prompt    []event.Block `json:"prompt"`
	Meta      Meta          `json:"_meta,omitzero"`
}

// Prompt starts a turn. trace is the W3C trace context, or nil.
func Prompt(sessionID string, prompt []event.Block, trace map[string]string) Call {
	return Call{Method: "session/prompt", Params: &promptParams[map[string]string]{sessionID, prompt, trace}}
}

// Steer adds to the running turn, and never starts another.
func Steer(sessionID string, prompt []event.Block) Call {
	meta := jsontext.Value(`{"steering":{"idleBehavior":"promptRequired"}}`)
	return Call{Method: "_session/steering", Params: &promptParams[jsontext.Value]{sessionID, prompt, meta}}
}

// Steered reports whether the answer to Steer says that the turn took the prompt.
func Steered(result []byte) bool {
	return Decode[struct {
		Outcome string `json:"outcome"`
	}](result).Outcome == "injected"
}

// List asks for a page of the agent's own sessions.
func List(dir, cursor string) Call {
	return Call{Method: "session/list", Params: struct {
		Dir    string `json:"cwd,omitempty"`
		Cursor string `json:"cursor,omitempty"`
	}{dir, cursor}}
}

// ParseList reads the answer to List.
func ParseList(result []byte) (sessions []state.Info, next string, meta jsontext.Value) {
	page := Decode[struct {
		Sessions []struct {
			ID        string         `json:"sessionId"`
			Dir       string         `json:"cwd"`
			Title     string         `json:"title"`
			UpdatedAt string         `json:"updatedAt"`
			Meta      jsontext.Value `json:"_meta"`
		} `json:"sessions"`
		Next string         `json:"nextCursor"`
		Meta jsontext.Value `json:"_meta"`
	}](result)
	for _, s := range page.Sessions {
		updated, _ := time.Parse(time.RFC3339, s.UpdatedAt)
		sessions = append(sessions, state.Info{
			AgentSessionID: s.ID, Dir: s.Dir, UpdatedAt: updated, Source: state.SourceRemote, Metadata: event.Metadata{Title: s.Title}, AgentMeta: s.Meta,
		})
	}
	return sessions, page.Next, page.Meta
}
