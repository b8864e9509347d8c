package engine

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/state"
)

// Op is a command. The names are the features in an owner's handshake.
type Op string

// The commands.
const (
	OpInfo     Op = "info"
	OpSnapshot Op = "snapshot"
	OpFindTurn Op = "find-turn"
	OpLogs     Op = "logs" // answered by the placement

	OpOpen       Op = "open" // connect the agent and apply Settings
	OpTune       Op = "tune"
	OpSubmit     Op = "submit"
	OpCancel     Op = "cancel" // the active turn, whoever's it is
	OpCancelTurn Op = "cancel-turn"
	OpRemove     Op = "remove"
	OpClear      Op = "clear"
	OpSendNow    Op = "send-now"
	OpSet        Op = "set"
	OpSteer      Op = "steer"
	OpAnswer     Op = "answer"
	OpStop       Op = "stop"
	OpEnd        Op = "end"

	OpRefreshTerminal Op = "terminal-refresh"
	OpWaitTerminal    Op = "terminal-wait"
	OpKillTerminal    Op = "terminal-kill"
	OpReleaseTerminal Op = "terminal-release"

	// These two talk to the agent without opening a conversation.
	OpList  Op = "list"
	OpLogin Op = "login"
)

// Ops lists the commands that this release serves.
func Ops() []Op {
	return []Op{
		OpInfo, OpSnapshot, OpFindTurn, OpOpen, OpTune, OpSubmit, OpCancel, OpCancelTurn, OpRemove, OpClear, OpSendNow,
		OpSet, OpSteer, OpAnswer, OpStop, OpEnd, OpRefreshTerminal, OpWaitTerminal, OpKillTerminal, OpReleaseTerminal,
	}
}

// Request is a command to a session, the same in every placement.
type Request struct {
	Op Op `json:"op"`
	// ID names the turn, the request or the terminal; for OpList it is the cursor.
	ID string `json:"id,omitempty"`
	// At, if set, tells the turn from a later one with the same id.
	At     int64         `json:"at,omitzero"`
	Prompt []event.Block `json:"prompt,omitempty"`
	Terms  ledger.Terms  `json:"terms,omitzero"`
	// Resent marks a submission that may have been accepted already.
	Resent bool `json:"resent,omitzero"`
	// Tuning is applied first, whatever the command.
	Tuning   ledger.Tuned    `json:"tuning,omitzero"`
	Settings []state.Setting `json:"settings,omitempty"`
	// Replay makes OpOpen prefer loading to resuming.
	Replay bool `json:"replay,omitzero"`
	// Temporary lets OpSet use a connection of its own when there is no owner.
	Temporary bool         `json:"temporary,omitzero"`
	Answer    event.Answer `json:"answer,omitzero"`
	// Reason goes with OpEnd.
	Reason string `json:"reason,omitempty"`
	// Dir filters OpList.
	Dir string `json:"cwd,omitempty"`
	// Check is the caller's authority, consulted just before the command leaves
	// its process.
	Check func() error `json:"-"`
}

// Authorize consults the caller's authority.
func (r *Request) Authorize(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.Check == nil {
		return nil
	}
	return Safely(r.Check)
}

// Reply answers a Request. It shares no memory with the engine.
type Reply struct {
	Info     *state.Info     `json:"info,omitempty"`
	Snapshot *state.Snapshot `json:"snapshot,omitempty"`
	// At is where a turn was accepted.
	At int64 `json:"at,omitzero"`
	// Count is the number of turns cancelled or removed.
	Count  int                  `json:"count,omitzero"`
	Report state.SettingsReport `json:"report,omitempty"`
	// Sessions and Text are a page of the agent's sessions and the next cursor.
	// Text is also the log.
	Sessions []state.Info `json:"sessions,omitempty"`
	Text     string       `json:"text,omitempty"`
	// Meta is that page's _meta.
	Meta jsontext.Value `json:"meta,omitzero"`
}

// Query answers the commands that only read. An Info shares memory with s.
func Query(s *ledger.State, record *state.Snapshot, holder ledger.Holder, request *Request) (reply Reply, err error) {
	switch request.Op {
	case OpFindTurn:
		reply.At, err = s.FindTurn(request.ID)
	case OpSnapshot:
		reply.Snapshot, err = detached(s.Snapshot(*record), nil)
	default:
		reply.Info = new(state.Info)
		*reply.Info, err = s.Info(record, holder, true)
	}
	return reply, err
}

// ErrLeaving says that the engine did nothing because it is stopping. The next
// holder of the session can be asked.
func ErrLeaving() error {
	return fault.New(fault.Unavailable, "the session's owner is stopping").Fix("try again")
}

// ErrEnded refuses work on a closed session.
func ErrEnded() error {
	return fault.New(fault.Closed, "the session is closed").Fix("ensure it again to start a new conversation")
}

// Handle carries out a command. Whatever it changed is on disk when it returns.
func (e *Engine) Handle(ctx context.Context, request *Request) (Reply, error) {
	e.mu.Lock()
	reply, err := e.handle(ctx, request)
	if flushErr := e.unlock(); err == nil {
		err = flushErr
	}
	return reply, err
}

func (e *Engine) handle(ctx context.Context, r *Request) (reply Reply, err error) {
	switch {
	case e.broken != nil:
		return reply, e.broken
	case e.stopping:
		return reply, ErrLeaving()
	}
	e.tune(r.Tuning)
	switch r.Op {
	case OpInfo, OpSnapshot, OpFindTurn:
		return e.query(r)
	case OpStop, OpEnd:
		e.ending, e.endReason = r.Op == OpEnd, clip(r.Reason, 1000)
		e.stop()
		e.outside(func() { <-e.done })
		return reply, e.cleanupErr
	case OpCancel, OpCancelTurn, OpRemove, OpClear:
		reply.Count = e.cancel(r)
		return reply, nil
	}
	if e.book.EndedAt != 0 {
		return reply, ErrEnded()
	}
	switch r.Op {
	case OpTune:
	case OpSubmit:
		reply.At, err = e.submit(r)
	case OpSendNow:
		err = e.sendNow(r.ID)
	case OpAnswer:
		err = e.answer(r)
	case OpSteer:
		if r.At != 0 && e.turn != nil && e.turn.At != r.At {
			return reply, fault.New(fault.NotFound, "the turn to steer has ended").Fix("send it as an ordinary prompt")
		}
		err = e.steer(ctx, r.Prompt)
	case OpRefreshTerminal, OpWaitTerminal, OpKillTerminal, OpReleaseTerminal:
		_, err = e.operateTerminal(ctx, r.Op, r.ID)
	case OpOpen:
		return e.inLine(ctx, r, e.open)
	case OpSet:
		return e.inLine(ctx, r, e.set)
	case OpList:
		return e.inLine(ctx, r, e.list)
	case OpLogin:
		return e.inLine(ctx, r, e.login)
	default:
		err = fault.New(fault.OlderOwner, "the session's owner does not know the command %q", r.Op).Fix("run `parley sessions stop`, then try again")
	}
	return reply, err
}

func (e *Engine) query(r *Request) (Reply, error) {
	if err := e.flush(); err != nil {
		return Reply{}, err
	}
	reply, err := Query(e.book.State, &e.Record, e.Holder, r)
	if reply.Info != nil {
		reply.Info, err = detached(*reply.Info, err)
	}
	return reply, err
}

func (e *Engine) tune(tuning ledger.Tuned) {
	current := e.book.Tuning
	if tuning.Delivery != "" && tuning.Delivery != current.Delivery || tuning.TTL != 0 && tuning.TTL != current.TTL {
		e.book.Commit("", tuning)
		e.stayAwake()
	}
}
