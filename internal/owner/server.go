package owner

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/version"
)

// farewell bounds the time that an exiting owner gives to its last replies.
const farewell = 2 * time.Second

type server struct {
	engine *engine.Engine
	// released is closed once the session's lock is free.
	released chan struct{}
	// replying is held for reading while a reply is owed.
	replying sync.RWMutex
}

// Serve answers clients until the engine has stopped, and calls release before
// it tells any of them so.
func Serve(e *engine.Engine, listener net.Listener, release func()) {
	s := &server{engine: e, released: make(chan struct{})}
	go s.accept(listener)
	<-e.Done()
	release()
	close(s.released)
	replied := make(chan struct{})
	go func() {
		s.replying.Lock() // for good: the process is about to end
		close(replied)
	}()
	select {
	case <-replied:
	case <-time.After(farewell):
	}
}

func (s *server) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		go s.converse(newWire(conn))
	}
}

func (s *server) converse(w *wire) {
	defer w.Close()
	if w.send(greeting{protocolVersion, version.String(), engine.Ops()}) != nil {
		return
	}
	present, leave := context.WithCancel(context.Background())
	defer leave()
	for joined, following := false, false; ; {
		var message ask
		if w.receive(&message) != nil {
			return
		}
		if message.Client != "" && !joined {
			joined = true
			s.engine.Join(message.Client)
			defer s.engine.Leave(message.Client)
		}
		if message.Follow && !following {
			following = true
			s.replying.RLock()
			go s.follow(present, w)
		}
		if message.Request != nil {
			s.replying.RLock()
			go s.answer(present, w, message)
		}
	}
}

func (s *server) answer(present context.Context, w *wire, message ask) {
	defer s.replying.RUnlock()
	op, ctx := message.Request.Op, context.Background()
	if op == engine.OpWaitTerminal {
		ctx = present // every other command settles even if its client leaves
	}
	reply, err := s.engine.Handle(ctx, message.Request)
	if (op == engine.OpStop || op == engine.OpEnd) && !errors.Is(err, fault.Unavailable) {
		<-s.released
	}
	_ = w.send(&tell{ID: message.ID, Reply: reply, Err: fault.From(err)})
}

// follow sends only the latest length, so a client that stalls holds up nothing
// and has nothing queued for it.
func (s *server) follow(present context.Context, w *wire) {
	defer s.replying.RUnlock()
	err := s.engine.Book.Tail().Relay(present, w.offer, func(end int64) error { return w.send(&tell{End: end}) })
	if errors.Is(err, fault.Storage) {
		_ = w.send(&tell{Err: fault.From(err)})
	}
}
