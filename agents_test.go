package parley_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
)

func TestAgentBuiltOnAnotherSDK(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	s := ensure(t, parleytest.NewRuntime(t, nil), parley.Spec{
		Launch: agent.Ref{Argv: []string{self, sdkAgentFlag}}, Dir: t.TempDir(), Permissions: permission.ApproveAll, Protocol: 2,
	})
	want(t, strings.Join(strings.Fields(say(t, s, "one two")), " "), "echo: one two")
	want(t, say(t, s, "permission"), "yes")
	result, err := s.Run(t.Context(), parley.Text("permission"), &parley.TurnOptions{Permissions: permission.DenyAll})
	wantCode(t, err, fault.PermissionDenied)
	want(t, result.Text, "no")

	turn := untilText(t, start(t, s, "wait"))
	_, err = turn.Cancel(t.Context())
	must(t, err)
	result, _ = turn.Wait(t.Context())
	want(t, result.Status, event.StatusCancelled)
	must(t, s.Stop(t.Context()))
	want(t, strings.TrimSpace(say(t, s, "again")), "echo: again")
}

func TestAgentThatCannotStart(t *testing.T) {
	t.Parallel()
	rt := parleytest.NewRuntime(t, nil)
	spec := parleytest.Spec(t, "--no-such-flag")
	_, err := rt.Ensure(t.Context(), spec)
	wantCode(t, err, fault.Create)
	if exit := fault.From(err).Exit; exit == nil || exit.Code == 0 || exit.Stderr == "" {
		t.Errorf("%v lacks the exit status or stderr", err)
	}

	spec.Launch = agent.Ref{Argv: []string{"./no-such-agent"}}
	_, err = rt.Ensure(t.Context(), spec)
	wantCode(t, err, fault.AgentMissing)
	page, err := rt.List(t.Context(), nil)
	must(t, err)
	want(t, len(page.Sessions), 0)

	_, err = parleytest.NewRuntime(t, &parley.Options{Executable: "no-such-parley"}).Ensure(t.Context(), parleytest.Spec(t))
	if wantCode(t, err, fault.NoExecutable); !strings.Contains(err.Error(), "PATH") || !strings.Contains(err.Error(), "parley.Init") {
		t.Errorf("%v does not name both fixes", err)
	}
}

func TestAgentThatNeverAnswersStartUp(t *testing.T) {
	t.Parallel()
	rt := parleytest.NewRuntime(t, &parley.Options{Limits: parley.Limits{Startup: 200 * time.Millisecond}})
	for _, step := range []string{"initialize", "new"} {
		_, err := rt.Ensure(t.Context(), parleytest.Spec(t, "--hang-at", step))
		wantCode(t, err, fault.AgentStartup)
	}
}

func TestAgentThatIgnoresCancelOrStopsReading(t *testing.T) {
	t.Parallel()
	s := ensure(t, parleytest.NewRuntime(t, &parley.Options{Limits: parley.Limits{Cancel: 100 * time.Millisecond}}), parleytest.Spec(t))
	hung := untilText(t, start(t, s, "/say before\n/hang"))
	_, err := hung.Cancel(t.Context())
	must(t, err)
	_, err = hung.Wait(t.Context())
	wantCode(t, err, fault.Cancelled)

	// More than a pipe holds, so the write never finishes.
	say(t, s, "/deaf")
	stuck, err := s.Start(t.Context(), parley.Text(strings.Repeat("x", 4<<20)), &parley.TurnOptions{Timeout: 200 * time.Millisecond})
	must(t, err)
	wantCode(t, stuck.Started(t.Context()), fault.Timeout)
	if got := say(t, s, "/history"); !strings.Contains(got, "/hang") {
		t.Errorf("the conversation was not resumed: %q", got)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	s := ensure(t, parleytest.NewRuntime(t, &parley.Options{Limits: parley.Limits{Frame: 200 << 10, Prompt: 100, Queue: 1, Terminal: 4}}), parleytest.Spec(t))
	want(t, len(say(t, s, "/big 200000")), 200000)
	_, err := s.Run(t.Context(), parley.Text("/big 300000"), nil)
	wantCode(t, err, fault.TooLarge)
	_, err = s.Run(t.Context(), parley.Text(strings.Repeat("x", 101)), nil)
	wantCode(t, err, fault.TooLarge)
	tail := say(t, s, "/terminal echo 123456")
	want(t, len(tail) == 4 && strings.HasSuffix(strings.TrimSpace(tail), "56"), true)

	must(t, start(t, s, "/wait").Started(t.Context()))
	start(t, s, "/say queued")
	_, err = s.Start(t.Context(), parley.Text("one too many"), nil)
	wantCode(t, err, fault.QueueFull)
}

func TestOldTurnsStayFindable(t *testing.T) {
	t.Parallel()
	s := ensure(t, parleytest.NewRuntime(t, &parley.Options{NoStorage: true}), parleytest.Spec(t))
	var ids []string
	for range 600 { // several pages of the index, and several checkpoints
		turn := start(t, s, "/say x")
		_, err := turn.Wait(t.Context())
		must(t, err)
		ids = append(ids, turn.ID())
	}
	for _, id := range slices.Concat(ids[:2], ids[299:301], ids[598:]) {
		turn, err := s.Turn(t.Context(), id)
		must(t, err)
		result, err := turn.Wait(t.Context())
		must(t, err)
		want(t, result.TurnID+result.Text, id+"x")
	}
}

func TestHugeAttachmentIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "long.WAV")
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Truncate(path, 257<<20))
	_, err := parley.File(path)
	wantCode(t, err, fault.TooLarge)
}
