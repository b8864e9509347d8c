package place

import (
	"context"
	"iter"
	"net/url"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/journal"
	"github.com/parley-acp/parley/internal/ledger"
)

// Range says what to read of a journal.
type Range struct {
	From int64
	// MidRecord skips the frame of the first record, but not its event.
	MidRecord bool
	// Until, if set, is where to stop.
	Until int64
	// Turn, if set, passes over other turns' records and, unless Loose, those of no turn.
	Turn  string
	Loose bool
	// Only, if set, lists the events worth decoding.
	Only   []event.Type
	Frames bool
	// SessionID, if set, gives entries their cursors.
	SessionID string

	Follow, Revive bool
	// CaughtUp, if set, is called before each wait, and can end the reading.
	CaughtUp func() error
}

// Item is an entry with the end of its record.
type Item struct {
	event.Entry
	End int64
	// MidRecord marks a frame whose record has an event still to come. End is then
	// the record's start.
	MidRecord bool
}

// Read yields a session's entries, each once and in order.
func Read(ctx context.Context, session Session, r Range) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		pass := &pass{Range: r, turn: url.QueryEscape(r.Turn), reader: journal.NewReader(session.Journal(ctx), r.From), yield: yield}
		end, err := r.Until, error(nil)
		if end == 0 {
			end, err = session.End(ctx)
		}
		for err == nil {
			err = pass.upTo(ctx, end)
			if !pass.release(false) || err == nil && !r.Follow {
				return
			}
			if err == nil && r.CaughtUp != nil {
				err = r.CaughtUp()
			}
			if err == nil {
				end, err = session.Wait(ctx, max(end, r.From), r.Revive)
			}
		}
		yield(Item{}, err)
	}
}

// lookAhead is how far past an item a reader looks for the next before it lets
// that item go, which may be the last one that its caller wants.
const lookAhead = 16 << 10

// pass holds each item back until it knows whether another is at hand.
type pass struct {
	Range
	turn    string
	reader  *journal.Reader
	decoder ledger.Decoder
	yield   func(Item, error) bool
	held    Item
	stopped bool
}

func (p *pass) release(more bool) bool {
	if p.held.Event != nil && !p.stopped {
		p.held.More = more
		p.stopped = !p.yield(p.held, nil)
		p.held.Event = nil
	}
	return !p.stopped
}

func (p *pass) hold(record *journal.Record, ev event.Event, midRecord bool) {
	if !p.release(true) {
		return
	}
	p.held = Item{Entry: event.Entry{TurnID: p.decoder.TurnID(record), Time: record.Time(), Event: ev}, End: record.End}
	if midRecord {
		p.held.End, p.held.MidRecord = record.Offset, true
	}
	if p.SessionID != "" {
		p.held.Cursor = ledger.Cursor(p.SessionID, p.held.End, midRecord)
	}
}

func (p *pass) wanted(record *journal.Record) bool {
	if p.turn != "" && string(record.Turn) != p.turn && (!p.Loose || len(record.Turn) > 0) {
		return false
	}
	for _, kind := range p.Only {
		if ledger.Holds(record, kind) {
			return true
		}
	}
	return p.Only == nil
}

func (p *pass) upTo(ctx context.Context, end int64) error {
	for count := 1; !p.stopped; count++ {
		if count%256 == 0 && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		record, err := p.reader.Next(end)
		if record == nil {
			return err
		}
		if record.Offset-p.held.End > lookAhead && !p.release(false) {
			return nil
		}
		if !p.wanted(record) {
			continue
		}
		if p.Frames && (!p.MidRecord || record.Offset != p.From) {
			if frame, ok, hasEvent := ledger.Frame(record); ok {
				p.hold(record, frame, hasEvent)
			}
		}
		ev, err := p.decoder.Event(record)
		if err != nil {
			return err
		}
		if ev != nil {
			p.hold(record, ev, false)
		}
	}
	return nil
}

// Entries is Read without the offsets.
func Entries(ctx context.Context, session Session, r Range) iter.Seq2[event.Entry, error] {
	return func(yield func(event.Entry, error) bool) {
		for item, err := range Read(ctx, session, r) {
			if !yield(item.Entry, err) {
				return
			}
		}
	}
}
