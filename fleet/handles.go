package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// handle is a worker's hold on a session for one remote handle. While it lasts,
// the session's engine counts that client as present. A client that has requests
// to answer is always waiting on the journal, which keeps it in use.
type handle struct {
	place.Session
	handleKey
	record    *state.Snapshot
	transient bool
	// life ends its waits.
	life context.Context
	end  context.CancelFunc

	// These are guarded by the table's mutex.
	users int
	used  time.Time
}

type handleKey struct{ session, client string }

// handles leases sessions to remote clients. A stored one is opened again
// whenever it is asked for, so neither expiry nor a restart shows.
type handles struct {
	mu    sync.Mutex
	byKey map[handleKey]*handle
}

// add returns a handle in use, which is an earlier one if there is one. A
// nameless client's is closed on release.
func (t *handles) add(session place.Session, client string, record *state.Snapshot, transient bool) *handle {
	h := &handle{Session: session, handleKey: handleKey{record.ID, client}, record: record, transient: transient}
	t.mu.Lock()
	defer t.mu.Unlock()
	if earlier := t.byKey[h.handleKey]; earlier != nil {
		_ = session.Close() // it has connected to nothing yet
		h = earlier
	} else if h.life, h.end = context.WithCancel(context.Background()); client != "" {
		t.byKey[h.handleKey] = h
	} else {
		h.end()
	}
	h.users++
	h.used = time.Now()
	return h
}

// use returns a handle that must be released, or nil.
func (t *handles) use(key handleKey) *handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.byKey[key]
	if h != nil {
		h.users++
	}
	return h
}

// release renews the lease, unless ctx has ended because the client fell silent.
func (t *handles) release(ctx context.Context, h *handle) {
	t.mu.Lock()
	if h.users--; ctx.Err() == nil {
		h.used = time.Now()
	}
	last := h.users == 0 && h.life.Err() != nil
	t.mu.Unlock()
	if last {
		_ = h.Close()
	}
}

// retire has a handle that is in use closed on its last release.
func (t *handles) retire(h *handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.end(); t.byKey[h.handleKey] == h {
		delete(t.byKey, h.handleKey)
	}
}

// expire closes the idle handles last used before a time.
func (t *handles) expire(before time.Time) {
	var closing sync.WaitGroup
	defer closing.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, h := range t.byKey {
		if h.users == 0 && !h.used.After(before) {
			h.end()
			delete(t.byKey, key)
			closing.Go(func() { _ = h.Close() })
		}
	}
}

func (w *Worker) acquire(ctx context.Context, key handleKey) (*handle, error) {
	if h := w.handles.use(key); h != nil {
		return h, nil
	} else if !store.ValidID(key.session) {
		return nil, store.NoSession(key.session)
	}
	session, record, err := w.served(ctx, &place.OpenRequest{Verb: place.Get, ID: key.session, Client: localClient(key.client)})
	if err != nil {
		return nil, err
	}
	return w.handles.add(session, key.client, record, false), nil
}
