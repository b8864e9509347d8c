package place

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/journal"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// memoryShelf keeps a session's journal for as long as it has a handle, and its
// snapshot in the host's store, if there is one.
type memoryShelf struct {
	local  *Local
	custom state.Store

	mu       sync.Mutex
	sessions map[string]*inMemory
	pointers map[store.Key]string
	locks    map[store.Key]*gate
	boxes    map[*mailbox]bool
}

func newMemoryShelf(local *Local, custom state.Store) *memoryShelf {
	return &memoryShelf{
		local: local, custom: custom, sessions: map[string]*inMemory{},
		pointers: map[store.Key]string{}, locks: map[store.Key]*gate{}, boxes: map[*mailbox]bool{},
	}
}

// inMemory is a session's journal, and what reads it when no engine runs.
type inMemory struct {
	journal.Memory
	shelf *memoryShelf
	id    string
	// tail follows the journal across the lives of its engines.
	tail journal.Tail
	// These are guarded by the shelf's mutex.
	record  state.Snapshot
	holder  ledger.Holder
	handles int
	deleted bool
}

func (m *memoryShelf) newSession(record *state.Snapshot, fill func(*ledger.Book) error) (*inMemory, error) {
	session := &inMemory{shelf: m, id: record.ID}
	book, err := ledger.Open(&session.Memory, 0)
	if err == nil {
		err = fill(book)
	}
	if err == nil {
		err = book.Flush()
	}
	if err != nil {
		return nil, err
	}
	session.record = book.Snapshot(*record)
	return session, nil
}

func (m *memoryShelf) create(ctx context.Context, record *state.Snapshot, fill func(*ledger.Book) error) error {
	session, err := m.newSession(record, fill)
	if err != nil {
		return err
	}
	if err := m.save(ctx, session, session.record); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sessions[record.ID] = session
	return nil
}

func (m *memoryShelf) save(ctx context.Context, session *inMemory, current state.Snapshot) error {
	session.tail.Advance(session.Size())
	m.mu.Lock()
	deleted := session.deleted
	m.mu.Unlock()
	if deleted {
		return nil // a handle that is still open must not bring it back
	}
	if m.custom != nil {
		if err := engine.Safely(func() error { return m.custom.Save(ctx, current) }); err != nil {
			return fault.Wrap(fault.Storage, err, "the host's store did not save session %s", current.ID)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if session.record = current; current.AgentSessionID != "" && current.EndedAt.IsZero() {
		m.pointers[store.AgentSessionKey(current.AgentSessionID)] = current.ID
	}
	m.announceLocked(current.ID)
	return nil
}

func (m *memoryShelf) announceLocked(id string) {
	for box := range m.boxes {
		box.put(id)
	}
}

func (m *memoryShelf) read(ctx context.Context, id string) (record state.Snapshot, err error) {
	m.mu.Lock()
	session := m.sessions[id]
	if session != nil {
		record = session.record
	}
	m.mu.Unlock()
	if session != nil {
		return record, nil
	}
	found := false
	if m.custom != nil {
		record, found, err = m.custom.Load(ctx, id)
	}
	switch {
	case err != nil:
		err = fault.Wrap(fault.Storage, err, "the host's store did not load session %s", id)
	case !found:
		err = store.NoSession(id)
	case record.Version > state.SnapshotVersion:
		err = ledger.NewerFormat("snapshot", record.Version, state.SnapshotVersion)
	}
	return record, err
}

func (m *memoryShelf) stored(ctx context.Context) ([]state.Snapshot, error) {
	if m.custom == nil {
		return nil, nil
	}
	records, err := m.custom.List(ctx)
	if err != nil {
		return nil, fault.Wrap(fault.Storage, err, "the host's store did not list its sessions")
	}
	return records, nil
}

func (m *memoryShelf) lookup(ctx context.Context, key store.Key) (string, error) {
	m.mu.Lock()
	id := m.pointers[key]
	m.mu.Unlock()
	if id != "" {
		return id, nil
	}
	records, err := m.stored(ctx)
	for _, record := range records {
		if record.EndedAt.IsZero() && (record.Scoped && store.ScopeKey(&record) == key || store.AgentSessionKey(record.AgentSessionID) == key) {
			id = record.ID
		}
	}
	return id, err
}

func (m *memoryShelf) lock(ctx context.Context, key store.Key) (func(), error) {
	m.mu.Lock()
	if m.locks[key] == nil {
		m.locks[key] = new(gate)
	}
	held := m.locks[key]
	m.mu.Unlock()
	return held.leave, held.enter(ctx)
}

func (m *memoryShelf) point(key store.Key, id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pointers[key] = id
	return nil
}

func (m *memoryShelf) remove(ctx context.Context, id string) (err error) {
	m.mu.Lock()
	if session := m.sessions[id]; session != nil {
		session.deleted = true
	}
	m.mu.Unlock()
	if m.custom != nil {
		if err = m.custom.Delete(ctx, id); err != nil {
			err = fault.Wrap(fault.Storage, err, "the host's store did not delete session %s", id)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forgetLocked(id)
	return err
}

func (m *memoryShelf) forgetLocked(id string) {
	if session := m.sessions[id]; session != nil {
		for _, key := range []store.Key{store.ScopeKey(&session.record), store.AgentSessionKey(session.record.AgentSessionID)} {
			if m.pointers[key] == id {
				delete(m.pointers, key)
			}
		}
	}
	delete(m.sessions, id)
	m.announceLocked(id)
}

func (m *memoryShelf) list(ctx context.Context, filter Filter) (infos []state.Info, err error) {
	records, err := m.stored(ctx)
	m.mu.Lock()
	live := maps.Clone(m.sessions)
	m.mu.Unlock()
	for _, record := range slices.DeleteFunc(slices.Clone(records), func(r state.Snapshot) bool { return live[r.ID] != nil || !filter.matches(&r) }) {
		infos = append(infos, ledger.Describe(&record))
	}
	for _, session := range live {
		err = errors.Join(err, session.load(func(loaded *ledger.State, record *state.Snapshot, holder ledger.Holder) error {
			info, err := loaded.Info(record, holder, false)
			if filter.matches(record) {
				infos = append(infos, info)
			}
			return err
		}))
	}
	return infos, err
}

func (m *memoryShelf) changes(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		box := newMailbox()
		m.mu.Lock()
		m.boxes[box] = true
		m.mu.Unlock()
		defer func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.boxes, box)
		}()
		box.relay(ctx, yield)
	}
}

func (m *memoryShelf) attach(record *state.Snapshot, request *OpenRequest) Session {
	m.mu.Lock()
	session := m.sessions[record.ID]
	if session == nil {
		// Writing a few records to memory cannot fail.
		session, _ = m.newSession(record, func(book *ledger.Book) error {
			book.Restore(record, "")
			return nil
		})
		m.sessions[record.ID] = session
	}
	session.handles++
	m.mu.Unlock()
	return m.local.host(record.ID, request, session, func(context.Context) (*engine.Engine, func(), error) {
		return session.start(*record, request)
	})
}

func (s *inMemory) start(record state.Snapshot, request *OpenRequest) (*engine.Engine, func(), error) {
	m, role := s.shelf, engine.Host
	if request.Verb == OneShot {
		role = engine.OneShot
	}
	book, err := ledger.Open(&s.Memory, s.Size())
	if err != nil {
		return nil, nil, err
	}
	scratch := ""
	config := m.local.engineConfig(role, request, &record, role == engine.OneShot || m.local.NoStorage)
	config.Book, config.Log = book, io.Discard
	config.Changed = func(current state.Snapshot) error { return m.save(context.Background(), s, current) }
	config.Scratch = func() (_ string, err error) {
		if scratch == "" {
			scratch, err = os.MkdirTemp("", "parley-")
		}
		return scratch, store.Failure(err)
	}
	running, err := engine.Start(config)
	if err != nil {
		return nil, nil, err
	}
	s.setHolder(running.Holder)
	return running, func() {
		s.setHolder(ledger.Holder{})
		_ = os.RemoveAll(scratch)
	}, nil
}

func (s *inMemory) setHolder(holder ledger.Holder) {
	s.shelf.mu.Lock()
	defer s.shelf.mu.Unlock()
	s.holder = holder
}

func (s *inMemory) load(use func(*ledger.State, *state.Snapshot, ledger.Holder) error) error {
	s.shelf.mu.Lock()
	record, holder := s.record, s.holder
	s.shelf.mu.Unlock()
	loaded, err := ledger.Load(&s.Memory, s.Size())
	if err != nil {
		return err
	}
	return use(loaded, &record, holder)
}

// Call implements Session, for queries. There is no log.
func (s *inMemory) Call(_ context.Context, request *engine.Request) (reply engine.Reply, err error) {
	if request.Op == engine.OpLogs {
		return reply, nil
	}
	err = s.load(func(loaded *ledger.State, record *state.Snapshot, holder ledger.Holder) (err error) {
		reply, err = engine.Query(loaded, record, holder, request)
		return err
	})
	return reply, err
}

// Journal implements Session.
func (s *inMemory) Journal(context.Context) io.ReaderAt { return &s.Memory }

// End implements Session.
func (s *inMemory) End(context.Context) (int64, error) { return s.Size(), nil }

// Wait implements Session.
func (s *inMemory) Wait(ctx context.Context, after int64, _ bool) (int64, error) {
	return s.tail.Wait(ctx, after)
}

// Close implements Session.
func (s *inMemory) Close() error {
	s.shelf.mu.Lock()
	defer s.shelf.mu.Unlock()
	if s.handles--; s.handles == 0 {
		s.shelf.forgetLocked(s.id)
	}
	return nil
}
