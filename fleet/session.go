package fleet

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/fleet/rpc"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

const (
	// submitGrace is how long a cancelled submission still waits for its reply,
	// without which the turn could not be cancelled.
	submitGrace = 5 * time.Second
	// closeGrace bounds the goodbye, since the worker's lease does the same job later.
	closeGrace = time.Second
)

// remote is a handle on a session on another machine.
type remote struct {
	*placement
	host, client string
	record       state.Snapshot
	// transient marks a one-shot, which its worker forgets when the handle closes.
	transient bool
	closed    atomic.Bool
	window    window

	// closing is held while final, a transient session's whole journal, is fetched.
	closing sync.Mutex
	final   atomic.Pointer[bytes.Reader]
}

func (p *placement) attach(host string, open *place.OpenRequest, answer *response) (*place.Opened, error) {
	opened := answer.Opened
	if opened == nil || answer.Record == nil || !store.ValidID(answer.Record.ID) {
		return nil, fault.New(fault.Protocol, "host %q answered without a session", host).Fix("run the same Parley on both machines")
	}
	s := &remote{placement: p, host: host, client: open.Client, record: *answer.Record, transient: isTransient(open.Verb)}
	s.window.next, opened.Session = answer.End, s
	return opened, nil
}

// send puts a request about this session to its host.
func (s *remote) send(ctx context.Context, effect rpc.Effect, r *request) (*response, error) {
	if r.Session = s.record.ID; !s.closed.Load() {
		r.Client = s.client
	}
	answer, err := s.ask(ctx, s.host, effect, r, nil)
	if s.transient && errors.Is(err, fault.NoSession) {
		s.closing.Lock() // so that the caller finds final, if Close is the reason
		defer s.closing.Unlock()
		err = fault.New(fault.OutcomeUnknown, "host %q no longer has the one-shot: its worker restarted, or lost this client", s.host).
			Fix("use a stored session for work that must outlast that")
	}
	return answer, err
}

func effectOf(op engine.Op) rpc.Effect {
	switch op {
	case engine.OpInfo, engine.OpSnapshot, engine.OpFindTurn, engine.OpLogs, engine.OpList, engine.OpRefreshTerminal, engine.OpWaitTerminal:
		return rpc.Read
	case engine.OpSubmit, engine.OpOpen, engine.OpTune, engine.OpSet, engine.OpCancelTurn, engine.OpEnd:
		return rpc.Idempotent // a submission by its nonce, which is in the journal
	}
	return rpc.Once
}

// Call implements place.Session.
func (s *remote) Call(ctx context.Context, call *engine.Request) (_ engine.Reply, err error) {
	if call.Op == engine.OpSubmit && call.Check != nil {
		return engine.Reply{}, fault.New(fault.Invalid, "TurnOptions.Check cannot cross to another machine").Fix("leave it out")
	}
	if err := call.Authorize(ctx); err != nil {
		return engine.Reply{}, err
	}
	if call.Op == engine.OpSubmit {
		return s.submit(ctx, call)
	}
	if call.Dir != "" {
		if call.Dir, err = absolute(call.Dir); err != nil {
			return engine.Reply{}, err
		}
	}
	if final := s.final.Load(); final != nil && isQuery(call.Op) {
		return s.query(ctx, final.Size(), call)
	}
	answer, err := s.send(ctx, effectOf(call.Op), &request{Method: methodCall, Call: call})
	if unreachable(err) && isQuery(call.Op) {
		if end := s.mirroredEnd(ctx); end > 0 {
			reply, err := s.query(ctx, end, call)
			if reply.Info != nil {
				stranded(reply.Info)
			}
			return reply, err
		}
	}
	if reply := answer.Reply; err == nil && (reply.Info == nil && (call.Op == engine.OpInfo || call.Op == engine.OpSet) || reply.Snapshot == nil && call.Op == engine.OpSnapshot) {
		err = fault.New(fault.Protocol, "host %q left out its answer", s.host).Fix("run the same Parley on both machines")
	}
	return answer.Reply, err
}

func (s *remote) submit(ctx context.Context, call *engine.Request) (engine.Reply, error) {
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		rpc.Pause(lasting, submitGrace)
		cancel(fault.New(fault.Detached, "host %q did not confirm turn %s before the caller left", s.host, call.ID).Fix("look the turn up before you repeat it"))
	})()
	answer, err := s.send(lasting, rpc.Idempotent, &request{Method: methodCall, Call: call})
	if unreachable(err) && errors.Is(err, fault.OutcomeUnknown) {
		cause := fault.From(err).Cause.Fix("look it up with `parley wait %s` before you repeat it", call.ID)
		err = fault.Wrap(fault.OutcomeUnknown, cause, "turn %s may or may not have been accepted", call.ID)
	}
	if err == nil {
		s.window.expect(answer.Reply.At)
	}
	return answer.Reply, err
}

// query answers from the journal alone.
func (s *remote) query(ctx context.Context, end int64, call *engine.Request) (engine.Reply, error) {
	loaded, err := ledger.Load(s.Journal(ctx), end)
	if err != nil {
		return engine.Reply{}, err
	}
	reply, err := engine.Query(loaded, &s.record, ledger.Holder{}, call)
	if reply.Info != nil {
		reply.Info.Host = s.host
	}
	return reply, err
}

// Close implements place.Session.
func (s *remote) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	defer s.closed.Store(true)
	ctx, r := context.Background(), &request{Method: methodClose, Session: s.record.ID, Client: s.client}
	if s.transient {
		if answer, err := s.ask(ctx, s.host, rpc.Once, r, nil); err == nil && len(answer.data) > 0 {
			s.final.Store(bytes.NewReader(answer.data))
		}
	} else if s.closed.Store(true); !s.caller(s.host).Down() {
		ctx, cancel := context.WithTimeout(ctx, closeGrace)
		defer cancel()
		_, _ = s.ask(ctx, s.host, rpc.Read, r, nil)
	}
	return nil
}
