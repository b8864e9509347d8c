package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/parley-acp/parley/state"
)

// Key is something that a session is found by.
type Key string

// ScopeKey stands for a record's agent, directory and name.
func ScopeKey(record *state.Snapshot) Key {
	return Key("scope " + strconv.Quote(record.Agent.Identity()) + strconv.Quote(record.Dir) + strconv.Quote(record.Name))
}

// AgentSessionKey stands for the agent's own id for a conversation.
func AgentSessionKey(id string) Key { return Key("agent-session " + id) }

func (s Store) pointer(key Key) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(s.Home, "pointers", hex.EncodeToString(sum[:16]))
}

// Lookup returns the id that key last pointed to, or "". That session may have
// ended or been deleted since.
func (s Store) Lookup(key Key) (string, error) {
	id, err := readFile(s.pointer(key))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(id), Failure(err)
}

// Point makes key find a session. With durable set, that survives a power cut.
func (s Store) Point(key Key, id string, durable bool) error {
	path := s.pointer(key)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = replaceFile(path, []byte(id), durable)
	}
	if err == nil && durable {
		err = syncDir(filepath.Dir(path))
	}
	return Failure(err)
}

// LockKey keeps others from creating a session for key until unlock is called.
func (s Store) LockKey(ctx context.Context, key Key) (unlock func(), err error) {
	path := s.pointer(key) + ".lock"
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, Failure(err)
	}
	lock := flock.New(path)
	if err := acquire(ctx, lock); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// acquire blocks in the kernel, not in a polling loop, and still heeds ctx.
func acquire(ctx context.Context, lock *flock.Flock) error {
	if locked, err := lock.TryLock(); locked || err != nil {
		return Failure(err)
	}
	acquired := make(chan error)
	go func() {
		select {
		case acquired <- lock.Lock():
		case <-ctx.Done():
			_ = lock.Close()
		}
	}()
	select {
	case err := <-acquired:
		return Failure(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
