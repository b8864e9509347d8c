package cli

import (
	"cmp"
	"context"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/finalanswer"
	"github.com/parley-acp/parley/internal/terminal"
)

// heldAnswer is the size up to which an answer is put together in memory. A longer
// one is copied from the history as it is printed.
const heldAnswer = 1 << 20

// answerTally is what a first reading tells of a turn.
type answerTally struct {
	// result lacks the answer.
	result event.Result
	bytes  int
	// finalFrom is the count of bytes before the final answer.
	finalFrom int
	final     finalanswer.Finder
	// revised says that the agent took text back, so that its pieces are not its answer.
	revised bool
}

func (t *answerTally) add(entry event.Entry) {
	if t.final.Restarts(entry.Event) {
		t.finalFrom = t.bytes
	}
	switch ev := entry.Event.(type) {
	case event.Text:
		t.bytes, t.revised = t.bytes+len(ev.Text), t.revised || ev.Replace
	case event.Started:
		t.result.StartedAt = entry.Time
	default:
		if outcome, ends := event.Ending(ev); ends {
			t.result.Outcome, t.result.EndedAt = outcome, entry.Time
		}
	}
}

// printResult ends the formats that print the whole answer.
func (v *turnView) printResult(ctx context.Context, turn *parley.Turn, tally *answerTally) error {
	if v.format != config.Events && v.format != config.Quiet {
		return nil
	}
	if tally.result.TurnID = turn.ID(); tally.bytes > heldAnswer && !tally.revised {
		pieces := turn.Watch(ctx, nil)
		if v.format == config.Events {
			return v.printLongResult(tally, pieces)
		}
		return v.printAnswer(&tally.result, pieces)
	}
	result, err := turn.Wait(ctx)
	switch {
	case result.EndedAt.IsZero():
		return err
	case v.format == config.Events:
		return v.printJSON(struct {
			Type string `json:"type"`
			*event.Result
		}{"result", &result})
	}
	return v.printAnswer(&result, func(yield func(event.Entry, error) bool) {
		yield(event.Entry{Event: event.Text{Text: result.Text}}, nil)
	})
}

// printAnswer is the quiet format. A failed write shows in the flush.
func (v *turnView) printAnswer(result *event.Result, pieces iter.Seq2[event.Entry, error]) error {
	onTerminal, needsNewline := isTerminal(os.Stdout), result.Err == nil
	for entry, err := range pieces {
		if err != nil {
			return err
		}
		if piece, ok := entry.Event.(event.Text); ok && piece.Text != "" {
			if needsNewline = !strings.HasSuffix(piece.Text, "\n"); onTerminal {
				piece.Text = terminal.Clean(piece.Text)
			}
			_, _ = v.out.WriteString(piece.Text)
		}
	}
	if needsNewline {
		_ = v.out.WriteByte('\n')
	}
	err := v.out.Flush()
	if used := result.Usage; used.TotalTokens+used.InputTokens+used.OutputTokens > 0 {
		v.warnf("tokens: input=%d output=%d total=%d", used.InputTokens, used.OutputTokens, used.TotalTokens)
	}
	return err
}

// printLongResult writes the JSON of an event.Result, and reads the turn once for
// each member that has the answer.
func (v *turnView) printLongResult(tally *answerTally, pieces iter.Seq2[event.Entry, error]) error {
	result := &tally.result
	head, failure := codec.Marshal(struct {
		Type   string `json:"type"`
		TurnID string `json:"turnId"`
		event.Outcome
		StartedAt time.Time `json:"startedAt,omitzero"`
		EndedAt   time.Time `json:"endedAt"`
	}{"result", result.TurnID, result.Outcome, result.StartedAt, result.EndedAt})
	if failure != nil {
		return failure
	}
	write := func(text string) { _, _ = v.out.WriteString(text) } // the last write reports a failure
	var quoted []byte
	writeEscaped := func(text string) {
		quoted, _ = jsontext.AppendQuote(quoted[:0], text) // it mends bad Unicode
		_, _ = v.out.Write(quoted[1 : len(quoted)-1])
	}
	writeText := func(from int) {
		for entry, err := range pieces {
			if piece, ok := entry.Event.(event.Text); ok {
				if from -= len(piece.Text); from < 0 {
					writeEscaped(piece.Text)
				}
			}
			failure = cmp.Or(failure, err)
		}
	}
	write(string(head[:len(head)-1]) + `,"text":"`)
	writeText(0)
	write(`","finalAnswer":"`)
	writeText(tally.finalFrom)
	write(`","output":[`)
	// closing ends the open text block, if there is one.
	separator, closing := "", ""
	for entry, err := range pieces {
		switch ev := entry.Event.(type) {
		case event.Text:
			if closing == "" && ev.Text != "" {
				write(separator + `{"type":"text","text":"`)
				separator, closing = ",", `"}`
			}
			writeEscaped(ev.Text)
		case event.Content:
			write(closing + separator)
			separator, closing, err = ",", "", v.writeJSON(ev.Block)
		}
		failure = cmp.Or(failure, err)
	}
	if failure != nil {
		write("\n") // the line is not valid JSON, so that nobody takes part of the answer for all
		return failure
	}
	_, err := v.out.WriteString(closing + "]}\n")
	return err
}
