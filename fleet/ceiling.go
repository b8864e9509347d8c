package fleet

import (
	"cmp"
	"context"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/journal"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// height orders ceilings. Having none is the highest.
func height(ceiling permission.Mode) int {
	switch ceiling {
	case permission.ModeDenyAll:
		return 0
	case permission.ModeApproveReads:
		return 1
	}
	return 2
}

// bounded reports whether the ceiling withholds anything.
func (w *Worker) bounded() bool { return w.self.Ceiling != permission.ModeApproveAll }

func (w *Worker) aboveCeiling(action string) *fault.Error {
	return forbidden("host %q has the permission ceiling %s, so a remote client cannot %s", w.self.Name, w.self.Ceiling, action).
		Fix("do it on the host itself, or start its worker with --ceiling approve-all")
}

// mayStopAsking reports a setting that could make an agent act without asking.
// Parley cannot tell what a mode or an agent's own option does.
func mayStopAsking(setting state.Setting) bool {
	return setting.Key != event.KeyModel && setting.Key != event.KeyEffort
}

func (w *Worker) checkSettings(settings []state.Setting) error {
	if w.bounded() && slices.ContainsFunc(settings, mayStopAsking) {
		return w.aboveCeiling("set anything but the model and the effort")
	}
	return nil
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
		err = w.admitSubmit(ctx, h, asked, call)
	case engine.OpOpen, engine.OpSet:
		call.Settings, call.Temporary, err = asked.Settings, asked.Temporary, w.checkSettings(asked.Settings)
	case engine.OpSteer, engine.OpAnswer, engine.OpSendNow:
		call.Prompt, call.Answer = asked.Prompt, asked.Answer
		if w.bounded() {
			err = cmp.Or(w.checkLinks(h, call.Prompt), w.checkTurn(ctx, h, call))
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

func (w *Worker) admitSubmit(ctx context.Context, h *handle, asked, call *engine.Request) error {
	terms := &asked.Terms
	if asked.ID == "" || len(asked.ID) > 256 || terms.Nonce == "" || len(asked.Prompt) == 0 || terms.Timeout < 0 || terms.IdleTimeout < 0 {
		return fault.New(fault.Invalid, "the submission needs an id of at most 256 bytes, a nonce, a prompt and no negative timeout")
	}
	// Always resent: a copy that went through an earlier life of the worker may
	// arrive before or after this one.
	call.Prompt, call.Resent = asked.Prompt, true
	call.Terms = ledger.Terms{
		Client: call.Terms.Client, Nonce: terms.Nonce, Policy: terms.Policy, Timeout: terms.Timeout, IdleTimeout: terms.IdleTimeout, Retries: terms.Retries,
		TakesPermissions: terms.TakesPermissions, TakesQuestions: terms.TakesQuestions, Handlers: terms.Handlers, Trace: terms.Trace,
	}
	if err := terms.Policy.Validate(); err != nil || !w.bounded() {
		return err
	}
	if height(terms.Policy.Ceiling) > height(w.self.Ceiling) {
		call.Terms.Policy.Ceiling = w.self.Ceiling
	}
	if err := w.checkLinks(h, call.Prompt); err != nil {
		return err
	}
	settings, err := h.settings(ctx)
	if err == nil && slices.ContainsFunc(settings, mayStopAsking) {
		return w.aboveCeiling("prompt a session whose mode or options were chosen on the host")
	}
	return err
}

// checkLinks refuses a link to a file outside the roots. An agent takes what a
// prompt links to as the user's own attachment, and may read it without asking.
func (w *Worker) checkLinks(h *handle, prompt []event.Block) error {
	for _, block := range prompt {
		link, err := url.Parse(block.URI)
		if block.Type != event.BlockLink || err == nil && len(link.Scheme) > 1 && link.Scheme != "file" {
			continue
		}
		if err != nil || link.Scheme != "file" || link.Host != "" || !w.underRoot(realPath(localPath(link))) {
			return forbidden("host %q does not serve the linked file %.200q", w.self.Name, block.URI).
				Fix("link to a file under %s by its file: URL, or put its text in the prompt", h.record.Dir)
		}
	}
	return nil
}

// localPath drops the slash that a file URL puts before a Windows drive.
func localPath(link *url.URL) string {
	if rest := strings.TrimPrefix(link.Path, "/"); filepath.VolumeName(rest) != "" {
		return filepath.Clean(rest)
	}
	return filepath.Clean(link.Path)
}

// settings returns the session's saved settings. It reads only what the journal
// has gained, unless that is much, or changes them.
func (h *handle) settings(ctx context.Context) ([]state.Setting, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	end, err := h.End(ctx)
	if err != nil {
		return nil, err
	}
	stale := h.checked == 0 || end-h.checked > fetchSize
	for reader := journal.NewReader(h, h.checked); !stale; {
		record, err := reader.Next(end)
		if record == nil && err == nil {
			break
		}
		stale = err != nil || event.Type(record.Kind) == ledger.Chosen{}.Type()
	}
	if stale {
		reply, err := h.Call(ctx, &engine.Request{Op: engine.OpSnapshot})
		if err != nil {
			return nil, err
		}
		h.saved = reply.Snapshot.Settings
	}
	h.checked = end
	return h.saved, nil
}

// checkTurn keeps a remote client from driving a local user's turn past the ceiling.
func (w *Worker) checkTurn(ctx context.Context, h *handle, call *engine.Request) error {
	end, err := h.End(ctx)
	if err != nil {
		return err
	}
	control, err := ledger.Load(h, end)
	if err != nil {
		return err
	}
	above := func(turn *ledger.Turn) bool {
		return turn != nil && height(turn.Terms.Policy.Ceiling) > height(w.self.Ceiling)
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
