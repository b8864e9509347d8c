//go:build unix

package store

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/journal"
)

// privateTempDir ignores TMPDIR, since every process must arrive at the same place.
func privateTempDir() (string, error) {
	dir := "/tmp/parley-" + strconv.Itoa(os.Geteuid())
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm() != 0o700 {
		return "", fault.New(fault.Storage, "%s is not a folder that is yours alone", dir).Fix("remove it, or set PARLEY_HOME to a shorter path")
	}
	return dir, nil
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	journal.CrashPoint("before-dir-sync")
	defer journal.CrashPoint("after-dir-sync")
	return errors.Join(dir.Sync(), dir.Close())
}

// Here an open file is never in the way.
var (
	openFile     = os.OpenFile
	readFile     = os.ReadFile
	renameFile   = os.Rename
	removeFolder = os.RemoveAll
)
