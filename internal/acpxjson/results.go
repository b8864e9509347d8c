package acpxjson

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

// Timestamp spells a time as JavaScript does, and the zero time as "".
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// Done is the result of a command that acts on one turn, request or queue.
type Done struct {
	Action    string `json:"action"`
	RecordID  string `json:"acpxRecordId"`
	RequestID string `json:"requestId,omitempty"`
	Cancelled *bool  `json:"cancelled,omitempty"`
	Count     *int   `json:"count,omitempty"`
	Value     string `json:"value,omitempty"`
}

// About starts the result of a command that acts on a session.
type About struct {
	Action string `json:"action"`
	// RecordID is Parley's id for the session, and SessionID the agent's.
	RecordID  string `json:"acpxRecordId,omitempty"`
	SessionID string `json:"acpxSessionId,omitempty"`
}

// NewAbout names an action and its session.
func NewAbout(action string, info *state.Info) About {
	return About{action, info.ID, info.AgentSessionID}
}

// Ensured is the result of making or finding a session.
type Ensured struct {
	About
	Created  bool   `json:"created"`
	Name     string `json:"name,omitempty"`
	Replaced string `json:"replacedSessionId,omitempty"`
}

// Setting is the result of set and set-mode.
type Setting struct {
	About
	Mode    string   `json:"modeId,omitempty"`
	Model   string   `json:"modelId,omitempty"`
	Key     string   `json:"configId,omitempty"`
	Value   string   `json:"value,omitempty"`
	Options []Option `json:"configOptions,omitzero"`
	// Resumed says that the session had no owner, so that the agent was started for this.
	Resumed bool `json:"resumed"`
}

// Option is one of an agent's settings, in ACP's form.
type Option struct {
	ID          string         `json:"id"`
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	Category    string         `json:"category,omitempty"`
	Type        string         `json:"type"`
	Value       jsontext.Value `json:"currentValue"`
	Choices     []event.Choice `json:"options,omitempty"`
}

// Options converts a catalog.
func Options(catalog []event.Option) []Option {
	options := make([]Option, len(catalog))
	for i, o := range catalog {
		options[i] = Option{o.ID, o.Name, o.Description, o.Category, "select", encode(o.Value), o.Choices}
		if o.Boolean {
			options[i].Type, options[i].Value = "boolean", encode(o.Value == "true")
		}
	}
	return options
}

// Status is the result of status.
type Status struct {
	About
	// Status says only whether an owner is up. State is Parley's finer word.
	Status     string       `json:"status"`
	Summary    string       `json:"summary"`
	PID        int          `json:"pid,omitzero"`
	Model      string       `json:"model,omitempty"`
	Mode       string       `json:"mode,omitempty"`
	Models     []string     `json:"availableModels,omitempty"`
	Uptime     string       `json:"uptime,omitempty"`
	LastPrompt string       `json:"lastPromptTime,omitempty"`
	ExitCode   *int         `json:"exitCode,omitempty"`
	Signal     string       `json:"signal,omitempty"`
	State      state.Status `json:"state,omitempty"`
	ActiveTurn string       `json:"activeRequestId,omitempty"`
	Queued     int          `json:"queued,omitzero"`
}

// NewStatus describes a session, or with the zero Info the lack of one.
func NewStatus(info *state.Info) Status {
	s := Status{
		About: NewAbout("status_snapshot", info), PID: info.PID, Model: info.Metadata.Model, Mode: info.Metadata.Mode,
		LastPrompt: Timestamp(info.LastPromptAt), State: info.Status, ActiveTurn: info.ActiveTurn, Queued: len(info.Queue),
	}
	for _, model := range info.Metadata.Models {
		s.Models = append(s.Models, model.Value)
	}
	switch info.Status {
	case "", state.Ended:
		s.Status, s.Summary = "no-session", "no active session"
	case state.Stopped:
		s.Status, s.Summary = "idle", "stopped; the next prompt resumes it"
	case state.Dead:
		s.Status, s.Summary = "dead", "its owner died; the next prompt recovers it"
	case state.Damaged:
		s.Status, s.Summary = "dead", "its files are damaged"
	case state.Unreachable:
		s.Status, s.Summary = "dead", "its host does not answer; the turn may still be running"
	default:
		up := int(time.Since(info.Since).Seconds())
		s.Status, s.Summary, s.Uptime = "alive", "its owner is up and "+string(info.Status), fmt.Sprintf("%02d:%02d:%02d", up/3600, up/60%60, up%60)
	}
	if info.LastError != nil && info.LastError.Exit != nil && info.AgentPID == 0 {
		s.ExitCode, s.Signal = &info.LastError.Exit.Code, info.LastError.Exit.Signal
	}
	return s
}

// AgentList is a page of the sessions that an agent knows.
type AgentList struct {
	Source   string         `json:"source"`
	Sessions []AgentSession `json:"sessions"`
	Next     string         `json:"nextCursor,omitempty"`
	Cursor   string         `json:"cursor,omitempty"`
	Dir      string         `json:"cwd,omitempty"`
	Meta     jsontext.Value `json:"_meta,omitzero"`
}

// AgentSession is an entry of an [AgentList].
type AgentSession struct {
	ID        string         `json:"sessionId"`
	Dir       string         `json:"cwd"`
	Title     string         `json:"title,omitempty"`
	UpdatedAt string         `json:"updatedAt,omitempty"`
	Meta      jsontext.Value `json:"_meta,omitzero"`
}

// Pruned is the result of prune.
type Pruned struct {
	Action string   `json:"action"`
	DryRun bool     `json:"dryRun"`
	Count  int      `json:"count"`
	Bytes  int64    `json:"bytesFreed"`
	IDs    []string `json:"pruned"`
}

// Comparison is one agent's row in compare.
type Comparison struct {
	Agent        string  `json:"agent"`
	Status       string  `json:"status"`
	StopReason   *string `json:"stop_reason"`
	WallMS       int64   `json:"wall_ms"`
	InputTokens  *int64  `json:"input_tokens"`
	OutputTokens *int64  `json:"output_tokens"`
	TotalTokens  *int64  `json:"total_tokens"`
	FinalMessage string  `json:"final_message"`
	Error        *string `json:"error"`
	Requests     int     `json:"permission_requests"`
	Denied       int     `json:"permission_denied"`
}
