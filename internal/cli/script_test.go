package cli_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/internal/cli"
	"github.com/parley-acp/parley/parleytest"
)

func TestMain(m *testing.M) {
	parley.Init()
	testscript.Main(m, map[string]func(){"parley": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

func TestScripts(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"version":"1.0.0","agents":[]}`)
	}))
	t.Cleanup(registry.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			store := filepath.Join(home, ".parley")
			binary, err := exec.LookPath("parley")
			env.Vars = append(env.Vars, "HOME="+home, "USERPROFILE="+home, "PARLEY_HOME="+store, "PARLEY_REGISTRY_URL="+registry.URL,
				"GORACE=atexit_sleep_ms=0", "SIM="+binary+" --parley-sim")
			env.Defer(func() { parleytest.StopOwners(t, store) })
			return errors.Join(err, os.MkdirAll(store, 0o700))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "capture": capture, "eventually": eventually},
	})
}

// exits N ARGS... runs parley and wants that exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec("parley", args[1:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// capture VAR REGEXP sets a variable to the first group's match in the last stdout.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// eventually REGEXP ARGS... runs parley until its stdout matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	wanted := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); ts.Exec("parley", args[1:]...) != nil || !wanted.MatchString(ts.ReadFile("stdout")); {
		if time.Now().After(deadline) {
			ts.Fatalf("stdout never matched %s", args[0])
		}
		time.Sleep(20 * time.Millisecond)
	}
}
