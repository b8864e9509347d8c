package chaos

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func TestActiveTurnOfKilledOwnerIsNeverResent(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	_, err := session.Set(r.ctx, event.KeyModel, "sim-large", nil)
	r.ok(err)
	conversation := r.info(session).AgentSessionID
	active := r.occupy(session)
	r.killOwner(session)
	if status := r.info(session).Status; status != state.Dead {
		t.Errorf("the status is %s, want dead", status)
	}
	r.endsWith(active, fault.OutcomeUnknown)
	r.endsWith(r.turn(r.ensure(r.spec()), active.ID()), fault.OutcomeUnknown)
	if said := r.ask(session, "/state"); !strings.Contains(said, conversation) || !strings.Contains(said, "sim-large") {
		t.Errorf("the next owner lost the conversation or the model: %s", said)
	}
	r.wantDelivered("/wait", "/state")
}

func TestQueueOfKilledOwnerKeepsOrderPolicyAndTimeouts(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	r.occupy(session)
	denied := r.start(session, "/write denied", &parley.TurnOptions{Permissions: permission.DenyAll})
	timed := r.start(session, "/sleep 600000", &parley.TurnOptions{Timeout: 200 * time.Millisecond})
	idle := r.start(session, "/sleep 600001", &parley.TurnOptions{IdleTimeout: 200 * time.Millisecond})
	last := r.start(session, "/write granted", nil)
	waited := make(chan error)
	go func() {
		_, err := last.Wait(r.ctx)
		waited <- err
	}()
	r.killOwner(session)
	r.ok(<-waited) // nothing but the waiter can have started the next owner
	r.endsWith(denied, fault.PermissionDenied)
	r.endsWith(timed, fault.Timeout)
	r.endsWith(idle, fault.Timeout)
	r.wantDelivered("/wait", "/write denied", "/sleep 600000", "/sleep 600001", "/write granted")
	_, err := os.Stat(filepath.Join(r.Root, "denied"))
	r.fails(err, os.ErrNotExist)
	r.read(filepath.Join(r.Root, "granted"))
}

func TestAcceptedTurnIsAcknowledgedThoughNoOwnerReplies(t *testing.T) {
	binary, r := crashBinary(t), newSerialRig(t, nil, patience)
	session := r.stopped(r.spec())
	// This starts one owner, which dies once it has synced its first write, and no second.
	once, tally := filepath.Join(r.Root, "once"), filepath.Join(r.Root, "tally")
	r.ok(os.WriteFile(once, fmt.Appendf(nil, "#!/bin/sh\nrm \"$0\"\n%s exec %q \"$@\"", crashAt(4, tally), binary), 0o700))
	rt, err := parley.New(&parley.Options{Home: r.Home, Executable: once})
	r.ok(err)
	defer rt.Close()
	unlucky, err := rt.Get(r.ctx, session.ID(), parley.Spec{Permissions: permission.DenyAll})
	r.ok(err)
	accepted := r.start(unlucky, "/say second", nil)
	if point := crashedAt(4, tally); point != "after-sync" {
		t.Fatalf("the owner died at %q", point)
	}
	r.answer(r.turn(session, accepted.ID()))
	r.wantDelivered("/say first", "/say second")
}

// growTree gives the agent a child outside its process group and a running
// terminal, and returns the three pids.
func (r *rig) growTree(session *parley.Session, options *parley.TurnOptions) (*parley.Turn, []int) {
	r.Helper()
	escaped, err := strconv.Atoi(r.ask(session, "/spawn setsid"))
	r.ok(err)
	tree := []int{r.info(session).AgentPID, escaped, 0}
	turn := r.start(session, "/run echo $$ >terminal; exec sleep 3600", options)
	r.eventually("the terminal runs", func() bool {
		text, _ := os.ReadFile(filepath.Join(r.Root, "terminal"))
		tree[2], _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return tree[2] != 0
	})
	return turn, tree
}

func (r *rig) wantGone(pids []int) {
	r.Helper()
	for _, pid := range pids {
		if r.owns(pid) {
			r.Errorf("process %d is still there: %s", pid, commandLine(pid))
		}
	}
}

func TestNextOwnerFirstEndsItsPredecessorsTree(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	_, tree := r.growTree(session, nil)
	r.freeze(tree[0])
	next := r.start(session, "/say next", nil)
	r.killOwner(session)
	for _, pid := range tree {
		if !r.owns(pid) {
			t.Fatalf("process %d did not outlive the owner, so the test shows nothing", pid)
		}
	}
	r.ok(next.Started(r.ctx))
	r.wantGone(tree)
	r.wantOneConnectionAtATime()
}

func (r *rig) openRequest(session *parley.Session, audience event.Audience) (request event.Request) {
	r.Helper()
	r.eventually("a request is open for "+string(audience), func() bool {
		for _, request = range r.info(session).Requests {
		}
		return request.Audience == audience
	})
	return request
}

func TestOpenApprovalExpiresWithItsOwner(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	r.start(session, "/write notes", &parley.TurnOptions{Permissions: permission.Policy{NonInteractive: permission.FallbackWait}})
	request := r.openRequest(session, event.Anyone)
	expired := false
	for entry, err := range r.ensure(r.spec()).Watch(r.ctx, nil) {
		r.ok(err)
		switch ev := entry.Event.(type) {
		case event.PermissionRequested:
			r.killOwner(session)
		case event.PermissionResolved:
			expired = ev.RequestID == request.ID && ev.Answer.Verdict == event.Expired
		}
		if outcome, ended := event.Ending(entry.Event); ended {
			r.fails(outcome.Err, fault.OutcomeUnknown)
			break
		}
	}
	if !expired {
		t.Error("the watcher did not see the request expire")
	}
	r.fails(session.Answer(r.ctx, request.ID, event.Answer{Verdict: event.AllowOnce}), fault.NotFound)
	r.wantLaunches(1)
	r.wantNothingLeft()
}

func TestApprovalSurvivesItsClient(t *testing.T) {
	r := newRig(t, nil)
	guest := r.guest(part{Prompts: []string{"/write notes kept"}})
	session := r.ensure(r.spec())
	request, allow := r.openRequest(session, event.Submitter), event.Answer{Verdict: event.AllowOnce}
	r.fails(session.Answer(r.ctx, request.ID, allow), fault.Forbidden)
	guest.kill()
	r.openRequest(session, event.Anyone)
	r.ok(session.Answer(r.ctx, request.ID, allow))
	r.answer(r.turn(session, request.TurnID))
	if text := r.read(filepath.Join(r.Root, "notes")); string(text) != "kept" {
		t.Errorf("the file has %q", text)
	}
}

// sealed gives a journal line its checksum and its newline.
func sealed(rest []byte) []byte {
	return fmt.Appendf(nil, "%08x%s\n", crc32.ChecksumIEEE(rest), rest)
}

// age makes a journal look as if it fell silent that long ago, by adding a record
// with that time.
func (r *rig) age(session *parley.Session, silence time.Duration) {
	r.rewrite(r.file(session, "journal"), func(data []byte) []byte {
		whole := data[:bytes.LastIndexByte(data, '\n')+1]
		return append(whole, sealed(fmt.Appendf(nil, " tuned %d  {}", time.Now().Add(-silence).UnixMilli()))...)
	})
}

// strand leaves queued turns whose submitter and owner are both dead.
func (r *rig) strand(prompts ...string) *parley.Session {
	r.Helper()
	guest := r.guest(part{Prompts: append([]string{"/wait"}, prompts...)})
	r.awaitOccupied()
	guest.kill()
	session := r.ensure(r.spec())
	r.killOwner(session)
	return session
}

func TestStaleQueueIsHeld(t *testing.T) {
	r := newRig(t, nil)
	session := r.strand("/say one", "/say two")
	r.age(session, 16*time.Minute)
	r.ask(session, "/say new")
	queue := r.info(session).Queue
	if len(queue) != 2 || slices.ContainsFunc(queue, func(turn state.QueuedTurn) bool { return turn.Status != state.TurnHeld }) {
		t.Fatalf("the queue is %+v, want two held turns", queue)
	}
	one, two := r.turn(session, "/say one"), r.turn(session, "/say two")
	r.endsWith(one, fault.Held)
	r.ok(session.Stop(r.ctx))
	r.endsWith(two, fault.Held)

	r.ok(session.SendNow(r.ctx, two.ID()))
	r.answer(two)
	_, err := session.Withdraw(r.ctx, one.ID())
	r.ok(err)
	r.endsWith(one, fault.Cancelled)
	r.wantDelivered("/wait", "/say new", "/say two")
}

func TestRecentQueueRunsWithoutItsSubmitter(t *testing.T) {
	r := newRig(t, nil)
	session := r.strand("/say old")
	r.age(session, 14*time.Minute)
	r.ask(session, "/say new")
	r.wantDelivered("/wait", "/say old", "/say new")
}

func TestStaleQueueRunsForSubmitterWhoIsStillThere(t *testing.T) {
	r := newRig(t, nil)
	patient, other := r.ensure(r.spec()), r.ensure(r.spec())
	r.occupy(other)
	kept := r.start(patient, "/say kept", nil)
	departed := r.ensure(r.spec())
	r.start(departed, "/say held", nil)
	r.ok(departed.Close())
	r.killOwner(patient)
	r.age(patient, time.Hour)
	r.ask(other, "/say new")
	r.answer(kept)
	r.wantDelivered("/wait", "/say kept", "/say new")
}

func TestQueueIsEditedWithoutAnAgent(t *testing.T) {
	r := newRig(t, nil)
	session := r.strand("cancelled", "removed", "cleared 1", "cleared 2")
	if cancelled, err := session.Cancel(r.ctx); cancelled || err != nil {
		t.Fatalf("Cancel with nothing running gave %v, %v", cancelled, err)
	}
	if cancelled, err := r.turn(session, "cancelled").Cancel(r.ctx); !cancelled {
		t.Fatalf("the queued turn was not cancelled: %v", err)
	}
	if removed, err := session.Withdraw(r.ctx, "removed"); !removed {
		t.Fatalf("the queued turn was not removed: %v", err)
	}
	if count, err := session.ClearQueue(r.ctx); count != 2 {
		t.Fatalf("ClearQueue gave %d, %v", count, err)
	}
	for _, id := range []string{"cancelled", "removed", "cleared 1", "cleared 2"} {
		r.endsWith(r.turn(session, id), fault.Cancelled)
	}
	r.wantLaunches(1)
	r.wantNothingLeft()
}

func TestEndWithoutAnOwnerWithdrawsTheQueue(t *testing.T) {
	r := newRig(t, nil)
	session := r.strand("queued")
	r.ok(session.End(r.ctx, ""))
	r.endsWith(r.turn(session, "/wait"), fault.OutcomeUnknown)
	r.endsWith(r.turn(session, "queued"), fault.Cancelled)
	r.wantLaunches(1)
	r.wantNothingLeft()
}

func TestInProcessQueueEndsWithItsHost(t *testing.T) {
	r := newRig(t, nil)
	host := r.guest(part{InProcess: true, Prompts: []string{"/wait", "queued"}})
	r.awaitOccupied()
	session := r.ensure(r.spec())
	_, err := session.Start(r.ctx, parley.Text("refused"), nil)
	if r.fails(err, fault.Busy); !strings.Contains(err.Error(), strconv.Itoa(host.Process.Pid)) {
		t.Errorf("the error does not name process %d: %v", host.Process.Pid, err)
	}
	r.fails(session.End(r.ctx, ""), fault.Busy)
	queued := r.turn(session, "queued")
	host.kill()
	r.endsWith(queued, fault.Cancelled)
	r.endsWith(r.turn(session, "/wait"), fault.OutcomeUnknown)
	r.ask(session, "/say next")
	r.wantDelivered("/wait", "/say next")
}

func TestKilledAgentFailsOnlyItsTurn(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	active, tree := r.growTree(session, nil)
	next := r.start(session, "/say next", nil)
	r.signal(tree[0], os.Kill)
	r.endsWith(active, fault.AgentExited)
	r.wantGone(tree)
	r.answer(next)
	r.wantOneConnectionAtATime()
}
