package terminal

import (
	"io"
	"os"
)

// HasUnreadInput reports whether a file or pipe was redirected to in and has
// something to read. It takes none of it.
func HasUnreadInput(in *os.File) bool {
	stat, err := in.Stat()
	switch {
	case err != nil:
		return false
	case stat.Mode().IsRegular():
		at, _ := in.Seek(0, io.SeekCurrent) // past the start, it is a shell loop's
		return at == 0 && stat.Size() > 0
	}
	return stat.Mode()&os.ModeNamedPipe != 0 && pipeHasInput(in)
}
