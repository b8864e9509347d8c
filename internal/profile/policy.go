package profile

import (
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/permission"
)

// Suits reports whether a turn under this policy can run on the launch, having
// told Parley's script inside the agent, if that needs to know.
func (l *Launch) Suits(policy permission.Policy) bool {
	if approvesAll(policy) == approvesAll(l.Policy) {
		return true
	}
	return !l.byPolicy && (!l.livePolicy || l.publishPolicy(policy) == nil)
}

// mayWithhold reports whether the policy could refuse a call, and ties the launch
// to that answer. It is for a guard that has a cost when there is nothing to refuse.
func (l *Launch) mayWithhold() bool {
	l.byPolicy = true
	return !approvesAll(l.Policy)
}

// publishPolicy keeps a file that holds "approve-all" while the policy amounts to that.
func (l *Launch) publishPolicy(policy permission.Policy) error {
	text := ""
	if approvesAll(policy) {
		text = string(permission.ModeApproveAll)
	}
	_, err := l.writeScratch("policy", text)
	if err == nil {
		l.Policy, l.livePolicy = policy, true
	}
	return err
}

func approvesAll(p permission.Policy) bool {
	return len(p.AutoDeny)+len(p.Escalate) == 0 && p.Decide(event.Operation{}) == permission.Approve
}
