package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/windows"
)

// privateTempDir is under the user's profile, whose permissions it inherits. It
// ignores the environment, since every process must arrive at the same place.
func privateTempDir() (string, error) {
	base, err := windows.KnownFolderPath(windows.FOLDERID_LocalAppData, windows.KF_FLAG_DEFAULT)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "parley")
	return dir, os.MkdirAll(dir, 0o700)
}

// syncDir has no counterpart on Windows.
func syncDir(string) error { return nil }

// A file that Windows opens in the usual way can be neither replaced nor deleted
// meanwhile. One opened through an os.Root can, as on Unix.

func openFile(path string, flag int, mode os.FileMode) (*os.File, error) {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(filepath.Base(path), flag, mode)
}

func readFile(path string) ([]byte, error) {
	file, err := openFile(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// renameFile stays within one folder. It waits out a reader that is in the way even
// so, as on an older file system or under a virus scanner.
func renameFile(from, to string) error {
	root, err := os.OpenRoot(filepath.Dir(from))
	if err != nil {
		return err
	}
	defer root.Close()
	for pause := time.Millisecond; ; pause *= 2 {
		err := root.Rename(filepath.Base(from), filepath.Base(to))
		if pause > time.Second || !errors.Is(err, windows.ERROR_ACCESS_DENIED) && !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
			return err
		}
		time.Sleep(pause)
	}
}

// removeFolder leaves the lock files that other handles have open. They are empty.
func removeFolder(path string) error {
	err := os.RemoveAll(path)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_DIR_NOT_EMPTY) {
		return nil
	}
	return err
}
