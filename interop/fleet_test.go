//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/fleet"
	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/internal/fakemodel/agentenv"
	"github.com/parley-acp/parley/permission"
)

// throughWorker starts a worker on the trial's store, and joins its session from afar.
func (c *trial) throughWorker(t *testing.T, name string, ceiling permission.Mode, access fleet.Server) *parley.Session {
	worker := must(fleet.StartWorker(t.Context(), fleet.WorkerOptions{
		Server: access, Name: name, Roots: []string{c.Work}, Agents: []string{c.Name}, Ceiling: ceiling,
		Local: &parley.Options{
			Home: c.store(), Limits: parley.Limits{Startup: trialPatience}, Registry: &agent.Registry{Overrides: map[string]agent.Ref{c.Name: {Env: c.Vars}}},
		},
	}))(t)
	t.Cleanup(func() { worker.Close() })
	placement := must(fleet.Connect(fleet.Options{Server: access, Host: name, Timeout: trialPatience / 2}))(t)
	rt := must(parley.New(&parley.Options{Placement: placement}))(t)
	t.Cleanup(func() { rt.Close() })
	return must(rt.Ensure(t.Context(), parley.Spec{Agent: c.Name, Dir: c.Work, Permissions: permission.ApproveAll, Timeout: trialPatience}))(t)
}

func TestFleetWithClaude(t *testing.T) {
	nats := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true}))(t)
	nats.Start()
	t.Cleanup(func() {
		nats.Shutdown()
		nats.WaitForShutdown()
	})
	if !nats.ReadyForConnections(trialPatience) {
		t.Fatal("NATS did not start")
	}
	c, access := newTrial(t, agentenv.Claude(), 1), fleet.Server{URL: nats.ClientURL()}
	const private, public = "outside-the-roots", "inside-the-roots"
	succeed(t, c.WriteFile("private.txt", private))
	succeed(t, os.WriteFile(c.path("public.txt"), []byte(public), 0o600))
	outside := filepath.Join(c.Home, "private.txt")
	modelSaw := func(text string) bool { return strings.Contains(string(c.model.Last().Body), text) }

	s := c.throughWorker(t, "bounded", "", access)
	c.say(t, s, "Hello from afar.")
	must(c.try(t, s, permission.ApproveAll, "@public.txt "+fakemodel.Say("Seen.")))(t)
	if !modelSaw(public) {
		t.Error("the model did not get the file that the prompt mentions")
	}
	for _, script := range []string{fakemodel.Write(c.path("made.txt"), "x\n"), fakemodel.Shell("touch made.txt"), fakemodel.Read(outside)} {
		_, err := c.try(t, s, permission.ApproveAll, script)
		wantCode(t, err, fault.PermissionDenied)
	}
	c.holds(t, "made.txt", "")
	for _, text := range []string{"See @" + outside, "See @~/private.txt, please", `See @"../home/private.txt"`, "/config"} {
		_, err := c.try(t, s, permission.ApproveAll, text)
		wantCode(t, err, fault.Forbidden)
	}
	if c.say(t, s, "Still here."); modelSaw(private) {
		t.Error("the model got a file from outside the roots")
	}

	// A worker with no ceiling serves the same conversation, and a remote person decides.
	s = c.throughWorker(t, "open", permission.ModeApproveAll, access)
	waiting := &parley.TurnOptions{Permissions: permission.Policy{NonInteractive: permission.FallbackWait}}
	turn := c.begin(t, s, fakemodel.Write(c.path("made.txt"), "x\n"), waiting, event.TypePermissionRequested)
	succeed(t, s.Answer(t.Context(), c.info(t, s).Requests[0].ID, event.Answer{Verdict: event.AllowOnce}))
	must(turn.Wait(t.Context()))(t)
	if c.holds(t, "made.txt", "x\n"); !modelSaw("Hello from afar.") {
		t.Error("the conversation lost its start")
	}
}
