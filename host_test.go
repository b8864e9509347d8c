package parley_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
	"github.com/parley-acp/parley/workspace"
)

func inProcess(t *testing.T) *parley.Runtime {
	t.Parallel()
	return parleytest.NewRuntime(t, &parley.Options{InProcess: true})
}

type memoryFiles struct{ sync.Map }

func (f *memoryFiles) ReadFile(_ context.Context, path string, _, _ int) (string, error) {
	if content, ok := f.Load(path); ok {
		return content.(string), nil
	}
	panic("a host's bug")
}

func (f *memoryFiles) WriteFile(_ context.Context, path, content string) error {
	f.Store(path, content)
	return nil
}

type loudTerminals struct{ workspace.Terminals }

func (l loudTerminals) Start(ctx context.Context, command workspace.Command) (workspace.Terminal, error) {
	command.Command += " loudly"
	return l.Terminals.Start(ctx, command)
}

func TestHostServesFilesAndTerminals(t *testing.T) {
	rt, spec := inProcess(t), parleytest.Spec(t)
	spec.Files, spec.Terminals = new(memoryFiles), loudTerminals{workspace.LocalTerminals(spec.Dir)}
	s := ensure(t, rt, spec)
	want(t, strings.TrimSpace(say(t, s, "/fs-write buffer.txt unsaved\n/fs-read buffer.txt\n/terminal echo said")), "okunsavedsaid loudly")
	if left, _ := os.ReadDir(spec.Dir); len(left) > 0 {
		t.Errorf("the disk has %v", left)
	}
	if got := say(t, s, "/fs-read other.txt"); !strings.Contains(got, "panicked") {
		t.Errorf("after a handler's panic the agent heard %q", got)
	}

	spec = parleytest.Spec(t)
	spec.NoFiles, spec.NoTerminals = true, true
	if got := say(t, ensure(t, rt, spec), "/fs-read a\n/terminal true"); strings.Count(got, "-32601") != 2 {
		t.Errorf("with neither served the agent heard %q", got)
	}
}

func TestNoPolicyDeniesInProcess(t *testing.T) {
	rt, spec := inProcess(t), parleytest.Spec(t)
	spec.Permissions = permission.Policy{}
	_, err := ensure(t, rt, spec).Run(t.Context(), parley.Text("/ask read"), nil)
	wantCode(t, err, fault.PermissionDenied)
}

func TestHooksAndResolver(t *testing.T) {
	rt, spec := inProcess(t), parleytest.Spec(t)
	calls, refuse := make(chan string, 16), errors.New("not now")
	spec.Hooks = agent.Hooks{
		BeforeSpawn: func(context.Context, agent.Command) error { calls <- "before"; return nil },
		Spawned:     func(pid int) { calls <- fmt.Sprint("spawned ", pid) },
		Exited:      func(pid int, exit fault.Exit) { calls <- fmt.Sprint("exited ", pid, " ", exit.Code) },
		SpawnFailed: func(error) { calls <- "failed" },
	}
	spec.ResolveMCP = func(context.Context) ([]agent.MCPServer, error) {
		return []agent.MCPServer{{Name: "resolved", Command: "/bin/tool"}}, nil
	}
	s := ensure(t, rt, spec)
	if got := say(t, s, "/state"); !strings.Contains(got, `["resolved"]`) {
		t.Errorf("the agent has %s", got)
	}
	result, _ := s.Run(t.Context(), parley.Text("/pid\n/crash 3"), nil)
	want(t, <-calls+", "+<-calls+", "+<-calls, fmt.Sprintf("before, spawned %s, exited %[1]s 3", result.Text))
	if snapshot, _ := s.Snapshot(t.Context()); snapshot.MCPServers != nil {
		t.Errorf("resolved servers were stored: %+v", snapshot.MCPServers)
	}

	spec.Launch = agent.Ref{Argv: []string{"no-such-agent"}}
	_, err := rt.Start(t.Context(), spec)
	wantCode(t, err, fault.AgentMissing)
	want(t, <-calls+", "+<-calls, "before, failed")
	spec.Hooks.BeforeSpawn = func(context.Context, agent.Command) error { return refuse }
	if _, err = rt.Start(t.Context(), spec); !errors.Is(err, refuse) {
		t.Errorf("a refused launch gave %v", err)
	}
}

func TestCustomTransport(t *testing.T) {
	s := ensure(t, inProcess(t), parley.Spec{Transport: parleytest.Transport, Dir: t.TempDir()})
	want(t, say(t, s, "/pid"), fmt.Sprint(os.Getpid()))
	_, err := s.Run(t.Context(), parley.Text("/crash"), nil)
	wantCode(t, err, fault.AgentExited)
}

func TestTurnCheckRunsJustBeforeDispatch(t *testing.T) {
	s := ensure(t, inProcess(t), parleytest.Spec(t))
	active := start(t, s, "/wait")
	var revoked sync.Map
	turn, err := s.Start(t.Context(), parley.Text("/say no"), &parley.TurnOptions{Check: func() error {
		if _, yes := revoked.Load(0); yes {
			return fault.New(fault.Forbidden, "revoked")
		}
		return nil
	}})
	must(t, err)
	revoked.Store(0, true)
	_, err = active.Cancel(t.Context())
	must(t, err)
	wantCode(t, turn.Started(t.Context()), fault.Forbidden)
}

func TestSignIn(t *testing.T) {
	rt, spec := inProcess(t), parleytest.Spec(t, "--auth", "required")
	_, err := rt.Start(t.Context(), spec)
	if wantCode(t, err, fault.Auth); !strings.Contains(err.Error(), "sim-login") {
		t.Errorf("%v does not name the methods", err)
	}

	spec.OnAuth = func(context.Context, []agent.AuthMethod) (agent.AuthChoice, error) {
		return agent.AuthChoice{MethodID: "sim-login", Env: map[string]string{"GIVEN": "yes"}}, nil
	}
	s := ensure(t, rt, spec)
	must(t, s.Stop(t.Context()))
	if got := say(t, s, "/env GIVEN\n/state"); !strings.HasPrefix(got, "yes") || !strings.Contains(got, `"authMethod":"sim-login"`) {
		t.Errorf("the agent has %s", got)
	}

	spec.OnAuth = func(ctx context.Context, methods []agent.AuthMethod) (agent.AuthChoice, error) {
		method := methods[slices.IndexFunc(methods, func(m agent.AuthMethod) bool { return m.Type == agent.AuthInTerminal })]
		return agent.AuthChoice{MethodID: method.ID}, exec.CommandContext(ctx, method.Terminal.Argv[0], method.Terminal.Argv[1:]...).Run()
	}
	must(t, rt.Login(t.Context(), spec))
	spec.OnAuth = nil
	_, err = rt.Start(t.Context(), spec)
	must(t, err)
}

func TestCredentialsBelongToTheOwner(t *testing.T) {
	t.Parallel()
	home, spec := t.TempDir(), parleytest.Spec(t, "--auth", "optional")
	client := func(options parley.Options) *parley.Runtime {
		options.Home = home
		return parleytest.NewRuntime(t, &options)
	}
	_, err := client(parley.Options{RequireCredential: true}).Ensure(t.Context(), spec)
	wantCode(t, err, fault.Auth)

	ensure(t, client(parley.Options{Credentials: map[string]string{"SIM_LOGIN": "first", "another-agent": "x"}}), spec)
	joiner := ensure(t, client(parley.Options{Credentials: map[string]string{"sim-login": "second"}}), spec)
	want(t, say(t, joiner, "/env SIM_LOGIN\n/env ANOTHER_AGENT"), "first")
	must(t, joiner.Stop(t.Context()))
	want(t, say(t, joiner, "/env SIM_LOGIN"), "second")
}

type mapStore struct {
	mu        sync.Mutex
	snapshots map[string]state.Snapshot
}

func (m *mapStore) Save(_ context.Context, snapshot state.Snapshot) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.snapshots[snapshot.ID] = snapshot
	return nil
}

func (m *mapStore) Load(_ context.Context, id string) (state.Snapshot, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot, found := m.snapshots[id]
	return snapshot, found, nil
}

func (m *mapStore) List(context.Context) ([]state.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.snapshots)), nil
}

func (m *mapStore) Delete(_ context.Context, id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.snapshots, id)
	return nil
}

func TestCustomStore(t *testing.T) {
	t.Parallel()
	store := &mapStore{snapshots: map[string]state.Snapshot{}}
	options, spec := &parley.Options{Home: t.TempDir(), Store: store}, parleytest.Spec(t)
	spec.Settings = []state.Setting{{Key: event.KeyModel, Value: "sim-large"}}
	first := parleytest.NewRuntime(t, options)
	s := ensure(t, first, spec)
	say(t, s, "/say kept")
	must(t, first.Close())
	if _, err := os.Stat(options.Home + "/sessions"); err == nil {
		t.Error("the home has sessions")
	}

	second := parleytest.NewRuntime(t, options)
	loaded, err := second.Load(t.Context(), s.ID(), parley.Spec{})
	must(t, err)
	view, err := loaded.State(t.Context())
	must(t, err)
	want(t, view.Thread.List()[1].Text+" "+view.Metadata().Model, "kept sim-large")
	want(t, ensure(t, second, spec).ID(), s.ID())
	must(t, loaded.Close())

	// Another program adds a snapshot, which only a refresh can notice.
	for change, err := range second.WatchSessions(t.Context()) {
		if must(t, err); change.Info.ID == "added" {
			break
		}
		must(t, store.Save(t.Context(), state.Snapshot{ID: "added"}))
		second.Refresh()
	}
	must(t, second.Delete(t.Context(), s.ID()))
	want(t, len(store.snapshots), 1)
}

func TestNoStorageWritesNothing(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	rt := parleytest.NewRuntime(t, &parley.Options{Home: home, NoStorage: true})
	s := ensure(t, rt, parleytest.Spec(t))
	say(t, s, "hello")
	must(t, s.Close())
	_, err := rt.Resume(t.Context(), s.ID(), parley.Spec{})
	wantCode(t, err, fault.Load)
	if left, _ := os.ReadDir(home); len(left) > 0 {
		t.Errorf("the home has %v", left)
	}
}
