package editor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/editor"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %q", part, text)
		}
	}
}

func (w *world) release(gate string) {
	must(0, os.WriteFile(filepath.Join(w.spec.Dir, gate), nil, 0o600))
}

func TestResponseFollowsItsUpdatesAndOnlyOthersPromptsAreShown(t *testing.T) {
	w := newWorld(t)
	c := w.connect("{}").open()
	want(t, c.send("/flood 500 1")(), "end_turn")
	must(w.other().Run(t.Context(), parley.Text("/say theirs"), nil))
	want(t, c.send("/say mine\n/stop refusal")(), "refusal")
	want(t, c.thread(), strings.Repeat("x", 500)+"|</say theirs>theirsmine|")
}

func TestEveryKindOfUpdateIsValid(t *testing.T) {
	for name, protocol := range map[string]int{"v1": 1, "v2": 2} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.spec.Protocol, w.spec.Permissions = protocol, permission.ApproveAll
			c := w.connect(everything).open()
			want(t, c.send("/demo\n/image\n/notice heads up\n/title Named\n/write a.txt one\n/write a.txt two\n/run go env GOARCH GOOS\n/abandon\n/garbage")(), "end_turn")
			for _, parts := range [][]string{
				{"agent_thought_chunk"}, {`"plan"`, "completed"}, {`"image"`}, {`"notice"`, "heads up"}, {"session_info_update", "Named"},
				{"available_commands_update"}, {"usage_update", `"cost"`}, {"tool_call", "diff", "two"}, {"tool_call_update", "```console"},
				{"tool_call_update", `"failed"`}, {"stopReason", "totalTokens"},
			} {
				if c.count(parts...) == 0 {
					t.Errorf("no frame has %q", parts)
				}
			}
			want(t, c.count(`"terminalId"`), 0)
			again := w.connect("{}").load(string(c.id))
			want(t, again.count(`"tool_call"`), c.count(`"tool_call"`))
		})
	}
}

func TestWithoutANameEachThreadIsANewSharedSession(t *testing.T) {
	w := newWorld(t)
	w.spec.Name = ""
	c := w.connect("{}")
	first := c.open().id
	if c.open(); c.id == first {
		t.Fatal("two threads share a session")
	}
	w.spec.Name = w.info(must(w.rt.Get(t.Context(), string(c.id), parley.Spec{}))).Name
	must(w.other().Run(t.Context(), parley.Text("/say hi"), nil))
	c.reads("</say hi>hi")
}

func TestListLoadAndResume(t *testing.T) {
	w := newWorld(t)
	s := w.other()
	must(s.Run(t.Context(), parley.Text("/say one"), nil))
	closed := must(w.rt.Start(t.Context(), parley.Spec{Launch: w.spec.Launch, Dir: w.spec.Dir, Permissions: permission.DenyAll}))
	must(closed.Run(t.Context(), parley.Text("/say old"), nil))
	must(0, closed.End(t.Context(), ""))

	c := w.connect("{}")
	listed := must(c.ListSessions(t.Context(), sdk.ListSessionsRequest{Cwd: &w.spec.Dir})).Sessions
	if len(listed) != 1 || string(listed[0].SessionId) != s.ID() {
		t.Fatalf("listed %+v", listed)
	}
	want(t, len(must(c.ListSessions(t.Context(), sdk.ListSessionsRequest{Cwd: new(t.TempDir())})).Sessions), 0)
	want(t, c.load(s.ID()).thread(), "</say one>one")
	want(t, c.send("/say two")(), "end_turn")

	resumed := w.connect("{}")
	resumed.id = c.id
	must(resumed.ResumeSession(t.Context(), sdk.ResumeSessionRequest{SessionId: c.id, Cwd: w.spec.Dir}))
	want(t, resumed.send("/history")(), "end_turn")
	want(t, strings.TrimSpace(strings.TrimSuffix(resumed.thread(), "|")), "/say one\n/say two")

	reopened := w.connect("{}").load(closed.ID())
	want(t, reopened.send("/history")(), "end_turn")
	contains(t, reopened.thread(), "</say old>old/say old")

	_, err := c.LoadSession(t.Context(), sdk.LoadSessionRequest{SessionId: "nothing", Cwd: w.spec.Dir, McpServers: []sdk.McpServer{}})
	if err == nil {
		t.Fatal("an unknown session loaded")
	}
}

func TestLoadingAgainKeepsAnOpenPrompt(t *testing.T) {
	w := newWorld(t)
	c := w.connect("{}").open()
	ending := c.send("/say a\n/gate go\n/say b")
	c.reads("a")
	c.load(string(c.id))
	w.release("go")
	want(t, ending(), "end_turn")
	want(t, c.thread(), "a</say a\n/gate go\n/say b>ab|")
}

func TestClosingTheEditorLeavesTheTurnAndItsRequest(t *testing.T) {
	for _, way := range []string{"new", "load", "resume"} {
		t.Run(way, func(t *testing.T) {
			w := newWorld(t)
			const script = "/say a\n/write note.txt hello\n/say b"
			first := w.connect("{}").open()
			first.send(script)
			first.asked()
			first.quit()
			s := w.other()
			want(t, w.info(s).Status, state.Waiting)
			queued := w.start(s, "/say c")

			c, before := w.connect("{}"), "<"+script+">a"
			switch way {
			case "new":
				c.open()
			case "load":
				c.load(s.ID())
			default:
				must(c.ResumeSession(t.Context(), sdk.ResumeSessionRequest{SessionId: first.id, Cwd: w.spec.Dir}))
				before = ""
			}
			c.asked().pick("allow_once")
			must(queued.Wait(t.Context()))
			c.reads(before + "b</say c>c")
			want(t, string(must(os.ReadFile(filepath.Join(w.spec.Dir, "note.txt")))), "hello")
			want(t, c.count("session/request_permission"), 1)
			want(t, c.count(`"tool_call"`), 1)
		})
	}
}

func TestPermissionChoices(t *testing.T) {
	w := newWorld(t)
	c := w.connect("{}").open()
	for _, kind := range []sdk.PermissionOptionKind{"reject_once", "allow_once", "allow_always"} {
		ending := c.send("/ask edit")
		c.asked().pick(kind)
		want(t, ending(), "end_turn")
	}
	ending := c.send("/ask execute allow_once,reject_once")
	a := c.asked()
	want(t, len(a.Options), 2)
	a.choose <- sdk.NewRequestPermissionOutcomeSelected("no such option")
	want(t, ending(), "end_turn")
	want(t, c.send("/ask read")(), "end_turn")
	want(t, c.thread(), "reject-once|allow-once|allow-always|reject-once|allow-once|")
	want(t, w.connect("{}").load(string(c.id)).count("request_permission"), 0)
}

func TestWhatThePersonDidNotRefuseIsAnError(t *testing.T) {
	w := newWorld(t)
	w.spec.Permissions.AutoDeny = []string{"execute"}
	c := w.connect("{}").open()
	contains(t, c.send("/ask execute")(), "PERMISSION_DENIED")
	ending := c.send("/ask edit\n/unasked sneaked.txt")
	c.asked().pick("reject_once")
	contains(t, ending(), "without asking")
	contains(t, c.send("/error -32099")(), "-32099", "Simulated error")
	contains(t, c.send("/crash")(), "AGENT_DISCONNECTED")
	want(t, c.send("/say back")(), "end_turn")
}

func TestARequestAnsweredElsewhereIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	c, s := w.connect("{}").open(), w.other()
	ending := c.send("/ask edit")
	a := c.asked()
	must(0, s.Answer(t.Context(), w.info(s).Requests[0].ID, event.Answer{Verdict: event.AllowOnce}))
	want(t, ending(), "end_turn")
	until(t, "the withdrawal", func() bool { return a.ctx.Err() != nil })
	want(t, c.thread(), "allow-once|")
}

func TestDismissingAnothersRequestLeavesItWaiting(t *testing.T) {
	w := newWorld(t)
	c, s := w.connect("{}").open(), w.other()
	turn := w.start(s, "/ask edit")
	c.asked().choose <- sdk.NewRequestPermissionOutcomeCancelled()
	w.connect("{}").open().asked().pick("allow_once")
	want(t, must(turn.Wait(t.Context())).Text, "allow-once")
}

func TestQuestions(t *testing.T) {
	w := newWorld(t)
	c := w.connect(everything).open()
	want(t, c.send("/elicit")(), "end_turn")
	want(t, c.thread(), `accept {"name":"Ada"}|`)
	c.quit()

	plain := w.connect("{}").open()
	want(t, plain.send("/elicit")(), "end_turn")
	contains(t, plain.thread(), "cannot show", "cancel|")
	s := w.other()
	w.start(s, "/elicit")
	plain.sees("parley answer")
	want(t, w.info(s).Status, state.Waiting)
	want(t, plain.count("elicitation/create"), 0)
}

func TestCancelTakesOwnTurnsBeforeOthers(t *testing.T) {
	w := newWorld(t)
	c, s := w.connect("{}").open(), w.other()
	cancel := func(c *client) { must(0, c.Cancel(t.Context(), sdk.CancelNotification{SessionId: c.id})) }
	ending := c.send("/say a\n/wait")
	c.reads("a")
	cancel(c)
	want(t, ending(), "cancelled")
	want(t, c.thread(), "astopping|")

	theirs := w.start(s, "/wait")
	must(0, theirs.Started(t.Context()))
	ending = c.send("/say never")
	until(t, "the queue", func() bool { return len(w.info(s).Queue) == 1 })
	cancel(c)
	want(t, ending(), "cancelled")
	want(t, w.info(s).ActiveTurn, theirs.ID())

	cancel(w.connect("{}").open())
	if _, err := theirs.Wait(t.Context()); !errors.Is(err, fault.Cancelled) {
		t.Fatal(err)
	}
}

func TestACoalescedPromptEndsWithItsSurvivor(t *testing.T) {
	w := newWorld(t)
	w.spec.Delivery = state.Coalesce
	c, s := w.connect("{}").open(), w.other()
	must(0, w.start(s, "/gate go").Started(t.Context()))
	w.start(s, "/say theirs")
	ending := c.send("/say mine")
	until(t, "the queue", func() bool { return len(w.info(s).Queue) == 2 })
	w.release("go")
	want(t, ending(), "end_turn")
	want(t, c.thread(), "</gate go></say theirs>theirsmine|")
}

func TestControlsWakeTheOwnerAndFollowOthers(t *testing.T) {
	for _, flag := range []string{"--v1-only", "--legacy"} {
		t.Run(flag, func(t *testing.T) {
			w := newWorld(t, flag)
			c, s := w.connect(everything).open(), w.other()
			c.sees(`"availableModes"`, `"id":"model"`, "sim-large")
			set := func(members string) error {
				var request sdk.SetSessionConfigOptionRequest
				must(0, json.Unmarshal([]byte(`{"sessionId":"`+string(c.id)+`",`+members+`}`), &request))
				_, err := c.SetSessionConfigOption(t.Context(), request)
				return err
			}
			must(0, s.Stop(t.Context()))
			must(c.SetSessionMode(t.Context(), sdk.SetSessionModeRequest{SessionId: c.id, ModeId: "auto"}))
			must(0, s.Stop(t.Context()))
			must(0, set(`"configId":"model","value":"sim-large"`))
			contains(t, set(`"configId":"model","value":"none"`).Error(), "-32602", "sim-small")
			want(t, c.send("/state")(), "end_turn")
			contains(t, c.thread(), `"mode":"auto"`, `"model":"sim-large"`)
			if flag != "--legacy" {
				must(0, set(`"configId":"fast","type":"boolean","value":true`))
				c.sees(`"currentValue":true`)
				w.connect("{}").open().sees(`"currentValue":"true"`)
			}
			must(s.Set(t.Context(), event.KeyMode, "read-only", nil))
			c.sees("current_mode_update", "read-only")
			c.sees("config_option_update", `"currentValue":"read-only"`)
		})
	}
}

func TestEditorsMCPServers(t *testing.T) {
	w := newWorld(t)
	server := func(name string) (s sdk.McpServer) {
		must(0, json.Unmarshal([]byte(`{"name":"`+name+`","command":"/bin/tool","args":[],"env":[]}`), &s))
		return s
	}
	w.connect("{}").open(server("a"), server("b"))
	same := w.connect("{}").open(server("b"), server("a"))
	want(t, same.send("/say ok")(), "end_turn")
	want(t, same.thread(), "ok|")

	c := w.connect("{}").open(server("ide"))
	want(t, c.id, same.id)
	want(t, c.send("/state")(), "end_turn")
	contains(t, c.thread(), "were not applied: ide.", `"mcpServers":["a","b"]`)
}

func TestRemoteMCPServersAreLeftOutForAnAgentThatTakesNone(t *testing.T) {
	w := newWorld(t)
	w.spec.Launch = agent.Ref{Argv: []string{must(os.Executable()), "--sdk-agent"}}
	var remote sdk.McpServer
	must(0, json.Unmarshal([]byte(`{"type":"http","name":"ide","url":"http://mcp.invalid/","headers":[]}`), &remote))
	c := w.connect("{}").open(remote)
	want(t, c.send("hi")(), "end_turn")
	contains(t, c.thread(), "remote MCP server", "not applied: ide.", "echo: hi")
}

func TestWithdrawingAPromptRequestCancelsItsTurn(t *testing.T) {
	w := newWorld(t)
	c := w.connect("{}").open()
	fmt.Fprintf(c.stdin, `{"jsonrpc":"2.0","id":"raw","method":"session/prompt","params":{"sessionId":%q,"prompt":[{"type":"text","text":"/wait"}]}}`+"\n", c.id)
	fmt.Fprintln(c.stdin, `{"jsonrpc":"2.0","method":"$/cancel_request","params":{"requestId":"raw"}}`)
	c.sees(`"id":"raw"`, `"stopReason":"cancelled"`)
}

func TestDocumentsBecomeTextForAnAgentThatTakesNone(t *testing.T) {
	w := newWorld(t, "--text-only")
	c := w.connect("{}").open()
	prompt := func(blocks string) error {
		request := sdk.PromptRequest{SessionId: c.id}
		must(0, json.Unmarshal([]byte(blocks), &request.Prompt))
		_, err := c.Prompt(t.Context(), request)
		return err
	}
	must(0, prompt(`[{"type":"text","text":""},{"type":"resource","resource":{"uri":"file:///a.go","text":"package a"}}]`))
	contains(t, prompt(`[{"type":"image","data":"AA==","mimeType":"image/png"}]`).Error(), "does not take image")
	want(t, c.send("/history")(), "end_turn")
	contains(t, c.thread(), "file:///a.go", "package a")
}

func TestAQueuedPromptOutlivesTheOwnerButNotTheSession(t *testing.T) {
	w := newWorld(t)
	c, s := w.connect("{}").open(), w.other()
	running := c.send("/say a\n/wait")
	c.reads("a")
	queued := c.send("/say b")
	until(t, "the queue", func() bool { return len(w.info(s).Queue) == 1 })
	must(0, must(os.FindProcess(w.info(s).PID)).Kill())
	contains(t, running(), string(fault.OutcomeUnknown))
	want(t, queued(), "end_turn")

	must(0, s.End(t.Context(), ""))
	c.sees("the conversation was closed")
	contains(t, c.send("/say c")(), string(fault.Closed))
	if old := c.id; c.open().id == old {
		t.Fatal("a new thread joined the closed session")
	}
}

func TestSignInIsExplained(t *testing.T) {
	w := newWorld(t, "--auth", "required")
	_, err := w.connect("{}").NewSession(t.Context(), sdk.NewSessionRequest{Cwd: w.spec.Dir, McpServers: []sdk.McpServer{}})
	contains(t, err.Error(), "-32000", "login")
}

func TestBadInput(t *testing.T) {
	w := newWorld(t)
	serve := func(input string) (string, error) {
		var out strings.Builder
		err := editor.Serve(t.Context(), strings.NewReader(input), &out, editor.Config{Runtime: w.rt, Spec: w.spec, MaxFrame: 1000})
		return out.String(), err
	}
	for input, reply := range map[string]string{
		"hello\n": `"id":null,"error":{"code":-32700`,
		"\uFEFF" + `{"jsonrpc":"2.0","id":"a","method":"initialize","params":{"protocolVersion":2}}` + "\r\n": `"id":"a","result":{"protocolVersion":1`,
		`{"jsonrpc":"2.0","id":1,"method":"nope"}`:                                                            "-32601",
		`{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"here"}}`:                             "absolute",
		`{"jsonrpc":"2.0","id":1,"method":"session/prompt","params":{"prompt":7}}`:                            "-32602",
		`{"jsonrpc":"2.0","id":1,"method":"session/prompt","params":{"sessionId":"x"}}`:                       "-32002",
	} {
		contains(t, must(serve(input)), reply)
	}
	want(t, must(serve(`{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"x"}}`)), "")
	if _, err := serve(strings.Repeat("x", 2000)); !errors.Is(err, fault.TooLarge) {
		t.Fatal(err)
	}
}
