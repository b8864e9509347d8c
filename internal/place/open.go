package place

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// TransportAgent is the identity of an agent that only a transport names.
const TransportAgent = "(transport)"

// opener carries one OpenRequest through.
type opener struct {
	*OpenRequest
	local *Local
	shelf shelf
	// forkOf is the conversation that a new session branches from.
	forkOf string
}

// Open implements Placement.
func (l *Local) Open(ctx context.Context, request *OpenRequest) (_ *Opened, err error) {
	o := &opener{OpenRequest: new(*request), local: l, shelf: l.shelf}
	if o.AgentName != "" {
		if o.Want.Agent, err = l.Registry.Lookup(ctx, o.AgentName); err != nil {
			return nil, err
		}
	}
	byID := slices.Contains([]Verb{Get, Load, Resume, Fork}, o.Verb)
	if !byID && !o.nameAgent() {
		return nil, fault.New(fault.Invalid, "no agent is named").Fix("set Spec.Agent or Spec.Launch")
	}
	if !byID || o.Want.Dir != "" {
		if o.Want.Dir, err = ResolveDir(o.Want.Dir); err != nil {
			return nil, err
		}
	}
	o.Want.Scoped = o.Want.Scoped || o.Want.Name != ""
	switch o.Verb {
	case Find:
		return o.find(ctx)
	case Ensure, Replace:
		o.Want.Scoped = true
	case OneShot, Probe:
		o.shelf, o.Want.Scoped = l.transient, false
	case Get, Load, Resume:
		return o.reopen(ctx)
	case Fork:
		return o.fork(ctx)
	}
	return o.establish(ctx)
}

// nameAgent reports whether the request names an agent. A transport alone does.
func (o *opener) nameAgent() bool {
	if o.Want.Agent.Identity() == "" && o.Callbacks.Transport != nil {
		o.Want.Agent.Argv = []string{TransportAgent}
	}
	return o.Want.Agent.Identity() != ""
}

// inScope returns the open session that a key points to, or nil.
func (o *opener) inScope(ctx context.Context, key store.Key) (*state.Snapshot, error) {
	id, err := o.shelf.lookup(ctx, key)
	if id == "" {
		return nil, err
	}
	record, err := o.shelf.read(ctx, id)
	if errors.Is(err, fault.NoSession) || err == nil && !record.EndedAt.IsZero() {
		return nil, nil
	}
	record.ID = id
	return &record, err
}

func (o *opener) find(ctx context.Context) (*Opened, error) {
	record, err := o.inScope(ctx, store.ScopeKey(&o.Want))
	if err != nil {
		return nil, err
	}
	if record == nil {
		what := "unnamed session"
		if o.Want.Name != "" {
			what = "session named " + strconv.Quote(o.Want.Name)
		}
		return nil, fault.New(fault.NoSession, "%s has no %s in %s", o.Want.Agent.Identity(), what, o.Want.Dir).Fix("ensure it first")
	}
	return o.join(ctx, record)
}

// establish makes a session or, for Ensure, joins the one that the scope has.
func (o *opener) establish(ctx context.Context) (*Opened, error) {
	if !o.Want.Scoped || !o.Want.EndedAt.IsZero() {
		return o.createOnce(ctx, nil)
	}
	key := store.ScopeKey(&o.Want)
	if o.Verb == Ensure {
		// A scope points at a session only once it is whole, so joining needs no lock.
		if record, err := o.inScope(ctx, key); err == nil && record != nil {
			return o.join(ctx, record)
		}
	}
	unlock, err := o.shelf.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	current, err := o.inScope(ctx, key)
	switch {
	case err != nil && (o.Verb != Replace || !errors.Is(err, fault.Corrupt)):
		return nil, err
	case current == nil:
		return o.createOnce(ctx, nil)
	case o.Verb == Ensure, o.Verb == Replace && o.Want.AgentSessionID != "" && o.Want.AgentSessionID == current.AgentSessionID:
		return o.join(ctx, current)
	case o.Verb != Replace:
		return nil, fault.New(fault.Conflict, "session %s already has the name %s for this agent and directory", current.ID, strconv.Quote(o.Want.Name)).
			Fix("choose another name, or close that session")
	}
	return o.createOnce(ctx, current)
}

// createOnce keeps two records from sharing one conversation.
func (o *opener) createOnce(ctx context.Context, replaced *state.Snapshot) (*Opened, error) {
	if o.Want.AgentSessionID == "" || !o.Want.EndedAt.IsZero() {
		return o.create(ctx, replaced)
	}
	key := store.AgentSessionKey(o.Want.AgentSessionID)
	unlock, err := o.shelf.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	switch holder, err := o.inScope(ctx, key); {
	case err != nil:
		return nil, err
	case holder == nil || holder.AgentSessionID != o.Want.AgentSessionID || holder.Agent.Identity() != o.Want.Agent.Identity():
	case (o.Verb == Load || o.Verb == Resume) && !o.Want.Scoped:
		return o.join(ctx, holder)
	default:
		return nil, fault.New(fault.Duplicate, "session %s already holds the conversation %s", holder.ID, strconv.Quote(holder.AgentSessionID)).Fix("use that session, or close it first")
	}
	return o.create(ctx, replaced)
}

func (o *opener) create(ctx context.Context, replaced *state.Snapshot) (*Opened, error) {
	record := &o.Want
	record.Version, record.ID = state.SnapshotVersion, store.NewID()
	if record.CreatedAt.IsZero() {
		record.CreatedAt = time.Now().UTC()
	}
	launches := o.Verb != Import && o.Verb != Probe
	if launches && o.Callbacks.Transport == nil {
		// An installation shows its progress here, not in a detached owner.
		if _, err := o.local.command(ctx, record, false); err != nil {
			return nil, fault.Wrap(fault.Create, err, "cannot start %s", record.Agent.Identity())
		}
	}
	if err := o.shelf.create(ctx, record, o.seed); err != nil {
		return nil, err
	}
	opened := &Opened{Session: o.shelf.attach(record, o.OpenRequest), ID: record.ID, Created: true}
	var err error
	if launches {
		err = o.connect(ctx, opened)
	}
	if err == nil && replaced != nil {
		opened.Replaced, err = replaced.ID, o.local.end(ctx, replaced.ID, "replaced by session "+record.ID)
	}
	if err == nil && record.AgentSessionID != "" && record.EndedAt.IsZero() {
		err = o.shelf.point(store.AgentSessionKey(record.AgentSessionID), record.ID)
	}
	if err == nil && record.Scoped && record.EndedAt.IsZero() {
		err = o.shelf.point(store.ScopeKey(record), record.ID)
	}
	if err != nil {
		ctx = context.WithoutCancel(ctx)
		_, _ = opened.Session.Call(ctx, &engine.Request{Op: engine.OpStop})
		_ = opened.Session.Close()
		_ = o.shelf.remove(ctx, record.ID)
		return nil, err
	}
	return opened, nil
}

// seed writes a new journal's first records.
func (o *opener) seed(book *ledger.Book) error {
	if o.History != nil {
		if err := book.Adopt(o.History); err != nil {
			return err
		}
	}
	book.Restore(&o.Want, o.forkOf)
	return nil
}

func (o *opener) connect(ctx context.Context, opened *Opened) error {
	reply, err := opened.Session.Call(ctx, &engine.Request{
		Op: engine.OpOpen, Settings: o.Settings, Tuning: o.Tuning, Terms: ledger.Terms{Trace: o.Trace, Policy: o.Policy},
		Replay: o.Verb == Load || opened.Created && o.Verb != Resume,
	})
	opened.Report = reply.Report
	return err
}

func (o *opener) join(ctx context.Context, record *state.Snapshot) (*Opened, error) {
	if err := o.agreesWith(record); err != nil {
		return nil, err
	}
	opened := &Opened{Session: o.shelf.attach(record, o.OpenRequest), ID: record.ID}
	var err error
	switch {
	case o.Verb == Find || o.Verb == Get:
	case o.Verb != Ensure || o.local.InProcess || len(o.Settings) > 0:
		err = o.connect(ctx, opened)
	case o.Tuning != ledger.Tuned{}:
		_, err = opened.Session.Call(ctx, &engine.Request{Op: engine.OpTune, Tuning: o.Tuning})
	}
	if err != nil {
		_ = opened.Session.Close()
		return nil, err
	}
	return opened, nil
}

// agreesWith refuses a joiner that asks for something other than what was fixed
// when the session was made.
func (o *opener) agreesWith(record *state.Snapshot) error {
	var differs string
	switch want := &o.Want; {
	case want.Agent.Identity() != "" && want.Agent.Identity() != record.Agent.Identity():
		differs = "agent"
	case want.Dir != "" && want.Dir != record.Dir:
		differs = "directory"
	case want.Name != "" && want.Name != record.Name:
		differs = "name"
	case want.AgentSessionID != "" && want.AgentSessionID != record.AgentSessionID:
		differs = "conversation"
	case len(want.Env) > 0 && !maps.Equal(want.Env, record.Env):
		differs = "environment"
	case !o.Observer && len(want.Agent.Env) > 0 && !maps.Equal(want.Agent.Env, record.Agent.Env):
		differs = "environment for its agent"
	case !o.Observer && len(want.Agent.Args) > 0 && !slices.Equal(want.Agent.Args, record.Agent.Args):
		differs = "list of arguments for its agent"
	case len(want.MCPServers) > 0 && !sameJSON(want.MCPServers, record.MCPServers):
		differs = "set of MCP servers"
	case want.SystemPrompt != nil && !reflect.DeepEqual(want.SystemPrompt, record.SystemPrompt):
		differs = "system prompt"
	case want.AllowedTools != nil && (record.AllowedTools == nil || !slices.Equal(want.AllowedTools, record.AllowedTools)):
		differs = "list of allowed tools"
	case want.MaxTurns != 0 && want.MaxTurns != record.MaxTurns:
		differs = "limit on turns"
	case want.NoFiles && !record.NoFiles, want.NoTerminals && !record.NoTerminals:
		differs = "access to files and terminals"
	case want.Protocol != 0 && want.Protocol != max(1, record.Protocol):
		differs = "protocol version"
	default:
		return nil
	}
	return fault.New(fault.Conflict, "session %s was created with a different %s", record.ID, differs).
		Fix("leave that out to join the session as it is, or replace it with `parley sessions new`")
}

// byID finds a record by Parley's id or the agent's, or returns nil.
func (o *opener) byID(ctx context.Context) (*state.Snapshot, error) {
	record, err := o.shelf.read(ctx, o.ID)
	if errors.Is(err, fault.NoSession) {
		var id string
		if id, err = o.shelf.lookup(ctx, store.AgentSessionKey(o.ID)); id == "" {
			return nil, err
		}
		record, err = o.shelf.read(ctx, id)
		wanted := cmp.Or(o.Want.Agent.Identity(), record.Agent.Identity())
		if errors.Is(err, fault.NoSession) || err == nil && (record.AgentSessionID != o.ID || wanted != record.Agent.Identity()) {
			return nil, nil
		}
	}
	return &record, err
}

func (o *opener) unknownID() error {
	if o.nameAgent() && o.Want.Dir != "" && o.ID != "" {
		return nil
	}
	unknown := fault.From(store.NoSession(o.ID)).Fix("check the id, or give its agent and directory too")
	return fault.Wrap(fault.Load, unknown, "cannot open a session by its id alone")
}

func (o *opener) reopen(ctx context.Context) (*Opened, error) {
	record, err := o.byID(ctx)
	switch {
	case err != nil:
		return nil, err
	case record == nil && o.Verb == Get:
		return nil, store.NoSession(o.ID)
	case record == nil:
		if err := o.unknownID(); err != nil {
			return nil, err
		}
		o.Want.AgentSessionID = o.ID
		return o.establish(ctx)
	case o.Verb == Get || record.EndedAt.IsZero():
		return o.join(ctx, record)
	}
	// A closed record stays closed; its conversation goes on in a new one.
	return o.derive(ctx, record, func(source *state.Snapshot) {
		o.Want.AgentSessionID, o.Want.Unused = source.AgentSessionID, source.Unused
	})
}

func (o *opener) fork(ctx context.Context) (*Opened, error) {
	record, err := o.byID(ctx)
	if err != nil {
		return nil, err
	}
	if record == nil {
		if err := o.unknownID(); err != nil {
			return nil, err
		}
		o.forkOf = o.ID
		return o.establish(ctx)
	}
	return o.derive(ctx, record, func(source *state.Snapshot) {
		if !source.Unused {
			o.forkOf = source.AgentSessionID
		}
	})
}

// derive makes a session with another's set-up, settings and history.
func (o *opener) derive(ctx context.Context, record *state.Snapshot, link func(source *state.Snapshot)) (*Opened, error) {
	name, scoped := o.Want.Name, o.Want.Scoped
	o.Want.Name = ""
	if err := o.agreesWith(record); err != nil {
		return nil, err
	}
	source := o.shelf.attach(record, &OpenRequest{})
	defer source.Close()
	reply, err := source.Call(ctx, &engine.Request{Op: engine.OpSnapshot})
	if err != nil {
		return nil, err
	}
	o.Want = *reply.Snapshot
	o.Want.Name, o.Want.Scoped, o.Want.AgentSessionID, o.Want.Unused = name, scoped, "", false
	o.Want.CreatedAt, o.Want.UpdatedAt, o.Want.EndedAt = time.Time{}, time.Time{}, time.Time{}
	o.History = Entries(ctx, source, Range{})
	link(reply.Snapshot)
	return o.establish(ctx)
}

func sameJSON(a, b any) bool {
	first, errA := codec.Marshal(a)
	second, errB := codec.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}
