package acpxjson

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
)

const (
	roleUser  = "user"
	roleAgent = "assistant"
)

// History is the result of sessions history and sessions read, up to its "entries".
type History struct {
	RecordID  string `json:"id"`
	SessionID string `json:"sessionId"`
	Limit     int    `json:"limit"`
	Count     int    `json:"count"`
}

// HistoryEntry is a prompt, or all that the agent said before the next.
type HistoryEntry struct {
	Role      string `json:"role"`
	Timestamp string `json:"timestamp"`
	Text      string `json:"textPreview"`

	turnID string
	parts  []part
}

// part is a run of text or thought, a block or a tool call.
type part struct {
	kind event.Type
	// id is that of the message or the operation.
	id     string
	chunks []string
	block  *event.Block
	tool   *event.Operation
}

// Conversation is the last entries of Total.
type Conversation struct {
	Entries []HistoryEntry
	Total   int
}

// PreviewBytes is where history and show cut a text, so that a huge answer is not held in memory.
const PreviewBytes = 1 << 20

// historyFold turns events into entries.
type historyFold struct {
	Conversation
	// done takes each finished entry.
	done func(HistoryEntry)
	// detailed keeps the entries' parts, with thoughts and what tools took and gave.
	detailed bool

	open HistoryEntry
	// textLimit bounds an entry's text, and apart from that its thoughts. said and
	// thought count the open entry's.
	textLimit, said, thought int
	// waiting has the prompts that have not reached the agent, by turn.
	waiting map[string][]event.Block
}

// newHistoryFold keeps the last limit entries, each cut at textLimit bytes unless that is 0.
func newHistoryFold(limit, textLimit int) *historyFold {
	f := &historyFold{textLimit: cmp.Or(textLimit, math.MaxInt), waiting: map[string][]event.Block{}}
	f.done = func(entry HistoryEntry) {
		if f.Entries = append(f.Entries, entry); len(f.Entries) > limit {
			f.Entries[0] = HistoryEntry{} // frees its text
			f.Entries = f.Entries[1:]
		}
	}
	return f
}

// ReadHistory gives the last limit entries, each cut at textLimit bytes unless that is 0.
// A prompt counts once it has reached the agent.
func ReadHistory(events iter.Seq2[event.Entry, error], limit, textLimit int) (Conversation, error) {
	f := newHistoryFold(limit, textLimit)
	for entry, err := range events {
		if err != nil {
			return Conversation{}, err
		}
		f.add(entry)
	}
	f.finish()
	return f.Conversation, nil
}

// StreamHistory gives the first count entries to visit, whole, and holds only one at a time.
func StreamHistory(events iter.Seq2[event.Entry, error], count int, visit func(HistoryEntry) error) (failure error) {
	f := newHistoryFold(0, 0)
	f.done = func(entry HistoryEntry) {
		if failure == nil && f.Total <= count {
			failure = visit(entry)
		}
	}
	for entry, err := range events {
		if err != nil || failure != nil {
			return cmp.Or(failure, err)
		}
		f.add(entry)
	}
	f.finish()
	return failure
}

func (f *historyFold) add(entry event.Entry) {
	switch ev := entry.Event.(type) {
	case event.Queued:
		f.waiting[entry.TurnID] = ev.Prompt
	case event.Coalesced:
		if first, ok := f.waiting[ev.IntoTurnID]; ok {
			f.waiting[ev.IntoTurnID] = slices.Concat(first, f.waiting[entry.TurnID])
		} else {
			f.addBlocks(roleUser, entry, f.waiting[entry.TurnID]...)
		}
		delete(f.waiting, entry.TurnID)
	case event.Started:
		f.finish()
		f.addBlocks(roleUser, entry, f.waiting[entry.TurnID]...)
		delete(f.waiting, entry.TurnID)
	case event.Withdrawn, event.Failed, event.Cancelled:
		delete(f.waiting, entry.TurnID)
	case event.UserMessage:
		f.addBlocks(roleUser, entry, ev.Content...)
	case event.Content:
		f.addBlocks(roleAgent, entry, ev.Block)
	case event.Text:
		f.addText(entry, ev, &f.said)
	case event.Thinking:
		if f.detailed {
			f.addText(entry, event.Text(ev), &f.thought)
		}
	default:
		if op, ok := event.OperationOf(ev); ok && ev.Type() != event.TypeOperationUpdated {
			f.addTool(entry, op)
		}
	}
}

// speaker opens an entry, unless the open one has that role.
func (f *historyFold) speaker(role string, entry event.Entry) {
	if f.open.Role != role {
		f.finish()
		f.open = HistoryEntry{Role: role, Timestamp: Timestamp(entry.Time), turnID: entry.TurnID}
	}
}

// extend adds to a part as much of a text as the limit allows.
func (f *historyFold) extend(p *part, text string, used *int) {
	if *used == 0 && strings.TrimSpace(text) == "" {
		return
	}
	if room := f.textLimit - *used; len(text) <= room {
		p.chunks = append(p.chunks, text)
	} else if room >= 0 {
		p.chunks = append(p.chunks, strings.ToValidUTF8(text[:room], "")+"...")
	}
	*used += len(text)
}

func (f *historyFold) addBlocks(role string, entry event.Entry, blocks ...event.Block) {
	for _, block := range blocks {
		f.speaker(role, entry)
		p := part{kind: event.TypeContent}
		if f.extend(&p, event.PlainText([]event.Block{block}), &f.said); f.detailed && block.Type != event.BlockText {
			p.block = &block
		}
		f.open.parts = append(f.open.parts, p)
	}
}

func (f *historyFold) addText(entry event.Entry, piece event.Text, used *int) {
	f.speaker(roleAgent, entry)
	kind, parts := entry.Event.Type(), f.open.parts
	at := len(parts) - 1
	for i := len(parts) - 1; i >= 0 && piece.Replace; i-- {
		if parts[i].kind == kind && parts[i].id == piece.MessageID {
			for _, chunk := range parts[i].chunks {
				*used = max(*used-len(chunk), 0)
			}
			at, parts[i].chunks = i, nil
		}
	}
	if at < 0 || parts[at].kind != kind || parts[at].id != piece.MessageID {
		at, f.open.parts = len(parts), append(parts, part{kind: kind, id: piece.MessageID})
	}
	f.extend(&f.open.parts[at], piece.Text, used)
}

func (f *historyFold) addTool(entry event.Entry, op event.Operation) {
	if entry.Event.Type() == event.TypeOperationStarted {
		f.speaker(roleAgent, entry)
		p := part{kind: event.TypeOperationStarted, id: op.ID}
		f.extend(&p, "[tool:"+op.Title+"]", &f.said)
		f.open.parts = append(f.open.parts, p)
	}
	for i := len(f.open.parts) - 1; i >= 0 && f.detailed; i-- {
		if p := &f.open.parts[i]; p.kind == event.TypeOperationStarted && p.id == op.ID {
			op.Content, p.tool = nil, &op
			return
		}
	}
}

func (f *historyFold) finish() {
	var chunks []string
	var previous event.Type
	for _, p := range f.open.parts {
		if p.kind == event.TypeThinking || p.chunks == nil {
			continue
		}
		if p.kind != event.TypeText || previous != event.TypeText {
			chunks = append(chunks, "\n")
		}
		chunks, previous = append(chunks, p.chunks...), p.kind
	}
	if !f.detailed {
		f.open.parts = nil
	}
	if f.open.Text = strings.TrimSpace(strings.Join(chunks, "")); f.open.Text != "" {
		f.Total++
		f.done(f.open)
	}
	f.open, f.said, f.thought = HistoryEntry{}, 0, 0
}
