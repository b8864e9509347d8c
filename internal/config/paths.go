package config

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/atomicfile"
)

// Resolve takes a relative path to be in dir.
func Resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// FollowLinks resolves the links in a path, if it exists.
func FollowLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// ReplaceFile makes a file that only its user can read, whole or not at all. A link
// at path stays, and leads to the new file.
func ReplaceFile(path string, write func(io.Writer) error) error {
	if existing, err := os.Stat(path); err == nil && !existing.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	return atomicfile.Replace(FollowLinks(path), func(draft *os.File) error { return cmp.Or(write(draft), draft.Sync()) })
}

func save(path string, data []byte) error {
	if err := ReplaceFile(path, func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	}); err != nil {
		return fault.New(fault.Storage, "cannot write %s: %w", path, err).Fix("check the folder's permissions and free space")
	}
	return nil
}
