// Package event is the vocabulary of a conversation: its content, and the
// events that turns and watches deliver. Events are values, told apart by a
// type switch; later releases may add more.
package event

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/fault"
)

// Event is something that happened in a session.
type Event interface {
	Type() Type
}

// Queued says that a turn was accepted and is on disk.
type Queued struct {
	Prompt []Block `json:"prompt"`
	// Ahead counts the turns before it.
	Ahead int `json:"ahead,omitzero"`
}

// Held says that a turn outlived its owner and its submitter, and now waits to
// be sent or removed.
type Held struct{}

// Started says that the prompt was written to the agent.
type Started struct{}

// Text is a piece of the answer.
type Text struct {
	Text      string `json:"text"`
	MessageID string `json:"messageId,omitempty"`
	// Replace says that Text takes the place of all that this message has said.
	// Only ACP v2 agents do that. Results and read models apply it.
	Replace bool `json:"replace,omitzero"`
}

// Thinking is a piece of the agent's reasoning.
type Thinking struct {
	Text      string `json:"text"`
	MessageID string `json:"messageId,omitempty"`
	// Replace is as in [Text].
	Replace bool `json:"replace,omitzero"`
}

// Content is a piece of the answer that is not text.
type Content struct {
	Block Block `json:"block"`
}

// UserMessage is input other than a turn's prompt: steering, or history that
// the agent replayed.
type UserMessage struct {
	Content   []Block `json:"content"`
	MessageID string  `json:"messageId,omitempty"`
}

// PlanUpdated replaces the turn's plan.
type PlanUpdated struct {
	Entries []PlanEntry `json:"entries"`
}

// MetadataUpdated carries the session's whole metadata after a change.
type MetadataUpdated struct {
	Metadata Metadata `json:"metadata"`
}

// UsageUpdated carries the turn's usage so far.
type UsageUpdated struct {
	Usage Usage `json:"usage"`
}

// OperationStarted announces a tool call.
type OperationStarted struct {
	Operation Operation `json:"operation"`
}

// OperationUpdated reports a tool call's progress.
type OperationUpdated struct {
	Operation Operation `json:"operation"`
}

// OperationCompleted reports a tool call's success.
type OperationCompleted struct {
	Operation Operation `json:"operation"`
}

// OperationFailed reports a tool call that failed, was denied or was abandoned.
type OperationFailed struct {
	Operation Operation `json:"operation"`
}

// TerminalUpdated reports what changed in a command's terminal.
type TerminalUpdated struct {
	ID      string `json:"id"`
	Command string `json:"command,omitempty"`
	Dir     string `json:"cwd,omitempty"`
	// Output follows the earlier output, or replaces it if Replace is set.
	Output    string      `json:"output,omitempty"`
	Replace   bool        `json:"replace,omitzero"`
	Truncated bool        `json:"truncated,omitzero"`
	Exit      *fault.Exit `json:"exit,omitempty"`
	Killed    bool        `json:"killed,omitzero"`
	Released  bool        `json:"released,omitzero"`
}

// PermissionRequested announces a request for permission, or a question. It is
// sent again for the same request when its audience changes.
type PermissionRequested struct {
	Request Request `json:"request"`
}

// PermissionResolved closes a request.
type PermissionResolved struct {
	RequestID string `json:"requestId"`
	Answer    Answer `json:"answer"`
	// ByClient says that a handler or a person decided, not the policy.
	ByClient bool `json:"byClient,omitzero"`
}

// Notice is anything from the agent that is not part of the answer: status
// text, compaction, sub-agents, and updates that Parley does not know.
type Notice struct {
	// Kind is "notice", or the name of the ACP update.
	Kind     string `json:"kind"`
	Severity string `json:"severity,omitempty"`
	Text     string `json:"text,omitempty"`
	// Subagent is the agent's id for the sub-agent that this is about.
	Subagent string `json:"subagent,omitempty"`
	// Update is the whole ACP update.
	Update jsontext.Value `json:"update,omitzero"`
}

// Completed ends a turn that the agent finished.
type Completed struct{ Outcome }

// Cancelled ends a turn that was stopped.
type Cancelled struct{ Outcome }

// Failed ends a turn that went wrong.
type Failed struct{ Outcome }

// Withdrawn ends a turn that left the queue without reaching the agent.
type Withdrawn struct{}

// Coalesced ends a turn whose prompt was merged into another's.
type Coalesced struct {
	IntoTurnID string `json:"intoTurnId"`
}

// SessionEnded is a session's last event.
type SessionEnded struct {
	// Reason is what whoever ended it said, if anything.
	Reason string `json:"reason,omitempty"`
}

// Frame is one JSON-RPC message, as it crossed the wire but for secrets. Only
// watches that ask for frames get them.
type Frame struct {
	FromAgent bool           `json:"fromAgent,omitzero"`
	Message   jsontext.Value `json:"message"`
}

// Status is how a turn ended.
type Status string

// The ways a turn ends.
const (
	StatusCompleted Status = "completed"
	StatusCancelled Status = "cancelled"
	StatusFailed    Status = "failed"
)

// Outcome is how a turn ended.
type Outcome struct {
	Status Status `json:"status"`
	// StopReason is the agent's: "end_turn", "max_tokens", "max_turn_requests",
	// "refusal" or "cancelled". It is empty if the agent gave none.
	StopReason string `json:"stopReason,omitempty"`
	Usage      Usage  `json:"usage,omitzero"`
	// Err is nil unless the turn failed. Test it before you assign it to an error.
	Err *fault.Error `json:"error,omitempty"`
}

// Ending returns the outcome if ev ends a turn that has one of its own, which a
// coalesced turn does not.
func Ending(ev Event) (Outcome, bool) {
	switch ev := ev.(type) {
	case Completed:
		return ev.Outcome, true
	case Cancelled:
		return ev.Outcome, true
	case Failed:
		return ev.Outcome, true
	case Withdrawn:
		return Outcome{Status: StatusCancelled}, true
	}
	return Outcome{}, false
}

// Result is a finished turn.
type Result struct {
	// TurnID names the turn that ran: for a coalesced turn, the survivor.
	TurnID string `json:"turnId"`
	Outcome
	// Text is all the answer's text, and FinalAnswer its part after the last
	// tool call. A message said while that call ran is left out if another follows.
	Text        string `json:"text"`
	FinalAnswer string `json:"finalAnswer"`
	// Output is the answer in order, with adjacent text joined.
	Output []Block `json:"output,omitempty"`
	// StartedAt is zero if the prompt never reached the agent.
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// OperationOf returns the tool call that ev reports on, if it is one of the four
// operation events.
func OperationOf(ev Event) (Operation, bool) {
	switch ev := ev.(type) {
	case OperationStarted:
		return ev.Operation, true
	case OperationUpdated:
		return ev.Operation, true
	case OperationCompleted:
		return ev.Operation, true
	case OperationFailed:
		return ev.Operation, true
	}
	return Operation{}, false
}
