package guest_test

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/guest"
)

func expect(t *testing.T, refused bool, prompt parley.Prompt, err error) {
	t.Helper()
	if errors.Is(err, fault.Forbidden) != refused || !refused && err != nil {
		t.Errorf("%+v gave %v", prompt, err)
	}
}

func TestCommands(t *testing.T) {
	for text, refused := range map[string]bool{
		"/logout": true, " \n/extensions install /srv/x": true, "$extensions list": true, "/": true, "/ logout": true, "\ufeff/config\ufeffa/b": true,
		"/compact keep the plan": false, "/etc/hosts is wrong": false, "run /logout": false, "": false,
	} {
		for _, prompt := range []parley.Prompt{parley.Text(text), append(parley.Text("first"), event.Block{Resource: &event.Resource{URI: text}})} {
			expect(t, refused, prompt, guest.CheckCommands("claude-acp", prompt))
			expect(t, false, prompt, guest.CheckCommands(agent.Sim, prompt))
		}
	}
}

func TestFiles(t *testing.T) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	root, secret := filepath.Join(base, "root"), filepath.Join(base, "secret")
	if err := errors.Join(err, os.Mkdir(root, 0o700), os.Mkdir(filepath.Join(base, "other dir"), 0o700), os.WriteFile(secret, nil, 0o600),
		os.WriteFile(filepath.Join(root, "notes"), nil, 0o600), os.Symlink(filepath.Join(base, "other dir"), filepath.Join(root, "link"))); err != nil {
		t.Fatal(err)
	}
	roots := guest.Roots{root}
	for text, refused := range map[string]bool{
		"@" + secret: true, "see @../secret.": true, "see\u00a0@../secret\u00a0now": true, "。@../secret。": true, "@../secret#L1-2": true, `@"../other dir"`: true,
		`@"a @../secret"`: true, "@link": true, "@missing/../../secret": true, "@~/.ssh/id_rsa": true, "@" + strings.Repeat("./", 5000) + "../secret": true,
		"@notes": false, "@" + root: false, "import x from @/components/x": false, "me@../secret": false, "@ada @@ @": false, secret: false,
	} {
		for _, prompt := range []parley.Prompt{
			parley.Text(text),
			{{Type: event.BlockResource, Resource: &event.Resource{URI: "a", Text: &text}}},
			{{Type: event.BlockResource, Resource: &event.Resource{URI: "a", Blob: base64.StdEncoding.EncodeToString([]byte(text))}}},
		} {
			expect(t, refused, prompt, roots.CheckFiles(root, prompt))
		}
	}
	inside, err := parley.File(root)
	if err != nil {
		t.Fatal(err)
	}
	at := inside[0].URI
	for uri, refused := range map[string]bool{
		at + "/../secret": true, at + "/%2e%2e/missing": true, at + "/link/x": true, at + "/link/../secret": true, at + "/notes#/../../secret": true,
		"zed:///agent/file?path=" + secret: true, "file://host" + root: true, "file:notes": true, secret: true,
		at + "/notes#L1:2": false, at + "/new": false, "https://example.test/a": false,
	} {
		for _, kind := range []event.BlockType{event.BlockLink, event.BlockImage} {
			prompt := parley.Prompt{{Type: kind, URI: uri}}
			expect(t, refused, prompt, roots.CheckFiles(root, prompt))
		}
	}
}
