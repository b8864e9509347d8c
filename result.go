package parley

import (
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/place"
)

func endingEvents() []event.Type {
	return []event.Type{event.TypeCompleted, event.TypeCancelled, event.TypeFailed, event.TypeWithdrawn, event.TypeCoalesced}
}

// resultEvents are the events that a result is made of.
func resultEvents() []event.Type {
	return append([]event.Type{
		event.TypeText, event.TypeContent, event.TypeStarted, event.TypeHeld,
		event.TypeOperationStarted, event.TypeOperationCompleted, event.TypeOperationFailed,
	}, endingEvents()...)
}

// progress is a turn's result so far.
type progress struct {
	// next is where the first record not yet added starts.
	next        int64
	result      event.Result
	answer      *answer
	held, ended bool
	into        string
}

func (p *progress) add(item *place.Item) {
	if item.End <= p.next || p.ended {
		return
	}
	if p.next = item.End; p.answer == nil {
		p.answer = new(answer)
	}
	p.answer.add(item.Event)
	switch ev := item.Event.(type) {
	case event.Held:
		p.held = true
	case event.Started:
		p.result.StartedAt, p.held = item.Time, false
	case event.Coalesced:
		p.into, p.ended = ev.IntoTurnID, true
	default:
		if outcome, ends := event.Ending(ev); ends {
			p.result.Outcome, p.result.EndedAt, p.ended = outcome, item.Time, true
		}
	}
}

// summary is a copy with the result's texts filled in.
func (p *progress) summary() progress {
	copied := *p
	if p.answer == nil {
		return copied
	}
	if p.result.Err != nil {
		copied.result.Err = new(*p.result.Err)
	}
	p.answer.fill(&copied.result)
	return copied
}

func (p *progress) err() error {
	switch {
	case p.result.Err != nil:
		return p.result.Err
	case p.result.Status == event.StatusCancelled:
		return fault.New(fault.Cancelled, "the turn was cancelled")
	}
	return nil
}
