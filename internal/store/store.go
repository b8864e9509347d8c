// Package store lays sessions out on disk: their records, the pointers that find
// them, and the locks that say who holds them.
//
//	sessions/ID/record.json   what it takes to reopen the session
//	sessions/ID/journal       its history and control state
//	sessions/ID/lock, gate    held by the one process that may write
//	sessions/ID/clients/      a lock for each handle that has submitted a turn
//	pointers/HASH             the id behind a scope or an agent's session id
package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/journal"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/state"
)

const (
	idLength    = 20
	recordFile  = "record.json"
	journalFile = "journal"
)

// Store is a Parley home.
type Store struct{ Home string }

// NewID returns an id for a new session.
func NewID() string { return codec.ID(idLength) }

// ValidID reports whether id could be a session's, and so is safe in a path.
func ValidID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}

// Sessions is the folder of all sessions.
func (s Store) Sessions() string { return filepath.Join(s.Home, "sessions") }

// Path names a file of a session, or with no name its folder.
func (s Store) Path(id string, name ...string) string {
	return filepath.Join(append([]string{s.Home, "sessions", id}, name...)...)
}

// Failure describes a file system error.
func Failure(err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil {
		return err
	}
	return fault.New(fault.Storage, "cannot use Parley's store: %w", err).Fix("check its permissions and free space, or set PARLEY_HOME")
}

// NoSession is the error for an id that names nothing.
func NoSession(id string) error {
	return fault.New(fault.NoSession, "there is no session %q", id).Fix("`parley ps` lists them")
}

// Create stores a new session whole or not at all. fill writes its first records.
func (s Store) Create(record *state.Snapshot, fill func(*ledger.Book) error) (err error) {
	draft := s.Path("." + record.ID)
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return Failure(err)
	}
	defer func() {
		if err = Failure(err); err != nil {
			_ = os.RemoveAll(draft)
		}
	}()
	file, err := os.OpenFile(filepath.Join(draft, journalFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	book, err := ledger.Open(file, 0)
	if err == nil {
		err = fill(book)
	}
	if err == nil {
		err = book.Flush()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := writeRecord(draft, book.Snapshot(*record)); err != nil {
		return err
	}
	if err := os.Rename(draft, s.Path(record.ID)); err != nil {
		return err
	}
	return syncDir(s.Sessions())
}

func writeRecord(dir string, record state.Snapshot) error {
	data, err := codec.Marshal(&record)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, recordFile), append(data, '\n'), true)
}

// replaceFile swaps in a file's new content, so that readers see one or the other.
func replaceFile(path string, data []byte, durable bool) error {
	draft := path + "." + codec.ID(6)
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && durable {
		journal.CrashPoint("before-file-sync")
		err = file.Sync()
		journal.CrashPoint("after-file-sync")
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = renameFile(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}

// Read returns a session's record. Its agent session id and its end are kept up
// to date; the journal has the rest of what changes.
func (s Store) Read(id string) (record state.Snapshot, err error) {
	if !ValidID(id) {
		return record, NoSession(id)
	}
	path := s.Path(id, recordFile)
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return record, NoSession(id)
	} else if err != nil {
		return record, Failure(err)
	}
	err = codec.Unmarshal(data, &record)
	if record.Version > state.SnapshotVersion {
		return record, ledger.NewerFormat("record", record.Version, state.SnapshotVersion)
	}
	if err != nil || record.ID != id {
		return record, fault.New(fault.Corrupt, "%s is damaged", path).Fix("restore it from a backup, or start again with `parley sessions new`")
	}
	return record, nil
}

// IDs lists the sessions.
func (s Store) IDs() ([]string, error) {
	entries, err := os.ReadDir(s.Sessions())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if ValidID(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, Failure(err)
}

// OpenJournal opens a session's journal for reading.
func (s Store) OpenJournal(id string) (*os.File, error) {
	file, err := openFile(s.Path(id, journalFile), os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, NoSession(id)
	}
	return file, Failure(err)
}

// End returns where a journal's last whole record ends.
func End(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, Failure(err)
	}
	return journal.Whole(file, info.Size())
}

// touch tells those who watch the sessions folder that a session has changed.
func (s Store) touch(id string) {
	_ = os.Chtimes(s.Path(id), time.Time{}, time.Now())
}
