package store

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/proc"
	"github.com/parley-acp/parley/state"
)

// Tenure is how a process holds a session.
type Tenure string

// The tenures.
const (
	Serving Tenure = "owner" // others reach it by its socket
	Private Tenure = "host"  // others are refused
	Brief   Tenure = "brief" // others wait
)

// longestExit is more than an owner takes to stop. One that has no socket for
// longer is suspended, or something has removed the socket.
const longestExit = time.Minute

// ErrServed says that a live owner holds the session, so the caller should talk to it.
var ErrServed = errors.New("an owner serves the session")

type holderNote struct {
	ledger.Holder
	Tenure Tenure `json:"tenure"`
	// Tree covers all that an owner starts, even what it dies too soon to journal.
	Tree proc.Handle `json:"tree,omitzero"`
}

// Lease is the right to write a session and to talk to its agent. It is an OS
// lock: it ends with its process, and never by age.
type Lease struct {
	// Listener is set for a Serving lease.
	Listener net.Listener

	store   Store
	id      string
	lock    *flock.Flock
	journal *os.File
	saved   state.Snapshot
	log     boundedLog
	release sync.Once
}

// Acquire takes a session's lock, waiting out a brief holder or an owner that
// is on its way out.
func (s Store) Acquire(ctx context.Context, id string, tenure Tenure) (*Lease, error) {
	// Whoever wants the lock holds the gate until the note and the socket say what
	// it has become, so nobody waits for a holder that will stay.
	gate := flock.New(s.Path(id, "gate"))
	if err := acquire(ctx, gate); errors.Is(err, fs.ErrNotExist) {
		return nil, NoSession(id)
	} else if err != nil {
		return nil, err
	}
	defer gate.Close()
	lease := &Lease{store: s, id: id, lock: flock.New(s.Path(id, "lock")), log: boundedLog{path: s.Path(id, logFile)}}
	locked, err := lease.lock.TryLock()
	if err == nil && !locked {
		err = s.waitOut(ctx, id, lease.lock)
	}
	if err != nil {
		return nil, Failure(err)
	}
	// The engine reports survivors, and stops for them.
	_ = proc.Reap(s.readNote(id).Tree)
	note := holderNote{Holder: ledger.Holder{PID: os.Getpid(), Since: time.Now().UTC()}, Tenure: tenure}
	if tenure == Serving {
		note.Tree = proc.Self()
		lease.Listener, err = s.listen(id)
	} else {
		s.removeSocket(id)
	}
	if err == nil {
		data, _ := codec.Marshal(note)
		err = os.WriteFile(s.Path(id, "holder"), data, 0o600)
	}
	if err != nil {
		lease.Release()
		return nil, Failure(err)
	}
	return lease, nil
}

func (s Store) waitOut(ctx context.Context, id string, lock *flock.Flock) error {
	switch note := s.readNote(id); note.Tenure {
	case Private:
		return fault.New(fault.Busy, "process %d holds the session in-process", note.PID).Fix("wait for that program to close it, or share it through an owner")
	case Serving:
		if conn, err := s.Dial(id); err == nil {
			_ = conn.Close()
			return ErrServed
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, longestExit,
			fault.New(fault.Busy, "process %d owns the session, but has no socket and does not exit", note.PID).Fix("end that process; the conversation is kept"))
		defer cancel()
	}
	return acquire(ctx, lock)
}

func (s Store) readNote(id string) (note holderNote) {
	if data, err := readFile(s.Path(id, "holder")); err == nil {
		_ = codec.Unmarshal(data, &note)
	}
	return note
}

// Holder tells who holds a session, without waiting or disturbing anyone.
func (s Store) Holder(id string) ledger.Holder {
	note := s.readNote(id)
	if note.PID == 0 {
		return note.Holder
	}
	gate, lock := flock.New(s.Path(id, "gate")), flock.New(s.Path(id, "lock"))
	defer gate.Close()
	defer lock.Close()
	if calm, _ := gate.TryRLock(); calm {
		if free, _ := lock.TryRLock(); free {
			return ledger.Holder{}
		}
	}
	return note.Holder
}

// Hosted reports whether a program holds the session in its own process.
func (s Store) Hosted(id string) bool {
	return s.readNote(id).Tenure == Private && s.Holder(id).PID != 0
}

// Open reads the session for writing.
func (l *Lease) Open() (state.Snapshot, *ledger.Book, error) {
	var err error
	if l.saved, err = l.store.Read(l.id); err != nil {
		return l.saved, nil, err
	}
	if l.journal, err = os.OpenFile(l.store.Path(l.id, journalFile), os.O_RDWR, 0); err != nil {
		return l.saved, nil, Failure(err)
	}
	info, err := l.journal.Stat()
	if err != nil {
		return l.saved, nil, Failure(err)
	}
	if err := ledger.CheckVersion(l.journal, info.Size()); err != nil {
		return l.saved, nil, err
	}
	book, err := ledger.Open(l.journal, info.Size())
	return l.saved, book, err
}

// Changed rewrites the record when what lookups read from it has changed, which
// happens about twice in a session's life.
func (l *Lease) Changed(current state.Snapshot) error {
	if current.AgentSessionID == l.saved.AgentSessionID && current.EndedAt.Equal(l.saved.EndedAt) {
		l.store.touch(l.id)
		return nil
	}
	if current.AgentSessionID != l.saved.AgentSessionID {
		if err := l.store.Point(AgentSessionKey(current.AgentSessionID), l.id, false); err != nil {
			return err
		}
	}
	l.saved = current
	defer l.store.touch(l.id)
	return Failure(writeRecord(l.store.Path(l.id), current))
}

// Scratch returns a private folder that lasts as long as the session.
func (l *Lease) Scratch() (string, error) {
	dir := l.store.Path(l.id, "scratch")
	return dir, Failure(os.MkdirAll(dir, 0o700))
}

// StopListening makes newcomers wait for the lock instead of joining this owner.
func (l *Lease) StopListening() {
	if l.Listener != nil {
		_ = l.Listener.Close()
	}
}

// Release gives the session up.
func (l *Lease) Release() {
	l.release.Do(func() {
		l.StopListening()
		_ = l.journal.Close()
		l.log.close()
		l.forgetDeadClients()
		_ = os.Remove(l.store.Path(l.id, "holder"))
		_ = l.lock.Close()
		l.store.touch(l.id)
	})
}

// Remove deletes a session that nobody is using.
func (s Store) Remove(ctx context.Context, id string) error {
	lease, err := s.Acquire(ctx, id, Brief)
	if err != nil {
		return err
	}
	// Without its record the session is gone, whatever is left of its folder.
	err = os.Remove(s.Path(id, recordFile))
	lease.Release()
	if errors.Is(err, fs.ErrNotExist) || err == nil {
		err = removeFolder(s.Path(id))
	}
	return Failure(err)
}
