package fleet

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fleet/mirror"
	"github.com/parley-acp/parley/internal/fleet/rpc"
)

const (
	// fetchSize is how much of a journal comes in one reply. A live reader takes
	// liveSize, since a client may have thousands of those at once.
	fetchSize = 256 << 10
	liveSize  = 64 << 10
	// outagePause is the wait between tries while a host is down.
	outagePause = 200 * time.Millisecond
)

// window has the runs of a journal that a handle fetched last. Replies to waits
// bring their bytes along, so a live reader never has to ask for them.
type window struct {
	mu   sync.Mutex
	runs []mirror.Run
	// next is where the next reader probably starts.
	next int64
	// mirrored is the last run read from the mirror.
	mirrored mirror.Run
}

func (w *window) add(offset int64, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(data) == 0 {
		return
	}
	w.runs = append(w.runs, mirror.Run{Offset: offset, Data: data})
	w.next = max(w.next, offset+int64(len(data)))
	for kept, size := len(w.runs)-1, 0; kept > 0; kept-- {
		if size += len(w.runs[kept].Data); size >= liveSize || len(w.runs)-kept == 8 {
			w.runs = slices.Delete(w.runs, 0, kept)
			return
		}
	}
}

func (w *window) expect(offset int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.next = offset
}

// from returns the bytes at hand from offset on.
func (w *window) from(offset int64) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, run := range slices.Backward(w.runs) {
		if run.Holds(offset) {
			return run.Data[offset-run.Offset:]
		}
	}
	return nil
}

// fetch asks the host for the journal's end and its bytes from an offset.
func (s *remote) fetch(ctx context.Context, r *request) (end int64, data []byte, err error) {
	final := s.final.Load()
	if final == nil {
		answer, err := s.send(ctx, rpc.Read, r)
		if final = s.final.Load(); err == nil || final == nil {
			s.window.add(r.From, answer.data)
			return answer.End, answer.data, err
		}
	}
	if r.Method == methodWait && final.Size() <= r.From {
		return r.From, nil, fault.New(fault.Detached, "the one-shot has ended")
	}
	data, err = io.ReadAll(io.NewSectionReader(final, r.From, r.Size))
	return final.Size(), data, err
}

func (s *remote) mirror(ctx context.Context) (mirror.Reader, error) {
	stream, err := s.stream(ctx)
	return mirror.Reader{Stream: stream, Subject: journalSubject(s.host, s.record.ID)}, err
}

// mirroredEnd is zero if the mirror is empty or out of reach too.
func (s *remote) mirroredEnd(ctx context.Context) int64 {
	reader, err := s.mirror(ctx)
	if err != nil {
		return 0
	}
	last, _ := reader.Last(ctx)
	s.window.add(last.Offset, last.Data)
	return last.Whole
}

func (s *remote) mirroredFrom(ctx context.Context, offset int64) []byte {
	reader, err := s.mirror(ctx)
	if err != nil {
		return nil
	}
	s.window.mu.Lock()
	run := s.window.mirrored
	s.window.mu.Unlock()
	if run, _ = reader.Find(ctx, offset, run); !run.Holds(offset) {
		return nil
	}
	s.window.add(run.Offset, run.Data)
	s.window.mu.Lock()
	defer s.window.mu.Unlock()
	s.window.mirrored = run
	return run.Data[offset-run.Offset:]
}

// Journal implements place.Session.
func (s *remote) Journal(ctx context.Context) io.ReaderAt { return remoteJournal{s, ctx} }

// remoteJournal reads for one caller, who can give up waiting for a host.
type remoteJournal struct {
	session *remote
	ctx     context.Context
}

func (j remoteJournal) ReadAt(target []byte, offset int64) (n int, err error) {
	for n < len(target) {
		data, err := j.session.bytesFrom(j.ctx, offset+int64(n))
		if err != nil {
			return n, err
		} else if len(data) == 0 {
			return n, io.EOF
		}
		n += copy(target[n:], data)
	}
	return n, nil
}

func (s *remote) bytesFrom(ctx context.Context, offset int64) ([]byte, error) {
	for began := time.Now(); ; rpc.Pause(ctx, outagePause) {
		data := s.window.from(offset)
		if data == nil && s.caller(s.host).Down() {
			data = s.mirroredFrom(ctx, offset)
		}
		if data != nil {
			return data, nil
		}
		_, data, err := s.fetch(ctx, &request{Method: methodRead, From: offset, Size: fetchSize})
		if !unreachable(err) {
			return data, err
		}
		if data = s.mirroredFrom(ctx, offset); data != nil {
			return data, nil
		} else if s.closed.Load() || time.Since(began) > s.Outage {
			return nil, err
		}
	}
}

// End implements place.Session.
func (s *remote) End(ctx context.Context) (int64, error) {
	s.window.mu.Lock()
	next := s.window.next
	s.window.mu.Unlock()
	end, _, err := s.fetch(ctx, &request{Method: methodRead, From: next, Size: liveSize})
	if unreachable(err) {
		if end := s.mirroredEnd(ctx); end > 0 {
			return end, nil
		}
	}
	return end, err
}

// Wait implements place.Session. It promises no more than has arrived, where it
// can, so that a host that dies next leaves no reader stuck in ReadAt.
func (s *remote) Wait(ctx context.Context, after int64, revive bool) (int64, error) {
	if at := bytes.LastIndexByte(s.window.from(after), '\n'); at >= 0 {
		return after + int64(at) + 1, nil
	}
	for silent := (time.Time{}); ; rpc.Pause(ctx, outagePause) {
		end, data, err := s.fetch(ctx, &request{Method: methodWait, From: after, Size: liveSize, Revive: revive})
		if at := bytes.LastIndexByte(data, '\n'); at >= 0 {
			return after + int64(at) + 1, nil
		} else if !unreachable(err) {
			return end, err
		}
		if end := s.mirroredEnd(ctx); end > after {
			return end, nil
		}
		if silent.IsZero() {
			silent = time.Now()
		}
		if revive && time.Since(silent)+s.Timeout >= s.Outage {
			return after, fault.From(err).Fix("the turn may go on there; follow it with `parley wait` once the host is back")
		}
	}
}
