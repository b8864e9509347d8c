package parley_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func viewOf(t *testing.T, s *parley.Session) *state.View {
	t.Helper()
	view, err := s.State(t.Context())
	must(t, err)
	return view
}

func phases(t *testing.T, s *parley.Session) (text string) {
	t.Helper()
	for _, op := range viewOf(t, s).Operations.List() {
		text += fmt.Sprintf("%s %s; ", op.Title, op.Phase)
	}
	return text
}

func TestResponseWithoutStopReason(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.say("said")
		x.reply(x.prompt())
	})
	for _, response := range []string{`{}`, `null`, `{"stopReason":null,"usage":null,"_meta":null}`} {
		result, err := s.Run(t.Context(), parley.Text(response), nil)
		must(t, err)
		want(t, result.Text+result.StopReason, "said")
	}
}

func TestToolCallIDsThatRestartEachTurn(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.update("tool_call", fmt.Sprintf(`"toolCallId":"1","title":%q,"kind":"edit"`, x.prompt()))
		x.say(x.ask(`{"toolCallId":"1"}`))
		x.update("tool_call_update", `"toolCallId":"1","status":"completed"`)
		x.done()
	})
	want(t, say(t, s, "first")+say(t, s, "second"), "yesyes")
	want(t, phases(t, s), "first completed; second completed; ")
}

func TestNullMembersChangeNothing(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.update("tool_call", `"toolCallId":"1","title":"Edit","kind":"edit","rawInput":{"a":1},"locations":[{"path":"/a","line":null}],`+
			`"content":[{"type":"diff","path":"/a","oldText":null,"newText":"new"}]`)
		x.update("tool_call_update", `"toolCallId":"1","title":null,"kind":null,"status":null,"content":null,"locations":null,"rawInput":null,"_meta":null`)
		x.update("tool_call_update", `"toolCallId":"1","status":"completed"`)
		x.done()
	})
	say(t, s, "go")
	op := viewOf(t, s).Operations.List()[0]
	want(t, fmt.Sprintf("%s %s %s %s %s", op.Title, op.Kind, op.Target, op.Input, op.Content[0].Diff.Change), `Edit write_file /a {"a":1} add`)
}

func TestPermissionForAnUnannouncedCall(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.say(x.ask(x.prompt()))
		x.done()
	})
	for _, call := range []string{`{"toolCallId":"1"}`, `null`} {
		want(t, say(t, s, call), "yes")
	}
	result, err := s.Run(t.Context(), parley.Text(`{"toolCallId":"2"}`), &parley.TurnOptions{Permissions: permission.ApproveReads})
	wantCode(t, err, fault.PermissionDenied)
	want(t, result.Text, "no")
	for _, request := range viewOf(t, s).Permissions.List() {
		if bundle, _ := viewOf(t, s).Bundles.Get(request.Operation.ID); len(bundle.Permissions) != 1 {
			t.Errorf("request %+v has the bundle %+v", request, bundle)
		}
	}
}

func TestReplayAfterTheLoadResponse(t *testing.T) {
	rt, spec := inProcess(t), script{
		"session/load": func(x *exchange) {
			x.reply("{}")
			x.update("user_message_chunk", `"content":{"type":"text","text":"old question"}`)
			x.say("old answer")
		},
		"session/prompt": func(x *exchange) {
			x.say("new answer")
			x.done()
		},
	}.spec(t)
	s, err := rt.Load(t.Context(), "s", spec)
	must(t, err)
	want(t, say(t, s, "new question"), "new answer")
	history, err := s.DrainHistory(t.Context())
	must(t, err)
	var drained, thread string
	for _, entry := range history {
		if text, ok := entry.Event.(event.Text); ok {
			drained += text.Text
		}
	}
	want(t, drained, "old answer")
	for _, entry := range viewOf(t, s).Thread.List() {
		thread += entry.Text + "; "
	}
	want(t, thread, "old question; old answer; new question; new answer; ")
}

func TestModeURIsAndGroupedOptions(t *testing.T) {
	const modes = "https://example.com/modes#"
	sent := make(chan string, 4)
	record := func(x *exchange) {
		sent <- fmt.Sprint(cmp.Or(x.Params.Value, any(x.Params.ModeID)))
		x.reply("{}")
	}
	rt, spec := inProcess(t), script{
		"session/new": func(x *exchange) {
			x.reply(`{"sessionId":"s","modes":{"currentModeId":"` + modes + `agent","availableModes":[{"id":"` + modes + `agent","name":"Agent"},` +
				`{"id":"` + modes + `plan","name":"Think first"}]},"configOptions":[{"id":"brain","name":"Model","category":"model","type":"select",` +
				`"currentValue":"a/1","options":[{"group":"a","name":"A","options":[{"value":"a/1","name":"One"}]},{"group":"b","name":"B","options":[{"value":"b/2","name":"Two"}]}]}]}`)
		},
		"session/set_mode": record, "session/set_config_option": record,
	}.spec(t)
	spec.Settings, spec.StrictSettings = []state.Setting{{Key: event.KeyModel, Value: "two"}, {Key: event.KeyMode, Value: "Plan"}}, true
	s := ensure(t, rt, spec)
	want(t, <-sent+" "+<-sent, modes+"plan b/2")
	catalog, err := s.Set(t.Context(), event.KeyMode, "agent", nil)
	must(t, err)
	want(t, fmt.Sprintln(catalog.Mode, catalog.Model, len(catalog.Models)), modes+"agent b/2 2\n")
}

func TestOutputThatIsNotText(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.say("see ")
		x.update("agent_message_chunk", `"content":{"type":"resource_link","uri":"file:///a","name":"a","size":3}`)
		x.update("agent_message_chunk", `"content":{"type":"resource","resource":{"uri":"file:///b","text":""}}`)
		x.say("those")
		x.done()
	})
	result, err := s.Run(t.Context(), parley.Text("go"), nil)
	must(t, err)
	want(t, result.Text, "see those")
	want(t, event.PlainText(result.Output), "see \n[file:///a]\n[file:///b]\nthose")
	want(t, string(result.Output[1].Extra), `{"size":3}`)
}

func TestCancelDoesNotReplaceAFinalResponse(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.say("nearly")
		x.next() // the cancel, which crosses the response
		x.done()
	})
	turn := untilText(t, start(t, s, "go"))
	_, err := turn.Cancel(t.Context())
	must(t, err)
	result, err := turn.Wait(t.Context())
	must(t, err)
	want(t, result.StopReason, "end_turn")
}

func TestMemberOfTheWrongShapeLosesNothingElse(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.update("tool_call", `"content":[{"type":"content","content":{"name":5,"type":"text","text":"kept"}},{"type":"diff","path":"/a","newText":""}],`+
			`"toolCallId":"1","title":"Read","status":"completed"`)
		x.done()
	})
	say(t, s, "go")
	op := viewOf(t, s).Operations.List()[0]
	want(t, op.Title+" "+op.Content[0].Block.Text+" "+op.Content[1].Diff.Path, "Read kept /a")
}

func TestRefusalByTheAgentsOwnModeIsADenial(t *testing.T) {
	rt, spec := inProcess(t), script{
		"session/new": func(x *exchange) {
			x.reply(`{"sessionId":"s","modes":{"currentModeId":"default","availableModes":[{"id":"default","name":"Ask"},{"id":"dontAsk","name":"Refuse"}]}}`)
		},
		"session/prompt": func(x *exchange) {
			x.update("tool_call", `"toolCallId":"1","title":"Edit","kind":"edit"`)
			x.update("tool_call_update", `"toolCallId":"1","status":"failed","rawOutput":"Permission has been denied"`)
			x.done()
		},
	}.spec(t)
	spec.Launch.Type, spec.Settings = "claude-acp", []state.Setting{{Key: event.KeyMode, Value: "dontAsk", Required: true}}
	s := ensure(t, rt, spec)
	_, err := s.Run(t.Context(), parley.Text("go"), nil)
	wantCode(t, err, fault.PermissionDenied)
	want(t, viewOf(t, s).Operations.List()[0].Denial, event.DenialByMode)
}

func TestSignInByEnvironmentVariable(t *testing.T) {
	launches := 0
	rt, spec := inProcess(t), script{
		"initialize": func(x *exchange) {
			launches++
			x.reply(`{"protocolVersion":1,"authMethods":[{"id":"key","name":"Key","type":"env_var","vars":[{"name":"THE_KEY"}]}]}`)
		},
		"authenticate": func(*exchange) { t.Error("a variable needs no authenticate call") },
		"session/new": func(x *exchange) {
			if launches == 1 {
				x.send(`"id":%s,"error":{"code":-32000,"message":"Authentication required"}`, x.ID)
			} else {
				x.reply(`{"sessionId":"s"}`)
			}
		},
	}.spec(t)
	var offered agent.AuthMethod
	spec.OnAuth = func(_ context.Context, methods []agent.AuthMethod) (agent.AuthChoice, error) {
		offered, _ = agent.SelectAuthMethod(methods)
		return agent.AuthChoice{MethodID: offered.ID, Env: map[string]string{"THE_KEY": "secret"}}, nil
	}
	ensure(t, rt, spec)
	want(t, fmt.Sprint(offered.Type, offered.Vars, launches), "env_var[THE_KEY] 2")
}

func TestOnlySignInMethodIsTakenWhenTheAgentInsists(t *testing.T) {
	var calls []string
	insists, signedIn := false, false
	spec := script{
		"initialize": func(x *exchange) {
			signedIn = false
			x.reply(`{"protocolVersion":1,"authMethods":[{"id":"cached","name":"Cached"}]}`)
		},
		"authenticate": func(x *exchange) {
			calls, signedIn = append(calls, "authenticate"), true
			x.reply("{}")
		},
		"session/new": func(x *exchange) {
			if calls = append(calls, "new"); insists && !signedIn {
				x.send(`"id":%s,"error":{"code":-32000,"message":"Authentication required"}`, x.ID)
			} else {
				x.reply(`{"sessionId":"s"}`)
			}
		},
	}.spec(t)
	rt := inProcess(t)
	ensure(t, rt, spec)
	want(t, fmt.Sprint(calls), "[new]")
	calls, insists, spec.Name = nil, true, "second"
	ensure(t, rt, spec)
	want(t, fmt.Sprint(calls), "[new authenticate new]")
}

func TestNoticeComesAfterTheTurnHasStarted(t *testing.T) {
	s := ensure(t, inProcess(t), parleytest.Spec(t))
	for range 50 {
		started := false
		for ev, err := range start(t, s, "/notice first").Events(t.Context()) {
			must(t, err)
			started = started || ev.Type() == event.TypeStarted
			want(t, ev.Type() == event.TypeNotice && !started, false)
		}
	}
}
