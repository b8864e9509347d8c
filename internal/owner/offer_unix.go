//go:build unix

package owner

import (
	"strconv"
	"syscall"
)

// offer tells the journal's length if that takes no waiting, and reports whether it did.
func (w *wire) offer(end int64) (told bool) {
	socket, ok := w.Conn.(syscall.Conn)
	if !ok || !w.writing.TryLock() {
		return false
	}
	defer w.writing.Unlock()
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	line, written := append(strconv.AppendInt([]byte(`{"end":`), end, 10), "}\n"...), 0
	_ = raw.Write(func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), line)
		return true
	})
	if 0 < written && written < len(line) {
		_ = w.Close() // the client connects again, and misses nothing
	}
	return written == len(line)
}
