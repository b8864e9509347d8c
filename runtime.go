package parley

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/internal/version"
	"github.com/parley-acp/parley/state"
)

// Init lets this program stand in for the parley binary, so that its users need
// not install one. Call it first in main, or in TestMain: when the program was
// started as a session's owner or as the simulator, Init does that job and exits.
func Init() { place.TakeRole() }

// Version returns Parley's version, such as "0.1.0".
func Version() string { return version.String() }

// Runtime opens sessions.
type Runtime struct {
	placement   place.Placement
	home        string
	inProcess   bool
	promptLimit int
	telemetry   *Telemetry
	calls       admission
	refreshed   refreshSignal

	mu       sync.Mutex
	sessions map[*Session]bool
}

// New returns a runtime. It starts nothing and writes nothing. options may be nil.
func New(options *Options) (*Runtime, error) {
	options = cmp.Or(options, &Options{})
	if l := options.Limits; min(l.Frame, l.Prompt, l.Queue, l.Terminal) < 0 || min(l.Startup, l.Cancel) < 0 {
		return nil, invalid("one of Options.Limits is negative").Fix("use zero for the default, or a large number for no limit")
	}
	config := options.local()
	r := &Runtime{placement: options.Placement, promptLimit: config.Access.Limits.Prompt, telemetry: options.Telemetry, sessions: map[*Session]bool{}}
	r.calls.open()
	r.inProcess = options.InProcess || options.NoStorage || options.Store != nil
	if r.placement != nil && r.inProcess {
		return nil, invalid("Options.Placement excludes InProcess, NoStorage and Store")
	}
	if r.placement == nil {
		local, err := place.NewLocal(config)
		if err != nil {
			return nil, err
		}
		r.placement, r.home = local, local.Home
	}
	return r, nil
}

// Home is the folder of the store, or "" if sessions are on other machines.
func (r *Runtime) Home() string { return r.home }

// Close waits for the calls in flight and closes every handle. Shared sessions
// and their accepted turns go on; in-process ones stop.
func (r *Runtime) Close() error {
	if !r.calls.close() {
		return nil
	}
	r.mu.Lock()
	closing := make(chan error, len(r.sessions))
	for session := range r.sessions {
		go func() { closing <- session.Close() }()
	}
	r.mu.Unlock()
	var err error
	for range cap(closing) {
		err = errors.Join(err, <-closing)
	}
	r.calls.end(errClosed("runtime"))
	return errors.Join(err, r.placement.Close())
}

// Ensure returns the open session in spec's scope, making it if there is none.
// Concurrent calls, from any process, select the same one.
func (r *Runtime) Ensure(ctx context.Context, spec Spec) (*Session, error) {
	return r.open(ctx, place.Ensure, "", spec, nil)
}

// Find returns the open session in spec's scope, or fault.NoSession. It looks in
// that exact directory, and launches nothing.
func (r *Runtime) Find(ctx context.Context, spec Spec) (*Session, error) {
	return r.open(ctx, place.Find, "", spec, nil)
}

// Replace makes a new session in spec's scope, and then closes the one that was there.
func (r *Runtime) Replace(ctx context.Context, spec Spec) (*Session, error) {
	return r.open(ctx, place.Replace, "", spec, nil)
}

// Start makes a new session. Like Load, Resume and Fork, it puts the session in
// a scope only if spec has a name.
func (r *Runtime) Start(ctx context.Context, spec Spec) (*Session, error) {
	return r.open(ctx, place.Start, "", spec, nil)
}

// Get returns a stored session, open or closed, by Parley's id or the agent's. It
// launches nothing.
func (r *Runtime) Get(ctx context.Context, id string, spec Spec) (*Session, error) {
	return r.open(ctx, place.Get, id, spec, nil)
}

// Resume connects the agent to a session, given Parley's id or the agent's. For
// a stored session the id is enough; for any other, spec needs the agent and the
// directory. A closed session's conversation goes on under a new id.
func (r *Runtime) Resume(ctx context.Context, id string, spec Spec) (*Session, error) {
	return r.open(ctx, place.Resume, id, spec, nil)
}

// Load is Resume, but if Parley has no history of the conversation it has the
// agent replay its own. See [Session.DrainHistory].
func (r *Runtime) Load(ctx context.Context, id string, spec Spec) (*Session, error) {
	return r.open(ctx, place.Load, id, spec, nil)
}

// Fork branches a conversation into a new session with the same set-up and history.
func (r *Runtime) Fork(ctx context.Context, id string, spec Spec) (*Session, error) {
	return r.open(ctx, place.Fork, id, spec, nil)
}

// Imported is a session from elsewhere, besides what a [Spec] says of it.
type Imported struct {
	CreatedAt, UpdatedAt time.Time
	// EndedAt, if set, makes it a closed session.
	EndedAt time.Time
	// Unscoped keeps a session that has no name out of the unnamed scope.
	Unscoped bool
	// Unused is as in state.Snapshot.
	Unused bool
	Title  string
	// History is copied as it is read. None of its turns can run.
	History iter.Seq2[event.Entry, error]
}

// Import stores a session without launching its agent. The next prompt resumes
// spec.AgentSessionID with spec.Settings. It fails with fault.Conflict if the
// scope is taken, and with fault.Duplicate if an open session has that conversation.
func (r *Runtime) Import(ctx context.Context, spec Spec, from Imported) (*Session, error) {
	prompt := spec.SystemPrompt // the conversation's own, not a new one
	spec.SystemPrompt = nil
	return r.open(ctx, place.Import, "", spec, func(request *place.OpenRequest) {
		want := &request.Want
		want.CreatedAt, want.UpdatedAt, want.EndedAt, want.Title = from.CreatedAt, from.UpdatedAt, from.EndedAt, from.Title
		want.Scoped, want.Unused, want.SystemPrompt, want.Settings = !from.Unscoped, from.Unused, prompt, request.Settings
		request.History = from.History
	})
}

// OneShot runs one turn in a new conversation that Parley does not store. It
// needs no owner: the agent is a child of this process, or on a fleet of the
// worker, and has exited by the time the turn ends.
func (r *Runtime) OneShot(ctx context.Context, spec Spec, prompt Prompt, options *TurnOptions) (*Turn, error) {
	session, err := r.open(ctx, place.OneShot, "", spec, nil)
	if err != nil {
		return nil, err
	}
	turn, err := session.Start(ctx, prompt, options)
	if err != nil {
		_ = session.Close()
		return nil, err
	}
	go func() {
		defer session.Close()
		for range turn.read(context.Background(), place.Range{From: turn.at, Follow: true, Only: endingEvents()}) {
			return
		}
	}()
	return turn, nil
}

// Login launches the agent, has spec.OnAuth choose and carry out a sign-in
// method, and stops the agent again.
func (r *Runtime) Login(ctx context.Context, spec Spec) error {
	if spec.OnAuth == nil {
		return invalid("Login needs Spec.OnAuth")
	}
	probe, err := r.open(ctx, place.Probe, "", spec, nil)
	if err != nil {
		return err
	}
	defer probe.Close()
	return probe.command(ctx, &engine.Request{Op: engine.OpLogin})
}

// Capabilities gives the highest ACP version and the controls that Parley
// implements. A session's own are in its [Session.Info].
func (*Runtime) Capabilities() state.Capabilities {
	return state.Capabilities{Protocol: int(acp.V2), Controls: ledger.Controls()}
}

// Delete closes the session with that id, which must be Parley's, and removes its
// record and history. The agent's own copy of the conversation stays.
func (r *Runtime) Delete(ctx context.Context, id string) error {
	if !r.calls.enter() {
		return errClosed("runtime")
	}
	defer r.calls.leave()
	return r.placement.Delete(ctx, id)
}

func (r *Runtime) open(ctx context.Context, verb place.Verb, id string, spec Spec, adjust func(*place.OpenRequest)) (_ *Session, err error) {
	if !r.calls.enter() {
		return nil, errClosed("runtime")
	}
	defer r.calls.leave()
	inProcess := r.inProcess || verb == place.OneShot || verb == place.Probe
	if err := spec.check(verb, inProcess); err != nil {
		return nil, err
	}
	ctx, finish := r.telemetry.opening(ctx, verb, &spec)
	request := spec.request(verb, id)
	request.Client, request.Trace = codec.ID(16), r.telemetry.traceContext(ctx)
	if adjust != nil {
		adjust(request)
	}
	opened, err := r.placement.Open(ctx, request)
	if finish(opened, err); err != nil {
		return nil, err
	}
	session := &Session{runtime: r, spec: spec, opened: opened, client: request.Client, verb: verb, inProcess: inProcess, cancellers: map[*Turn]func(){}}
	session.control = make(chan struct{}, 1)
	session.calls.open()
	session.view = state.NewView(session.history)
	if verb == place.Load {
		end, _ := opened.Session.End(ctx) // on an error there is nothing to drain
		session.undrained.Store(end)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sessions[session] = true
	return session, nil
}

func errClosed(what string) error {
	return fault.New(fault.Closed, "the %s is closed", what).Fix("open a new one")
}
