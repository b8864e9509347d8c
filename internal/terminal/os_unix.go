//go:build unix

package terminal

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

func enableSequences(*os.File) bool { return true }

// setEcho reports whether it changed anything. A job in the background would be
// stopped for trying, and a terminal that reads key by key is another program's.
func setEcho(fd int, on bool) bool {
	foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	if own, _ := unix.Getpgid(0); err != nil || foreground != own {
		return false
	}
	mode, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil || mode.Lflag&unix.ICANON == 0 || (mode.Lflag&unix.ECHO != 0) == on {
		return false
	}
	mode.Lflag ^= unix.ECHO
	return unix.IoctlSetTermios(fd, setTermios, mode) == nil
}

// readable uses select because macOS cannot poll a terminal.
func readable(in *os.File, wait time.Duration) (bool, error) {
	var set unix.FdSet
	set.Set(int(in.Fd()))
	n, err := unix.Select(int(in.Fd())+1, &set, nil, nil, new(unix.NsecToTimeval(int64(wait))))
	if errors.Is(err, unix.EINTR) {
		return readable(in, wait)
	}
	return n > 0, err
}

// readInput leaves no read pending when ctx ends, which would take the next
// line from the shell.
func readInput(ctx context.Context, in *os.File, buffer []byte) (int, error) {
	for ctx.Err() == nil {
		if ready, err := readable(in, 50*time.Millisecond); err != nil {
			return 0, err
		} else if ready {
			return in.Read(buffer)
		}
	}
	return 0, ctx.Err()
}

func pipeHasInput(in *os.File) bool {
	unread, _ := unix.IoctlGetInt(int(in.Fd()), countUnread)
	return unread != 0
}

func discardInput(in *os.File) {
	for buffer := make([]byte, 4096); ; {
		if ready, _ := readable(in, 0); !ready {
			return
		}
		if _, err := in.Read(buffer); err != nil {
			return
		}
	}
}

// interruptSelf does what Ctrl+C does outside raw mode.
func interruptSelf() { _ = unix.Kill(os.Getpid(), unix.SIGINT) }

// suspend does what Ctrl+Z does outside raw mode, and returns when the job goes on.
func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	_ = unix.Kill(0, unix.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(time.Second): // with no job control the signal is ignored
	}
}
