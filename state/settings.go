package state

import (
	"context"
	"slices"
	"time"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
)

// Setting is a value for "mode", "model", "effort" or one of the agent's options.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Aliases are tried in order if the agent does not offer Value.
	Aliases []string `json:"aliases,omitempty"`
	// Required fails the start-up if the setting cannot be applied.
	Required bool `json:"required,omitzero"`
}

// MayLoosen reports whether the setting could let an agent act without asking.
// Parley cannot tell what an unfamiliar mode or an agent's own option does.
func (s Setting) MayLoosen() bool {
	if s.Key == event.KeyMode {
		return slices.ContainsFunc(append([]string{s.Value}, s.Aliases...), func(mode string) bool {
			return !slices.Contains([]string{"ask", "default", "plan", "read-only"}, mode)
		})
	}
	return s.Key != event.KeyModel && s.Key != event.KeyEffort
}

// SettingStatus is what became of a [Setting].
type SettingStatus string

// The outcomes of a setting.
const (
	Applied    SettingStatus = "applied"
	AlreadySet SettingStatus = "already-set"
	Skipped    SettingStatus = "skipped" // the agent does not offer it
	Rejected   SettingStatus = "failed"
)

// SettingResult is what became of one initial setting.
type SettingResult struct {
	Key       string        `json:"key"`
	Requested string        `json:"requestedValue"`
	Applied   string        `json:"appliedValue,omitempty"`
	OptionID  string        `json:"optionId,omitempty"`
	Status    SettingStatus `json:"status"`
	Reason    string        `json:"reason,omitempty"`
}

// SettingsReport lists what became of a session's initial settings.
type SettingsReport []SettingResult

// OK reports whether every setting is in force.
func (r SettingsReport) OK() bool {
	return !slices.ContainsFunc(r, func(item SettingResult) bool { return item.Status == Skipped || item.Status == Rejected })
}

// SnapshotVersion is the format of the snapshots that this release writes.
const SnapshotVersion = 1

// Snapshot is what it takes to reopen a session. It holds the environment
// overlay and MCP headers, so keep it as private as they are.
type Snapshot struct {
	Version   int       `json:"version"`
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"createdAt"`

	Agent  agent.Ref `json:"agent"`
	Dir    string    `json:"cwd"`
	Name   string    `json:"name,omitempty"`
	Scoped bool      `json:"scoped,omitzero"`

	Env          map[string]string   `json:"env,omitempty"`
	MCPServers   []agent.MCPServer   `json:"mcpServers,omitempty"`
	SystemPrompt *agent.SystemPrompt `json:"systemPrompt,omitempty"`
	AllowedTools []string            `json:"allowedTools,omitzero"`
	MaxTurns     int                 `json:"maxTurns,omitzero"`
	NoFiles      bool                `json:"noFiles,omitzero"`
	NoTerminals  bool                `json:"noTerminals,omitzero"`
	// Protocol is the highest ACP version to ask for; zero means 1.
	Protocol int `json:"protocol,omitzero"`

	// The rest changes as the session is used.

	AgentSessionID string    `json:"agentSessionId,omitempty"`
	Settings       []Setting `json:"settings,omitempty"`
	Title          string    `json:"title,omitempty"`
	// Unused says that Parley created the conversation and never prompted it, so
	// that nothing is lost if the agent has forgotten it.
	Unused    bool      `json:"unused,omitzero"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// Store keeps snapshots for a host that has its own database. Histories are then
// in memory only, and Load brings one back from the agent. Its methods must be
// safe for concurrent use, and must not call Parley.
type Store interface {
	// Save is called whenever a snapshot may have changed.
	Save(context.Context, Snapshot) error
	Load(ctx context.Context, id string) (snapshot Snapshot, found bool, err error)
	List(context.Context) ([]Snapshot, error)
	Delete(ctx context.Context, id string) error
}
