package terminal

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

func enableSequences(out *os.File) bool {
	var mode uint32
	console := windows.Handle(out.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

// setEcho does nothing, as a console echoes only while it is being read.
func setEcho(int, bool) bool { return false }

// readInput leaves no read pending when ctx ends, which would take the next
// line from the shell.
func readInput(ctx context.Context, in *os.File, buffer []byte) (int, error) {
	console, done := windows.Handle(in.Fd()), make(chan struct{})
	defer close(done)
	defer context.AfterFunc(ctx, func() {
		// A cancel that comes before the read has begun does nothing, so it is repeated.
		for {
			_ = windows.CancelIoEx(console, nil)
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})()
	return in.Read(buffer)
}

func discardInput(in *os.File) { _ = windows.FlushConsoleInputBuffer(windows.Handle(in.Fd())) }

// interruptSelf does what Ctrl+C does outside raw mode.
func interruptSelf() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_C_EVENT, 0) }

// suspend does nothing, as Windows has no job control.
func suspend() {}

// pipeHasInput cannot tell without reading.
func pipeHasInput(*os.File) bool { return false }
