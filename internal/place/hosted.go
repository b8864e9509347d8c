package place

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/state"
)

// starter starts a session's engine in this process. release is called when it
// has stopped.
type starter func(context.Context) (running *engine.Engine, release func(), err error)

// driver is the engine that a session's in-process handles share. It starts when
// first needed, and stops with the last handle.
type driver struct {
	starting gate
	run      atomic.Pointer[run]
	// handles is guarded by Local.mu.
	handles map[*hosted]bool
}

// run is one life of an engine.
type run struct {
	*engine.Engine
	released chan struct{}
	// callbacks names those that the engine was started with.
	callbacks []string
	// joined has the handles that the engine knows of.
	joined sync.Map
}

func (d *driver) running() *run {
	if current := d.run.Load(); current != nil {
		select {
		case <-current.released:
		default:
			return current
		}
	}
	return nil
}

// hosted is a handle on a session whose engine runs in this process.
type hosted struct {
	// Session reads the journal while no engine runs.
	Session
	local      *Local
	id, client string
	driver     *driver
	start      starter
	callbacks  []string
	closed     atomic.Bool
}

func (l *Local) host(id string, request *OpenRequest, stored Session, start starter) *hosted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.drivers[id] == nil {
		l.drivers[id] = &driver{handles: map[*hosted]bool{}}
	}
	h := &hosted{Session: stored, local: l, id: id, client: request.Client, driver: l.drivers[id], start: start, callbacks: CallbackNames(&request.Callbacks)}
	h.driver.handles[h] = true
	return h
}

// CallbackNames lists the callbacks that are set, as a Spec calls them.
func CallbackNames(c *engine.Callbacks) (names []string) {
	add := func(name string, set bool) {
		if set {
			names = append(names, "Spec."+name)
		}
	}
	add("Files", c.Files != nil)
	add("Terminals", c.Terminals != nil)
	add("OnAuth", c.Auth != nil)
	add("Hooks", c.Hooks.BeforeSpawn != nil || c.Hooks.Spawned != nil || c.Hooks.SpawnFailed != nil || c.Hooks.Exited != nil)
	add("Transport", c.Transport != nil)
	add("ResolveMCP", c.ResolveMCP != nil)
	return names
}

// missingFrom names a callback of this handle that is not among others, or gives "".
func (h *hosted) missingFrom(others []string) string {
	for _, name := range h.callbacks {
		if !slices.Contains(others, name) {
			return name
		}
	}
	return ""
}

// bestEquipped is the handle to start the engine with, so that one opened with an
// empty spec cannot put the defaults in place of another's handlers.
func (h *hosted) bestEquipped() *hosted {
	h.local.mu.Lock()
	defer h.local.mu.Unlock()
	best := h
	for other := range h.driver.handles {
		if len(other.callbacks) > len(best.callbacks) && best.missingFrom(other.callbacks) == "" {
			best = other
		}
	}
	return best
}

func (h *hosted) engine(ctx context.Context) (*run, error) {
	d := h.driver
	current := d.running()
	if current == nil {
		if err := d.starting.enter(ctx); err != nil {
			return nil, err
		}
		defer d.starting.leave()
		if h.closed.Load() {
			return nil, ErrDetached()
		}
		if current = d.running(); current == nil {
			best := h.bestEquipped()
			started, release, err := best.start(ctx)
			if err != nil {
				return nil, err
			}
			current = &run{Engine: started, released: make(chan struct{}), callbacks: best.callbacks}
			d.run.Store(current)
			go func() {
				<-started.Done()
				release()
				close(current.released)
			}()
		}
	}
	if _, known := current.joined.LoadOrStore(h, true); !known {
		current.Join(h.client)
	}
	return current, nil
}

// Call implements Session.
func (h *hosted) Call(ctx context.Context, request *engine.Request) (_ engine.Reply, err error) {
	if request.Dir != "" {
		if request.Dir, err = ResolveDir(request.Dir); err != nil {
			return engine.Reply{}, err
		}
	}
	if op := request.Op; op == engine.OpLogs || isQuery(op) {
		return h.Session.Call(ctx, request)
	}
	for {
		current, err := h.engine(ctx)
		if err != nil {
			return engine.Reply{}, err
		}
		if name := h.missingFrom(current.callbacks); name != "" && (request.Op == engine.OpOpen || request.Op == engine.OpSubmit) {
			return engine.Reply{}, fault.New(fault.Conflict, "session %s is running without %s, which it would ignore", h.id, name).
				Fix("give it to every handle, or stop the session first")
		}
		reply, err := current.Handle(ctx, request)
		leaving := errors.Is(err, fault.Unavailable) && current.Role != engine.OneShot
		if leaving || request.Op == engine.OpStop || request.Op == engine.OpEnd {
			<-current.released
		}
		if !leaving {
			return reply, err
		}
	}
}

// End implements Session.
func (h *hosted) End(ctx context.Context) (int64, error) {
	if current := h.driver.running(); current != nil {
		return current.Book.Tail().End(), nil
	}
	return h.Session.End(ctx)
}

// Wait implements Session.
func (h *hosted) Wait(ctx context.Context, after int64, revive bool) (int64, error) {
	if revive && h.driver.running() == nil && h.stranded(ctx) {
		if _, err := h.engine(ctx); err != nil && !errors.Is(err, fault.Busy) {
			return after, err
		}
	}
	if current := h.driver.running(); current != nil {
		end, err := current.Book.Tail().Wait(ctx, after)
		if !errors.Is(err, fault.Unavailable) {
			return end, err
		}
		<-current.released
	}
	return h.Session.Wait(ctx, after, false)
}

// stranded reports that an owner left turns which nobody is there to run.
func (h *hosted) stranded(ctx context.Context) bool {
	reply, err := h.Session.Call(ctx, &engine.Request{Op: engine.OpInfo})
	return err == nil && reply.Info.PID == 0 && slices.ContainsFunc(reply.Info.Queue, func(turn state.QueuedTurn) bool { return turn.Status != state.TurnHeld })
}

// Close implements Session.
func (h *hosted) Close() (err error) {
	l, d := h.local, h.driver
	h.closed.Store(true)
	_ = d.starting.enter(context.Background())
	defer d.starting.leave()
	l.mu.Lock()
	delete(d.handles, h)
	last := len(d.handles) == 0
	l.mu.Unlock()
	if current := d.running(); current != nil && last {
		err = current.Stop()
		<-current.released
	} else if current != nil {
		if _, known := current.joined.LoadAndDelete(h); known {
			current.Leave(h.client)
		}
	}
	l.mu.Lock()
	if len(d.handles) == 0 && l.drivers[h.id] == d {
		delete(l.drivers, h.id)
	}
	l.mu.Unlock()
	return errors.Join(err, h.Session.Close())
}
