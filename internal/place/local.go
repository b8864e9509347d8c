package place

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"sync"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// LocalConfig configures the placements of this machine.
type LocalConfig struct {
	// Home defaults to $PARLEY_HOME, else ~/.parley.
	Home      string
	InProcess bool
	// NoStorage and Store both keep journals in memory, and imply InProcess.
	NoStorage  bool
	Store      state.Store
	Executable string
	Registry   *agent.Registry
	Access     engine.Access
}

// shelf is where a Local keeps its sessions.
type shelf interface {
	read(ctx context.Context, id string) (state.Snapshot, error)
	// lookup gives the id that key last pointed to, or "".
	lookup(context.Context, store.Key) (string, error)
	lock(context.Context, store.Key) (unlock func(), err error)
	point(key store.Key, id string) error
	create(ctx context.Context, record *state.Snapshot, fill func(*ledger.Book) error) error
	remove(ctx context.Context, id string) error
	list(context.Context, Filter) ([]state.Info, error)
	changes(context.Context) iter.Seq2[string, error]
	attach(record *state.Snapshot, request *OpenRequest) Session
}

// Local places sessions on this machine: with owners, or in this process.
type Local struct {
	LocalConfig
	store store.Store
	shelf shelf
	// transient has the one-shot sessions, which are never stored.
	transient *memoryShelf
	folders   folderWatch

	mu      sync.Mutex
	drivers map[string]*driver
}

// NewLocal touches nothing on disk.
func NewLocal(config LocalConfig) (*Local, error) {
	home := cmp.Or(config.Home, os.Getenv("PARLEY_HOME"))
	if home == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return nil, fault.New(fault.Invalid, "cannot find your home folder: %w", err).Fix("set PARLEY_HOME")
		}
		home = filepath.Join(user, ".parley")
	}
	home, err := filepath.Abs(home)
	if err != nil {
		return nil, store.Failure(err)
	}
	if resolved, err := filepath.EvalSymlinks(home); err == nil {
		home = resolved
	}
	registry := *cmp.Or(config.Registry, &agent.Registry{})
	if registry.CacheDir == "" && config.Home != "" && os.Getenv("PARLEY_CACHE_DIR") == "" {
		registry.CacheDir = filepath.Join(home, "cache")
	}
	config.Home, config.Registry = home, &registry
	config.InProcess = config.InProcess || config.NoStorage || config.Store != nil
	l := &Local{LocalConfig: config, store: store.Store{Home: home}, drivers: map[string]*driver{}}
	l.shelf, l.transient = diskShelf{l}, newMemoryShelf(l, nil)
	if config.NoStorage || config.Store != nil {
		l.shelf = newMemoryShelf(l, config.Store)
	}
	return l, nil
}

// List implements Placement.
func (l *Local) List(ctx context.Context, filter Filter) ([]state.Info, error) {
	if filter.AgentName != "" {
		ref, err := l.Registry.Lookup(ctx, filter.AgentName)
		if err != nil {
			return nil, err
		}
		filter.Identity = ref.Identity()
	}
	if filter.Dir != "" {
		// A session outlives its directory.
		resolved, _ := ResolveDir(filter.Dir)
		filter.Dir = cmp.Or(resolved, filepath.Clean(filter.Dir))
	}
	return l.shelf.list(ctx, filter)
}

// Delete implements Placement.
func (l *Local) Delete(ctx context.Context, id string) error {
	if _, err := l.shelf.read(ctx, id); err != nil && !errors.Is(err, fault.Corrupt) {
		return err
	}
	if err := l.end(ctx, id, "deleted"); err != nil {
		return err
	}
	return l.shelf.remove(ctx, id)
}

// end closes a session. A damaged one has nothing left to close.
func (l *Local) end(ctx context.Context, id, reason string) error {
	record, err := l.shelf.read(ctx, id)
	if errors.Is(err, fault.Corrupt) {
		record, err = state.Snapshot{ID: id}, nil // its owner may still be running
	}
	if err == nil && record.EndedAt.IsZero() {
		session := l.shelf.attach(&record, &OpenRequest{})
		_, err = session.Call(ctx, &engine.Request{Op: engine.OpEnd, Reason: reason})
		err = cmp.Or(err, session.Close())
	}
	if errors.Is(err, fault.Corrupt) {
		return nil
	}
	return err
}

// Changes implements Placement.
func (l *Local) Changes(ctx context.Context) iter.Seq2[string, error] { return l.shelf.changes(ctx) }

// Close implements Placement.
func (l *Local) Close() error { return l.folders.close() }

// ResolveDir gives a session's directory its one spelling.
func ResolveDir(dir string) (string, error) {
	resolved, err := filepath.Abs(dir)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	if err == nil && !info.IsDir() {
		err = errors.New("it is not a directory")
	}
	if err != nil {
		return "", fault.New(fault.Invalid, "cannot work in %q: %w", dir, err).Fix("name a directory that exists")
	}
	return resolved, nil
}
