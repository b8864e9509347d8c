// Package finalanswer finds where a turn's final answer begins.
package finalanswer

import "github.com/parley-acp/parley/event"

// Finder follows one turn's events.
type Finder struct {
	// message is the latest to have spoken, and callEnded says that a tool call has ended since.
	message   string
	callEnded bool
}

// Restarts reports that no text before ev is part of the final answer. That is so
// at a tool call, and at the first new message after one has ended, since a call
// can overtake the text that announced it.
func (f *Finder) Restarts(ev event.Event) (restarts bool) {
	switch ev := ev.(type) {
	case event.OperationStarted:
		return true
	case event.OperationCompleted, event.OperationFailed:
		f.callEnded = true
	case event.Text:
		if !ev.Replace {
			restarts = f.callEnded && ev.MessageID != f.message
			f.message, f.callEnded = ev.MessageID, false
		}
	}
	return restarts
}
