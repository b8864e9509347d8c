package parley

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/state"
)

// Session is a handle on a conversation. Any number of handles, in any number
// of processes, can share one.
type Session struct {
	runtime   *Runtime
	spec      Spec
	opened    *place.Opened
	client    string
	verb      place.Verb
	inProcess bool
	view      *state.View
	// undrained is where the history that Load found ends.
	undrained atomic.Int64

	calls admission
	// control is full while a Set is in flight.
	control  chan struct{}
	closing  sync.Once
	closeErr error

	mu sync.Mutex
	// cancellers detach turns from the contexts that would cancel them.
	cancellers map[*Turn]func()
}

// ID is Parley's id for the session.
func (s *Session) ID() string { return s.opened.ID }

// Created reports whether opening this handle made the session.
func (s *Session) Created() bool { return s.opened.Created }

// Replaced is the id of the session that [Runtime.Replace] closed, or "".
func (s *Session) Replaced() string { return s.opened.Replaced }

// SettingsReport tells what became of [Spec.Settings].
func (s *Session) SettingsReport() state.SettingsReport { return slices.Clone(s.opened.Report) }

// Info returns the session's status, queue, open requests, metadata, capabilities
// and diagnostics. It starts nothing, and works on a closed handle.
func (s *Session) Info(ctx context.Context) (state.Info, error) {
	reply, err := s.opened.Session.Call(ctx, &engine.Request{Op: engine.OpInfo})
	if err != nil {
		return state.Info{}, err
	}
	return *reply.Info, nil
}

// Snapshot returns what it takes to reopen the session.
func (s *Session) Snapshot(ctx context.Context) (state.Snapshot, error) {
	reply, err := s.opened.Session.Call(ctx, &engine.Request{Op: engine.OpSnapshot})
	if err != nil {
		return state.Snapshot{}, err
	}
	return *reply.Snapshot, nil
}

// Logs returns the latest of the owner's notes and the agent's stderr. A session
// that is not stored has none.
func (s *Session) Logs(ctx context.Context) (string, error) {
	reply, err := s.opened.Session.Call(ctx, &engine.Request{Op: engine.OpLogs})
	return reply.Text, err
}

// Wake starts the session's owner and agent, if they are not running, without a prompt.
func (s *Session) Wake(ctx context.Context) error {
	return s.command(ctx, &engine.Request{Op: engine.OpOpen, Tuning: s.tuning(), Terms: ledger.Terms{Policy: s.spec.Permissions}})
}

// Stop cancels the running turn and ends the owner and the agent. The
// conversation stays open, and the next prompt resumes it.
func (s *Session) Stop(ctx context.Context) error {
	return s.command(ctx, &engine.Request{Op: engine.OpStop})
}

// End closes the conversation for everyone: it stops the session, withdraws its
// queue and frees its scope. The history stays readable, and ends with an
// event.SessionEnded that carries reason, which may be empty.
func (s *Session) End(ctx context.Context, reason string) error {
	return s.command(ctx, &engine.Request{Op: engine.OpEnd, Reason: reason})
}

// Close lets go of this handle, which its runtime keeps until then. It then
// refuses commands and stays readable. A shared session and its turns go on, and
// waiting for one of those here fails with fault.Detached. An in-process session
// stops with its last handle.
func (s *Session) Close() error {
	s.closing.Do(func() {
		s.mu.Lock()
		cancellers := s.cancellers
		s.cancellers = nil
		s.mu.Unlock()
		for _, detach := range cancellers {
			detach()
		}
		s.calls.close()
		s.closeErr = s.opened.Session.Close()
		s.calls.end(place.ErrDetached())
		s.runtime.mu.Lock()
		defer s.runtime.mu.Unlock()
		delete(s.runtime.sessions, s)
	})
	return s.closeErr
}

func (s *Session) call(ctx context.Context, request *engine.Request) (engine.Reply, error) {
	if !s.calls.enter() {
		return engine.Reply{}, errClosed("session's handle")
	}
	if request.Op == engine.OpWaitTerminal {
		// It can last for ever, so Close ends it instead of waiting.
		s.calls.leave()
		var release func()
		ctx, release = s.calls.bind(ctx)
		defer release()
	} else {
		defer s.calls.leave()
	}
	request.Terms.Client = s.client
	return s.opened.Session.Call(ctx, request)
}

func (s *Session) command(ctx context.Context, request *engine.Request) error {
	_, err := s.call(ctx, request)
	return err
}
