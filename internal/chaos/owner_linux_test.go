package chaos

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// freeze stops a process, which then notices nothing.
func (r *rig) freeze(pid int) {
	r.Helper()
	r.signal(pid, syscall.SIGSTOP)
	r.eventually("the process is stopped", func() bool {
		return strings.Contains(string(r.read(fmt.Sprintf("/proc/%d/stat", pid))), ") T ")
	})
}

// limit lowers one of the owner's resource limits.
func (r *rig) limit(session *parley.Session, resource int, value int64) {
	r.Helper()
	r.ok(unix.Prlimit(r.info(session).PID, resource, &unix.Rlimit{Cur: uint64(value), Max: uint64(value)}, nil))
}

func TestPromptsRaceAnExpiringOwner(t *testing.T) {
	r := newRig(t, nil)
	spec := r.spec()
	spec.TTL = time.Millisecond
	const clients, each = 3, 20
	var group sync.WaitGroup
	for client := range clients {
		session := r.ensure(spec)
		group.Go(func() {
			for i := range each {
				text := fmt.Sprint(client, "-", i)
				if result, err := session.Run(r.ctx, parley.Text("/say "+text), nil); err != nil || result.Text != text {
					t.Errorf("prompt %s gave %q, %v", text, result.Text, err)
				}
				time.Sleep(time.Duration(i*i) * 100 * time.Microsecond) // to land on every phase of an exit
			}
		})
	}
	group.Wait()
	if got := r.delivered(); len(got) != clients*each {
		t.Errorf("the agent got %d prompts, want %d", len(got), clients*each)
	}
	r.wantOneConnectionAtATime()
	r.wantNothingLeft()
}

func TestControlOutlivesAStoppingOwner(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	before, result := r.info(session), make(chan error)
	r.freeze(before.AgentPID)
	go func() {
		_, err := session.Set(r.ctx, event.KeyModel, "sim-large", &parley.SetOptions{Temporary: true})
		result <- err
	}()
	r.eventually("the control is sent", func() bool { return r.info(session).Bytes > before.Bytes })
	r.signal(before.PID, syscall.SIGTERM)
	r.eventually("the owner is stopping", func() bool {
		_, err := os.Stat(r.file(session, "socket"))
		return err != nil
	})
	r.signal(before.AgentPID, os.Kill)
	r.ok(<-result)
	if said := r.ask(session, "/state"); !strings.Contains(said, "sim-large") {
		t.Errorf("the control was not saved: %s", said)
	}
}

func TestConcurrentEnsureSelectsOneSession(t *testing.T) {
	r := newRig(t, nil)
	var guests []*child
	for i := range 12 {
		guest := startChild(self(), "guest", part{Site: r.site, Prompts: []string{fmt.Sprint("/say ", i)}})
		defer guest.kill()
		guests = append(guests, guest)
	}
	session, created := r.ensure(r.spec()), 0
	if session.Created() {
		created++
	}
	for i, guest := range guests {
		var arrived arrival
		if !guest.next(&arrived) || arrived.ID != session.ID() {
			t.Fatalf("a process got session %q, want %s", arrived.ID, session.ID())
		}
		if arrived.Created {
			created++
		}
		r.answer(r.turn(session, fmt.Sprint("/say ", i)))
	}
	if page, err := r.rt.List(r.ctx, nil); created != 1 || len(page.Sessions) != 1 {
		t.Errorf("%d processes made a session, and there are %d (%v)", created, len(page.Sessions), err)
	}
	r.wantLaunches(1)
}

func TestBriefHolderIsWaitedOutAndDrainsNothing(t *testing.T) {
	r := newRig(t, nil)
	session := r.strand("/say queued")
	// The check runs a second time with the lock held.
	calls, holding, release := 0, make(chan struct{}), make(chan struct{})
	hold := func() error {
		if calls++; calls == 2 {
			close(holding)
			<-release
		}
		return r.ctx.Err()
	}
	_, err := session.Set(r.ctx, event.KeyEffort, "high", &parley.SetOptions{Temporary: true})
	r.ok(err)
	r.wantDelivered("/wait")
	r.wantNothingLeft()

	results, other := make(chan error), r.ensure(r.spec())
	go func() {
		_, err := session.Set(r.ctx, event.KeyModel, "sim-large", &parley.SetOptions{Temporary: true, Check: hold})
		results <- err
	}()
	<-holding
	go func() {
		result, err := other.Run(r.ctx, parley.Text("/state"), nil)
		if err == nil && !strings.Contains(result.Text, "sim-large") {
			err = fmt.Errorf("the prompt overtook the control: %s", result.Text)
		}
		results <- err
	}()
	r.eventually("an owner waits for the lock", func() bool { return len(r.processes()) > 0 })
	close(release)
	r.ok(<-results)
	r.ok(<-results)
	r.wantDelivered("/wait", "/say queued", "/state")
}

func TestWatchKeepsNothingAliveAndFollowsNewOwners(t *testing.T) {
	r := newRig(t, nil)
	spec := r.spec()
	spec.TTL = 50 * time.Millisecond
	session := r.ensure(spec)
	watcher, seen := r.ensure(r.spec()), make(chan []event.Entry)
	go func() {
		var entries []event.Entry
		for entry, err := range watcher.Watch(r.ctx, &parley.WatchOptions{Frames: true}) {
			if err != nil {
				t.Error(err)
			}
			entries = append(entries, entry)
		}
		seen <- entries
	}()
	for round := range 3 {
		r.eventually("the owner has expired", func() bool { return len(r.processes()) == 0 })
		r.wantLaunches(round + 1)
		r.ask(session, "/count 5")
	}
	r.ok(session.End(r.ctx, ""))
	r.wantSameEntries(<-seen, r.history(session))
	r.wantLaunches(4)
}

func (r *rig) wantSameEntries(watched, stored []event.Entry) {
	r.Helper()
	same := func(a, b event.Entry) bool {
		a.More, b.More = false, false
		return reflect.DeepEqual(a, b)
	}
	if !slices.EqualFunc(watched, stored, same) {
		r.Errorf("a watcher's %d entries differ from the history's %d", len(watched), len(stored))
	}
}

func TestStalledObserversHoldUpNothing(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	// This one asks for replies far beyond the socket's buffer, and reads none.
	deaf, err := net.Dial("unix", r.file(session, "socket"))
	r.ok(err)
	defer deaf.Close()
	_, err = fmt.Fprint(deaf, `{"client":"deaf","follow":true}`+strings.Repeat(`{"id":1,"request":{"op":"info"}}`, 500))
	r.ok(err)

	const chunks = 5000
	turn, got := r.start(session, fmt.Sprintf("/flood %d 100", chunks), nil), 0
	for ev, err := range turn.Events(r.ctx) {
		r.ok(err)
		if _, isText := ev.(event.Text); isText {
			if got++; got == 1 {
				r.ask(r.ensure(r.spec()), "/say meanwhile")
			}
		}
	}
	if got != chunks {
		t.Errorf("the stalled reader got %d chunks, want %d", got, chunks)
	}
	r.ok(session.End(r.ctx, ""))
	r.wantNothingLeft()
}

func TestOlderOwnerIsGated(t *testing.T) {
	for name, greeting := range map[string]string{
		"no targeted cancel": `{"version":1,"release":"0.0.1","features":["submit","cancel","stop","end"]}`,
		"other envelope":     `{"version":2,"release":"0.0.1","features":["submit","cancel-turn","set"]}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			session := r.ensure(r.spec())
			finished := r.start(session, "/say done", nil)
			r.answer(finished)
			r.ok(session.Stop(r.ctx))
			lease, err := store.Store{Home: r.Home}.Acquire(r.ctx, session.ID(), store.Serving)
			r.ok(err)
			defer lease.Release()
			received := make(chan []string)
			go func() { received <- poseAsOwner(lease.Listener, greeting) }()

			_, err = session.Start(r.ctx, parley.Text("refused"), nil)
			if r.fails(err, fault.OlderOwner); !strings.Contains(err.Error(), "0.0.1") {
				t.Errorf("the error does not name the owner's release: %v", err)
			}
			_, err = finished.Cancel(r.ctx)
			r.fails(err, fault.OlderOwner)
			_, err = session.Set(r.ctx, event.KeyModel, "sim-large", nil)
			r.fails(err, fault.OlderOwner)
			_, err = session.Cancel(r.ctx)
			r.ok(err)
			r.ok(session.End(r.ctx, ""))
			if ops := <-received; !slices.Equal(ops, []string{"cancel", "end"}) {
				t.Errorf("the older owner was sent %q", ops)
			}
		})
	}
}

// poseAsOwner agrees to one client's commands up to "end", and lists them.
func poseAsOwner(listener net.Listener, greeting string) (ops []string) {
	conn, err := listener.Accept()
	if err != nil {
		return nil
	}
	defer conn.Close()
	fmt.Fprintln(conn, greeting)
	for lines := bufio.NewScanner(conn); !slices.Contains(ops, "end") && lines.Scan(); {
		var ask struct {
			ID      int `json:"id"`
			Request struct {
				Op string `json:"op"`
			} `json:"request"`
		}
		if codec.Unmarshal(lines.Bytes(), &ask) == nil && ask.ID != 0 {
			ops = append(ops, ask.Request.Op)
			fmt.Fprintf(conn, "{\"id\":%d}\n", ask.ID)
		}
	}
	return ops
}

// An owner that can open no file cannot list the processes that it must end.
func TestFailedCleanupRejectsTheQueue(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	escaped := r.ask(session, "/spawn setsid")
	active := r.start(session, "/gate open\n/crash", nil)
	queued := r.start(session, "/say queued", nil)
	r.limit(session, unix.RLIMIT_NOFILE, 3)
	r.ok(os.WriteFile(filepath.Join(r.Root, "open"), nil, 0o600))
	r.endsWith(active, fault.AgentExited)
	if _, err := queued.Wait(r.ctx); err == nil || !strings.Contains(err.Error(), "could not be ended") {
		t.Fatalf("the queued turn gave %v", err)
	}
	r.ask(session, "/say later")
	r.wantDelivered("/spawn setsid", "/gate open\n/crash", "/say later")
	if slices.ContainsFunc(r.processes(), func(pid int) bool { return fmt.Sprint(pid) == escaped }) {
		t.Error("the next owner did not finish the cleanup")
	}
}

func TestNoProcessIsLeft(t *testing.T) {
	for name, finish := range map[string]func(*rig, *parley.Session){
		"end":    func(r *rig, s *parley.Session) { r.ok(s.End(r.ctx, "")) },
		"stop":   func(r *rig, s *parley.Session) { r.ok(s.Stop(r.ctx)) },
		"delete": func(r *rig, s *parley.Session) { r.ok(r.rt.Delete(r.ctx, s.ID())) },
		"term":   func(r *rig, s *parley.Session) { r.signal(r.info(s).PID, syscall.SIGTERM) },
		"ttl": func(r *rig, _ *parley.Session) {
			spec := r.spec()
			spec.TTL = time.Millisecond
			_, err := r.ensure(spec).Cancel(r.ctx)
			r.ok(err)
		},
		"prompt after end": func(r *rig, s *parley.Session) {
			r.ok(s.End(r.ctx, ""))
			_, err := s.Start(r.ctx, parley.Text("late"), nil)
			r.fails(err, fault.Closed)
			r.fails(s.Wake(r.ctx), fault.Closed)
		},
		"kill, then delete": func(r *rig, s *parley.Session) {
			r.killOwner(s)
			r.ok(r.rt.Delete(r.ctx, s.ID()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			session := r.ensure(r.spec())
			r.growTree(session, nil)
			finish(r, session)
			r.wantNothingLeft()
		})
	}
}

func TestTimeoutEndsTheTreeBeforeTheResult(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	r.ask(session, "/spawn setsid")
	owner := r.info(session).PID
	r.endsWith(r.start(session, "/sleep 600000", &parley.TurnOptions{Timeout: 50 * time.Millisecond}), fault.Timeout)
	if left := r.processes(); !slices.Equal(left, []int{owner}) {
		t.Errorf("processes %v are left, want the owner %d alone", left, owner)
	}
}

func TestBinaryIsReplacedUnderAnOwner(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "parley")
	program, err := os.ReadFile(self())
	check(err)
	// Both are written before the test turns parallel: a fork would hold them open.
	check(os.WriteFile(binary, program, 0o700))
	check(os.WriteFile(binary+".new", program, 0o700))
	r := newRig(t, &parley.Options{Executable: binary})
	session := r.ensure(r.spec())
	before := r.info(session)
	r.ok(os.Rename(binary+".new", binary))
	r.endsWith(r.start(session, "/crash", nil), fault.AgentExited)
	r.ask(session, "/say old owner")
	if after := r.info(session); after.PID != before.PID || after.Status != state.Idle {
		t.Errorf("the owner changed: %+v", after)
	}
	r.ok(session.Stop(r.ctx))
	r.ask(session, "/say new owner")
	r.wantDelivered("/crash", "/say old owner", "/say new owner")
}

// A caller that waits for the end of a pipe must not wait for the owner too.
func TestOwnerKeepsNoneOfItsStartersDescriptors(t *testing.T) {
	r := newSerialRig(t, nil, patience)
	var pipe [2]int
	r.ok(unix.Pipe(pipe[:])) // inheritable, as a shell's are
	session := r.ensure(r.spec())
	r.ok(unix.Close(pipe[1]))
	defer unix.Close(pipe[0])
	r.ok(unix.SetNonblock(pipe[0], true))
	if _, err := unix.Read(pipe[0], make([]byte, 1)); err != nil {
		t.Errorf("owner %d or its agent holds the pipe open: %v", r.info(session).PID, err)
	}
}
