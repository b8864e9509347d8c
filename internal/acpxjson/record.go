package acpxjson

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

// Record is a session as sessions show and sessions list --local give it.
type Record struct {
	Schema       string            `json:"schema"`
	RecordID     string            `json:"acpxRecordId"`
	SessionID    string            `json:"acpSessionId"`
	Agent        string            `json:"agentCommand"`
	Dir          string            `json:"cwd"`
	Name         string            `json:"name,omitempty"`
	CreatedAt    string            `json:"createdAt"`
	LastUsedAt   string            `json:"lastUsedAt"`
	LastPromptAt string            `json:"lastPromptAt,omitempty"`
	Frames       int               `json:"lastSeq"`
	EventLog     eventLog          `json:"eventLog"`
	LastTurn     string            `json:"lastRequestId,omitempty"`
	UpdatedAt    string            `json:"updated_at"`
	Closed       bool              `json:"closed"`
	ClosedAt     string            `json:"closedAt,omitempty"`
	PID          int               `json:"pid,omitzero"`
	StartedAt    string            `json:"agentStartedAt,omitempty"`
	ExitCode     *int              `json:"lastAgentExitCode,omitzero"`
	ExitSignal   string            `json:"lastAgentExitSignal,omitempty"`
	ExitAt       string            `json:"lastAgentExitAt,omitempty"`
	ExitReason   string            `json:"lastAgentDisconnectReason,omitempty"`
	Protocol     int               `json:"protocolVersion,omitzero"`
	Capabilities jsontext.Value    `json:"agentCapabilities"`
	Title        *string           `json:"title"`
	Messages     []Message         `json:"messages"`
	Tokens       tokens            `json:"cumulative_token_usage"`
	TurnTokens   map[string]tokens `json:"request_token_usage"`
	Cost         cost              `json:"cumulative_cost,omitzero"`
	Settings     settings          `json:"acpx"`
	State        state.Status      `json:"state"`
}

type eventLog struct {
	LastWriteAt string `json:"last_write_at,omitempty"`
}

// capabilities stand in for the agent's own where the history lacks those.
type capabilities struct {
	Load   bool `json:"loadSession"`
	Prompt struct {
		Image           bool `json:"image,omitzero"`
		Audio           bool `json:"audio,omitzero"`
		EmbeddedContext bool `json:"embeddedContext,omitzero"`
	} `json:"promptCapabilities"`
	MCP struct {
		HTTP bool `json:"http,omitzero"`
		SSE  bool `json:"sse,omitzero"`
	} `json:"mcpCapabilities"`
	Session map[string]struct{} `json:"sessionCapabilities"`
}

// tokens is empty if the agent gave no counts.
type tokens struct {
	Input       *int64 `json:"input_tokens,omitzero"`
	Output      *int64 `json:"output_tokens,omitzero"`
	Thought     int64  `json:"thought_tokens,omitzero"`
	CachedRead  int64  `json:"cache_read_input_tokens,omitzero"`
	CachedWrite int64  `json:"cache_creation_input_tokens,omitzero"`
	Total       int64  `json:"total_tokens,omitzero"`
}

func tokensOf(usage event.Usage) tokens {
	used := tokens{Thought: usage.ThoughtTokens, CachedRead: usage.CachedReadTokens, CachedWrite: usage.CachedWriteTokens, Total: usage.TotalTokens}
	if usage.InputTokens+usage.OutputTokens > 0 {
		used.Input, used.Output = new(usage.InputTokens), new(usage.OutputTokens)
	}
	return used
}

type cost struct {
	Amount   float64 `json:"amount"`
	Currency string  `json:"currency"`
}

type settings struct {
	Mode         string            `json:"current_mode_id,omitempty"`
	DesiredMode  string            `json:"desired_mode_id,omitempty"`
	Model        string            `json:"current_model_id,omitempty"`
	Models       []string          `json:"available_models,omitempty"`
	ModelControl string            `json:"model_control,omitempty"`
	Options      []Option          `json:"config_options,omitempty"`
	ModelNames   map[string]string `json:"available_model_names,omitempty"`
	Desired      map[string]string `json:"desired_config_options,omitempty"`
	Commands     []command         `json:"available_commands,omitempty"`
}

type command struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	HasInput    bool   `json:"has_input"`
}

func settingsOf(info *state.Info) settings {
	meta := &info.Metadata
	s := settings{Mode: meta.Mode, Model: meta.Model, Options: Options(meta.Options), ModelNames: map[string]string{}, Desired: map[string]string{}}
	for _, model := range meta.Models {
		s.Models, s.ModelNames[model.Value] = append(s.Models, model.Value), model.Name
	}
	if slices.ContainsFunc(meta.Options, func(o event.Option) bool { return o.Category == event.KeyModel || o.ID == event.KeyModel }) {
		s.ModelControl = "config_option"
	} else if len(meta.Models) > 0 {
		s.ModelControl = "legacy_set_model"
	}
	for _, offered := range meta.Commands {
		s.Commands = append(s.Commands, command{offered.Name, offered.Description, offered.Hint != ""})
	}
	for _, setting := range info.Settings {
		if setting.Key == event.KeyMode {
			s.DesiredMode = setting.Value
		} else if setting.Key != event.KeyModel {
			s.Desired[setting.Key] = setting.Value
		}
	}
	return s
}

// NewRecord describes a session, but for what [Record.Include] adds.
func NewRecord(info *state.Info) Record {
	used, can, meta := Timestamp(cmp.Or(info.UpdatedAt, info.CreatedAt)), &info.Capabilities, &info.Metadata
	r := Record{
		Schema: "acpx.session.v1", RecordID: info.ID, SessionID: info.AgentSessionID, Agent: info.Agent, Dir: info.Dir, Name: info.Name,
		CreatedAt: Timestamp(info.CreatedAt), LastUsedAt: used, UpdatedAt: used, LastPromptAt: Timestamp(info.LastPromptAt),
		Closed: info.Status == state.Ended, ClosedAt: Timestamp(info.EndedAt), PID: info.AgentPID, StartedAt: Timestamp(info.Since),
		Protocol: can.Protocol, Title: OrNull(meta.Title), State: info.Status,
		Tokens: tokensOf(info.Usage), Cost: cost{info.Usage.Cost, info.Usage.Currency},
		Settings: settingsOf(info),
	}
	if last := info.LastError; last != nil && last.Exit != nil {
		r.ExitCode, r.ExitSignal, r.ExitReason = &last.Exit.Code, last.Exit.Signal, last.Message
	}
	var c capabilities
	c.Load, c.MCP.HTTP, c.MCP.SSE, c.Session = can.Load, can.MCPOverHTTP, can.MCPOverSSE, map[string]struct{}{}
	c.Prompt.Image, c.Prompt.Audio, c.Prompt.EmbeddedContext = can.Image, can.Audio, can.EmbeddedContext
	for name, offered := range map[string]bool{"list": can.List, "close": can.Close, "resume": can.Resume, "fork": can.Fork} {
		if offered {
			c.Session[name] = struct{}{}
		}
	}
	r.Capabilities = encode(&c)
	return r
}

// OrNull makes a zero value null in JSON.
func OrNull[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// ShownMessages is how many of the latest messages a record has in JSON.
const ShownMessages = 200

// Include adds what only the session's history tells, with that many of its latest
// messages, and counts them all. The history must have its frames.
func (r *Record) Include(history iter.Seq2[event.Entry, error], messages int) (total int, _ error) {
	f := newHistoryFold(messages, PreviewBytes)
	f.detailed, r.TurnTokens = messages > 0, map[string]tokens{}
	initializing, lastWrite := false, time.Time{}
	for entry, err := range history {
		if err != nil {
			return 0, err
		}
		switch ev := entry.Event.(type) {
		case event.Frame:
			if r.Frames++; !ev.FromAgent {
				initializing = RequestMethod(ev.Message) == "initialize"
			} else if initializing {
				r.noteCapabilities(ev.Message)
			}
		case event.Started:
			r.LastTurn = entry.TurnID
		}
		if outcome, ends := event.Ending(entry.Event); ends {
			if used := tokensOf(outcome.Usage); used != (tokens{}) {
				r.TurnTokens[entry.TurnID] = used
			}
			if outcome.Err != nil && outcome.Err.Exit != nil && r.ExitCode != nil {
				r.ExitAt = Timestamp(entry.Time)
			}
		}
		f.add(entry)
		lastWrite = entry.Time
	}
	f.finish()
	r.EventLog.LastWriteAt = Timestamp(lastWrite)
	for i := range f.Entries {
		r.Messages = append(r.Messages, messageOf(&f.Entries[i]))
	}
	return f.Total, nil
}

// noteCapabilities takes the agent's own words, if the message has them.
func (r *Record) noteCapabilities(message jsontext.Value) {
	if declared := parse(parse(message)["result"])["agentCapabilities"]; declared.Kind() == '{' {
		r.Capabilities = declared
	}
}
