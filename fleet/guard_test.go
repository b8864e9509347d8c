package fleet_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/fleet"
	"github.com/parley-acp/parley/internal/fleet/rpc"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// guarded is one worker with the default ceiling, a remote client and a local one.
type guarded struct {
	*rig
	h             *host
	remote, local *parley.Runtime
	outside       string
}

func newGuarded(t *testing.T) *guarded {
	t.Parallel()
	g := &guarded{rig: newRig(t, nil)}
	g.h, g.outside = g.host("a"), g.root()+"-sibling"
	ok(t, os.Mkdir(g.outside, 0o700))
	g.serve(g.h.options(g.url))
	g.remote, g.local = g.client(fleet.Options{Host: "a"}), parleytest.NewRuntime(t, g.h.local())
	return g
}

func TestOnlyAllowedAgentsUnderTheRoots(t *testing.T) {
	g := newGuarded(t)
	ok(t, os.Symlink(g.outside, filepath.Join(g.root(), "link")))
	for name, change := range map[string]func(*parley.Spec){
		"another agent": func(s *parley.Spec) { s.Agent = "claude" },
		"a version":     func(s *parley.Spec) { s.Agent = "sim@1.0.0" },
		"arguments":     func(s *parley.Spec) { s.Agent, s.Launch = "", agent.Ref{ID: "sim", Args: []string{"--legacy"}} },
		"environment":   func(s *parley.Spec) { s.Env = map[string]string{"A": "b"} },
		"a sibling":     func(s *parley.Spec) { s.Dir = g.outside },
		"dots":          func(s *parley.Spec) { s.Dir = g.root() + "/../root-sibling" },
		"a link":        func(s *parley.Spec) { s.Dir = filepath.Join(g.root(), "link") },
		"past a link":   func(s *parley.Spec) { s.Dir = filepath.Join(g.root(), "link", "missing") },
		"a mode":        func(s *parley.Spec) { s.Settings = []state.Setting{{Key: "mode", Value: "auto"}} },
		"an option":     func(s *parley.Spec) { s.Settings = []state.Setting{{Key: "fast", Value: "true"}} },
		"a mode's alias": func(s *parley.Spec) {
			s.Settings = []state.Setting{{Key: "mode", Value: "plan", Aliases: []string{"auto"}}}
		},
		"allowed tools": func(s *parley.Spec) { s.AllowedTools = []string{"Bash"} },
	} {
		spec := g.spec(name)
		change(&spec)
		_, err := g.remote.Ensure(g.ctx, spec)
		fails(t, err, fault.Forbidden)
		_, err = g.remote.Import(g.ctx, spec, parley.Imported{})
		fails(t, err, fault.Forbidden)
		_, err = g.remote.OneShot(g.ctx, spec, parley.Text("hello"), nil)
		fails(t, err, fault.Forbidden)
	}
	page, err := g.local.List(g.ctx, nil)
	ok(t, err)
	equal(t, len(page.Sessions), 0)

	// A directory that becomes a link later.
	spec := g.spec("")
	spec.Dir = filepath.Join(g.root(), "moved")
	ok(t, os.Mkdir(spec.Dir, 0o700))
	s := g.ensure(g.remote, spec)
	ok(t, s.Stop(g.ctx))
	ok(t, os.Remove(spec.Dir))
	ok(t, os.Symlink(g.outside, spec.Dir))
	_, err = s.Start(g.ctx, parley.Text("hello"), nil)
	fails(t, err, fault.Forbidden)
}

// TestTheWorkerChecksForItself sends what Parley's own client would refuse to.
func TestTheWorkerChecksForItself(t *testing.T) {
	g := newGuarded(t)
	caller := &rpc.Caller{Conn: g.connect(), Subject: "parley.call.a", Patience: time.Minute}
	id := g.ensure(g.remote, g.spec("")).ID()
	open := func(want string) string {
		return fmt.Sprintf(`{"method":"open","open":{"verb":"start","want":{"cwd":%q,%s}}}`, g.root(), want)
	}
	for body, want := range map[string]fault.Code{
		open(`"agent":{"argv":["true"]}`):                                                 fault.Forbidden,
		open(`"agent":{"id":"sim","env":{"A":"b"}}`):                                      fault.Forbidden,
		open(`"agent":{"id":"sim","type":"claude-acp"}`):                                  fault.Forbidden,
		open(`"agent":{"id":"sim"},"env":{"A":"b"}`):                                      fault.Forbidden,
		open(`"agent":{"id":"sim"},"mcpServers":[{"name":"m","command":"true"}]`):         fault.Forbidden,
		open(`"agent":{"id":"sim"},"settings":[{"key":"mode","value":"auto"}]`):           fault.Forbidden,
		`{"method":"call","session":"` + id + `","call":{"op":"login"}}`:                  fault.Unsupported,
		`{"method":"call","session":"` + id + `","call":{"op":"submit"}}`:                 fault.Invalid,
		`{"method":"call","session":"` + id + `"}`:                                        fault.Invalid,
		`{"method":"read","session":"../` + id + `","size":10}`:                           fault.NoSession,
		`{"method":"read","session":"` + id + `","from":-9223372036854775808,"size":-10}`: "",
		`{"method":"delete","session":".."}`:                                              fault.NoSession,
		`{"method":"open"}`:                                                               fault.Invalid,
		`not JSON`:                                                                        fault.Protocol,
	} {
		result, err := caller.Call(g.ctx, rpc.Once, []byte(body))
		ok(t, err)
		var answer struct {
			Error fault.Error `json:"error"`
		}
		if ok(t, json.Unmarshal(result, &answer)); answer.Error.Code != want {
			t.Errorf("%s gave %s", body, result)
		}
	}

	const trace = `"trace":{"traceparent":"passed-on","systemPrompt":"smuggled"}`
	for _, body := range []string{
		fmt.Sprintf(`{"method":"open","open":{"verb":"start",%s,"want":{"cwd":%q,"name":"traced","agent":{"id":"sim"}}}}`, trace, g.root()),
		`{"method":"call","session":"` + id + `","call":{"op":"submit","id":"t","prompt":[{"type":"text","text":"hi"}],"terms":{"nonce":"n",` + trace + `}}}`,
	} {
		_, err := caller.Call(g.ctx, rpc.Once, []byte(body))
		ok(t, err)
	}
	for _, name := range []string{"", "traced"} {
		s := g.ensure(g.remote, g.spec(name))
		g.say(s, "/say after it")
		if history := g.truth(g.h, s.ID()); !strings.Contains(history, "passed-on") || strings.Contains(history, "smuggled") {
			t.Errorf("the agent was sent %s", history)
		}
	}
}

func TestAnAgentsOwnCommandsNeedTheHighestCeiling(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	for _, ceiling := range []permission.Mode{permission.ModeApproveReads, permission.ModeApproveAll} {
		options, spec := r.host(string(ceiling)).options(r.url), r.spec("")
		options.Local.Registry.Overrides["own"] = agent.Ref{Argv: []string{os.Args[0], "--parley-sim", "--no-storage"}}
		options.Ceiling, options.Agents, spec.Agent = ceiling, []string{"own"}, "own"
		r.serve(options)
		_, err := r.ensure(r.client(fleet.Options{Host: options.Name}), spec).Run(r.ctx, parley.Text("/say hello"), nil)
		if ceiling == permission.ModeApproveAll {
			ok(t, err)
		} else {
			fails(t, err, fault.Forbidden)
		}
	}
}

func TestARootCannotHoldTheStore(t *testing.T) {
	t.Parallel()
	h := &host{name: "a", dir: t.TempDir()}
	options := h.options("nats://127.0.0.1:1")
	options.Roots = []string{h.dir}
	_, err := fleet.StartWorker(t.Context(), options)
	fails(t, err, fault.Invalid)
}

func TestOtherSessionsStayOnTheHost(t *testing.T) {
	g := newGuarded(t)
	elsewhere, withEnv, withArgs := g.spec("elsewhere"), g.spec("env"), g.spec("args")
	elsewhere.Dir, withEnv.Env = g.outside, map[string]string{"STAGE": "production"}
	withArgs.Agent, withArgs.Launch = "", agent.Ref{ID: agent.Sim, Args: []string{"--legacy"}}
	withAgentEnv := g.spec("agent's env")
	withAgentEnv.Agent, withAgentEnv.Launch = "", g.h.local().Registry.Overrides["sim"]
	withAgentEnv.Launch.ID, withAgentEnv.Launch.Env = agent.Sim, withEnv.Env
	var conversation, private string
	for _, spec := range []parley.Spec{withEnv, withAgentEnv, withArgs, elsewhere} {
		s := g.ensure(g.local, spec)
		g.say(s, "/say private")
		info, err := s.Info(g.ctx)
		ok(t, err)
		conversation, private = info.AgentSessionID, s.ID()
		for _, id := range []string{s.ID(), conversation} {
			_, err = g.remote.Get(g.ctx, id, parley.Spec{})
			fails(t, err, fault.Forbidden)
			_, err = g.remote.Fork(g.ctx, id, parley.Spec{Permissions: permission.DenyAll})
			fails(t, err, fault.Forbidden)
		}
		fails(t, g.remote.Delete(g.ctx, s.ID()), fault.Forbidden)
	}
	_, err := g.remote.Replace(g.ctx, g.spec("env"))
	fails(t, err, fault.Forbidden)

	public := g.ensure(g.local, g.spec("public"))
	g.say(public, "/say public")
	g.mirrored(g.h, public.ID())
	for _, name := range []string{"a", fleet.Any} {
		page, err := g.client(fleet.Options{Host: name}).List(g.ctx, nil)
		ok(t, err)
		equal(t, len(page.Sessions), 1)
	}
	for _, name := range []string{"PARLEY_JOURNALS", "KV_parley_sessions"} {
		stream, err := g.jetStream().Stream(g.ctx, name)
		ok(t, err)
		equal(t, stream.CachedInfo().State.NumSubjects, 1)
	}

	// Conversations that only the agent has a record of.
	ok(t, g.local.Delete(g.ctx, private))
	_, err = g.remote.Load(g.ctx, conversation, g.spec(""))
	fails(t, err, fault.Forbidden)
	page, err := g.remote.List(g.ctx, &parley.ListOptions{Source: state.SourceRemote, Spec: g.spec("")})
	ok(t, err)
	for _, info := range page.Sessions {
		equal(t, info.Dir, g.root())
	}
	info, err := public.Info(g.ctx)
	ok(t, err)
	ok(t, g.local.Delete(g.ctx, public.ID()))
	_, err = g.remote.Load(g.ctx, info.AgentSessionID, g.spec(""))
	ok(t, err)
}

func TestCeiling(t *testing.T) {
	g := newGuarded(t)
	spec := g.spec("")
	spec.Permissions = permission.Policy{Mode: permission.ModeApproveAll, AutoApprove: []string{"*"}, Ceiling: permission.ModeApproveAll}
	s := g.ensure(g.remote, spec)
	ok(t, os.WriteFile(filepath.Join(g.root(), "notes"), []byte("inside"), 0o600))
	equal(t, g.say(s, "/fs-read notes"), "inside")
	for _, script := range []string{"/write made text", "/run touch made", "/ask read"} {
		_, err := s.Run(g.ctx, parley.Text(script), nil)
		fails(t, err, fault.PermissionDenied)
	}
	inside, err := parley.File(g.root())
	ok(t, err)
	_, err = s.Run(g.ctx, inside, nil)
	ok(t, err)
	for _, uri := range []string{"file://" + filepath.ToSlash(g.outside), inside[0].URI + "/%2e%2e/root-sibling", g.outside} {
		_, err = s.Start(g.ctx, parley.Prompt{{Type: event.BlockLink, Name: "file", URI: uri}}, nil)
		fails(t, err, fault.Forbidden)
	}
	_, err = s.Start(g.ctx, parley.Text("quote @"+g.outside), nil)
	fails(t, err, fault.Forbidden)
	_, err = s.Set(g.ctx, "mode", "auto", nil)
	fails(t, err, fault.Forbidden)
	_, err = s.Set(g.ctx, "mode", "ask", nil)
	ok(t, err)
	_, err = s.Set(g.ctx, "model", "sim-large", nil)
	ok(t, err)

	local := g.ensure(g.local, g.spec(""))
	waiting := g.start(local, "/wait")
	ok(t, waiting.Started(g.ctx))
	fails(t, s.Steer(g.ctx, parley.Text("write it")), fault.Forbidden)
	_, err = s.Cancel(g.ctx)
	ok(t, err)
	own := g.start(s, "/wait")
	ok(t, own.Started(g.ctx))
	fails(t, s.Steer(g.ctx, parley.Text("quote @"+g.outside)), fault.Forbidden)
	ok(t, s.Steer(g.ctx, parley.Text("mine")))
	equal(t, g.finish(own), "steered: mine")

	for _, script := range []string{"/write made text", "/elicit", "/ask read"} {
		turn, err := local.Start(g.ctx, parley.Text(script), &parley.TurnOptions{Permissions: permission.Policy{NonInteractive: permission.FallbackWait}})
		ok(t, err)
		for ev, err := range turn.Events(g.ctx) {
			ok(t, err)
			if asked, is := ev.(event.PermissionRequested); is {
				fails(t, s.Answer(g.ctx, asked.Request.ID, event.Answer{Verdict: event.AllowOnce}), fault.Forbidden)
				ok(t, s.Answer(g.ctx, asked.Request.ID, event.Answer{Verdict: event.Deny}))
			}
		}
	}

	_, err = local.Set(g.ctx, "mode", "auto", nil)
	ok(t, err)
	_, err = s.Run(g.ctx, parley.Text("/write made text"), nil)
	fails(t, err, fault.Forbidden)
	if _, err := os.Stat(filepath.Join(g.root(), "made")); err == nil {
		t.Error("a remote client got a file written")
	}
}

func TestSecretsStayOnTheHost(t *testing.T) {
	const key, plain, ambient, credential = "key-0123456789", "plain-0123456789", "ambient-0123456789", "credential-0123456789"
	const slashed = "/like+a/path-0123456789"
	t.Setenv("AMBIENT_TOKEN", ambient)
	t.Setenv("AMBIENT_BASE64", slashed)
	r := newRig(t, nil)
	conn := r.connect()
	traffic, err := conn.SubscribeSync(">")
	ok(t, err)
	ok(t, conn.Flush())

	h := r.host("a")
	options := h.options(r.url)
	sim := options.Local.Registry.Overrides["sim"]
	sim.Env, sim.Args = map[string]string{"API_KEY": key, "REGION": plain}, append(sim.Args, "--auth", "required")
	options.Local.Registry.Overrides["sim"], options.Local.Credentials = sim, map[string]string{"sim-login": credential}
	r.serve(options)
	s := r.ensure(r.client(fleet.Options{}), r.spec(""))
	equal(t, r.say(s, "/env API_KEY\n/env AMBIENT_TOKEN"), strings.Repeat("*", len(key+ambient)))
	ok(t, s.Stop(r.ctx))
	log, err := os.OpenFile(filepath.Join(h.home(), "sessions", s.ID(), "log"), os.O_WRONLY|os.O_APPEND, 0)
	ok(t, err)
	fmt.Fprintln(log, "stderr had", key, plain, ambient, credential, slashed)
	ok(t, log.Close())
	logs, err := s.Logs(r.ctx)
	if ok(t, err); !strings.Contains(logs, "stderr had") {
		t.Errorf("the log is %q", logs)
	}
	_, err = s.Snapshot(r.ctx)
	ok(t, err)
	equal(t, r.hostOf(s), "a")
	r.mirrored(h, s.ID())

	ok(t, conn.Flush())
	pending, _, err := traffic.Pending()
	if ok(t, err); pending == 0 {
		t.Fatal("saw no traffic")
	}
	for range pending {
		message, err := traffic.NextMsg(time.Minute)
		ok(t, err)
		for _, secret := range []string{key, plain, ambient, credential, slashed} {
			if bytes.Contains(message.Data, []byte(secret)) {
				t.Errorf("%s carried %s", message.Subject, secret)
			}
		}
	}
}

func TestNamesCannotAlterASubject(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	for _, name := range []string{"a.b", "*", ">", "a b", "a\r\nPUB x 0", "é", strings.Repeat("n", 64)} {
		_, err := fleet.Connect(fleet.Options{Server: fleet.Server{URL: r.url}, Host: name})
		fails(t, err, fault.Invalid)
		_, err = fleet.StartWorker(r.ctx, (&host{name: name, dir: r.dir}).options(r.url))
		fails(t, err, fault.Invalid)
	}
	r.serve(r.host("a").options(r.url))
	rt := r.client(fleet.Options{})
	s := r.ensure(rt, r.spec("*.> a\r\n"))
	equal(t, r.ensure(rt, r.spec("*.> a\r\n")).ID(), s.ID())
	for _, id := range []string{"*", ">", "a.*"} {
		_, err := rt.Get(r.ctx, id, parley.Spec{})
		fails(t, err, fault.NoSession)
		fails(t, rt.Delete(r.ctx, id), fault.NoSession)
	}
}
