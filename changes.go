package parley

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/state"
)

// SessionChange is a change to the local listing.
type SessionChange struct {
	// Info has only its ID if the session was deleted.
	Info    state.Info
	Deleted bool
}

// WatchSessions yields every stored session, and then each one again when it
// is made, used, closed or deleted, by any process. Changes that come faster than
// they are read collapse into the latest.
func (r *Runtime) WatchSessions(ctx context.Context) iter.Seq2[SessionChange, error] {
	return func(yield func(SessionChange, error) bool) {
		ctx, release := r.calls.bind(ctx)
		defer release()
		known := map[string]bool{}
		for err := errRefreshed; errors.Is(err, errRefreshed); {
			round, stop := r.refreshed.interrupting(ctx)
			err = r.relayChanges(round, known, yield)
			if stop(); err != nil && !errors.Is(err, errRefreshed) {
				yield(SessionChange{}, err)
			}
		}
	}
}

func (r *Runtime) relayChanges(ctx context.Context, known map[string]bool, yield func(SessionChange, error) bool) error {
	for id, err := range r.placement.Changes(ctx) {
		var sessions []state.Info
		if err == nil {
			sessions, err = r.placement.List(ctx, place.Filter{ID: id})
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		listed := map[string]bool{}
		for _, info := range sessions {
			if listed[info.ID], known[info.ID] = true, true; !yield(SessionChange{Info: info}, nil) {
				return nil
			}
		}
		candidates := known
		if id != "" {
			candidates = map[string]bool{id: true}
		}
		for gone := range candidates {
			if known[gone] && !listed[gone] {
				if delete(known, gone); !yield(SessionChange{Info: state.Info{ID: gone}, Deleted: true}, nil) {
					return nil
				}
			}
		}
	}
	return nil
}

// Refresh makes every [Runtime.WatchSessions] read the listing again. It is for
// changes that make no sound, such as another program's to a custom store. List
// itself never caches.
func (r *Runtime) Refresh() { r.refreshed.fire() }

var errRefreshed error = fault.Code("REFRESHED")

// refreshSignal interrupts the watches that are running.
type refreshSignal struct{ watches sync.Map }

func (s *refreshSignal) interrupting(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	s.watches.Store(ctx, cancel)
	return ctx, func() {
		s.watches.Delete(ctx)
		cancel(nil)
	}
}

func (s *refreshSignal) fire() {
	for _, cancel := range s.watches.Range {
		cancel.(context.CancelCauseFunc)(errRefreshed)
	}
}
