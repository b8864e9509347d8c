package place

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/owner"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

const (
	// attempts bounds how many owners may come and go during one call.
	attempts = 10
	// recheckHolder is how often a waiter looks whether a holder that has no
	// socket, and whose death so makes no sound, is still there.
	recheckHolder = time.Second
)

// shared is a stored session, reached through its owner when it has one.
type shared struct {
	local   *Local
	record  state.Snapshot
	request *OpenRequest

	// dialing lets one goroutine at a time find or start the owner.
	dialing gate

	mu     sync.RWMutex
	client *owner.Client
	file   *os.File
	closed bool
	// leave is set once the handle has submitted a turn.
	leave func()
}

// gate is a mutex whose wait can be given up.
type gate struct {
	once sync.Once
	held chan struct{}
}

func (g *gate) enter(ctx context.Context) error {
	g.once.Do(func() { g.held = make(chan struct{}, 1) })
	select {
	case g.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g *gate) leave() { <-g.held }

func (s *shared) connected() *owner.Client {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.client == nil {
		return nil
	}
	select {
	case <-s.client.Lost():
		return nil
	default:
		return s.client
	}
}

// connect returns a connection to the owner, starting one if asked, or else nil.
func (s *shared) connect(ctx context.Context, start bool) (*owner.Client, error) {
	if client := s.connected(); client != nil {
		return client, nil
	}
	if err := s.dialing.enter(ctx); err != nil {
		return nil, err
	}
	defer s.dialing.leave()
	if client := s.connected(); client != nil {
		return client, nil
	}
	l := s.local
	conn, err := l.store.Dial(s.record.ID)
	if err != nil && !start {
		return nil, nil
	}
	if err != nil {
		executable, err := l.executable()
		if err == nil {
			err = owner.Spawn(ctx, executable, owner.Boot{
				Home: l.Home, SessionID: s.record.ID, Starter: s.request.Client, Access: l.Access, RegistryURL: l.Registry.URL, CacheDir: l.Registry.CacheDir,
			})
		}
		if err != nil {
			return nil, err
		}
		if conn, err = l.store.Dial(s.record.ID); err != nil {
			return nil, owner.ErrLost
		}
	}
	client, err := owner.Greet(ctx, conn, s.request.Client)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		client.Close()
		return nil, ErrDetached()
	}
	s.client = client
	return client, nil
}

// ErrDetached ends the waits of a handle that was closed.
func ErrDetached() error {
	return fault.New(fault.Detached, "the session's handle was closed").Fix("its turns may still be running; open the session again to follow them")
}

func isQuery(op engine.Op) bool {
	return op == engine.OpInfo || op == engine.OpSnapshot || op == engine.OpFindTurn
}

// Call implements Session.
func (s *shared) Call(ctx context.Context, request *engine.Request) (engine.Reply, error) {
	reply, err := s.call(ctx, request)
	if request.Op != engine.OpSubmit {
		return reply, err
	}
	if err != nil && (request.Resent || errors.Is(err, fault.Storage)) {
		// An owner may have accepted the turn before it failed, and then it will run.
		if at := s.acceptedAt(request); at != 0 {
			reply.At, err = at, nil
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.leave == nil && !s.closed {
		s.leave = s.local.store.Attend(s.record.ID, s.request.Client)
	}
	return reply, err
}

// acceptedAt returns where the journal has a submission, or 0.
func (s *shared) acceptedAt(request *engine.Request) (offset int64) {
	_ = loadState(s.local.store, s.record.ID, func(loaded *ledger.State, _ ledger.Holder) error {
		if at, err := loaded.FindTurn(request.ID); err == nil {
			if accepted, err := loaded.Accepted(at); err == nil && accepted.Terms.Nonce == request.Terms.Nonce {
				offset = at
			}
		}
		return nil
	})
	return offset
}

// call asks the next owner when one goes mid-call, which is safe because a resent
// submission is recognised.
func (s *shared) call(ctx context.Context, request *engine.Request) (reply engine.Reply, err error) {
	op := request.Op
	if op == engine.OpLogs {
		reply.Text, err = s.local.store.ReadLog(s.record.ID)
		return reply, err
	}
	if isQuery(op) {
		return s.withoutOwner(ctx, request) // the journal is the truth, and needs nobody
	}
	needsOwner := op == engine.OpSubmit || op == engine.OpOpen || op == engine.OpSendNow
	for range attempts {
		var client *owner.Client
		if client, err = s.connect(ctx, needsOwner); client != nil {
			reply, err = client.Call(ctx, request)
		} else if err == nil {
			if reply, err = s.withoutOwner(ctx, request); !errors.Is(err, store.ErrServed) {
				return reply, err
			}
		}
		lost := errors.Is(err, owner.ErrLost)
		switch {
		case client != nil && lost && op == engine.OpCancel:
			return reply, nil // the turn that was meant has gone with its owner
		case client != nil && lost && op == engine.OpSteer:
			return reply, fault.New(fault.OutcomeUnknown, "the session's owner died while steering").Fix("read the session's history before you repeat it")
		case client != nil && errors.Is(err, fault.Unavailable):
			err = s.outlast(ctx, client, err)
		case err == nil && (op == engine.OpStop || op == engine.OpEnd):
			return reply, s.outlast(ctx, client, nil)
		case !lost && !errors.Is(err, store.ErrServed):
			return reply, err
		}
		request.Resent = request.Resent || lost
	}
	return reply, fault.Wrap(fault.Unavailable, err, "no owner stayed up long enough to serve the session").Fix("see `parley logs`")
}

// outlast waits for a stopping owner to exit, and then returns result.
func (s *shared) outlast(ctx context.Context, client *owner.Client, result error) error {
	select {
	case <-client.Lost():
		return result
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *shared) withoutOwner(ctx context.Context, request *engine.Request) (reply engine.Reply, err error) {
	switch op := request.Op; {
	case isQuery(op):
		err = loadState(s.local.store, s.record.ID, func(loaded *ledger.State, holder ledger.Holder) (err error) {
			reply, err = engine.Query(loaded, &s.record, holder, request)
			return err
		})
		return reply, err
	case op == engine.OpSet && !request.Temporary:
		return reply, fault.New(fault.Unavailable, "no owner holds the session, and controls need one").Fix("submit a turn or wake the session first")
	}
	running, lease, err := s.local.hold(ctx, s.record.ID, engine.Brief, s.request, func() {})
	if err != nil {
		return reply, err
	}
	defer lease.Release()
	reply, err = running.Handle(ctx, request)
	return reply, cmp.Or(err, running.Stop())
}

// withFile lends the journal. A closed handle opens it for each use.
func (s *shared) withFile(use func(*os.File) error) (err error) {
	s.mu.RLock()
	if s.file != nil {
		defer s.mu.RUnlock()
		return use(s.file)
	}
	s.mu.RUnlock()
	file, err := s.local.store.OpenJournal(s.record.ID)
	if err != nil {
		return err
	}
	end, err := store.End(file)
	if err == nil {
		err = ledger.CheckVersion(file, end)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.file == nil && !s.closed {
		s.file = file
	} else {
		defer file.Close()
	}
	if err != nil {
		return err
	}
	return use(file)
}

// Journal implements Session.
func (s *shared) Journal(context.Context) io.ReaderAt { return s }

// ReadAt implements io.ReaderAt.
func (s *shared) ReadAt(target []byte, offset int64) (n int, err error) {
	err = s.withFile(func(file *os.File) (err error) {
		n, err = file.ReadAt(target, offset)
		return err
	})
	return n, err
}

// End implements Session.
func (s *shared) End(context.Context) (end int64, err error) {
	err = s.withFile(func(file *os.File) (err error) {
		end, err = store.End(file)
		return err
	})
	return end, err
}

// Wait implements Session.
func (s *shared) Wait(ctx context.Context, after int64, revive bool) (int64, error) {
	for losses := 0; losses < attempts; {
		client, err := s.connect(ctx, false)
		end := after
		if client != nil {
			if end, err = client.Wait(ctx, after); errors.Is(err, fault.Storage) {
				err = s.outlast(ctx, client, err) // so that trying again meets a new owner
			}
		} else if err == nil {
			end, err = s.waitWithoutOwner(ctx, after, revive)
		}
		if errors.Is(err, owner.ErrLost) {
			losses++
		} else if err != nil || end > after {
			return end, err
		}
		if !revive {
			losses = 0 // others start these owners
		}
	}
	return after, fault.New(fault.Unavailable, "the session's owner keeps dying").Fix("see `parley logs`")
}

// waitWithoutOwner returns when anything at all may have changed.
func (s *shared) waitWithoutOwner(ctx context.Context, after int64, revive bool) (int64, error) {
	l, id := s.local, s.record.ID
	if end, err := s.End(ctx); err != nil || end > after {
		return end, err
	}
	if revive && !l.store.Hosted(id) {
		if _, err := s.connect(ctx, true); !errors.Is(err, fault.Busy) {
			if end, _ := s.End(ctx); end > after {
				return end, nil // such as the turn's withdrawal, if the session was closed meanwhile
			}
			return after, err
		}
	}
	box, err := l.folders.watch(l.store.Path(id))
	if err != nil {
		return after, err
	}
	defer l.folders.unwatch(l.store.Path(id), box)
	var abandoned, held bool
	if err := loadState(l.store, id, func(loaded *ledger.State, holder ledger.Holder) error {
		abandoned, held = loaded.Abandoned(), holder.PID != 0
		return nil
	}); err != nil {
		return after, err
	}
	if abandoned && !held {
		// Settling the dead owner's turn launches nothing, and tells watchers its fate.
		if _, err := s.withoutOwner(ctx, &engine.Request{Op: engine.OpCancelTurn}); err != nil && !errors.Is(err, store.ErrServed) && !errors.Is(err, fault.Busy) {
			return after, err
		}
	}
	if client, err := s.connect(ctx, false); client != nil || err != nil {
		return after, err
	}
	if end, err := s.End(ctx); err != nil || end > after {
		return end, err
	}
	var recheck <-chan time.Time
	if held || revive {
		recheck = time.After(recheckHolder)
	}
	select {
	case <-box.ready:
	case <-recheck:
	case <-ctx.Done():
	}
	return after, context.Cause(ctx)
}

// Close implements Session.
func (s *shared) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		s.client.Close()
	}
	if s.file != nil {
		_ = s.file.Close()
	}
	if s.leave != nil {
		s.leave()
	}
	s.client, s.file, s.leave, s.closed = nil, nil, nil, true
	return nil
}
