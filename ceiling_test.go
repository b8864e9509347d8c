package parley_test

import (
	"context"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func TestCeilingHoldsWhenTheModeChangesAfterQueueing(t *testing.T) {
	s := ensure(t, inProcess(t), parleytest.Spec(t))
	active := untilText(t, start(t, s, "/say running\n/wait"))
	bounded := permission.Policy{Mode: permission.ModeApproveAll, Ceiling: permission.ModeApproveReads}
	queued, err := s.Start(t.Context(), parley.Text("/write made.txt x"), &parley.TurnOptions{Permissions: bounded})
	must(t, err)
	_, err = s.Set(t.Context(), event.KeyMode, "auto", nil)
	must(t, err)
	_, err = active.Cancel(t.Context())
	must(t, err)
	wantCode(t, queued.Started(t.Context()), fault.Forbidden)
}

func TestCeilingRefusesOnlySettingsThatMayLoosen(t *testing.T) {
	s := ensure(t, inProcess(t), parleytest.Spec(t))
	bounded := &parley.TurnOptions{Permissions: permission.Policy{Ceiling: permission.ModeApproveReads}}
	for key, value := range map[string]string{event.KeyMode: "read-only", event.KeyEffort: "high"} {
		_, err := s.Set(t.Context(), key, value, nil)
		must(t, err)
	}
	_, err := s.Run(t.Context(), parley.Text("/say fine"), bounded)
	must(t, err)
	_, err = s.Set(t.Context(), "fast", "true", nil)
	must(t, err)
	_, err = s.Run(t.Context(), parley.Text("/say refused"), bounded)
	wantCode(t, err, fault.Forbidden)
}

func TestCeilingCannotBeGotAround(t *testing.T) {
	rt, spec := inProcess(t), parleytest.Spec(t)
	spec.Permissions = permission.Policy{Ceiling: permission.ModeApproveReads}
	spec.Settings = []state.Setting{{Key: event.KeyMode, Value: "read-only"}}
	_, err := ensure(t, rt, spec).Run(t.Context(), parley.Text("/unasked made.txt"), nil)
	wantCode(t, err, fault.RanUnasked)
	want(t, state.Setting{Key: event.KeyMode, Value: "plan", Aliases: []string{"auto"}}.MayLoosen(), true)

	asker := script{"session/prompt": func(x *exchange) {
		x.send(`"id":"a","method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t","kind":"read","locations":[{"path":"a"}]},` +
			`"options":[{"optionId":"once","kind":"allow_once"},{"optionId":"always","kind":"allow_always"}]}`)
		x.say(string(x.next().Result))
		x.done()
	}}.spec(t)
	asker.Permissions = spec.Permissions
	asker.OnPermission = func(context.Context, event.Request) (event.Answer, error) {
		return event.Answer{Verdict: event.AllowAlways}, nil
	}
	want(t, strings.Contains(say(t, ensure(t, rt, asker), "go"), `"once"`), true)
}

func TestOnlyAmbientValuesThatAreSecretsAreMasked(t *testing.T) {
	const key = "/k-0123456789abcdefghij"
	ordinary := map[string]string{"GOPRIVATE": "example.com/team-42/tools", "POSTGRES_PASSWORD": "postgres", "GIT_AUTHOR_EMAIL": "team-42@example.com"}
	ordinary["SIGNING_KEY"] = t.TempDir()
	t.Setenv("VENDOR_API_KEY", key)
	for name, value := range ordinary {
		t.Setenv(name, value)
	}
	s := ensure(t, parleytest.NewRuntime(t, nil), parleytest.Spec(t))
	want(t, say(t, s, "/env VENDOR_API_KEY"), strings.Repeat("*", len(key)))
	for name, value := range ordinary {
		want(t, say(t, s, "/env "+name), value)
	}
}
