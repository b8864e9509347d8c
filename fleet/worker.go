package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/fleet/rpc"
	"github.com/parley-acp/parley/internal/guest"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/permission"
)

// roundPause is the time between rounds of mirroring, and so about the mirror's lag.
const roundPause = 250 * time.Millisecond

// WorkerOptions say what a machine offers to the fleet.
type WorkerOptions struct {
	Server Server
	// Name is the host's: up to 63 letters, digits, - and _.
	Name string
	// Roots are the directories under which sessions may work, and Agents the
	// names of those that may run. Both are required.
	Roots, Agents []string
	// Ceiling is the most that a remote client's turn can be granted. The default
	// is permission.ModeApproveReads.
	Ceiling permission.Mode
	// Lease is how long a silent client still counts as there to answer its turns'
	// requests. The default is 10 s.
	Lease time.Duration
	// Replicas is the number of copies in a NATS cluster, for the stores that this
	// worker finds missing and creates. The default is 1, and it takes 3 to outlast
	// the loss of a node.
	Replicas int
	// Local gives the store, the executable, the agents' definitions, their
	// credentials and the limits. Sessions must be shared. It may be nil.
	Local *parley.Options
	// Log takes notes on the connection, the mirror and refusals. It may be nil.
	Log *slog.Logger
}

// Worker serves a machine's sessions to the fleet. They are ordinary shared
// sessions, so they outlive it.
type Worker struct {
	*bus
	self     Host
	roots    guest.Roots
	agents   []allowed
	replicas int
	local    *place.Local
	scrub    scrubber
	log      *slog.Logger

	server    *rpc.Server
	handles   handles
	publisher publisher
	opening   atomic.Int64

	stop       context.CancelFunc
	background sync.WaitGroup
	closing    sync.Once
}

// StartWorker returns once the worker is serving and listed. ctx bounds only that.
// From then on it reconnects to NATS for as long as it takes.
func StartWorker(ctx context.Context, options WorkerOptions) (_ *Worker, err error) {
	w, err := newWorker(ctx, &options)
	if err != nil {
		return nil, err
	}
	w.bus, err = options.Server.dial("parley worker "+options.Name, workerInbox(options.Name),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				w.log.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) {
			w.log.Info("connected to NATS again")
			w.publisher.touch("")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			w.log.Warn("NATS reported an error", "error", err)
		}))
	if err != nil {
		return nil, err
	}
	if cluster := w.conn.ConnectedClusterName(); cluster != "" && w.replicas == 0 {
		w.log.Warn("stores that this worker creates will not outlast the loss of a node; give it --replicas 3", "cluster", cluster)
	}
	lease := cmp.Or(options.Lease, 10*time.Second)
	if err = w.provision(ctx, w.replicas); err == nil {
		err = w.checkNameIsFree(ctx)
	}
	if err == nil {
		w.server, err = rpc.Serve(w.conn, rpc.ServerConfig{
			// A prompt can be six times its size in JSON, and an import brings a history.
			Subject: callSubject(options.Name), ReplyPrefix: "parley.inbox.", Limit: 8 * max(w.local.Access.Limits.Prompt, 32<<20), Lease: lease, Handle: w.handle,
		})
	}
	if err != nil {
		w.conn.Close()
		return nil, w.failure(ctx, err)
	}
	var life context.Context
	life, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := w.failure(ctx, w.announce(ctx)); err != nil {
		_ = w.Close()
		return nil, err
	}
	w.background.Go(func() { w.watchStore(life) })
	w.background.Go(func() { w.mirror(life) })
	w.background.Go(func() { repeat(life, lease/4, func() { w.handles.expire(time.Now().Add(-lease)) }) })
	w.background.Go(func() {
		repeat(life, heartbeat, func() {
			if w.announce(life) != nil {
				w.publisher.touch("") // its stores may be gone
			}
		})
	})
	return w, nil
}

func newWorker(ctx context.Context, options *WorkerOptions) (_ *Worker, err error) {
	local := cmp.Or(options.Local, &parley.Options{})
	ceiling := cmp.Or(options.Ceiling, permission.ModeApproveReads)
	switch err := cmp.Or(checkHostName(options.Name), permission.Policy{Mode: ceiling}.Validate()); {
	case err != nil:
		return nil, err
	case len(options.Roots) == 0 || len(options.Agents) == 0 || slices.Contains(options.Roots, ""):
		return nil, fault.New(fault.Invalid, "a worker needs a root directory and an allowed agent").Fix("give --root and --allow-agent, or Roots and Agents")
	case options.Lease != 0 && options.Lease < time.Millisecond || options.Replicas < 0:
		return nil, fault.New(fault.Invalid, "a worker's Lease must be at least a millisecond, and its Replicas not negative")
	case local.InProcess || local.NoStorage || local.Store != nil || local.Placement != nil:
		return nil, fault.New(fault.Invalid, "a worker's sessions are shared and on disk").Fix("leave out InProcess, NoStorage, Store and Placement")
	}
	w := &Worker{
		self:     Host{Name: options.Name, Version: parley.Version(), Since: time.Now().UTC(), Agents: slices.Clone(options.Agents), Ceiling: ceiling},
		replicas: options.Replicas, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), handles: handles{byKey: map[handleKey]*handle{}},
	}
	w.publisher.worker, w.publisher.sessions, w.publisher.dirty = w, map[string]*published{}, map[string]bool{}
	limits := local.Limits
	if w.local, err = place.NewLocal(place.LocalConfig{
		Home: local.Home, Executable: local.Executable, Registry: local.Registry,
		Access: engine.Access{Credentials: local.Credentials, RequireCredential: local.RequireCredential, Limits: engine.Limits{
			Frame: limits.Frame, Prompt: limits.Prompt, Queue: limits.Queue, Terminal: limits.Terminal, Startup: ledger.Nanos(limits.Startup), Cancel: ledger.Nanos(limits.Cancel),
		}.WithDefaults()},
	}); err != nil {
		return nil, err
	}
	for _, root := range options.Roots {
		if root, err = place.ResolveDir(root); err != nil {
			return nil, err
		}
		w.roots = append(w.roots, root)
	}
	if w.self.Roots = w.roots; w.bounded() && w.roots.Hold(w.local.Home) {
		return nil, fault.New(fault.Invalid, "a root holds %s, so remote clients could read the host's secrets", w.local.Home).Fix("give the directories of your projects as roots")
	}
	for _, name := range options.Agents {
		var ref agent.Ref
		if ref, err = w.local.Registry.Lookup(ctx, name); err != nil {
			return nil, err
		}
		w.agents = append(w.agents, allowed{name: name, canonical: canonicalAgent(ctx, name), ref: ref})
	}
	w.scrub = newScrubber(local.Credentials, w.agents)
	return w, nil
}

func (w *Worker) checkNameIsFree(ctx context.Context) error {
	ping, _ := pack(&request{Method: methodPing}, nil)
	caller := rpc.Caller{Conn: w.conn, Name: w.self.Name, Subject: callSubject(w.self.Name), Patience: 2 * time.Second}
	if _, err := caller.Call(ctx, rpc.Read, ping); errors.Is(err, rpc.ErrUnreachable) {
		return nil
	} else if err != nil {
		return err
	}
	return fault.New(fault.Conflict, "a worker named %q is already running", w.self.Name).Fix("stop it, or choose another name")
}

func (w *Worker) announce(ctx context.Context) error {
	return w.put(ctx, hostsBucket, w.self.Name, w.publisher.load(w.self))
}

func repeat(ctx context.Context, pause time.Duration, step func()) {
	for rpc.Pause(ctx, pause); ctx.Err() == nil; rpc.Pause(ctx, pause) {
		step()
	}
}

func (w *Worker) watchStore(ctx context.Context) {
	for ; ctx.Err() == nil; rpc.Pause(ctx, heartbeat) {
		for id, err := range w.local.Changes(ctx) {
			if w.publisher.touch(id); err != nil && ctx.Err() == nil {
				w.log.Warn("cannot watch the store", "error", err)
			}
		}
	}
}

func (w *Worker) mirror(ctx context.Context) {
	rounds, failing := 0, false
	repeat(ctx, roundPause, func() {
		if !w.conn.IsConnected() {
			return
		}
		rounds++
		err := w.publisher.round(ctx, rounds%20 == 0)
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) {
			w.publisher.touch("") // a store is gone
		}
		if err != nil && !failing && ctx.Err() == nil {
			w.log.Warn("the mirror is behind", "error", err)
		} else if err == nil && failing {
			w.log.Info("the mirror has caught up")
		}
		failing = err != nil
	})
}

// Close brings the mirror up to date and leaves the fleet. Sessions and their
// turns go on; one-shots stop.
func (w *Worker) Close() (err error) {
	w.closing.Do(func() {
		w.server.Close()
		w.stop()
		w.background.Wait()
		w.handles.expire(time.Now())
		if w.conn.IsConnected() {
			ctx, cancel := context.WithTimeout(context.Background(), 2*rpc.StoreTimeout)
			defer cancel()
			if err := cmp.Or(w.remove(ctx, hostsBucket, w.self.Name), w.publisher.round(ctx, true)); err != nil {
				w.log.Warn("left the mirror behind", "error", err)
			}
		}
		w.conn.Close()
		err = w.local.Close()
	})
	return err
}
