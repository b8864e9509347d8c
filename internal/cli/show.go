package cli

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
	"github.com/parley-acp/parley/state"
)

func (a *app) show(ctx context.Context, name string) error {
	session, info, err := a.findInfo(ctx, name, evenClosed)
	if err != nil {
		return err
	}
	if a.format == config.Quiet {
		return a.print(nil, "", info.ID)
	}
	r, messages := acpxjson.NewRecord(&info), 0
	if a.wantsJSON() {
		messages = acpxjson.ShownMessages
	}
	entries, err := r.Include(a.wholeHistory(ctx, session), messages)
	if err != nil {
		return err
	}
	closed, code := "no", ""
	if r.Closed {
		closed = "yes"
	}
	if r.ExitCode != nil {
		code = fmt.Sprint(*r.ExitCode)
	}
	return a.print(r, fields(
		"id", r.RecordID, "sessionId", r.SessionID, "agentSessionId", r.SessionID, "agent", r.Agent, "cwd", r.Dir, "name", r.Name,
		"created", r.CreatedAt, "lastActivity", r.LastUsedAt, "lastPrompt", r.LastPromptAt, "closed", closed, "closedAt", r.ClosedAt,
		"pid", number(r.PID), "agentStartedAt", r.StartedAt, "lastExitCode", code, "lastExitSignal", r.ExitSignal, "lastExitAt", r.ExitAt, "disconnectReason", r.ExitReason,
		"historyEntries", fmt.Sprint(entries), "state", string(r.State), "title", info.Metadata.Title, "mode", info.Metadata.Mode, "model", info.Metadata.Model,
	), "")
}

// wholeHistory is what a record is made from.
func (a *app) wholeHistory(ctx context.Context, session *parley.Session) iter.Seq2[event.Entry, error] {
	return func(yield func(event.Entry, error) bool) {
		for entry, err := range session.Watch(ctx, &parley.WatchOptions{NoFollow: true, Frames: true}) {
			if a.flags.suppressReads {
				entry.Event = acpxjson.WithoutReads(entry.Event)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// onlyEdits keeps the tool calls that have a diff, so that a view holds nothing else.
func onlyEdits(history iter.Seq2[event.Entry, error]) iter.Seq2[event.Entry, error] {
	return func(yield func(event.Entry, error) bool) {
		editing := map[string]bool{}
		for entry, err := range history {
			op, _ := event.OperationOf(entry.Event)
			if slices.ContainsFunc(op.Content, func(item event.ToolContent) bool { return item.Diff != nil }) {
				editing[op.ID] = true
			}
			if (err != nil || editing[op.ID]) && !yield(entry, err) {
				return
			}
		}
	}
}

func (a *app) diff(ctx context.Context, name string) error {
	session, err := a.find(ctx, name, evenClosed)
	if err != nil {
		return err
	}
	view := state.NewView(func(ctx context.Context, after event.Cursor, follow bool) iter.Seq2[event.Entry, error] {
		return onlyEdits(session.Watch(ctx, &parley.WatchOptions{After: after, NoFollow: !follow}))
	})
	if err := view.Refresh(ctx); err != nil {
		return err
	}
	var diffs []state.Diff
	var paths strings.Builder
	listed := map[string]bool{}
	for _, bundle := range view.Bundles.List() {
		if bundle.Operation.Phase != event.PhaseCompleted {
			continue // proposed, denied or failed
		}
		for _, diff := range bundle.Diffs {
			if diffs = append(diffs, diff); !listed[diff.Path] {
				listed[diff.Path] = true
				paths.WriteString(row(diff.Path))
			}
		}
	}
	if a.format != config.Text || len(diffs) == 0 {
		return a.print(diffs, "No edits", paths.String())
	}
	for _, diff := range diffs {
		if err := terminal.Diff(os.Stdout, diff.Diff); err != nil {
			return err
		}
	}
	return nil
}
