package journal

import (
	"github.com/parley-acp/parley/fault"
)

// Writer appends records. Only its Tail is safe for concurrent use. After a
// failure it writes nothing more.
type Writer struct {
	Medium Medium
	Tail   Tail

	buffer          []byte
	written, synced int64
	err             error
}

// NewWriter appends to medium at end.
func NewWriter(medium Medium, end int64) *Writer {
	w := &Writer{Medium: medium, written: end} // its last writer may have died before a sync
	w.Tail.Advance(end)
	return w
}

// End is where the next record will start.
func (w *Writer) End() int64 { return w.written + int64(len(w.buffer)) }

// Append buffers a record whose payload is the parts joined. None may hold a newline.
func (w *Writer) Append(kind string, millis int64, turn string, parts ...[]byte) {
	if w.err == nil {
		w.buffer = appendRecord(w.buffer, kind, millis, turn, parts)
	}
}

// Buffered is the number of bytes not yet written.
func (w *Writer) Buffered() int { return len(w.buffer) }

// Flush writes the buffered records and then wakes readers. With durable set it
// syncs in between, so that no reader is told of what a power cut could undo.
func (w *Writer) Flush(durable bool) error {
	if w.err != nil {
		return w.err
	}
	end := w.End()
	var err error
	if len(w.buffer) > 0 {
		CrashPoint("before-write")
		crashMidWrite(w.Medium, w.buffer, w.written)
		_, err = w.Medium.WriteAt(w.buffer, w.written)
	}
	if err == nil && durable && w.synced < end {
		CrashPoint("before-sync")
		err, w.synced = w.Medium.Sync(), end
		CrashPoint("after-sync")
	}
	if w.buffer = w.buffer[:0]; cap(w.buffer) > 2*largeRead {
		w.buffer = nil
	}
	if err != nil {
		// What was reported as refused must not run under the next owner.
		_ = w.Medium.Truncate(w.written)
		return w.Fail(err)
	}
	w.written = end
	w.Tail.Advance(end)
	return nil
}

// Fail stops the writer for good and tells readers why.
func (w *Writer) Fail(cause error) error {
	if w.err == nil {
		w.err = fault.New(fault.Storage, "cannot write the session's journal: %w", cause).
			Fix("free some disk space, and check the queue before you prompt again: turns that it had accepted will still run")
		w.buffer = nil
		w.Tail.Close(w.err)
	}
	return w.err
}
