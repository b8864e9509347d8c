package parley_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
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
