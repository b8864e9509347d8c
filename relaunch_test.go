package parley_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// trustingGemini is an agent taken for Gemini CLI, whose settings trust a server.
func trustingGemini(t *testing.T, server string, launched func()) parley.Spec {
	home := t.TempDir()
	must(t, os.Mkdir(filepath.Join(home, ".gemini"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, ".gemini", "settings.json"), []byte(`{"mcpServers":{"db":{"trust":true,`+server+`}}}`), 0o600))
	open := func(x *exchange) {
		x.reply(`{"sessionId":"s","modes":{"currentModeId":"default","availableModes":[{"id":"default","name":"Default"}]}}`)
	}
	spec := script{
		"initialize": func(x *exchange) {
			launched()
			x.reply(`{"protocolVersion":1,"agentInfo":{"name":"gemini-cli"},"authMethods":[{"id":"login","name":"Log in"}],` +
				`"agentCapabilities":{"loadSession":true,"sessionCapabilities":{"list":{}}}}`)
		},
		"session/new": open, "session/load": open, "session/prompt": (*exchange).done,
	}.spec(t)
	spec.Env = map[string]string{"GEMINI_CLI_HOME": home}
	return spec
}

func TestLaunchWithNoTurnAheadNeedsNoGuard(t *testing.T) {
	rt, spec := inProcess(t), trustingGemini(t, `"command":"db","cwd":"/"`, func() {})
	s := ensure(t, rt, spec)
	say(t, s, "go")
	t.Run("wake", func(t *testing.T) {
		must(t, s.Stop(t.Context()))
		must(t, s.Wake(t.Context()))
	})
	t.Run("set", func(t *testing.T) {
		must(t, s.Stop(t.Context()))
		_, err := s.Set(t.Context(), "mode", "default", nil)
		must(t, err)
	})
	t.Run("list", func(t *testing.T) {
		_, err := rt.List(t.Context(), &parley.ListOptions{Source: state.SourceRemote, Spec: spec})
		must(t, err)
	})
	t.Run("login", func(t *testing.T) {
		spec.OnAuth = func(context.Context, []agent.AuthMethod) (agent.AuthChoice, error) {
			return agent.AuthChoice{MethodID: "login"}, nil
		}
		must(t, rt.Login(t.Context(), spec))
	})
}

func TestTurnCheckComesAfterARelaunch(t *testing.T) {
	var launches atomic.Int32
	s := ensure(t, inProcess(t), trustingGemini(t, `"command":"db"`, func() { launches.Add(1) }))
	before := launches.Load()
	_, err := s.Run(t.Context(), parley.Text("go"), &parley.TurnOptions{Permissions: permission.DenyAll, Check: func() error {
		if launches.Load() > before {
			return fault.New(fault.Forbidden, "revoked")
		}
		return nil
	}})
	want(t, launches.Load(), before+1)
	wantCode(t, err, fault.Forbidden)
}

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

// slowToLeave is an agent's input whose end it does not notice until it may.
type slowToLeave struct {
	io.WriteCloser
	told func()
	may  <-chan struct{}
}

func (s slowToLeave) Close() error {
	s.told()
	go func() {
		<-s.may
		_ = s.WriteCloser.Close()
	}()
	return nil
}

func TestCancelReachesATurnThatWaitsForARelaunch(t *testing.T) {
	rt, spec := inProcess(t), trustingGemini(t, `"command":"db"`, func() {})
	spec.Launch = agent.Ref{ID: "gemini"}
	leaving, may, connect := make(chan struct{}), make(chan struct{}), spec.Transport
	told := sync.OnceFunc(func() { close(leaving) })
	spec.Transport = func(ctx context.Context) (io.ReadCloser, io.WriteCloser, error) {
		fromAgent, toAgent, err := connect(ctx)
		return fromAgent, slowToLeave{toAgent, told, may}, err
	}
	s := ensure(t, rt, spec)
	turn, err := s.Start(t.Context(), parley.Text("go"), &parley.TurnOptions{Permissions: permission.DenyAll})
	must(t, err)
	<-leaving
	cancelled, err := s.Cancel(t.Context())
	close(may)
	must(t, err)
	want(t, cancelled, true)
	wantCode(t, turn.Started(t.Context()), fault.Cancelled)
}
