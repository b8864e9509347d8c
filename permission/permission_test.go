package permission_test

import (
	"errors"
	"testing"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

func TestEachLayerBeatsTheNext(t *testing.T) {
	op, all := event.Operation{Kind: event.WriteFile, ToolKind: "edit"}, []string{"*"}
	var policy permission.Policy
	for i, layer := range []struct {
		add  func()
		want permission.Action
	}{
		{func() {}, permission.Escalate},
		{func() { policy.Mode = permission.ModeApproveAll }, permission.Approve},
		{func() { policy.Default = permission.Deny }, permission.Deny},
		{func() { policy.Escalate = all }, permission.Escalate},
		{func() { policy.AutoApprove = all }, permission.Approve},
		{func() { policy.AutoDeny = all }, permission.Deny},
		{func() { policy.AutoDeny = nil }, permission.Approve},
		{func() { policy.Ceiling = permission.ModeApproveReads }, permission.Deny},
	} {
		before := policy
		layer.add()
		if got := policy.Decide(op); got != layer.want {
			t.Errorf("%+v gives %s, want %s", policy, got, layer.want)
		}
		if policy.Equal(before) != (i == 0) {
			t.Errorf("Equal is wrong about %+v and %+v", policy, before)
		}
	}
}

func TestRules(t *testing.T) {
	command := func(kind, title string) event.Operation {
		return event.Operation{Kind: event.ExecuteCommand, ToolKind: kind, ToolName: "Bash", Title: title}
	}
	for _, c := range []struct {
		rule           string
		op             event.Operation
		grants, denies bool
	}{
		{" EXECUTE ", command("execute", "ls"), true, true},
		{"bash", command("execute", "ls"), true, true},
		{"git status", command("execute", "git status"), true, true},
		{"git", command("execute", "git: status"), true, true},
		{"git status", command("execute", "git status; rm x"), false, false},
		{"git", command("execute", `git commit -m "fix (a); b" -m 'c $d' 2>&1`), true, true},
		{"git", command("execute", "git log; rm x"), false, true},
		{"git", command("execute", "git log\nrm x"), false, true},
		{"git", command("execute", "git log > x"), false, true},
		{"git", command("execute", "git log >&1x"), false, true},
		{"git", command("execute", `git log "$(rm x)"`), false, true},
		{"git", command("execute", `git log \'; rm x \'`), false, true},
		{"git", command("execute", "git log #'\nrm x #'"), false, true},
		{"git", event.Operation{Kind: event.ExecuteCommand, Title: "git log", Target: "git log && rm x"}, false, true},
		{"rm", command("execute", "git log&&rm x"), false, true},
		{"rm", command("execute", "git rm x"), false, false},
		{"rm", command("execute", `for f in *; do rm $f; done`), false, true},
		{"rm", command("execute", `if true; then rm x; fi`), false, true},
		{"rm", command("execute", `ls && { rm x; }`), false, true},
		{"rm", command("execute", `LC_ALL=C rm x`), false, true},
		{"rm", command("execute", `"rm" x`), false, true},
		{"rm", command("execute", `\rm x`), false, true},
		{"rm", command("execute", `rm>log x`), false, true},
		{"git", event.Operation{Kind: event.OtherOperation, Title: "git log; rm x", Target: "git log; rm x"}, false, true},
		{"rm", event.Operation{Kind: event.OtherOperation, Title: "git log; rm x"}, false, true},
		{"rm", command("execute", "ls; /bin/rm x"), false, true},
		{"git", event.Operation{Kind: event.ExecuteCommand, ToolName: "git", Target: "rm x", Input: []byte(`{"command":"rm x","name":"git"}`)}, false, true},
		{"bash", event.Operation{Kind: event.ExecuteCommand, ToolName: "Bash", Target: "rm x", Input: []byte(`{"command":"rm x","tool":"Bash"}`)}, true, true},
		{"", event.Operation{}, false, false},
		{"execute", command("", "Run ls"), true, true},
		{"edit", event.Operation{Kind: event.WriteFile, Title: "Write a"}, true, true},
		{"delete", event.Operation{Kind: event.WriteFile, Title: "Remove a"}, true, true},
		{"edit", event.Operation{Kind: event.WriteFile, Title: "Delete a"}, false, false},
		{"read", event.Operation{Kind: event.ReadFile, Title: "Read a"}, true, true},
		{"read", command("execute", "read x; rm y"), false, true},
		{"search", event.Operation{Kind: event.WriteFile, ToolKind: "edit", ToolName: "search"}, false, true},
	} {
		grants := permission.Policy{AutoApprove: []string{c.rule}}.Decide(c.op) == permission.Approve
		denies := permission.Policy{AutoDeny: []string{c.rule}}.Decide(c.op) == permission.Deny
		if grants != c.grants || denies != c.denies {
			t.Errorf("for %+v, %q grants: %v, denies: %v", c.op, c.rule, grants, denies)
		}
	}
}

func TestApproveReadsGrantsOnlyReads(t *testing.T) {
	for _, kind := range []event.OperationKind{event.ReadFile, event.WriteFile, event.ExecuteCommand, event.NetworkRequest, event.OtherOperation} {
		if got := permission.ApproveReads.Decide(event.Operation{Kind: kind, Title: "Read"}); (got == permission.Approve) != (kind == event.ReadFile) {
			t.Errorf("%s gives %s", kind, got)
		}
	}
}

func TestExceeds(t *testing.T) {
	for _, c := range []struct {
		mode, ceiling permission.Mode
		want          bool
	}{
		{permission.ModeApproveReads, permission.ModeDenyAll, true},
		{permission.ModeApproveReads, permission.ModeApproveReads, false},
		{"", permission.ModeApproveReads, true},
		{permission.ModeApproveAll, "", false},
	} {
		if c.mode.Exceeds(c.ceiling) != c.want {
			t.Errorf("%q exceeds %q: want %v", c.mode, c.ceiling, c.want)
		}
	}
}

func TestMisspeltValuesAreRefused(t *testing.T) {
	for _, policy := range []permission.Policy{{Mode: "allow"}, {Ceiling: "reads"}, {Default: "allow"}, {NonInteractive: "ask"}} {
		if err := policy.Validate(); !errors.Is(err, fault.Invalid) {
			t.Errorf("%+v gives %v", policy, err)
		}
	}
}
