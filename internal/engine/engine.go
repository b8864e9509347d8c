// Package engine runs one session: its queue, its turns and its connection to
// the agent. The same engine serves every placement.
//
// All state is guarded by one mutex. Code that has changed anything releases it
// through unlock, which decides what happens next, writes the journal, and only
// then lets frames leave for the agent. Code that must block does so in outside.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/proc"
)

// Engine is a running session.
type Engine struct {
	Config
	Holder ledger.Holder
	// life ends when the engine begins to stop, and done when it has.
	life    context.Context
	endLife context.CancelFunc
	done    chan struct{}

	mu   sync.Mutex
	book *ledger.Book
	// meta is the agent's latest word, and published what the journal has.
	meta, published event.Metadata
	link            *link
	turn            *turn
	// preparing is the turn for which the agent is being made ready.
	preparing string
	// jobs talk to the agent, one at a time and never across a dispatch.
	jobs    []func()
	working bool

	clients map[string]int
	checks  map[string]func() error
	auth    authState

	idleTimer *time.Timer
	used      bool
	changed   bool

	stopping, ending, finished bool
	endReason                  string
	// broken is a journal failure, and cleanupErr a process that would not end.
	broken, cleanupErr error
}

// Start takes over a session whose lock the caller holds, first finishing what
// its predecessor left.
func Start(config Config) (*Engine, error) {
	config.Limits = config.Limits.WithDefaults()
	e := &Engine{
		Config: config, book: config.Book, done: make(chan struct{}),
		Holder:  ledger.Holder{PID: os.Getpid(), Since: time.Now().UTC()},
		clients: map[string]int{}, checks: map[string]func() error{},
	}
	e.hideSecrets()
	var err error
	if e.meta, err = e.book.Metadata(); err != nil {
		return nil, err
	}
	e.published = e.meta
	e.life, e.endLife = context.WithCancel(context.Background())
	e.mu.Lock()
	if err := e.takeOver(); err != nil {
		e.halt(err)
	}
	if err := cmp.Or(e.unlock(), e.cleanupErr); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Engine) takeOver() error {
	stale := time.Since(time.UnixMilli(e.book.UpdatedAt)) > staleAfter
	e.changed = true
	e.book.SettleOrphans()
	for _, handle := range slices.Clone(e.book.Processes) {
		e.logf("ending process %d, left by the last owner", handle.PID)
		if err := proc.Reap(handle); err != nil {
			return err
		}
		e.book.Commit("", ledger.Process{Handle: handle, Gone: true})
	}
	for _, queued := range slices.Clone(e.book.Queue) {
		switch terms := queued.Terms; {
		case terms.InProcess:
			e.book.Commit(queued.ID, event.Withdrawn{})
		case queued.Held:
		case stale && terms.Client != e.Starter && (e.Present == nil || !e.Present(terms.Client)):
			e.book.Commit(queued.ID, event.Held{})
		case e.Role == Owner && (terms.TakesPermissions || terms.TakesQuestions):
			e.clients[terms.Client]++
			time.AfterFunc(rejoinPeriod, func() { e.Leave(terms.Client) })
		}
	}
	return nil
}

// Done is closed when the engine has stopped and its processes are gone.
func (e *Engine) Done() <-chan struct{} { return e.done }

// Stop cancels the active turn, ends the agent and waits for both.
func (e *Engine) Stop() error {
	e.locked(e.stop)
	<-e.done
	return e.cleanupErr
}

// Join says that a client is there to answer for its turns, until Leave.
func (e *Engine) Join(client string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clients[client]++
}

// Leave undoes one Join.
func (e *Engine) Leave(client string) {
	e.locked(func() {
		if e.clients[client]--; e.clients[client] <= 0 {
			delete(e.clients, client)
			e.submitterLeft(client)
		}
	})
}

func (e *Engine) locked(change func()) {
	e.mu.Lock()
	change()
	_ = e.unlock() // a failure has stopped the engine and reached every reader
}

// unlock is the one place where a change takes effect.
func (e *Engine) unlock() error {
	defer e.mu.Unlock()
	if e.finished {
		return e.broken
	}
	e.advance()
	if e.flush() != nil {
		e.advance()
	}
	e.startWriting()
	if e.stopping && e.turn == nil && e.link == nil && !e.working {
		e.finish()
	}
	return e.broken
}

// outside runs blocking code without the lock.
func (e *Engine) outside(block func()) {
	_ = e.unlock()
	defer e.mu.Lock()
	block()
}

func (e *Engine) flush() error {
	if e.broken != nil {
		return e.broken
	}
	err := e.book.Flush()
	if err == nil && e.changed {
		e.changed = false
		if err = Safely(func() error { return e.Changed(e.book.Snapshot(e.Record)) }); err != nil {
			err = fault.Wrap(fault.Storage, err, "cannot save the session")
			e.book.Tail().Close(err)
		}
	}
	if err != nil {
		e.logf("stopping: %v", err)
		e.broken = err
		e.stop()
		e.retire(0, err)
	}
	return err
}

// advance starts whatever can start.
func (e *Engine) advance() {
	for !e.working {
		next := e.book.Next()
		switch {
		case e.link != nil && e.link.ending:
			return
		case e.turn != nil && e.turn.outcome != nil:
			e.settle()
		case len(e.jobs) > 0:
			job := e.jobs[0]
			e.jobs = e.jobs[1:]
			e.work(job)
		case e.turn != nil:
			return
		case e.stopping:
			e.retire(exitGrace, nil)
			return
		case next == nil || e.Role == Brief:
			e.rest()
			return
		case e.link == nil || e.checks[next.ID] != nil || e.leftAskMode() || !e.link.suits(next.Terms.Policy):
			e.work(func() { e.prepare(next) })
		default:
			e.dispatch(next)
		}
	}
}

func (e *Engine) work(job func()) {
	e.working = true
	e.stayAwake()
	go e.locked(func() {
		job()
		e.working = false
	})
}

// inLine runs a command as a job. Once begun, it finishes even if its caller leaves.
func (e *Engine) inLine(ctx context.Context, r *Request, command func(*Request) (Reply, error)) (Reply, error) {
	var (
		reply    Reply
		err      error
		finished = make(chan struct{})
	)
	e.jobs = append(e.jobs, func() {
		defer close(finished)
		if e.outside(func() { err = r.Authorize(ctx) }); err != nil {
			return
		}
		if err = ErrLeaving(); !e.stopping {
			reply, err = command(r)
		}
	})
	if waitErr := e.await(ctx, finished); waitErr != nil {
		return Reply{}, waitErr
	}
	return reply, err
}

func (e *Engine) await(ctx context.Context, done <-chan struct{}) (err error) {
	e.outside(func() {
		select {
		case <-done:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	})
	return err
}

// rest starts an owner's idle TTL.
func (e *Engine) rest() {
	ttl := cmp.Or(e.book.Tuning.TTL.Duration(), defaultTTL)
	if e.Role != Owner || e.idleTimer != nil || ttl < 0 {
		return
	}
	if !e.used {
		ttl = max(ttl, rejoinPeriod) // its starter has yet to speak
	}
	var timer *time.Timer
	timer = time.AfterFunc(ttl, func() {
		e.locked(func() {
			if e.idleTimer == timer {
				e.logf("idle for %v", ttl)
				e.stop()
			}
		})
	})
	e.idleTimer = timer
}

func (e *Engine) stayAwake() {
	e.used = true
	if e.idleTimer != nil {
		e.idleTimer.Stop()
		e.idleTimer = nil
	}
}

func (e *Engine) stop() {
	if e.stopping {
		return
	}
	e.stopping = true
	e.stayAwake()
	e.endLife()
	e.Stopping()
	e.interrupt(nil, true)
}

// halt stops after a process has survived its cleanup. Another connection could
// run beside it, so nothing that is queued may run.
func (e *Engine) halt(cause error) {
	e.cleanupErr = fault.Wrap(fault.AgentExited, cause, "the agent's processes could not be ended, so the session takes no more work").
		Fix("end them by hand, then prompt again")
	for len(e.book.Queue) > 0 {
		e.book.Commit(e.book.Queue[0].ID, ledger.Failure(e.cleanupErr))
	}
	e.stop()
}

func (e *Engine) finish() {
	if e.ending || e.Role == Host || e.Role == OneShot {
		for _, queued := range slices.Clone(e.book.Queue) {
			if e.ending || queued.Terms.InProcess {
				e.book.Commit(queued.ID, event.Withdrawn{})
			}
		}
	}
	if e.ending && e.book.EndedAt == 0 {
		e.book.Commit("", event.SessionEnded{Reason: e.endReason})
	}
	e.book.Checkpoint()
	e.changed = true
	_ = e.flush() // kept in e.broken
	e.book.Tail().Close(ErrLeaving())
	e.finished = true
	close(e.done)
}

func (e *Engine) logf(format string, args ...any) {
	note := fmt.Appendf(nil, format, args...)
	e.book.Mask(note)
	_, _ = fmt.Fprintf(e.Log, "%s parley: %s\n", time.Now().UTC().Format(time.RFC3339), note)
}

// detached returns a deep copy of value.
func detached[T any](value T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	data, err := codec.Marshal(&value)
	if err != nil {
		return nil, err
	}
	clone := new(T)
	return clone, codec.Unmarshal(data, clone)
}
