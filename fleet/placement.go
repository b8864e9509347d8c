package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"path"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fleet/rpc"
	"github.com/parley-acp/parley/internal/journal"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
)

// Any is the [Options.Host] that finds or lists sessions wherever they are, and puts
// a new one on the least-loaded worker that has its agent and directory.
const Any = "any"

// all is taken for Any, since it reads better in `parley ps --host all`.
const all = "all"

// Options say which hosts a client uses.
type Options struct {
	Server Server
	// Host is a worker's name, or Any, which is the default.
	Host string
	// Timeout is how long a host may be silent before a command fails. It does not
	// limit a command that the host is working on. The default is 5 s, and the most 1 min.
	Timeout time.Duration
	// Outage is how long those who wait for a turn wait for its host to come back.
	// The default is 30 s. A session's watchers wait for as long as it takes.
	Outage time.Duration
}

// placement is the client's side of the fleet.
type placement struct {
	Options
	*bus
	// callers has an *rpc.Caller by host, and homes a host by session id.
	callers, homes sync.Map
}

// Connect returns the value for [parley.Options.Placement]. The runtime closes it.
// A session's directory is a path on its host; a relative one is taken from this
// process's working directory.
func Connect(options Options) (parley.Placement, error) {
	options.Timeout, options.Outage = cmp.Or(options.Timeout, 5*time.Second), cmp.Or(options.Outage, 30*time.Second)
	if options.Timeout < 0 || options.Timeout > rpc.LongestPatience || options.Outage < 0 {
		return nil, fault.New(fault.Invalid, "the fleet's Timeout must be between 0 and %v, and its Outage not negative", rpc.LongestPatience)
	}
	if options.Host == "" || options.Host == all {
		options.Host = Any
	}
	if err := checkHostName(options.Host); err != nil && options.Host != Any {
		return nil, err
	}
	b, err := options.Server.dial("parley client", clientInbox)
	if err != nil {
		return nil, err
	}
	return &placement{Options: options, bus: b}, nil
}

// Close implements place.Placement.
func (p *placement) Close() error {
	p.conn.Close()
	return nil
}

func (p *placement) caller(host string) *rpc.Caller {
	caller, known := p.callers.Load(host)
	if !known {
		caller, _ = p.callers.LoadOrStore(host, &rpc.Caller{Conn: p.conn, Name: host, Subject: callSubject(host), Patience: p.Timeout})
	}
	return caller.(*rpc.Caller)
}

// ask puts a request to a host. The response is never nil.
func (p *placement) ask(ctx context.Context, host string, effect rpc.Effect, r *request, data []byte) (*response, error) {
	answer := new(response)
	body, err := pack(r, data)
	if err == nil {
		body, err = p.caller(host).Call(ctx, effect, body)
	}
	if err == nil {
		answer.data, err = unpack(body, answer)
	}
	if err == nil && answer.Err != nil {
		err = answer.Err
	}
	return answer, err
}

func unreachable(err error) bool { return errors.Is(err, rpc.ErrUnreachable) }

// absolute leaves alone a path that is absolute on either kind of system.
func absolute(dir string) (string, error) {
	if path.IsAbs(dir) {
		return path.Clean(dir), nil
	} else if len(dir) > 2 && dir[1] == ':' {
		return dir, nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", fault.New(fault.Invalid, "cannot find the working directory: %w", err).Fix("give the directory's whole path on the host")
	}
	return dir, nil
}

// Open implements place.Placement.
func (p *placement) Open(ctx context.Context, open *place.OpenRequest) (_ *place.Opened, err error) {
	open = new(*open)
	if !reflect.ValueOf(open.Callbacks).IsZero() {
		return nil, fault.New(fault.Invalid, "Files, Terminals, OnAuth, Hooks, Transport and ResolveMCP cannot cross to another machine").
			Fix("leave them out, and sign in with `parley login` on the host itself")
	}
	if err := checkRemote(&open.Want); err != nil {
		return nil, err
	}
	if open.Want.Dir != "" || !takesID(open.Verb) {
		if open.Want.Dir, err = absolute(open.Want.Dir); err != nil {
			return nil, err
		}
	}
	if p.Host == Any {
		return p.openAnywhere(ctx, open)
	}
	return p.openOn(ctx, p.Host, open)
}

func (p *placement) openOn(ctx context.Context, host string, open *place.OpenRequest) (*place.Opened, error) {
	history, err := packHistory(open.History)
	if err != nil {
		return nil, err
	}
	effect := rpc.Once
	switch open.Verb {
	case place.Find, place.Get:
		effect = rpc.Read
	case place.Ensure, place.OneShot, place.Probe:
		effect = rpc.Idempotent
	}
	answer, err := p.ask(ctx, host, effect, &request{Method: methodOpen, Open: open}, history)
	if unreachable(err) && effect == rpc.Read {
		if found := p.findCard(ctx, host, open); found != nil {
			answer, err = &response{Opened: &place.Opened{ID: found.Record.ID}, Record: &found.Record}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return p.attach(host, open, answer)
}

// packHistory writes an imported history as a journal.
func packHistory(history iter.Seq2[event.Entry, error]) ([]byte, error) {
	if history == nil {
		return nil, nil
	}
	var memory journal.Memory
	book, err := ledger.Open(&memory, 0)
	if err == nil {
		err = book.Adopt(history)
	}
	if err == nil {
		err = book.Flush()
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(&memory, 0, memory.Size()))
}

// Delete implements place.Placement.
func (p *placement) Delete(ctx context.Context, id string) error {
	host, err := p.locate(ctx, id)
	if err == nil {
		_, err = p.ask(ctx, host, rpc.Once, &request{Method: methodDelete, Session: id}, nil)
	}
	return err
}

// outcome is one host's answer.
type outcome struct {
	host string
	*response
	err error
}

// askAll puts a question to every live host at once.
func (p *placement) askAll(ctx context.Context, r *request) ([]outcome, error) {
	hosts, err := p.hosts(ctx)
	outcomes := make([]outcome, len(hosts))
	var group sync.WaitGroup
	for i, host := range hosts {
		group.Go(func() {
			answer, err := p.ask(ctx, host.Name, rpc.Read, r, nil)
			outcomes[i] = outcome{host.Name, answer, err}
		})
	}
	group.Wait()
	return outcomes, cmp.Or(err, context.Cause(ctx))
}
