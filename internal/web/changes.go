package web

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

const (
	// changePause follows each batch, so that a flood comes in few of them.
	changePause = 25 * time.Millisecond
	// entriesPerEvent splits a long thread over several events.
	entriesPerEvent = 500
)

// noticeEntry is a kind of entry that only this stream has.
const noticeEntry state.EntryKind = "notice"

// changes holds objects that replace those of the same id.
type changes struct {
	Entries   []entryChange    `json:"entries,omitempty"`
	Turns     []state.Turn     `json:"turns,omitempty"`
	Terminals []terminalChange `json:"terminals,omitempty"`
	Metadata  *event.Metadata  `json:"metadata,omitzero"`
	Usage     *event.Usage     `json:"usage,omitzero"`
}

type entryChange struct {
	state.ThreadEntry
	// Append says that Text follows the text sent before.
	Append bool `json:"append,omitzero"`
	// Severity is a notice's.
	Severity string `json:"severity,omitempty"`
	// Diffs are a tool call's, and are left out of its content.
	Diffs []state.Diff `json:"diffs,omitempty"`
}

type terminalChange struct {
	state.Terminal
	// Append says that Output follows the output sent before.
	Append bool `json:"append,omitzero"`
}

// watchChanges folds the history once, and sends what has changed each time that it
// catches up. At first that is everything, less what a resuming client has.
func watchChanges(c *call, out *sender[changes]) error {
	after, err := c.resumePoint()
	if err != nil {
		return err
	}
	out.open()
	batch := &changeBatch{out: out, sentTexts: map[string]string{}, sentOutputs: map[string]string{}}
	history := func(ctx context.Context, from event.Cursor, _ bool) iter.Seq2[event.Entry, error] {
		return func(yield func(event.Entry, error) bool) {
			for entry, err := range c.session.Watch(ctx, &parley.WatchOptions{After: from}) {
				if !yield(entry, err) {
					return
				}
				if batch.addNotice(entry); entry.Cursor == after {
					batch.dirty = dirty{}
				}
				if entry.More || batch.view == nil {
					continue
				}
				if err := batch.flush(entry.Cursor); err != nil {
					yield(event.Entry{}, err)
					return
				}
				time.Sleep(changePause)
			}
		}
	}
	for change, err := range state.NewView(history).Watch(c.ctx) {
		if err != nil {
			return err
		}
		batch.note(change)
	}
	return nil
}

type changeBatch struct {
	out  *sender[changes]
	view *state.View
	dirty
	// These share their memory with the view's own strings.
	sentTexts, sentOutputs map[string]string
}

// dirty names what has changed since the last flush.
type dirty struct {
	entries, turns, terminals keySet
	metadata, usage           bool
	// notices are those of the entries that the view does not hold.
	notices map[string]entryChange
}

// keySet keeps keys in the order of their first addition.
type keySet struct {
	keys []string
	seen map[string]bool
}

func (s *keySet) add(key string) {
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if !s.seen[key] {
		s.seen[key], s.keys = true, append(s.keys, key)
	}
}

func (b *changeBatch) note(change state.Change) {
	switch b.view = change.View; change.Type {
	case state.ThreadEntryAdded, state.ThreadEntryUpdated:
		b.entries.add(change.Key)
	case state.TurnUpdated:
		b.turns.add(change.Key)
		b.usage = true
	case state.TerminalUpdated:
		b.terminals.add(change.Key)
	case state.MetadataUpdated:
		b.metadata = true
	case state.UsageUpdated:
		b.usage = true
	}
}

func (b *changeBatch) addNotice(entry event.Entry) {
	notice, ok := entry.Event.(event.Notice)
	if !ok || notice.Text == "" || notice.Subagent != "" {
		return
	}
	if b.notices == nil {
		b.notices = map[string]entryChange{}
	}
	id := "notice-" + string(entry.Cursor)
	b.notices[id] = entryChange{ThreadEntry: state.ThreadEntry{ID: id, Kind: noticeEntry, TurnID: entry.TurnID, Text: notice.Text}, Severity: notice.Severity}
	b.entries.add(id)
}

// flush gives only its last event an id, so a client cut off midway gets the whole batch again.
func (b *changeBatch) flush(cursor event.Cursor) error {
	var message changes
	for keys := range slices.Chunk(b.entries.keys, entriesPerEvent) {
		if message.Entries != nil {
			if err := b.out.send("", message, true); err != nil {
				return err
			}
			message.Entries = nil
		}
		for _, key := range keys {
			message.Entries = append(message.Entries, b.entry(key))
		}
	}
	for _, key := range b.turns.keys {
		turn, _ := b.view.Turns.Get(key)
		message.Turns = append(message.Turns, turn)
	}
	for _, key := range b.terminals.keys {
		var terminal terminalChange
		terminal.Terminal, _ = b.view.Terminals.Get(key)
		terminal.Output, terminal.Append = unsent(b.sentOutputs, key, terminal.Output)
		message.Terminals = append(message.Terminals, terminal)
	}
	if b.metadata {
		message.Metadata = new(b.view.Metadata())
	}
	if b.usage {
		message.Usage = new(b.view.Usage())
	}
	b.dirty = dirty{}
	return b.out.send(cursor, message, false)
}

func (b *changeBatch) entry(key string) (entry entryChange) {
	if notice, ok := b.notices[key]; ok {
		return notice
	}
	entry.ThreadEntry, _ = b.view.Thread.Get(key)
	entry.Text, entry.Append = unsent(b.sentTexts, key, entry.Text)
	if op := entry.Operation; op != nil {
		bundle, _ := b.view.Bundles.Get(op.ID)
		entry.Diffs = bundle.Diffs
		op.Content = slices.DeleteFunc(op.Content, func(item event.ToolContent) bool { return item.Diff != nil })
	}
	return entry
}

// unsent returns the part of text that the client lacks, and whether it has the rest.
func unsent(sent map[string]string, key, text string) (string, bool) {
	before := sent[key]
	if before != "" || text != "" {
		sent[key] = text
	}
	rest, follows := strings.CutPrefix(text, before)
	return rest, follows && before != ""
}
