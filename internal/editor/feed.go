package editor

import (
	"cmp"
	"context"
	"errors"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/state"
)

// feed turns a session's history into messages for the editor. One goroutine
// sends the updates, the requests and the prompts' responses, so they keep the
// history's order.
type feed struct {
	*bridge
	session *session
	cursor  event.Cursor
	// replaying says that the editor has nothing yet, not even its own prompts.
	replaying bool
	// skipUntil is the turn whose start ends a stretch that the editor is not shown.
	skipUntil string

	// latest is the metadata, and shown what the editor has of it.
	latest, shown event.Metadata
	// queued holds each waiting turn's prompts, which are shown when it starts.
	queued map[string][]update
	// spent is the cost of the finished turns.
	spent float64
	usage usageUpdate
	// refused says that a person denied something in the running turn.
	refused bool

	tools    map[string]*tool
	screens  map[string]*screen
	requests []*request
}

// newFeed starts at the moment of info.
func newFeed(b *bridge, s *session, info state.Info) *feed {
	f := &feed{
		bridge: b, session: s, cursor: info.Cursor, latest: info.Metadata, shown: info.Metadata, spent: info.Usage.Cost,
		queued: map[string][]update{}, tools: map[string]*tool{}, screens: map[string]*screen{},
	}
	f.shown.Title, f.shown.Commands = "", nil // no response has a place for these
	for _, open := range info.Requests {
		f.requested(open)
	}
	return f
}

// replay sends the whole history.
func (f *feed) replay(ctx context.Context) error {
	f.cursor, f.spent, f.requests, f.replaying = "", 0, nil, true
	defer func() { f.replaying = false }()
	for entry, err := range f.session.handle.Watch(ctx, &parley.WatchOptions{NoFollow: true}) {
		if err != nil {
			return err
		}
		f.apply(ctx, entry)
	}
	return nil
}

// rewindTo makes the feed start with a running turn's prompt.
func (f *feed) rewindTo(ctx context.Context, turnID string) error {
	if turnID == "" {
		return nil
	}
	first, err := f.firstEntry(ctx, turnID)
	f.cursor, f.skipUntil, f.requests = first.Cursor, turnID, nil
	f.enqueue(first)
	return err
}

func (f *feed) firstEntry(ctx context.Context, turnID string) (first event.Entry, err error) {
	turn, err := f.session.handle.Turn(ctx, turnID)
	if err == nil {
		for first, err = range turn.Watch(ctx, &parley.WatchOptions{NoFollow: true}) {
			break
		}
	}
	return first, err
}

// follow runs until ctx ends, the session is closed or its history cannot be read.
func (f *feed) follow(ctx context.Context) {
	f.caughtUp(ctx)
	failure := errSessionClosed()
	for entry, err := range f.session.handle.Watch(ctx, &parley.WatchOptions{After: f.cursor}) {
		if err != nil {
			failure = err
			break
		}
		if f.apply(ctx, entry); !entry.More {
			f.caughtUp(ctx)
		}
	}
	f.withdraw(func(*request) bool { return true })
	if ctx.Err() == nil {
		f.note(event.Notice{Severity: "error", Text: failure.Error()})
		f.session.failPrompts(f.peer, failure)
	}
	f.peer.flush()
}

// caughtUp sends what is worth sending only in its latest state.
func (f *feed) caughtUp(ctx context.Context) {
	f.metadata(f.latest)
	f.showScreens()
	f.ask(ctx)
	f.peer.flush()
}

func (f *feed) apply(ctx context.Context, entry event.Entry) {
	f.cursor = entry.Cursor
	outcome, ends := event.Ending(entry.Event)
	if entry.TurnID == f.skipUntil && (ends || entry.Event.Type() == event.TypeStarted) {
		f.skipUntil = ""
	}
	if merged, ok := entry.Event.(event.Coalesced); ok {
		f.queued[merged.IntoTurnID] = append(f.promptOf(ctx, merged.IntoTurnID), f.promptOf(ctx, entry.TurnID)...)
		delete(f.queued, entry.TurnID)
		f.session.merge(entry.TurnID, merged.IntoTurnID)
	}
	if f.skipUntil != "" {
		return
	}
	switch ev := entry.Event.(type) {
	case event.Text:
		f.say("agent_message_chunk", ev)
	case event.Thinking:
		f.say("agent_thought_chunk", event.Text(ev))
	case event.Content:
		f.chunk("agent_message_chunk", "", ev.Block)
	case event.UserMessage:
		f.chunk("user_message_chunk", ev.MessageID, ev.Content...)
	case event.Queued:
		f.enqueue(entry)
	case event.Started:
		for _, part := range f.promptOf(ctx, entry.TurnID) {
			f.send(part)
		}
		delete(f.queued, entry.TurnID)
	case event.PlanUpdated:
		f.send(planOf(ev.Entries))
	case event.MetadataUpdated:
		f.latest = ev.Metadata
	case event.UsageUpdated:
		f.showUsage(ev.Usage)
	case event.OperationStarted, event.OperationUpdated, event.OperationCompleted, event.OperationFailed:
		op, _ := event.OperationOf(ev)
		f.operation(op)
	case event.TerminalUpdated:
		f.terminal(ev)
	case event.PermissionRequested:
		f.requested(ev.Request)
	case event.PermissionResolved:
		f.refused = f.refused || ev.ByClient && ev.Answer.Verdict == event.Deny
		f.withdraw(func(r *request) bool { return r.ID == ev.RequestID })
	case event.Notice:
		if ev.Subagent == "" {
			f.note(ev)
		}
	default:
		if ends {
			f.end(entry.TurnID, outcome)
		}
	}
}

func (f *feed) enqueue(entry event.Entry) {
	parts := []update{}
	if queued, ok := entry.Event.(event.Queued); ok && (f.replaying || !f.session.owns(entry.TurnID)) {
		id := codec.ID(16) // a turn's id can be used again
		for _, block := range queued.Prompt {
			parts = append(parts, update{Kind: "user_message_chunk", Content: &block, MessageID: id})
		}
	}
	f.queued[entry.TurnID] = parts
}

// promptOf looks back for a prompt that was queued before the feed began.
func (f *feed) promptOf(ctx context.Context, turnID string) []update {
	if f.queued[turnID] == nil {
		if first, err := f.firstEntry(ctx, turnID); err == nil {
			f.enqueue(first)
		}
	}
	return f.queued[turnID]
}

func (f *feed) end(turnID string, outcome event.Outcome) {
	_, neverStarted := f.queued[turnID]
	delete(f.queued, turnID)
	f.withdraw(func(r *request) bool { return r.TurnID == turnID })
	f.spent += outcome.Usage.Cost
	failure := outcome.Err
	if !neverStarted {
		if f.refused && isPlainDenial(failure) {
			failure = nil
		}
		f.showScreens()
		f.refused = false
		clear(f.screens)
		clear(f.tools)
	}
	own := f.session.take(func(p *prompt) bool { return p.turnID == turnID })
	if len(own) > 0 {
		f.metadata(f.latest)
	} else if failure != nil && !neverStarted {
		f.note(event.Notice{Severity: "error", Text: "The turn failed: " + failure.Error()})
	}
	for _, p := range own {
		result := resultOf(outcome)
		if p.cancelled && outcome.Status != event.StatusCompleted {
			result.StopReason = "cancelled" // ACP allows no error here
		} else if failure != nil {
			f.peer.refuse(p.requestID, rpcError(failure))
			continue
		}
		_ = f.peer.respond(p.requestID, result) // numbers and a word always encode
	}
}

// isPlainDenial tells a refusal, which is no error to the person who made it, from
// an agent that acted without asking.
func isPlainDenial(failure *fault.Error) bool {
	return failure != nil && errors.Is(failure, fault.PermissionDenied) && !errors.Is(failure, fault.RanUnasked)
}

func (f *feed) showUsage(usage event.Usage) {
	next := usageUpdate{Kind: "usage_update", Used: usage.ContextUsed, Size: usage.ContextSize}
	if usage.Currency != "" {
		next.Cost = cost{f.spent + usage.Cost, usage.Currency}
	}
	if next.Size > 0 && next != f.usage {
		f.usage = next
		f.send(next)
	}
}

// say starts a paragraph for text that replaces a message, since version 1 can take nothing back.
func (f *feed) say(kind string, piece event.Text) {
	if piece.Replace && piece.Text != "" {
		piece.Text = "\n\n" + piece.Text
	}
	f.chunk(kind, piece.MessageID, textBlock(piece.Text))
}

func (f *feed) chunk(kind, messageID string, blocks ...event.Block) {
	for _, block := range blocks {
		if !isBlank(block) {
			f.send(update{Kind: kind, Content: &block, MessageID: messageID})
		}
	}
}

// note shows something that is not part of an answer. An editor that has no place
// for notices gets those that matter as a message of their own.
func (f *feed) note(notice event.Notice) {
	switch {
	case notice.Text == "":
	case f.editor.Load().Session.Notices != nil:
		if !f.replaying {
			f.send(update{Kind: "notice", Severity: cmp.Or(notice.Severity, "info"), Title: notice.Text})
		}
	case notice.Severity == "warning" || notice.Severity == "error":
		f.chunk("agent_message_chunk", codec.ID(16), textBlock("\n\n"+fenced("", "parley: "+notice.Text)+"\n\n"))
	}
}

func (f *feed) send(update any) {
	type notification struct {
		SessionID string `json:"sessionId"`
		Update    any    `json:"update"`
	}
	if err := f.peer.notify("session/update", notification{f.session.id, update}); err != nil {
		f.note(event.Notice{Severity: "warning", Text: "An update could not be shown: " + err.Error()})
	}
}
