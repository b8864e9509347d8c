package parley_test

import (
	"context"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/permission"
)

func TestAlwaysIsForgottenWhenARuleDeniesItsCommand(t *testing.T) {
	launches := 0
	spec := script{
		"initialize": func(x *exchange) {
			launches++
			x.reply(`{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}`)
		},
		"session/prompt": func(x *exchange) {
			if x.prompt() == "ask" {
				x.send(`"id":"ask","method":"session/request_permission","params":{"sessionId":"s",` +
					`"toolCall":{"toolCallId":"t","title":"Clean up","kind":"execute","rawInput":{"command":"rm x"}},` +
					`"options":[{"optionId":"once","name":"Once","kind":"allow_once"},{"optionId":"always","name":"Always","kind":"allow_always"}]}`)
				x.next()
			}
			x.done()
		},
	}.spec(t)
	spec.Permissions = permission.ApproveReads
	spec.OnPermission = func(context.Context, event.Request) (event.Answer, error) {
		return event.Answer{Verdict: event.AllowAlways}, nil
	}
	s := ensure(t, inProcess(t), spec)
	say(t, s, "ask")
	_, err := s.Run(t.Context(), parley.Text("again"), &parley.TurnOptions{Permissions: permission.Policy{AutoDeny: []string{"rm"}}})
	must(t, err)
	want(t, launches, 2)
}
