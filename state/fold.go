package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parley-acp/parley/event"
)

// table keeps rows in the order of their first appearance. Rows are values and
// their slices are never changed in place, so a shallow clone is independent.
type table[T any] struct {
	keys []string
	rows map[string]T
}

func (t *table[T]) get(key string) (T, bool) {
	row, ok := t.rows[key]
	return row, ok
}

func (t *table[T]) put(key string, row T) {
	if t.rows == nil {
		t.rows = map[string]T{}
	}
	before := len(t.rows)
	if t.rows[key] = row; len(t.rows) > before {
		t.keys = append(t.keys, key)
	}
}

func (t *table[T]) clone() table[T] { return table[T]{slices.Clip(t.keys), maps.Clone(t.rows)} }

// message names the thread entry that further chunks or a new plan go to.
type message struct {
	kind       EntryKind
	turnID, id string
}

type turnRow struct {
	Turn
	// prompts join the thread when the turn starts.
	prompts [][]event.Block
	// since is the length of the thread when the turn was queued.
	since int
}

// fold derives the read models from events.
type fold struct {
	cursor event.Cursor
	now    time.Time
	turnID string

	// replayedPrompt is where the latest exchange of a replay, which has no turns, begins.
	replayedPrompt int

	thread      []threadRow
	messages    map[message]int
	turns       table[turnRow]
	operations  table[operationRow]
	diffs       table[Diff]
	terminals   table[Terminal]
	permissions table[Permission]

	metadata                   event.Metadata
	settledUsage, runningUsage event.Usage

	// growing makes appending to a text cost only what is appended.
	growing map[string]*strings.Builder
	changed func(Change)
}

type threadRow struct {
	ThreadEntry
	operationID string
}

func (f *fold) clone() *fold {
	return &fold{
		cursor: f.cursor, replayedPrompt: f.replayedPrompt, thread: slices.Clone(f.thread), messages: maps.Clone(f.messages), turns: f.turns.clone(),
		operations: f.operations.clone(), diffs: f.diffs.clone(), terminals: f.terminals.clone(), permissions: f.permissions.clone(),
		metadata: f.metadata, settledUsage: f.settledUsage, runningUsage: f.runningUsage,
	}
}

func (f *fold) emit(kind ChangeType, key, operationID string) {
	if f.changed != nil {
		f.changed(Change{Type: kind, Key: key, OperationID: operationID})
	}
}

func (f *fold) apply(entry event.Entry) {
	f.cursor, f.now, f.turnID = entry.Cursor, entry.Time.UTC(), entry.TurnID
	switch ev := entry.Event.(type) {
	case event.Text:
		f.say(AssistantMessage, ev)
	case event.Thinking:
		f.say(AssistantThought, event.Text(ev))
	case event.Content:
		f.attach(ev.Block)
	case event.UserMessage:
		text, attachments := splitBlocks(ev.Content)
		if f.turnID != "" { // steering, which is a message of its own
			f.addEntry(threadRow{ThreadEntry: ThreadEntry{Kind: UserMessage, Text: text, Attachments: attachments}})
		} else {
			f.addToMessage(UserMessage, ev.MessageID, text, attachments)
			f.replayedPrompt = len(f.thread) - 1
		}
	case event.PlanUpdated:
		f.changeEntry(message{Plan, f.turnID, "plan"}, func(row *threadRow) { row.Plan = ev.Entries })
	case event.OperationStarted, event.OperationUpdated, event.OperationCompleted, event.OperationFailed:
		op, _ := event.OperationOf(ev)
		f.applyOperation(op)
	case event.TerminalUpdated:
		f.applyTerminal(ev)
	case event.PermissionRequested:
		f.applyRequest(ev.Request)
	case event.PermissionResolved:
		f.applyAnswer(ev)
	case event.MetadataUpdated:
		f.metadata = ev.Metadata
		f.emit(MetadataUpdated, "", "")
	case event.UsageUpdated:
		f.runningUsage = ev.Usage
		f.emit(UsageUpdated, "", "")
	case event.Queued, event.Started, event.Coalesced, event.Withdrawn, event.Completed, event.Cancelled, event.Failed:
		f.applyTurn(ev)
	}
}

func (f *fold) applyTurn(ev event.Event) {
	row, _ := f.turns.get(f.turnID)
	switch ev := ev.(type) {
	case event.Queued:
		row = turnRow{prompts: [][]event.Block{ev.Prompt}, since: len(f.thread)}
	case event.Started:
		row.StartedAt = f.now
		f.addPrompts(&row)
	case event.Coalesced:
		survivor, _ := f.turns.get(ev.IntoTurnID)
		survivor.prompts, row.prompts, row.IntoTurnID = slices.Concat(survivor.prompts, row.prompts), nil, ev.IntoTurnID
		f.turns.put(ev.IntoTurnID, survivor)
		row.complete(f.now)
	default:
		if row.Outcome, _ = event.Ending(ev); row.Status == event.StatusFailed {
			f.addPrompts(&row)
		}
		row.prompts = nil
		row.complete(f.now)
		if !row.StartedAt.IsZero() {
			f.settledUsage, f.runningUsage = f.settledUsage.Plus(cmp.Or(row.Usage, f.runningUsage)), event.Usage{}
			f.closeOperations(row.since)
			clear(f.growing)
		}
	}
	row.ID = f.turnID
	row.touch(f.now)
	f.turns.put(f.turnID, row)
	f.emit(TurnUpdated, f.turnID, "")
}

func (f *fold) addPrompts(row *turnRow) {
	for _, prompt := range row.prompts {
		text, attachments := splitBlocks(prompt)
		f.addEntry(threadRow{ThreadEntry: ThreadEntry{Kind: UserMessage, Text: text, Attachments: attachments}})
	}
	row.prompts = nil
}

func splitBlocks(blocks []event.Block) (text string, attachments []event.Block) {
	var texts []string
	for _, block := range blocks {
		if block.Type == event.BlockText {
			texts = append(texts, block.Text)
		} else {
			attachments = append(attachments, block)
		}
	}
	return strings.Join(texts, "\n"), attachments
}

func (f *fold) addEntry(row threadRow) {
	row.ID, row.TurnID = strconv.Itoa(len(f.thread)+1), f.turnID
	row.touch(f.now)
	f.thread = append(f.thread, row)
	f.emit(ThreadEntryAdded, row.ID, row.operationID)
}

func (f *fold) touchEntry(index int) {
	row := &f.thread[index]
	row.touch(f.now)
	f.emit(ThreadEntryUpdated, row.ID, row.operationID)
}

// changeEntry changes a message's entry, making it if need be. A user's message, or
// one with no id, goes on only while nothing has come after it.
func (f *fold) changeEntry(key message, change func(*threadRow)) {
	index, found := f.messages[key]
	turn, _ := f.turns.get(key.turnID)
	if key.turnID == "" {
		turn.since = f.replayedPrompt
	}
	if found && index >= turn.since && (key.id != "" && key.kind != UserMessage || index == len(f.thread)-1) {
		change(&f.thread[index])
		f.touchEntry(index)
		return
	}
	if f.messages == nil {
		f.messages = map[message]int{}
	}
	row := threadRow{ThreadEntry: ThreadEntry{Kind: key.kind}}
	change(&row)
	f.messages[key] = len(f.thread)
	f.addEntry(row)
}

// attach adds content, which has no message id, to the answer under way.
func (f *fold) attach(block event.Block) {
	last := len(f.thread) - 1
	if last < 0 || f.thread[last].Kind != AssistantMessage || f.thread[last].TurnID != f.turnID {
		f.addToMessage(AssistantMessage, "", "", []event.Block{block})
		return
	}
	f.thread[last].Attachments = append(slices.Clip(f.thread[last].Attachments), block)
	f.touchEntry(last)
}

func (f *fold) say(kind EntryKind, piece event.Text) {
	if !piece.Replace {
		f.addToMessage(kind, piece.MessageID, piece.Text, nil)
		return
	}
	f.changeEntry(message{kind, f.turnID, piece.MessageID}, func(row *threadRow) {
		row.Text = piece.Text
		delete(f.growing, row.ID)
	})
}

func (f *fold) addToMessage(kind EntryKind, id, text string, attachments []event.Block) {
	f.changeEntry(message{kind, f.turnID, id}, func(row *threadRow) {
		if attachments != nil {
			row.Attachments = slices.Concat(row.Attachments, attachments)
		}
		if row.ID == "" {
			row.Text = text
		} else {
			row.Text = f.grow(row.ID, row.Text, text)
		}
	})
}

// grow returns text followed by more. key must name that one text.
func (f *fold) grow(key, text, more string) string {
	builder := f.growing[key]
	if builder == nil {
		if f.growing == nil {
			f.growing = map[string]*strings.Builder{}
		}
		builder = new(strings.Builder)
		builder.WriteString(text)
		f.growing[key] = builder
	}
	builder.WriteString(more)
	return builder.String()
}

func (f *fold) threadIDs() []string {
	ids := make([]string, len(f.thread))
	for i := range f.thread {
		ids[i] = f.thread[i].ID
	}
	return ids
}

func (f *fold) threadEntry(id string) (ThreadEntry, bool) {
	number, _ := strconv.Atoi(id)
	if number < 1 || number > len(f.thread) {
		return ThreadEntry{}, false
	}
	row := f.thread[number-1]
	row.Plan, row.Attachments = slices.Clone(row.Plan), slices.Clone(row.Attachments)
	for i, block := range row.Attachments {
		row.Attachments[i] = copyBlock(block)
	}
	if op, found := f.operation(row.operationID); found {
		row.Operation = &op.Operation
	}
	return row.ThreadEntry, true
}

func (f *fold) turn(id string) (Turn, bool) {
	row, found := f.turns.get(id)
	row.Err = copyError(row.Err)
	return row.Turn, found
}
