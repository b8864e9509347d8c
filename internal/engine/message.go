package engine

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/profile"
)

// message is an answer or a thought, which belongs to the turn in which it began.
type message struct {
	quotedID, turnID string
	// An agent may give both one id.
	answer, thought digest
}

func (m *message) part(thought bool) *digest {
	if thought {
		return &m.thought
	}
	return &m.answer
}

// digest describes what a message has said, since in version 2 the agent can restate it.
type digest struct {
	size int
	sum  uint32
	// attachments has a checksum of each.
	attachments []uint32
}

func (m *digest) add(text string) {
	m.size, m.sum = m.size+len(text), crc32.Update(m.sum, crc32.IEEETable, []byte(text))
}

// restate takes the message's whole text, and returns what readers lack: the
// rest of it or, if what they have is no longer true, all of it.
func (m *digest) restate(whole string) (text string, replace bool) {
	if replace = len(whole) < m.size || crc32.ChecksumIEEE([]byte(whole[:m.size])) != m.sum; replace {
		m.size, m.sum = 0, 0
	}
	text = whole[m.size:]
	m.add(text)
	return text, replace
}

func (e *Engine) messageOf(quotedID []byte) *message {
	l := e.link
	if len(quotedID) <= len(`""`) {
		l.unnamed = message{turnID: e.contentTurn()}
		return &l.unnamed
	}
	if l.latestMessage == nil || string(quotedID) != l.latestMessage.quotedID {
		id := string(quotedID)
		if l.latestMessage, _ = l.messages.get(id); l.latestMessage == nil {
			l.latestMessage = &message{quotedID: id, turnID: e.contentTurn()}
			l.messages.put(id, l.latestMessage)
		}
	}
	return l.latestMessage
}

func (e *Engine) chunk(frame *acp.Frame, millis int64, thought bool) {
	l := e.link
	m := e.messageOf(frame.MessageID.Of(frame.Raw))
	turnID := m.turnID
	// The engine reads the text itself only if the dialect, the profile or a stray calls for it.
	text, unprompted := "", l.lastTurn == "" && !l.replaying
	judged := !thought && (unprompted || l.profile.IsNotice != nil || l.profile.Failure != nil)
	if judged || l.dialect == acp.V2 || e.turn != nil && e.turn.ID != turnID {
		text = acp.Unquote(frame.Text.Of(frame.Raw))
	}
	if l.dialect == acp.V2 {
		m.part(thought).add(text)
	}
	if judged {
		var open *profile.Ending
		if e.turn != nil && e.turn.open {
			open = &e.turn.seen
		}
		if unprompted || l.profile.IsNotice != nil && l.profile.IsNotice(text, frame.Update, open) {
			e.book.Frame(millis, turnID, true, frame.Raw)
			e.notice(turnID, event.Notice{Kind: "notice", Severity: "info", Text: text})
			return
		}
	}
	if t := e.current(turnID); judged && t != nil && len(t.seen.Text) < 2<<10 {
		t.seen.Text += clip(text, 2<<10)
	}
	if !thought {
		e.noteAnswer(turnID, text)
	}
	e.book.Chunk(millis, turnID, thought, frame.Raw, frame.Text, frame.MessageID)
}

// noteAnswer accounts for answer text in a message of that turn: the running turn's
// own, a stray that came during it, or late text.
func (e *Engine) noteAnswer(turnID, text string) {
	switch t := e.turn; {
	case t != nil && t.ID == turnID:
		t.spoke = true
	case t != nil && t.open:
		t.strays = append(t.strays, text...)
	case e.link.answered:
		e.noteLateText()
	}
}

func (e *Engine) noteLateText() {
	if !e.book.Tuning.LateText {
		e.book.Commit("", ledger.Tuned{LateText: true})
	}
}

// settleStrays decides about text that named an earlier message during this turn.
// If it is all that the turn said, the agent reuses its ids, and it was the answer.
func (e *Engine) settleStrays() {
	switch t := e.turn; {
	case len(t.strays) == 0:
	case t.spoke || t.interrupted:
		e.noteLateText()
	default:
		e.link.reusesMessageIDs, t.seen.Active = true, true
		e.book.Commit(t.ID, event.Text{Text: string(t.strays)})
	}
	e.turn.strays = nil
}

// content takes a chunk that is not text, or the whole of a message.
func (e *Engine) content(frame *acp.Frame, kind string) {
	blocks := acp.Blocks(frame.Update)
	if blocks == nil {
		return
	}
	m := e.messageOf(frame.MessageID.Of(frame.Raw))
	thought, whole := strings.HasPrefix(kind, "agent_thought"), !strings.HasSuffix(kind, "_chunk")
	said := false
	say := func(text string, replace bool) {
		said = said || text != ""
		switch id := acp.Unquote([]byte(m.quotedID)); {
		case text == "" && !replace:
		case thought:
			e.book.Commit(m.turnID, event.Thinking{Text: text, MessageID: id, Replace: replace})
		default:
			e.book.Commit(m.turnID, event.Text{Text: text, MessageID: id, Replace: replace})
		}
	}
	e.current(m.turnID)
	part := m.part(thought)
	restated := whole && part.size+len(part.attachments) > 0
	var all strings.Builder
	for _, block := range blocks {
		switch text := event.PlainText([]event.Block{block}); {
		case block.Type != event.BlockText && !thought:
			encoded, _ := codec.Marshal(&block) // it was just decoded
			if sum := crc32.ChecksumIEEE(encoded); !restated || !slices.Contains(part.attachments, sum) {
				part.attachments = append(part.attachments, sum)
				e.book.Commit(m.turnID, event.Content{Block: block})
			}
		case restated:
			all.WriteString(text)
		default:
			part.add(text)
			say(text, false)
		}
	}
	if restated {
		say(part.restate(all.String()))
	}
	if said && !thought {
		e.noteAnswer(m.turnID, event.PlainText(blocks))
	}
}
