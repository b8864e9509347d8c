//go:build interop

package interop

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/internal/fakemodel/agentenv"
	"github.com/parley-acp/parley/permission"
)

func signInStory() story {
	return story{"sign-in", []scenario{
		always("An ambient key never triggers a sign-in", (*trial).ambientKey),
		always("Missing credentials ask for a sign-in", (*trial).signedOut),
		{"A configured API key signs in", (*trial).configuredKey},
	}}
}

func (c *trial) signIns(t *testing.T, s *parley.Session) int {
	return c.sent(t, s, "authenticate") + c.sent(t, s, "auth/login")
}

func (c *trial) ambientKey(t *testing.T) {
	// The command line's environment becomes the owner's.
	for _, name := range []string{"OPENAI_API_KEY", "CODEX_API_KEY", "API_KEY"} {
		c.Vars[name] = agentenv.Key
		defer delete(c.Vars, name)
	}
	c.cli(t, 0, c.Name, "--protocol", strconv.Itoa(c.protocol), fakemodel.Say("Signed in already."))
	s := must(c.rt.Find(t.Context(), parley.Spec{Agent: c.Name, Dir: c.Work}))(t)
	if c.signIns(t, s) != 0 || c.model.Last().APIKey != agentenv.Key {
		t.Errorf("%d sign-ins, and the model got key %q", c.signIns(t, s), c.model.Last().APIKey)
	}
	succeed(t, s.Stop(t.Context()))
}

func (c *trial) signedOut(t *testing.T) {
	succeed(t, c.SignOut())
	s, err := c.rt.Start(t.Context(), c.spec())
	if err == nil {
		// OpenCode sends an empty key, and leaves it to the provider to object.
		_, err = c.try(t, s, permission.DenyAll, fakemodel.Say("Let in."))
		succeed(t, s.Stop(t.Context()))
	}
	if wantCode(t, err, fault.Auth); !strings.Contains(err.Error(), "parley "+c.ID+" login") {
		t.Errorf("the error has no remedy: %v", err)
	}
}

func (c *trial) configuredKey(t *testing.T) bool {
	const key = "configured-dummy-key"
	succeed(t, c.SignOut())
	if c.Name == "gemini" { // which counts as a sign-in by itself
		c.Vars["GOOGLE_GEMINI_BASE_URL"] = c.Vars["HTTP_PROXY"]
	}
	credentials := map[string]string{}
	for name, method := range map[string]string{"claude": "anthropic-api-key", "codex": "api-key", "gemini": "gemini-api-key"} {
		if credentials[method] = "another-providers-key"; name == c.Name {
			credentials[method] = key
		}
	}
	rt := c.runtime(t, parley.Options{Credentials: credentials, RequireCredential: true})
	s, err := rt.Start(t.Context(), c.spec())
	if errors.Is(err, fault.Auth) {
		return false
	}
	succeed(t, err)
	want := 1
	if c.Name == "claude" { // it has no such method, and reads the key at launch
		want = 0
	}
	if c.say(t, s, "Signed in."); c.signIns(t, s) != want || c.model.Last().APIKey != key {
		t.Errorf("%d sign-ins, and the model got key %q", c.signIns(t, s), c.model.Last().APIKey)
	}
	succeed(t, s.Stop(t.Context()))
	succeed(t, filepath.WalkDir(c.store(), func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), key) {
			t.Errorf("the key is stored in %s", path)
		}
		return err
	}))
	return true
}

func TestCodexDeviceCodeSignInIsNotOffered(t *testing.T) {
	c := newTrialWith(t, agentenv.Codex(), nil)
	if !slices.ContainsFunc(eventsOf[event.Frame](t, c.session(t), ""), func(frame event.Frame) bool {
		return strings.Contains(string(frame.Message), `"chat-gpt-device-code"`)
	}) {
		t.Fatal("the agent itself does not offer it")
	}
	methods := c.info(t, c.session(t)).Capabilities.AuthMethods
	if len(methods) != 1 || methods[0].ID != "api-key" {
		t.Errorf("the methods are %+v", methods)
	}
}
