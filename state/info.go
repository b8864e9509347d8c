package state

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

// Status is what a session is doing.
type Status string

// The statuses.
const (
	Stopped Status = "stopped" // open, with no process; the next prompt resumes it
	Idle    Status = "idle"
	Busy    Status = "busy"
	Waiting Status = "waiting" // for a permission or an answer
	Dead    Status = "dead"    // its process died, and nothing has recovered it yet
	Ended   Status = "closed"
	// Unreachable is for a session whose host does not answer. The rest of its
	// Info is as last mirrored.
	Unreachable Status = "unreachable"
	Damaged     Status = "damaged" // unreadable; see Info.LastError
)

// Source tells who knows of a listed session.
type Source string

// The sources.
const (
	SourceLocal  Source = "local"  // Parley's store
	SourceRemote Source = "remote" // the agent
	SourceBoth   Source = "both"
)

// Delivery is how queued turns reach the agent.
type Delivery string

// The ways to drain a queue. The default is Sequential.
const (
	Sequential Delivery = "sequential"
	Coalesce   Delivery = "coalesce" // adjacent turns with the same policy become one prompt
)

// Info is a session at one moment.
type Info struct {
	// ID is Parley's id for the session, and AgentSessionID the agent's.
	ID             string `json:"id,omitempty"`
	AgentSessionID string `json:"agentSessionId,omitempty"`
	// Agent is the agent's identity: its registry id or command line.
	Agent string `json:"agent"`
	Dir   string `json:"cwd"`
	Name  string `json:"name,omitempty"`
	// Scoped says that Ensure and Find reach it by agent, directory and name.
	Scoped bool `json:"scoped,omitzero"`
	// Host names the machine, for a session on a fleet.
	Host   string `json:"host,omitempty"`
	Source Source `json:"source,omitempty"`
	// AgentMeta is the _meta that the agent gave the session in its own listing.
	AgentMeta jsontext.Value `json:"agentMeta,omitzero"`

	Status Status `json:"status,omitempty"`
	// PID is the process that holds the session, and Since when it took it.
	PID      int       `json:"pid,omitzero"`
	Since    time.Time `json:"since,omitzero"`
	AgentPID int       `json:"agentPid,omitzero"`

	CreatedAt    time.Time `json:"createdAt,omitzero"`
	UpdatedAt    time.Time `json:"updatedAt,omitzero"`
	LastPromptAt time.Time `json:"lastPromptAt,omitzero"`
	EndedAt      time.Time `json:"endedAt,omitzero"`

	// Metadata has only its title, mode, model and effort in a listing.
	Metadata     event.Metadata `json:"metadata,omitzero"`
	Capabilities Capabilities   `json:"capabilities,omitzero"`
	// Settings are the choices that are applied again after every reconnect.
	Settings []Setting `json:"settings,omitempty"`

	ActiveTurn string       `json:"activeTurn,omitempty"`
	Queue      []QueuedTurn `json:"queue,omitempty"`
	Delivery   Delivery     `json:"delivery,omitempty"`
	// Requests are the open permission requests and questions.
	Requests []event.Request `json:"requests,omitempty"`

	// Turns counts the prompts dispatched, and Usage adds them up.
	Turns     int          `json:"turns,omitzero"`
	Usage     event.Usage  `json:"usage,omitzero"`
	LastUsage event.Usage  `json:"lastUsage,omitzero"`
	LastError *fault.Error `json:"lastError,omitempty"`
	// Cursor is the end of the history, and Bytes its size.
	Cursor event.Cursor `json:"cursor,omitempty"`
	Bytes  int64        `json:"bytes,omitzero"`
}

// QueueStatus is where a turn stands before it is dispatched.
type QueueStatus string

// The statuses of a queued turn.
const (
	TurnQueued QueueStatus = "queued" // behind another turn
	TurnReady  QueueStatus = "ready"  // next, as soon as the agent is
	TurnHeld   QueueStatus = "held"   // see event.Held
)

// QueuedTurn is a turn that has not reached the agent.
type QueuedTurn struct {
	ID     string      `json:"id"`
	Status QueueStatus `json:"status"`
	// Preview is the start of the prompt.
	Preview  string    `json:"preview"`
	QueuedAt time.Time `json:"queuedAt"`
}

// Capabilities is what a session's agent, and Parley as its client, can do.
type Capabilities struct {
	Protocol     int    `json:"protocol,omitzero"`
	AgentName    string `json:"agentName,omitempty"`
	AgentVersion string `json:"agentVersion,omitempty"`

	Load     bool `json:"load,omitzero"`
	Resume   bool `json:"resume,omitzero"`
	Fork     bool `json:"fork,omitzero"`
	List     bool `json:"list,omitzero"`
	Close    bool `json:"close,omitzero"`
	Steering bool `json:"steering,omitzero"`

	Image           bool `json:"image,omitzero"`
	Audio           bool `json:"audio,omitzero"`
	EmbeddedContext bool `json:"embeddedContext,omitzero"`
	MCPOverHTTP     bool `json:"mcpOverHttp,omitzero"`
	MCPOverSSE      bool `json:"mcpOverSse,omitzero"`

	AuthMethods []agent.AuthMethod `json:"authMethods,omitempty"`

	// Files and Terminals say what Parley serves to the agent.
	Files     bool `json:"files,omitzero"`
	Terminals bool `json:"terminals,omitzero"`
	// Controls are the ACP methods behind Parley's controls, and ConfigKeys the
	// ids of the agent's options.
	Controls   []string `json:"controls,omitempty"`
	ConfigKeys []string `json:"configKeys,omitempty"`
}
