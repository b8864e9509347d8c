package parley

import (
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/finalanswer"
)

// answer gathers what a turn says.
type answer struct {
	text  strings.Builder
	marks []mark
	final finalanswer.Finder
}

// mark is a place in the text where a message, an attachment or the final answer begins.
type mark struct {
	at int
	// messageID is the message that the text from here on belongs to.
	messageID  string
	attachment *event.Block
	final      bool
}

func (a *answer) add(ev event.Event) {
	if a.final.Restarts(ev) {
		a.put(mark{final: true})
	}
	switch ev := ev.(type) {
	case event.Text:
		a.say(ev)
	case event.Content:
		a.put(mark{attachment: &ev.Block})
	}
}

func (a *answer) put(m mark) {
	m.at = a.text.Len()
	a.marks = append(a.marks, m)
}

func (a *answer) say(piece event.Text) {
	if piece.Replace && slices.ContainsFunc(a.marks, func(m mark) bool { return m.messageID == piece.MessageID }) {
		a.replace(piece)
		return
	}
	if len(a.marks) == 0 || a.marks[len(a.marks)-1].messageID != piece.MessageID {
		a.put(mark{messageID: piece.MessageID})
	}
	a.text.WriteString(piece.Text)
}

// replace keeps in place the parts of a message that still begin it, and puts the rest where it last spoke.
func (a *answer) replace(piece event.Text) {
	old, marks := a.text.String(), a.marks
	a.text.Reset()
	a.marks = nil
	last, agrees := len(marks)-1, true
	for marks[last].messageID != piece.MessageID {
		last--
	}
	for i, m := range marks {
		text := old[m.at:]
		if i+1 < len(marks) {
			text = old[m.at:marks[i+1].at]
		}
		if i == last {
			text = piece.Text
		} else if m.messageID == piece.MessageID {
			if agrees = agrees && strings.HasPrefix(piece.Text, text); !agrees {
				text = ""
			}
			piece.Text = piece.Text[len(text):]
		}
		a.put(m)
		a.text.WriteString(text)
	}
}

// fill sets a result's texts and output.
func (a *answer) fill(result *event.Result) {
	text, from := a.text.String(), 0
	result.Text, result.FinalAnswer = text, text
	addText := func(until int) {
		if until > from {
			result.Output, from = append(result.Output, event.Block{Type: event.BlockText, Text: text[from:until]}), until
		}
	}
	for _, m := range a.marks {
		if m.final {
			result.FinalAnswer = text[m.at:]
		} else if m.attachment != nil {
			addText(m.at)
			result.Output = append(result.Output, *m.attachment)
		}
	}
	addText(len(text))
}
