package cli_test

import (
	"bytes"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
)

// A long answer is printed without the library's result, and must not differ from it.
func TestLongAnswerIsTheLibrarysResult(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	rt := parleytest.NewRuntime(t, &parley.Options{Home: home})
	session, err := rt.Ensure(t.Context(), parley.Spec{Agent: "sim", Dir: home, Permissions: permission.DenyAll})
	if err != nil {
		t.Fatal(err)
	}
	script := "/image\n/say \"é\\\t\n/flood 300 4000\n/image\n/image\n/say before\n/tools 1\n/think hmm\n/say after"
	result, err := session.Run(t.Context(), parley.Text(script), nil)
	if err != nil || result.FinalAnswer != "after" {
		t.Fatal(result.FinalAnswer, err)
	}
	printed := func(format string) []byte {
		cmd := exec.Command("parley", "sim", "--format", format, "wait", result.TurnID)
		cmd.Dir, cmd.Env = home, append(os.Environ(), "PARLEY_HOME="+home, "PARLEY_REGISTRY_URL=http://127.0.0.1:1/", "GORACE=atexit_sleep_ms=0")
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	if got := string(printed("quiet")); got != result.Text+"\n" {
		t.Errorf("quiet printed %d bytes for an answer of %d", len(got), len(result.Text))
	}
	events := bytes.TrimSuffix(printed("events"), []byte("\n"))
	encoded, _ := codec.Marshal(result)
	var got, want any
	if err := codec.Unmarshal(events[bytes.LastIndexByte(events, '\n')+1:], &got); err != nil {
		t.Fatal(err)
	}
	if err := codec.Unmarshal([]byte(strings.Replace(string(encoded), "{", `{"type":"result",`, 1)), &want); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: got %.20v\nwant %.20v", err, got, want)
	}
}
