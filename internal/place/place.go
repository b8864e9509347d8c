// Package place decides where a session's engine runs. Everything above it, the
// public API included, is the same for every placement.
package place

import (
	"context"
	"io"
	"iter"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// Placement opens sessions somewhere: on this machine, or on a fleet.
type Placement interface {
	Open(context.Context, *OpenRequest) (*Opened, error)
	// List describes the stored sessions that match, in no order.
	List(context.Context, Filter) ([]state.Info, error)
	Delete(ctx context.Context, id string) error
	// Changes yields "" once it is listening, then the id of each session that
	// may have changed. A later "" means that any may have.
	Changes(context.Context) iter.Seq2[string, error]
	Close() error
}

// Session is one client's hold on a session.
type Session interface {
	// Call carries out a command, starting whatever that takes.
	Call(context.Context, *engine.Request) (engine.Reply, error)
	// Journal gives the journal's bytes to one caller, also after Close.
	Journal(context.Context) io.ReaderAt
	// End returns where the journal's last whole record ends, also after Close.
	End(context.Context) (int64, error)
	// Wait returns End once it is greater than after. With revive, it starts an
	// owner if there is none.
	Wait(ctx context.Context, after int64, revive bool) (int64, error)
	// Close lets go. No call is in flight, but waits may be.
	Close() error
}

// Verb is a way to come by a session.
type Verb string

// The verbs, as on parley.Runtime.
const (
	Ensure  Verb = "ensure"
	Find    Verb = "find"
	Replace Verb = "replace"
	Start   Verb = "start"
	Get     Verb = "get"
	Load    Verb = "load"
	Resume  Verb = "resume"
	Fork    Verb = "fork"
	Import  Verb = "import"
	// OneShot is a session in memory that ends with its first turn, and Probe one
	// that opens no conversation.
	OneShot Verb = "one-shot"
	Probe   Verb = "probe"
)

// OpenRequest asks for a session.
type OpenRequest struct {
	Verb Verb `json:"verb"`
	// ID is Parley's or the agent's id, for the verbs that take one.
	ID string `json:"id,omitempty"`
	// AgentName, if set, is resolved into Want.Agent.
	AgentName string `json:"agentName,omitempty"`
	// Want is the session to find or make. Its directory may be empty or relative.
	Want     state.Snapshot    `json:"want"`
	Settings []state.Setting   `json:"settings,omitempty"`
	Tuning   ledger.Tuned      `json:"tuning,omitzero"`
	Trace    map[string]string `json:"trace,omitempty"`
	// Policy is the one that the handle's turns will bring, which a launch can depend on.
	Policy permission.Policy `json:"policy,omitzero"`
	// Observer marks a Find or Get that brings no policy. It is not held to the
	// agent's definition, so a session stays reachable after that has been edited.
	Observer bool `json:"observer,omitzero"`
	// Client identifies the handle to the session's engine.
	Client string `json:"client"`

	Callbacks engine.Callbacks              `json:"-"`
	History   iter.Seq2[event.Entry, error] `json:"-"`
}

// Opened is a session and how it came about.
type Opened struct {
	Session Session `json:"-"`
	ID      string  `json:"id"`
	Created bool    `json:"created,omitzero"`
	// Replaced is the id of the session that Replace closed.
	Replaced string               `json:"replaced,omitempty"`
	Report   state.SettingsReport `json:"report,omitempty"`
}

// Filter selects sessions. Empty fields match all.
type Filter struct {
	ID string `json:"id,omitempty"`
	// AgentName, if set, is resolved into Identity.
	AgentName string `json:"agentName,omitempty"`
	Identity  string `json:"identity,omitempty"`
	Dir       string `json:"cwd,omitempty"`
}

func (f Filter) matches(record *state.Snapshot) bool {
	return (f.ID == "" || f.ID == record.ID) && (f.Identity == "" || f.Identity == record.Agent.Identity()) && (f.Dir == "" || f.Dir == record.Dir)
}
