package parley

import (
	"cmp"
	"context"
	"iter"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/state"
)

// WatchOptions adjust a watch.
type WatchOptions struct {
	// After is the cursor of the last entry already seen. The default is the beginning.
	After event.Cursor
	// Frames adds the raw ACP messages, as event.Frame.
	Frames bool
	// NoFollow stops at the end of what there is now.
	NoFollow bool
}

// Watch replays the session's history and then follows it, until the session is
// closed or ctx ends. It starts no agent and keeps no owner alive. A watcher reads
// at its own pace: it holds up nothing and misses nothing. options may be nil.
func (s *Session) Watch(ctx context.Context, options *WatchOptions) iter.Seq2[event.Entry, error] {
	return func(yield func(event.Entry, error) bool) {
		span, err := s.rangeOf(ctx, options, 0)
		if err != nil {
			yield(event.Entry{}, err)
			return
		}
		if span.Follow && span.From > 0 {
			// The cursor may be past the last event of a closed session.
			info, err := s.Info(ctx)
			span.Follow = err != nil || info.Status != state.Ended
		}
		for item, err := range s.read(ctx, span) {
			_, ended := item.Event.(event.SessionEnded)
			if item.More = item.More && !ended; !yield(item.Entry, err) || ended {
				return
			}
		}
	}
}

func (s *Session) rangeOf(ctx context.Context, options *WatchOptions, start int64) (span place.Range, err error) {
	options = cmp.Or(options, &WatchOptions{})
	span = place.Range{From: start, SessionID: s.ID(), Frames: options.Frames, Follow: !options.NoFollow}
	if options.After == "" {
		return span, nil
	}
	end, err := s.opened.Session.End(ctx)
	if err != nil {
		return span, err
	}
	from, midRecord, err := ledger.ParseCursor(options.After, s.ID(), s.opened.Session.Journal(ctx), end)
	if from >= start {
		span.From, span.MidRecord = from, midRecord
	}
	return span, err
}

// read reads the journal. Once the handle is closed it gives what is there, and
// then fault.Detached instead of waiting.
func (s *Session) read(ctx context.Context, span place.Range) iter.Seq2[place.Item, error] {
	return place.Read(ctx, detachable{s.opened.Session, &s.calls}, span)
}

type detachable struct {
	place.Session
	handle *admission
}

func (d detachable) Wait(ctx context.Context, after int64, revive bool) (end int64, err error) {
	if d.handle.life.Err() == nil {
		bound, release := d.handle.bind(ctx)
		end, err = d.Session.Wait(bound, after, revive)
		if release(); err == nil || ctx.Err() != nil || !d.handle.isClosed() {
			return end, err
		}
		<-d.handle.life.Done()
	}
	if end, err = d.End(ctx); err != nil || end > after {
		return end, err
	}
	return end, context.Cause(d.handle.life)
}

// State returns the session's read models, brought up to date. The first call
// reads the whole history, and later ones only what is new.
func (s *Session) State(ctx context.Context) (*state.View, error) {
	if err := s.view.Refresh(ctx); err != nil {
		return nil, err
	}
	return s.view, nil
}

func (s *Session) history(ctx context.Context, after event.Cursor, follow bool) iter.Seq2[event.Entry, error] {
	return s.Watch(ctx, &WatchOptions{After: after, NoFollow: !follow})
}

// DrainHistory returns, once, the history that was there when [Runtime.Load]
// opened this handle. Later calls, and handles opened otherwise, give none.
func (s *Session) DrainHistory(ctx context.Context) (history []event.Entry, err error) {
	end := s.undrained.Swap(0)
	if end == 0 {
		return nil, nil
	}
	for item, err := range s.read(ctx, place.Range{Until: end, SessionID: s.ID()}) {
		if err != nil {
			s.undrained.Store(end)
			return nil, err
		}
		history = append(history, item.Entry)
	}
	return history, nil
}
