package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/fleet"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// trio is three worker processes, each behind a link of its own.
type trio struct {
	*rig
	hosts [3]*host
	links [3]*link
	kills [3]func()
}

func newTrio(t *testing.T) *trio {
	f := &trio{rig: newRig(t, nil)}
	for i := range f.hosts {
		f.hosts[i], f.links[i] = f.host(fmt.Sprint("h", i)), f.link()
		f.kills[i] = f.spawn(f.hosts[i], f.links[i].url)
	}
	return f
}

// truth is a session's history as its own host has it.
func (r *rig) truth(h *host, id string) string {
	r.Helper()
	rt, err := parley.New(h.local())
	ok(r, err)
	defer rt.Close()
	s, err := rt.Get(r.ctx, id, parley.Spec{})
	ok(r, err)
	history, err := r.history(s)
	ok(r, err)
	return history
}

// disturb calls begin while every host is streaming, and end once each has been sent more turns.
func (f *trio) disturb(begin, end func()) {
	const later = 4
	var streaming, submitting, all sync.WaitGroup
	disturbed, gate := make(chan struct{}), filepath.Join(f.root(), "gate")
	first, counted := "/count 100 2\n/gate "+gate+"\n/count 100", ""
	for i := range 100 {
		counted += fmt.Sprint(i+1, " ")
	}
	var ids, watched, said [3]string
	for i, h := range f.hosts {
		s := f.ensure(f.client(fleet.Options{Host: h.name}), f.spec(""))
		// This watcher gives up on a host quickly, and so turns to the mirror and back.
		var watcher *parley.Session
		hasty := f.client(fleet.Options{Host: h.name, Timeout: 300 * time.Millisecond})
		eventually(f, "the watcher has joined", func() bool {
			watcher, _ = hasty.Get(f.ctx, s.ID(), parley.Spec{})
			return watcher != nil
		})
		ids[i] = s.ID()
		streaming.Add(1)
		submitting.Add(1)
		all.Go(func() {
			flowing := sync.OnceFunc(streaming.Done)
			defer flowing()
			for entry, err := range watcher.Watch(f.ctx, &parley.WatchOptions{Frames: true}) {
				if err != nil {
					f.Errorf("watching %s: %v", h.name, err)
					return
				}
				line, _ := entry.MarshalJSON()
				if watched[i] += string(line) + "\n"; entry.Event.Type() == event.TypeText {
					flowing()
				}
			}
		})
		turns := []*parley.Turn{f.start(s, first), f.start(s, "/say queued")}
		all.Go(func() {
			<-disturbed
			submitting.Done()
			for n := range later {
				turn, err := s.Start(f.ctx, parley.Text(fmt.Sprint("/say ", n)), nil)
				if err != nil {
					f.Errorf("submitting to %s: %v", h.name, err)
					continue
				}
				turns = append(turns, turn)
			}
			for _, turn := range turns {
				result, err := turn.Wait(f.ctx)
				if said[i] += result.Text; err != nil {
					f.Errorf("a turn on %s: %v", h.name, err)
				}
			}
			if err := s.End(f.ctx, ""); err != nil {
				f.Error(err)
			}
		})
	}
	streaming.Wait()
	begin()
	close(disturbed)
	submitting.Wait()
	ok(f, os.WriteFile(gate, nil, 0o600))
	for _, h := range f.hosts {
		eventually(f, "the acknowledged turns have run meanwhile", func() bool { return h.received(f)["/say queued"] > 0 })
	}
	time.Sleep(700 * time.Millisecond) // the outage outlasts the watchers' patience
	end()
	all.Wait()
	for i, h := range f.hosts {
		equal(f, said[i], counted+counted+"queued0123")
		received := h.received(f)
		equal(f, len(received), 2+later)
		for prompt, times := range received {
			if times != 1 {
				f.Errorf("%s ran %q %d times", h.name, prompt, times)
			}
		}
		equal(f, watched[i], f.truth(h, ids[i]))
		f.mirrored(h, ids[i])
	}
}

// mirrored waits until the stream has all of a journal, once and in order.
func (r *rig) mirrored(h *host, id string) {
	r.Helper()
	js := r.jetStream()
	eventually(r, "the mirror equals the journal", func() bool {
		stream, err := js.Stream(r.ctx, "PARLEY_JOURNALS")
		var copied []byte
		for next := uint64(1); err == nil; {
			var message *jetstream.RawStreamMsg
			if message, err = stream.GetMsg(r.ctx, next, jetstream.WithGetMsgSubject("parley.journal."+h.name+"."+id)); err == nil {
				copied, next = append(copied, message.Data...), message.Sequence+1
			}
		}
		journal, _ := os.ReadFile(filepath.Join(h.home(), "sessions", id, "journal"))
		return string(copied) == string(journal)
	})
}

func (r *rig) jetStream() jetstream.JetStream {
	js, err := jetstream.New(r.connect())
	ok(r, err)
	return js
}

func TestServerRestartedMidStream(t *testing.T) {
	t.Parallel()
	f := newTrio(t)
	f.disturb(f.stopServer, f.startServer)
}

func TestServerComesBackEmpty(t *testing.T) {
	t.Parallel()
	f := newTrio(t)
	f.disturb(f.stopServer, func() {
		ok(t, os.RemoveAll(filepath.Join(f.options.StoreDir, "jetstream")))
		f.startServer()
	})
}

func TestIndexWatchOutlivesTheServersStorage(t *testing.T) {
	t.Parallel()
	f := newTrio(t)
	rt := f.client(fleet.Options{Host: f.hosts[0].name})
	f.ensure(rt, f.spec("before"))
	cards, err := f.jetStream().KeyValue(f.ctx, "parley_sessions")
	ok(f, err)
	for range 500 { // far past the sequence that the new bucket will reach
		_, err := cards.Put(f.ctx, "filler", nil)
		ok(f, err)
	}
	restart := sync.OnceFunc(func() {
		f.stopServer()
		ok(t, os.RemoveAll(filepath.Join(f.options.StoreDir, "jetstream")))
		f.startServer()
		eventually(f, "a session is made", func() bool {
			_, err := rt.Ensure(f.ctx, f.spec("after"))
			return err == nil
		})
	})
	for change, err := range rt.WatchSessions(f.ctx) {
		if ok(f, err); change.Info.Name == "after" {
			return
		}
		restart()
	}
	t.Fatal("the watch ended")
}

func TestWorkerKilledMidStream(t *testing.T) {
	t.Parallel()
	f := newTrio(t)
	f.disturb(f.kills[1], func() { f.spawn(f.hosts[1], f.url) })
}

func TestLinkCutMidStream(t *testing.T) {
	t.Parallel()
	f := newTrio(t)
	f.disturb(f.links[2].cut, f.links[2].restore)
}

// withLostAnswer runs a command, loses the worker's answer, and calls between before the client can ask again.
func withLostAnswer(r *rig, l *link, between func(), command func() error) error {
	lost, result := l.loseAnswers(), make(chan error, 1)
	go func() { result <- command() }()
	select {
	case <-lost:
	case err := <-result:
		r.Fatalf("the command ended with no answer lost: %v", err)
	}
	between()
	l.restore()
	return <-result
}

func TestLostAnswersRepeatNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(r *rig, h *host, rt *parley.Runtime, s *parley.Session, lose func(func() error) error, restarted bool){
		"submit": func(r *rig, h *host, _ *parley.Runtime, s *parley.Session, lose func(func() error) error, _ bool) {
			var turn *parley.Turn
			ok(r, lose(func() (err error) {
				turn, err = s.Start(r.ctx, parley.Text("/say once"), nil)
				return err
			}))
			equal(r, r.finish(turn)+r.say(s, "/say  more"), "once more")
			equal(r, h.received(r)["/say once"], 1)
		},
		"start": func(r *rig, _ *host, rt *parley.Runtime, _ *parley.Session, lose func(func() error) error, restarted bool) {
			onceOrUnknown(r, restarted, lose(func() error {
				_, err := rt.Start(r.ctx, r.spec(""))
				return err
			}))
			page, err := rt.List(r.ctx, nil)
			ok(r, err)
			equal(r, len(page.Sessions), 2)
		},
		"cancel": func(r *rig, _ *host, _ *parley.Runtime, s *parley.Session, lose func(func() error) error, restarted bool) {
			first, second := r.start(s, "/wait"), r.start(s, "/wait")
			ok(r, first.Started(r.ctx))
			onceOrUnknown(r, restarted, lose(func() error {
				_, err := s.Cancel(r.ctx)
				return err
			}))
			ok(r, second.Started(r.ctx))
			ok(r, s.Steer(r.ctx, parley.Text("still here")))
			equal(r, r.finish(second), "steered: still here")
		},
	} {
		for _, restarted := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/restarted=", restarted), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, nil)
				h, l := r.host("a"), r.link()
				kill := r.spawn(h, r.url)
				rt := r.client(fleet.Options{Host: "a", Server: fleet.Server{URL: l.url}})
				test(r, h, rt, r.ensure(rt, r.spec("")), func(command func() error) error {
					return withLostAnswer(r, l, func() {
						if restarted {
							kill()
							r.spawn(h, r.url)
						}
					}, command)
				}, restarted)
			})
		}
	}
}

func onceOrUnknown(r *rig, restarted bool, err error) {
	r.Helper()
	if restarted {
		fails(r, err, fault.OutcomeUnknown)
	} else {
		ok(r, err)
	}
}

func TestHostDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, &server.Options{MaxPayload: 8 << 10})
	a, b := r.host("a"), r.host("b")
	kill := r.spawn(a, r.url)
	s := r.ensure(r.client(fleet.Options{}), r.spec("kept"))
	r.serve(b.options(r.url))
	finished := r.start(s, "/flood 500\n/big 100000")
	said := r.finish(finished)
	// A local user's turn is mirrored too.
	local, err := parleytest.NewRuntime(t, a.local()).Find(r.ctx, r.spec("kept"))
	ok(t, err)
	r.say(local, "/say local")
	running := r.start(local, "/wait")
	ok(t, running.Started(r.ctx))
	r.mirrored(a, s.ID())
	kill()

	for _, name := range []string{"a", fleet.Any} {
		rt := r.client(fleet.Options{Host: name, Timeout: 500 * time.Millisecond})
		var found *parley.Session
		eventually(t, "the session is found", func() bool {
			found, _ = rt.Find(r.ctx, r.spec("kept"))
			return found != nil
		})
		history, err := r.history(found)
		ok(t, err)
		equal(t, history, r.truth(a, s.ID()))
		info, err := found.Info(r.ctx)
		ok(t, err)
		equal(t, fmt.Sprint(info.Host, " ", info.Status, " ", info.Turns), "a unreachable 3")
		byID, err := rt.Get(r.ctx, s.ID(), parley.Spec{})
		ok(t, err)
		turn, err := byID.Turn(r.ctx, finished.ID())
		ok(t, err)
		equal(t, r.finish(turn), said)
		page, err := rt.List(r.ctx, nil)
		ok(t, err)
		equal(t, len(page.Sessions), 1)
		equal(t, page.Sessions[0].Status, state.Unreachable)

		turn, err = byID.Turn(r.ctx, running.ID())
		ok(t, err)
		_, waitErr := turn.Wait(r.ctx)
		_, startErr := found.Start(r.ctx, parley.Text("hello"), nil)
		_, ensureErr := rt.Ensure(r.ctx, r.spec("kept")) // there is no failover to b
		for _, err := range []error{waitErr, startErr, ensureErr} {
			if fails(t, err, fault.Unavailable); errors.Is(err, fault.OutcomeUnknown) || !strings.Contains(err.Error(), `host "a" does not answer`) {
				t.Errorf("unclear error: %v", err)
			}
		}
	}
}

func TestACancelledReaderDoesNotWaitForItsHost(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.serve(r.host("a").options(r.url))
	l := r.link()
	s := r.ensure(r.client(fleet.Options{Host: "a", Server: fleet.Server{URL: l.url}}), r.spec(""))
	r.say(s, "/flood 5000") // more than one reply holds
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	cut := sync.OnceFunc(func() {
		l.cut()
		time.AfterFunc(200*time.Millisecond, cancel)
	})
	var err error
	for _, err = range s.Watch(ctx, &parley.WatchOptions{NoFollow: true}) {
		cut()
	}
	if l.restore(); !errors.Is(err, context.Canceled) {
		t.Errorf("the reader ended with %v", err)
	}
}

func TestUnreachableIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	_, err := r.client(fleet.Options{}).Ensure(r.ctx, r.spec(""))
	fails(t, err, fault.Unavailable)

	// A name that nobody has fails without waiting for the timeout of a minute.
	ctx, cancel := context.WithTimeout(r.ctx, 30*time.Second)
	defer cancel()
	_, err = r.client(fleet.Options{Host: "nobody"}).Ensure(ctx, r.spec(""))
	fails(t, err, fault.Unavailable)

	l := r.link()
	r.spawn(r.host("a"), l.url)
	s := r.ensure(r.client(fleet.Options{Host: "a"}), r.spec(""))
	hasty := r.client(fleet.Options{Host: "a", Timeout: 500 * time.Millisecond})
	eventually(t, "a hasty client has joined", func() bool {
		joined, err := hasty.Get(r.ctx, s.ID(), parley.Spec{Permissions: permission.DenyAll})
		if err == nil {
			info, _ := joined.Info(r.ctx)
			if info.Status == state.Idle {
				s = joined
				return true
			}
		}
		return false
	})
	l.cut()
	_, err = s.Start(r.ctx, parley.Text("hello"), &parley.TurnOptions{ID: "mine"})
	fails(t, err, fault.OutcomeUnknown)
	if fails(t, err, fault.Unavailable); !strings.Contains(err.Error(), "parley wait mine") {
		t.Errorf("no remedy in: %v", err)
	}

	r.stopServer()
	_, err = fleet.Connect(fleet.Options{Server: fleet.Server{URL: strings.Replace(r.url, "//", "//me:hunter2@", 1)}})
	if fails(t, err, fault.Unavailable); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password is in: %v", err)
	}
}

func TestMirrorIsRepaired(t *testing.T) {
	t.Parallel()
	r := newRig(t, &server.Options{MaxPayload: 4 << 10})
	h := r.host("a")
	worker := r.serve(h.options(r.url))
	rt := r.client(fleet.Options{Host: "a"})
	kept, deleted := r.ensure(rt, r.spec("kept")), r.ensure(rt, r.spec("deleted"))
	r.say(kept, "/flood 200")
	r.mirrored(h, kept.ID())
	stream, err := r.jetStream().Stream(r.ctx, "PARLEY_JOURNALS")
	ok(t, err)
	subject := "parley.journal.a." + kept.ID()
	last, err := stream.GetLastMsgForSubject(r.ctx, subject)
	ok(t, err)
	ok(t, stream.DeleteMsg(r.ctx, last.Sequence))
	r.say(kept, "/say after losing the end")
	r.mirrored(h, kept.ID())

	ok(t, r.jetStream().DeleteStream(r.ctx, "PARLEY_JOURNALS"))
	r.say(kept, "/flood 200")
	r.mirrored(h, kept.ID())
	r.mirrored(h, deleted.ID())

	ok(t, worker.Close())
	ok(t, stream.Purge(r.ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeKeep(1)))
	ok(t, parleytest.NewRuntime(t, h.local()).Delete(r.ctx, deleted.ID()))
	r.serve(h.options(r.url))
	r.mirrored(h, kept.ID())
	r.mirrored(h, deleted.ID())
}

func TestSilentClientStopsCounting(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	options, l := r.host("a").options(r.url), r.link()
	options.Ceiling, options.Lease = permission.ModeApproveAll, 2*time.Second
	r.serve(options)
	asked, spec := make(chan struct{}), r.spec("")
	spec.Permissions = permission.Policy{Mode: permission.ModeApproveReads, NonInteractive: permission.FallbackWait}
	spec.OnPermission = func(ctx context.Context, _ event.Request) (event.Answer, error) {
		close(asked)
		<-ctx.Done()
		return event.Answer{}, ctx.Err()
	}
	s := r.ensure(r.client(fleet.Options{Host: "a", Server: fleet.Server{URL: l.url}}), spec)
	turn, err := s.Start(context.Background(), parley.Text("/ask edit"), nil)
	ok(t, err)
	<-asked
	other := r.ensure(r.client(fleet.Options{Host: "a"}), r.spec(""))
	request := func() event.Request {
		info, err := other.Info(r.ctx)
		ok(t, err)
		return info.Requests[0]
	}
	time.Sleep(2 * options.Lease) // a client that is only waiting keeps its lease
	equal(t, request().Audience, event.Submitter)
	l.cut()
	eventually(t, "the request is anyone's", func() bool { return request().Audience == event.Anyone })
	ok(t, other.Answer(r.ctx, request().ID, event.Answer{Verdict: event.AllowOnce}))
	l.restore()
	equal(t, r.finish(turn), "allow-once")
}
