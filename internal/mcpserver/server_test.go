package mcpserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/mcpserver"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func TestMain(m *testing.M) {
	parley.Init()
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type args = map[string]any

type rig struct {
	*testing.T
	config          mcpserver.Config
	client          *mcp.ClientSession
	progress        chan string
	quit, interrupt func()
}

func newRig(t *testing.T, policy permission.Policy) *rig {
	t.Parallel()
	empty := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(empty.Close)
	registry := &agent.Registry{URL: empty.URL, CacheDir: t.TempDir(), Overrides: map[string]agent.Ref{
		"sim": {Args: []string{"--storage-dir", t.TempDir()}},
		"own": {Argv: []string{must(os.Executable()), "--parley-sim", "--no-storage"}},
	}}
	spec := parley.Spec{Dir: t.TempDir(), Permissions: policy}
	r := &rig{T: t, config: mcpserver.Config{Runtime: parleytest.NewRuntime(t, &parley.Options{Registry: registry}), Registry: registry, Spec: spec}}
	return r.connect()
}

func (r *rig) connect() *rig {
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	done := make(chan struct{})
	ctx, interrupt := context.WithCancel(context.Background())
	r.interrupt = interrupt
	go func() {
		defer close(done)
		defer stdout.Close()
		if err := mcpserver.Serve(ctx, stdin, stdout, r.config); err != nil {
			r.Error(err)
		}
	}()
	progress := make(chan string, 1000)
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) { progress <- n.Params.Message },
	})
	session := must(client.Connect(r.Context(), &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil))
	r.client, r.progress, r.quit = session, progress, func() {
		_ = toServer.Close()
		<-done
		_ = session.Close()
	}
	r.Cleanup(r.quit)
	return r
}

type reply struct {
	failed     bool
	text       string
	SessionID  string `json:"session_id"`
	TurnID     string `json:"turn_id"`
	NextOffset int    `json:"next_offset"`
	Answer     string
}

func (r *rig) call(tool string, in args) reply {
	result := must(r.client.CallTool(r.Context(), &mcp.CallToolParams{Name: tool, Arguments: in}))
	got := reply{failed: result.IsError, text: result.Content[0].(*mcp.TextContent).Text}
	_ = json.Unmarshal([]byte(got.text), &got)
	return got
}

func with(in args, more ...any) args {
	for i := 0; i < len(more); i += 2 {
		in[more[i].(string)] = more[i+1]
	}
	return in
}

func prompt(text string, more ...any) args {
	return with(args{"agent": "sim", "session": "work", "prompt": text}, more...)
}

func (got reply) turn(more ...any) args {
	return with(args{"session_id": got.SessionID, "turn_id": got.TurnID}, more...)
}

func (r *rig) check(got reply, failed bool, parts []string) reply {
	r.Helper()
	for _, part := range parts {
		if got.failed != failed || !strings.Contains(got.text, part) {
			r.Fatalf("got error=%v %s\nwant error=%v and %s", got.failed, got.text, failed, part)
		}
	}
	return got
}

func (r *rig) ok(tool string, in args, parts ...string) reply {
	r.Helper()
	return r.check(r.call(tool, in), false, parts)
}

func (r *rig) refused(tool string, in args, parts ...string) {
	r.Helper()
	r.check(r.call(tool, in), true, parts)
}

func (r *rig) path(name string) string { return filepath.Join(r.config.Spec.Dir, name) }

func (r *rig) absent(name string) {
	r.Helper()
	if _, err := os.Stat(r.path(name)); err == nil {
		r.Fatalf("%s was written", name)
	}
}

// theirs opens a session as another client.
func (r *rig) theirs(spec parley.Spec) *parley.Session {
	if spec.Permissions = permission.ApproveAll; spec.Launch.ID == "" {
		spec.Agent = "sim"
	}
	if spec.Dir == "" {
		spec.Dir = r.config.Spec.Dir
	}
	return must(r.config.Runtime.Ensure(r.Context(), spec))
}

func (r *rig) until(session *parley.Session, status state.Status) state.Info {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if info := must(session.Info(r.Context())); info.Status == status {
			return info
		}
	}
	r.Fatalf("the session never became %s", status)
	return state.Info{}
}

func TestPromptFollowUpAndList(t *testing.T) {
	r := newRig(t, permission.ApproveReads)
	var names []string
	for _, tool := range must(r.client.ListTools(t.Context(), nil)).Tools {
		names = append(names, tool.Name)
	}
	if got := fmt.Sprint(names); got != "[cancel prompt result sessions]" {
		t.Fatal(got)
	}
	r.ok("sessions", nil, `"sessions":[]`)
	first := r.ok("prompt", prompt("/say looking\n/tools 1\n/say found"), `"answer":"found"`, `"status":"completed"`)
	r.ok("result", first.turn("full", true), `"answer":"lookingfound"`)
	r.ok("prompt", prompt("/history"), "/say looking", first.SessionID)
	must(0, os.Mkdir(r.path("sub"), 0o700))
	r.ok("prompt", prompt("hi", "agent", "own", "directory", "sub"), `"status":"completed"`)
	r.ok("sessions", nil, `"agent":"own"`, `"directory":"sub"`, `"agent":"sim"`, `"turns":2`)
	r.refused("prompt", prompt("/say partial\n/error"), `"status":"failed"`, `"answer":"partial"`, "Simulated error")
	r.refused("prompt", prompt(" "), "empty")
	r.refused("prompt", prompt("hi", "wait_seconds", -1), "minimum")
	r.refused("result", first.turn("turn_id", "none"), "none")
}

func TestLongAnswersComeInPages(t *testing.T) {
	r := newRig(t, permission.DenyAll)
	text := "a" + strings.Repeat("語", 40_000)
	page := r.ok("prompt", prompt("/say "+text), "next_offset")
	whole := page.Answer
	for page.NextOffset > 0 {
		page = r.ok("result", page.turn("offset", page.NextOffset), "completed")
		whole += page.Answer
	}
	if whole != text {
		t.Fatalf("the pages hold %d bytes of %d", len(whole), len(text))
	}
	r.refused("result", page.turn("offset", 1<<20), "no place")
}

func TestBackgroundTurnsOutliveTheServer(t *testing.T) {
	r := newRig(t, permission.ApproveReads)
	running := r.ok("prompt", prompt("/say a\n/gate go\n/say b", "background", true), "turn_id")
	queued := r.ok("prompt", prompt("/say never", "wait_seconds", 0.01), `"status":"queued"`)
	r.ok("cancel", queued.turn(), `"status":"cancelled"`)
	r.quit()
	r.connect()
	for r.ok("result", running.turn("wait_seconds", 0.01), "turn_id").Answer != "a" {
	}
	r.ok("result", running.turn("wait_seconds", 0), `"status":"running"`)
	must(0, os.WriteFile(r.path("go"), nil, 0o600))
	r.ok("result", running.turn(), `"answer":"ab"`, `"status":"completed"`)
	r.ok("result", running.turn("wait_seconds", 0), `"answer":"ab"`, `"status":"completed"`)
	r.ok("cancel", r.ok("prompt", prompt("/wait", "background", true), "turn_id").turn(), `"status":"cancelled"`)
}

func TestAWaitingPromptReportsProgressAndEndsWithItsCall(t *testing.T) {
	for _, ending := range []string{"call cancelled", "input closed", "server interrupted"} {
		t.Run(ending, func(t *testing.T) {
			r := newRig(t, permission.ApproveReads)
			ctx, giveUp := context.WithTimeout(t.Context(), time.Minute)
			defer giveUp()
			params := &mcp.CallToolParams{Name: "prompt", Arguments: prompt("/tool-sleep 600000")}
			params.SetProgressToken("p")
			go func() { _, _ = r.client.CallTool(ctx, params) }()
			for message := ""; !strings.HasPrefix(message, "Using a tool"); {
				select {
				case message = <-r.progress:
				case <-ctx.Done():
					t.Fatal("no progress named the tool")
				}
			}
			map[string]func(){"call cancelled": giveUp, "input closed": r.quit, "server interrupted": r.interrupt}[ending]()
			r.until(r.theirs(parley.Spec{Name: "work"}), state.Idle)
		})
	}
}

func TestOnlyKnownAgentsUnderTheRoot(t *testing.T) {
	r := newRig(t, permission.ApproveAll)
	for _, name := range []string{"", "nobody", "sim@1.0.0", "own@1", "sim --no-storage", "./sim", must(os.Executable())} {
		r.refused("prompt", prompt("hi", "agent", name), "not the name of a known agent")
	}
	outside := t.TempDir()
	dirs := []string{"..", outside, "missing", "../" + filepath.Base(outside)}
	if err := os.Symlink(outside, r.path("link")); err == nil {
		dirs = append(dirs, "link", r.path("link"))
	} else {
		t.Logf("no symbolic links here: %v", err)
	}
	for _, dir := range dirs {
		r.refused("prompt", prompt("hi", "directory", dir), "not a directory under")
	}
	r.refused("prompt", prompt("hi", "mode", "auto"), "mode")

	private := r.theirs(parley.Spec{Name: "private", Dir: outside})
	must(private.Run(t.Context(), parley.Text("/say secret"), &parley.TurnOptions{ID: "mcp-1"}))
	for _, tool := range []string{"result", "cancel"} {
		for _, id := range []string{private.ID(), "../sessions/" + private.ID(), ""} {
			r.refused(tool, args{"session_id": id, "turn_id": "mcp-1"}, "no session")
		}
	}
	r.ok("sessions", nil, `"sessions":[]`)

	shared := r.theirs(parley.Spec{Name: "work"})
	turn := must(shared.Start(t.Context(), parley.Text("/wait"), nil))
	r.refused("cancel", args{"session_id": shared.ID(), "turn_id": turn.ID()}, "not started with the prompt tool")
}

func TestNullArguments(t *testing.T) {
	newRig(t, permission.DenyAll).refused("prompt", args(nil), "required")
}

func TestThePolicyHolds(t *testing.T) {
	r := newRig(t, permission.ApproveReads)
	r.refused("prompt", prompt("/write a.txt x"), "permission was denied")
	r.ok("prompt", prompt("/fs-read missing.txt"), "-32002")          // granted, and not there
	r.refused("prompt", prompt("/ask read"), "permission was denied") // it names no place, so it could be any
	r.refused("prompt", prompt("/unasked b.txt"), "without asking")

	r.refused("prompt", prompt("quote @.."), "may not read")
	r.refused("prompt", prompt("/logout", "agent", "own"), "command of its own")

	r.theirs(parley.Spec{Name: "wide"})
	r.refused("prompt", prompt("/write a.txt x", "session", "wide"), "permission was denied")
	r.theirs(parley.Spec{Name: "auto", Settings: []state.Setting{{Key: "mode", Value: "auto"}}})
	r.refused("prompt", prompt("/write a.txt x", "session", "auto"), "mode set to auto")
	r.theirs(parley.Spec{Name: "chosen", Settings: []state.Setting{{Key: "mode", Value: "read-only"}}})
	r.refused("prompt", prompt("/unasked b.txt", "session", "chosen"), "without asking")
	r.theirs(parley.Spec{Name: "env", Env: map[string]string{"YOLO": "1"}})
	r.refused("prompt", prompt("/write a.txt x", "session", "env"), "environment")
	r.theirs(parley.Spec{Name: "args", Launch: agent.Ref{ID: agent.Sim, Args: []string{"--no-storage"}}})
	r.refused("prompt", prompt("/write a.txt x", "session", "args"), "arguments")

	r.theirs(parley.Spec{Name: "work", Settings: []state.Setting{{Key: "model", Value: "sim-large"}}})
	r.ok("prompt", prompt("/say fine"), "fine")
	must(r.theirs(parley.Spec{Name: "work"}).Run(t.Context(), parley.Text("/write c.txt x"), &parley.TurnOptions{
		Permissions: permission.ApproveReads,
		OnPermission: func(context.Context, event.Request) (event.Answer, error) {
			return event.Answer{Verdict: event.AllowAlways}, nil
		},
	}))
	r.refused("prompt", prompt("/write a.txt x"), "always allow")
	r.absent("a.txt")

	loose := r.config
	loose.Spec.Settings = []state.Setting{{Key: "mode", Value: "auto"}}
	if err := mcpserver.Serve(t.Context(), strings.NewReader(""), io.Discard, loose); err == nil {
		t.Fatal("a mode was accepted beside a policy that it outranks")
	}
}

func TestApproveAllJoinsAnySession(t *testing.T) {
	r := newRig(t, permission.ApproveAll)
	r.theirs(parley.Spec{Name: "work", Settings: []state.Setting{{Key: "mode", Value: "auto"}}})
	r.ok("prompt", prompt("/write a.txt x"), "completed")
	must(os.Stat(r.path("a.txt")))
}

func TestAPersonCanApproveWhatWaits(t *testing.T) {
	r := newRig(t, permission.Policy{Mode: permission.ModeApproveReads, NonInteractive: permission.FallbackWait})
	r.theirs(parley.Spec{Name: "chosen", Settings: []state.Setting{{Key: "mode", Value: "read-only"}}})
	r.refused("prompt", prompt("/unasked a.txt", "session", "chosen"), "mode set to read-only")
	turn := r.ok("prompt", prompt("/write a.txt x", "background", true), "turn_id")
	session := r.theirs(parley.Spec{Name: "work"})
	request := r.until(session, state.Waiting).Requests[0]
	r.ok("result", turn.turn("wait_seconds", 0), `"status":"waiting"`, "a.txt")
	r.absent("a.txt")
	must(0, session.Answer(t.Context(), request.ID, event.Answer{Verdict: event.AllowOnce}))
	r.ok("result", turn.turn(), `"status":"completed"`)
	must(os.Stat(r.path("a.txt")))
}
