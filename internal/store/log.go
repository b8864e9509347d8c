package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
)

const (
	logFile = "log"
	// logLimit is the size of each of a log's two files.
	logLimit = 512 << 10
)

// boundedLog keeps the latest of what is written to it.
type boundedLog struct {
	path   string
	mu     sync.Mutex
	file   *os.File
	size   int64
	closed bool
}

// Log takes the holder's notes and the agent's stderr.
func (l *Lease) Log() io.Writer { return &l.log }

func (l *boundedLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0, fs.ErrClosed
	}
	if l.size >= logLimit {
		_ = l.file.Close()
		l.file, l.size = nil, 0
		_ = renameFile(l.path, l.path+".1")
	}
	if l.file == nil {
		file, err := openFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return 0, err
		}
		l.file = file
		l.size, _ = file.Seek(0, io.SeekEnd)
	}
	l.size += int64(len(data))
	return l.file.Write(data)
}

func (l *boundedLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, l.closed = l.file.Close(), true
}

// AppendLog opens the log for an owner's own stderr, where a crash would show.
func (s Store) AppendLog(id string) (*os.File, error) {
	file, err := openFile(s.Path(id, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, NoSession(id)
	}
	return file, Failure(err)
}

// ReadLog returns what is kept of a session's log.
func (s Store) ReadLog(id string) (string, error) {
	var text []byte
	for _, name := range []string{logFile + ".1", logFile} {
		part, err := readFile(s.Path(id, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", Failure(err)
		}
		text = append(text, part...)
	}
	return string(text), nil
}
