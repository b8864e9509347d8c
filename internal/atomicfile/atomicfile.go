// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"cmp"
	"os"
	"path/filepath"
)

// Replace puts at path what write writes to a draft. The file, and any folder made
// for it, is its user's alone. write syncs the draft if it must survive a power cut.
func Replace(path string, write func(draft *os.File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".parley-draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := cmp.Or(write(draft), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
