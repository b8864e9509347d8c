package web

import (
	"cmp"
	"slices"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/guest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// policy is the server's policy with a caller's choices, which replace none of its rules.
func (s *Server) policy(mode permission.Mode, fallback permission.Fallback) (permission.Policy, error) {
	policy := s.options.Defaults.Permissions
	policy.Mode = cmp.Or(mode, policy.Mode, permission.ModeApproveReads)
	policy.NonInteractive = cmp.Or(fallback, policy.NonInteractive, permission.FallbackWait)
	if mode != "" && mode.Exceeds(policy.Ceiling) {
		return policy, beyondLimit(string(mode))
	}
	if mode == permission.ModeDenyAll {
		policy.Ceiling = mode // or the server's rules could still grant
	}
	return policy, policy.Validate()
}

// limited reports whether the server's policy denies anything.
func (s *Server) limited() bool {
	policy := &s.options.Defaults.Permissions
	return permission.ModeApproveAll.Exceeds(policy.Ceiling) || len(policy.AutoDeny) > 0 || policy.Default == permission.Deny
}

func beyondLimit(what string) error {
	return fault.New(fault.Forbidden, "%s is beyond this server's permissions", what).Fix("do it from a terminal, or start `parley serve` with no permission flag")
}

// checkSetting refuses what could put the agent out of the policy's reach.
func (s *Server) checkSetting(setting state.Setting) error {
	if s.limited() && setting.MayLoosen() {
		return beyondLimit("the setting " + setting.Key + "=" + setting.Value)
	}
	return nil
}

// checkTurn refuses what the policy would never be asked about. The engine checks
// the settings too, but only under a ceiling, and a limit may be rules alone.
func (c *call) checkTurn(prompt parley.Prompt) error {
	if !c.limited() {
		return nil
	}
	info, err := c.session.Info(c.ctx)
	if at := slices.IndexFunc(info.Settings, state.Setting.MayLoosen); at >= 0 {
		return beyondLimit("prompting a session with the setting " + info.Settings[at].Key + "=" + info.Settings[at].Value)
	}
	return cmp.Or(err, guest.CheckCommands(info.Agent, prompt))
}

// checkAnswer holds other clients' turns to the limit too.
func (s *Server) checkAnswer(request *event.Request, answer event.Answer) error {
	switch {
	case !s.limited() || request.Kind == event.RequestQuestion || !answer.Verdict.Allows():
		return nil
	case s.options.Defaults.Permissions.Decide(request.Operation) == permission.Deny:
		return beyondLimit("approving this request")
	case answer.Verdict == event.AllowAlways:
		return beyondLimit("approving for good, since the agent would stop asking,")
	}
	return nil
}
