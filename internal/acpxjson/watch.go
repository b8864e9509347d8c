package acpxjson

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
)

// Watched is a line of sessions watch.
type Watched struct {
	Cursor    event.Cursor   `json:"cursor"`
	Type      string         `json:"type"`
	RequestID string         `json:"requestId"`
	Message   jsontext.Value `json:"message,omitzero"`
	Result    *watchedResult `json:"result,omitempty"`
}

type watchedResult struct {
	Status     event.Status  `json:"status"`
	StopReason string        `json:"stopReason,omitempty"`
	Error      *watchedError `json:"error,omitempty"`
}

type watchedError struct {
	Message string `json:"message"`
	Code    string `json:"code"`
	Detail  string `json:"detailCode,omitempty"`
}

// newWatched converts an entry, or returns nil for one that watch does not show.
func newWatched(entry event.Entry) *Watched {
	if entry.TurnID == "" {
		return nil
	}
	line := &Watched{Cursor: entry.Cursor, RequestID: entry.TurnID}
	switch ev := entry.Event.(type) {
	case event.Frame:
		line.Type, line.Message = "message", ev.Message
	case event.Started:
		line.Type = "turn_started"
	default:
		outcome, ends := event.Ending(ev)
		if !ends {
			return nil
		}
		line.Type, line.Result = "turn_result", &watchedResult{Status: outcome.Status, StopReason: outcome.StopReason}
		if outcome.Err != nil {
			class := Classify(outcome.Err)
			line.Result.Error = &watchedError{outcome.Err.Error(), class.Code, class.Detail}
		}
	}
	return line
}

// pastStart ends the cursor of a turn_started line that was moved before its prompt.
const pastStart = "+"

// Watch puts the lines of sessions watch in acpx's order. A turn has started once its
// prompt is written, so the history has the prompt first; acpx gives it second.
type Watch struct {
	// After is the history's cursor of the last entry.
	After event.Cursor
	// prompt is held back for the next line, and beforePrompt is the cursor that precedes it.
	prompt       *Watched
	beforePrompt event.Cursor
	// startShown says that an earlier watch gave the next turn_started.
	startShown bool
}

// NewWatch goes on from the cursor of a line or an entry.
func NewWatch(after event.Cursor) *Watch {
	cursor, startShown := strings.CutSuffix(string(after), pastStart)
	return &Watch{After: event.Cursor(cursor), startShown: startShown}
}

// Add gives the lines that are due after an entry.
func (w *Watch) Add(entry event.Entry) []*Watched {
	line, before := newWatched(entry), w.After
	if w.After = entry.Cursor; line == nil {
		return nil
	}
	lines := w.Rest()
	switch ev := entry.Event.(type) {
	case event.Started:
		if lines == nil || lines[0].RequestID != line.RequestID {
			break
		}
		lines[0].Cursor, line.Cursor = line.Cursor, w.beforePrompt+pastStart
		if w.startShown {
			w.startShown = false
			return lines
		}
		return []*Watched{line, lines[0]}
	case event.Frame:
		if !ev.FromAgent && RequestMethod(ev.Message) == "session/prompt" {
			line.Message, w.prompt, w.beforePrompt = bytes.Clone(ev.Message), line, before
			return lines
		}
	}
	return append(lines, line)
}

// Rest gives up the line that is held back, if any.
func (w *Watch) Rest() (lines []*Watched) {
	if w.prompt != nil {
		lines, w.prompt = []*Watched{w.prompt}, nil
	}
	return lines
}
