// Package permission decides what an agent may do.
package permission

import (
	"cmp"
	"context"
	"slices"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

// Mode is a policy's answer to requests that no rule matches.
type Mode string

// The modes. With none, every such request is escalated.
const (
	ModeDenyAll      Mode = "deny-all"
	ModeApproveReads Mode = "approve-reads" // grant reads and searches, escalate the rest
	ModeApproveAll   Mode = "approve-all"
)

// Exceeds reports whether m grants more than ceiling. As a ceiling the empty mode
// withholds nothing, so it counts as [ModeApproveAll].
func (m Mode) Exceeds(ceiling Mode) bool {
	widths := []Mode{ModeDenyAll, ModeApproveReads, ModeApproveAll}
	return slices.Index(widths, cmp.Or(m, ModeApproveAll)) > slices.Index(widths, cmp.Or(ceiling, ModeApproveAll))
}

// Action is what a policy does with a request.
type Action string

// The actions.
const (
	Approve  Action = "approve"
	Deny     Action = "deny"
	Escalate Action = "escalate" // ask a handler or a person
)

// Fallback is what becomes of an escalated request when the submitter has no
// handler or has gone.
type Fallback string

// The fallbacks. The default is FallbackDeny.
const (
	FallbackDeny Fallback = "deny"
	FallbackFail Fallback = "fail" // cancel the turn and fail it with fault.NobodyToAsk
	FallbackWait Fallback = "wait" // hold the request for any client
)

// Policy answers permission requests. Its lists are tried in the order of the
// fields, then Default, then Mode. A rule is "*", or else is compared without
// regard to case with the tool's kind ("read", "edit", "execute", ...), name,
// title and the title's first word. A rule that names a kind grants no write or
// command of another kind, whatever its title. A first word grants only a single
// command with no redirection or substitution, and denies or escalates wherever it
// starts a command: "git" does not grant `git log; rm x`, and "rm" denies it.
type Policy struct {
	AutoDeny    []string `json:"autoDeny,omitempty"`
	AutoApprove []string `json:"autoApprove,omitempty"`
	Escalate    []string `json:"escalate,omitempty"`
	Default     Action   `json:"defaultAction,omitempty"`
	Mode        Mode     `json:"mode,omitempty"`

	NonInteractive Fallback `json:"nonInteractive,omitempty"`
	// Ceiling, if set, denies whatever that mode would not grant by itself, even
	// if a rule or a person would. It also denies requests to read outside the session's
	// directory, and fails a turn if a saved setting may stop the agent from asking.
	Ceiling Mode `json:"ceiling,omitempty"`
}

// The policies that consist of a mode alone.
var (
	DenyAll      = Policy{Mode: ModeDenyAll}
	ApproveReads = Policy{Mode: ModeApproveReads}
	ApproveAll   = Policy{Mode: ModeApproveAll}
)

// Handler answers a request that the policy escalates, or a question. Its
// context ends when the request no longer matters. An error or a panic denies.
type Handler func(context.Context, event.Request) (event.Answer, error)

// Decide returns what the policy does with a request for op.
func (p Policy) Decide(op event.Operation) Action {
	var granting, restricting []string
	if len(p.AutoDeny)+len(p.AutoApprove)+len(p.Escalate) > 0 {
		granting, restricting = names(op)
	}
	switch {
	case p.Ceiling != "" && p.Ceiling.decide(op) != Approve, matches(p.AutoDeny, restricting):
		return Deny
	case matches(p.AutoApprove, granting):
		return Approve
	case matches(p.Escalate, restricting):
		return Escalate
	case p.Default != "":
		return p.Default
	}
	return p.Mode.decide(op)
}

func (m Mode) decide(op event.Operation) Action {
	switch {
	case m == ModeDenyAll:
		return Deny
	case m == ModeApproveAll, m == ModeApproveReads && op.Kind == event.ReadFile:
		return Approve
	}
	return Escalate
}

// IsZero reports whether nothing is set.
func (p Policy) IsZero() bool { return p.Equal(Policy{}) }

// Equal reports whether two policies are the same.
func (p Policy) Equal(q Policy) bool {
	return p.Mode == q.Mode && p.Default == q.Default && p.NonInteractive == q.NonInteractive && p.Ceiling == q.Ceiling &&
		slices.Equal(p.AutoDeny, q.AutoDeny) && slices.Equal(p.AutoApprove, q.AutoApprove) && slices.Equal(p.Escalate, q.Escalate)
}

// Validate reports a value that is not one of this package's constants.
func (p Policy) Validate() error {
	for _, mode := range []Mode{p.Mode, p.Ceiling} {
		if !slices.Contains([]Mode{"", ModeDenyAll, ModeApproveReads, ModeApproveAll}, mode) {
			return fault.New(fault.Invalid, "unknown permission mode %q", mode).Fix("use deny-all, approve-reads or approve-all")
		}
	}
	if !slices.Contains([]Action{"", Approve, Deny, Escalate}, p.Default) {
		return fault.New(fault.Invalid, "unknown default action %q", p.Default).Fix("use approve, deny or escalate")
	}
	if !slices.Contains([]Fallback{"", FallbackDeny, FallbackFail, FallbackWait}, p.NonInteractive) {
		return fault.New(fault.Invalid, "unknown non-interactive setting %q", p.NonInteractive).Fix("use deny, fail or wait")
	}
	return nil
}
