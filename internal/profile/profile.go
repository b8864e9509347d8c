// Package profile holds what is peculiar to each known agent. Nothing else in
// Parley names an agent.
package profile

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

// Profile describes one agent. Its zero value is an agent that follows ACP to
// the letter; any function may be nil.
type Profile struct {
	// ID is the agent's registry id.
	ID string
	// Commands and InfoNames recognise the agent by a word of its command line
	// and by the name that it gives in the handshake.
	Commands, InfoNames []string

	// Prepare adapts a launch, every time.
	Prepare func(*Launch) error
	// AskMode is the mode in which the agent asks before it writes or executes.
	AskMode string
	// Relaunch reports that what Prepare did for one Launch.Mode is wrong for another.
	Relaunch func(launched, now string) bool
	// Modes take the place of the agent's own. SetMode puts one in force and in
	// Launch.Mode.
	Modes   []event.Choice
	SetMode func(l *Launch, mode string) error
	// Aliases gives other spellings of a "mode", "model" or "effort" value.
	Aliases func(key, value string) []string
	// ModelMatches reports that a listed model is one that the user's shorter
	// name can mean. It counts only if it picks out a single model.
	ModelMatches func(listed, name string) bool
	// OpenModels says that the agent takes models that it does not list.
	OpenModels bool

	// AuthMethods corrects the methods that the agent advertises.
	AuthMethods func(methods []agent.AuthMethod, launch agent.Command) []agent.AuthMethod
	// Classify names the kind of an error response that lacks ACP's code for
	// it, such as fault.Auth or fault.Cancelled, and otherwise returns "". With
	// fault.AgentExited, the agent is launched afresh for the next turn.
	Classify func(*fault.RPC) fault.Code

	// IsNotice tells status text from the answer. update is the whole session
	// update; turn is what the open prompt has shown so far, or nil.
	IsNotice func(text string, update jsontext.Value, turn *Ending) bool
	// Failure finds a provider's failure in a turn that the agent ended normally.
	Failure func(Ending) *fault.Error
	// SavesCostAtExit says that after a crash the agent's running cost goes back to
	// where that process began.
	SavesCostAtExit bool
	// SteersByPrompt says that in ACP v2 a prompt joins the running turn.
	SteersByPrompt bool
	// LateText says that answer text can follow the prompt's response.
	LateText bool

	// Permission corrects the tool call that a permission request describes.
	Permission func(*Tool)
	// AsksEarly says that a permission request can overtake the updates before it.
	AsksEarly bool
	// TitlesAreCommands says that a command shows only as its call's title.
	TitlesAreCommands bool
	// PreferredOptions are option ids that win over others of their kind.
	PreferredOptions []string
	// RunsUnasked reports that the agent runs this call without asking only
	// because it is read-only or sandboxed.
	RunsUnasked func(Tool) bool
	// Refused reports that a failed write or command was refused by the agent's own mode.
	Refused func(mode, reason string) bool
	// EmptyMissingFiles makes a read of a missing file succeed with no content.
	EmptyMissingFiles bool
}

// Launch is what a profile may read and change before the agent starts.
type Launch struct {
	// Command's Env is never nil.
	Command agent.Command
	// Getenv reads the environment that the agent would get.
	Getenv func(string) string
	// Dir is the session's working directory.
	Dir string
	// Mode is the mode that the user chose for the session, as they spelt it,
	// or "".
	Mode string
	// Policy is that of the turn ahead, or zero if there is none. See
	// [Launch.Suits].
	Policy permission.Policy
	// Scratch returns a private folder for files that the agent must read.
	Scratch func() (string, error)

	// Prepare clears each of these that it delivers. A system prompt that is
	// left goes in ACP's own field if the agent advertises it. Anything else
	// that is left fails the start-up.
	SystemPrompt *agent.SystemPrompt
	AllowedTools []string // nil for no limit; empty for no tools
	MaxTurns     int

	// MCPServers that Prepare leaves here go in ACP's own field.
	MCPServers []agent.MCPServer
	// OwnFiles leaves file access to the agent, unless the host has a handler.
	OwnFiles bool

	// SessionMeta is an object, sent as _meta when a session is opened.
	SessionMeta jsontext.Value
	// ClientMeta is an object, sent as the _meta of the client's capabilities.
	ClientMeta jsontext.Value

	reportFile string
	// byPolicy says that Prepare's work holds only for policies like Policy, and
	// livePolicy that a script reads the policy from a file.
	byPolicy, livePolicy bool
}

// Ending is what the wire showed of a turn that ended without an error response.
type Ending struct {
	StopReason string
	// Result is the prompt's response, or in ACP v2 the idle update.
	Result jsontext.Value
	// Text is the start of the answer, and Notices the status texts.
	Text    string
	Notices []string
	// InfoMeta lists the _meta of the turn's session_info_update frames.
	InfoMeta []jsontext.Value
	// Active says whether any text, thought, plan or tool call arrived.
	Active bool
	// Prompt is the start of the prompt's text.
	Prompt string
}

// Tool is a tool call as a profile sees it.
type Tool struct {
	ID, Name, Title, Kind string
	RawInput, Meta        jsontext.Value
}
