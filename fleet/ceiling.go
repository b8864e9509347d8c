package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/guest"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// bounded reports whether the ceiling withholds anything.
func (w *Worker) bounded() bool { return permission.ModeApproveAll.Exceeds(w.self.Ceiling) }

func (w *Worker) aboveCeiling(action string) *fault.Error {
	return forbidden("host %q has the permission ceiling %s, so a remote client cannot %s", w.self.Name, w.self.Ceiling, action).
		Fix("do it on the host itself, or start its worker with --ceiling approve-all")
}

func (w *Worker) checkSettings(settings []state.Setting) error {
	if w.bounded() && slices.ContainsFunc(settings, state.Setting.MayLoosen) {
		return w.aboveCeiling("set anything but the model, the effort and a mode that asks")
	}
	return nil
}

// admitPolicy applies the ceiling. The engine holds a turn to it, whatever is set before the dispatch.
func (w *Worker) admitPolicy(policy permission.Policy) permission.Policy {
	if policy.Ceiling.Exceeds(w.self.Ceiling) {
		policy.Ceiling = w.self.Ceiling
	}
	return policy
}

// admitCall builds the command to carry out from the fields that a client may set.
func (w *Worker) admitCall(ctx context.Context, h *handle, asked *engine.Request) (_ *engine.Request, err error) {
	if asked == nil {
		return nil, fault.New(fault.Invalid, "the request has no command")
	}
	call := &engine.Request{Op: asked.Op, ID: asked.ID, At: asked.At, Reason: asked.Reason, Tuning: admitTuning(asked.Tuning), Terms: ledger.Terms{Client: localClient(h.client)}}
	switch asked.Op {
	case engine.OpInfo, engine.OpSnapshot, engine.OpFindTurn, engine.OpLogs, engine.OpTune, engine.OpCancel, engine.OpCancelTurn, engine.OpRemove,
		engine.OpClear, engine.OpStop, engine.OpEnd, engine.OpRefreshTerminal, engine.OpWaitTerminal, engine.OpKillTerminal, engine.OpReleaseTerminal:
		return call, nil
	case engine.OpSubmit:
		err = w.admitSubmit(h, asked, call)
	case engine.OpOpen, engine.OpSet:
		call.Terms.Policy = w.admitPolicy(asked.Terms.Policy)
		call.Settings, call.Temporary, err = asked.Settings, asked.Temporary, w.checkSettings(asked.Settings)
	case engine.OpSteer, engine.OpAnswer, engine.OpSendNow:
		call.Prompt, call.Answer = asked.Prompt, asked.Answer
		if w.bounded() {
			err = cmp.Or(w.checkPrompt(h, call.Prompt), w.checkTurn(ctx, h, call))
		}
	case engine.OpList:
		if !h.transient {
			err = fault.New(fault.Invalid, "only a probe lists an agent's sessions")
		} else if asked.Dir != "" {
			call.Dir, err = w.directory(asked.Dir)
		}
	default:
		err = fault.New(fault.Unsupported, "a worker does not take the command %.40q", asked.Op).Fix("do it on the host itself")
	}
	if err == nil {
		err = w.serves(h.record) // these may launch the agent
	}
	return call, err
}

func (w *Worker) admitSubmit(h *handle, asked, call *engine.Request) error {
	terms := &asked.Terms
	if asked.ID == "" || len(asked.ID) > 256 || terms.Nonce == "" || len(asked.Prompt) == 0 || terms.Timeout < 0 || terms.IdleTimeout < 0 {
		return fault.New(fault.Invalid, "the submission needs an id of at most 256 bytes, a nonce, a prompt and no negative timeout")
	}
	// Always resent: a copy that went through an earlier life of the worker may
	// arrive before or after this one.
	call.Prompt, call.Resent = asked.Prompt, true
	call.Terms = ledger.Terms{
		Client: call.Terms.Client, Nonce: terms.Nonce, Policy: w.admitPolicy(terms.Policy), Timeout: terms.Timeout, IdleTimeout: terms.IdleTimeout, Retries: terms.Retries,
		TakesPermissions: terms.TakesPermissions, TakesQuestions: terms.TakesQuestions, Handlers: terms.Handlers, Trace: admitTrace(terms.Trace),
	}
	if err := terms.Policy.Validate(); err != nil || !w.bounded() {
		return err
	}
	return w.checkPrompt(h, call.Prompt)
}

func (w *Worker) checkPrompt(h *handle, prompt []event.Block) error {
	return cmp.Or(guest.CheckCommands(h.record.Agent.Identity(), prompt), w.roots.CheckFiles(h.record.Dir, prompt))
}

// checkTurn keeps a remote client from driving a local user's turn past the ceiling.
func (w *Worker) checkTurn(ctx context.Context, h *handle, call *engine.Request) error {
	end, err := h.End(ctx)
	if err != nil {
		return err
	}
	control, err := ledger.Load(h.Journal(ctx), end)
	if err != nil {
		return err
	}
	above := func(turn *ledger.Turn) bool {
		return turn != nil && turn.Terms.Policy.Ceiling.Exceeds(w.self.Ceiling)
	}
	switch call.Op {
	case engine.OpSendNow:
		if turn := control.Queued(call.ID); above(turn) && turn.Held {
			return w.aboveCeiling("release a held turn that was started on the host")
		}
	case engine.OpSteer:
		if above(control.Active) {
			return w.aboveCeiling("steer a turn that was started on the host")
		}
		if call.At = -1; control.Active != nil {
			call.At = control.Active.At // this turn and no later one
		}
	default:
		switch {
		case !slices.ContainsFunc(control.Requests, func(open event.Request) bool { return open.ID == call.ID }):
			return fault.New(fault.NotFound, "request %.80q is not open", call.ID).Fix("it was answered already, or its turn has ended")
		case !above(control.Active):
		case call.Answer.Verdict.Allows():
			return w.aboveCeiling("grant a request or answer a question in a turn that was started on the host")
		default:
			call.Answer.Content = nil
		}
	}
	return nil
}
