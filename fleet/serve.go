package fleet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/internal/store"
	"github.com/parley-acp/parley/state"
)

// publishGrace is how long making or deleting a session waits for the mirror to follow.
const publishGrace = 2 * time.Second

func (w *Worker) handle(ctx context.Context, body []byte) []byte {
	var r request
	var answer response
	err := engine.Safely(func() error {
		data, err := unpack(body, &r)
		if err != nil {
			return err
		}
		return w.serve(ctx, &r, data, &answer)
	})
	if errors.Is(err, fault.Forbidden) {
		w.log.Warn("refused a request", "method", r.Method, "reason", fault.From(err).Message)
	}
	answer.Err = w.scrub.failure(fault.From(err))
	result, err := pack(&answer, answer.data)
	if err != nil {
		result, _ = pack(&response{Err: fault.From(err)}, nil)
	}
	return result
}

func (w *Worker) serve(ctx context.Context, r *request, data []byte, answer *response) (err error) {
	switch r.Method {
	case methodPing:
	case methodOffer:
		err = w.offer(ctx, r.Open, answer)
	case methodOpen:
		err = w.open(ctx, r.Open, data, answer)
	case methodList:
		answer.Sessions, err = w.list(ctx, r.Filter)
	case methodDelete:
		err = w.delete(ctx, r.Session)
	case methodClose:
		answer.data, err = w.letGo(ctx, handleKey{r.Session, r.Client})
	case methodCall, methodRead, methodWait:
		var h *handle
		if h, err = w.acquire(ctx, handleKey{r.Session, r.Client}); err != nil {
			return err
		}
		defer w.handles.release(ctx, h)
		if r.Method == methodCall {
			answer.Reply, err = w.call(ctx, h, r.Call)
		} else {
			err = h.read(ctx, r, answer)
		}
	default:
		err = fault.New(fault.Unsupported, "the worker does not know the request %.40q", r.Method).Fix("run the same Parley on both machines")
	}
	return err
}

func (w *Worker) offer(ctx context.Context, asked *place.OpenRequest, answer *response) error {
	open, err := w.admitOpen(ctx, asked)
	if err != nil {
		return err
	}
	answer.Load = w.publisher.load(w.self).Running + int(w.opening.Load())
	if answer.Has, err = w.exists(ctx, inScope(open)); errors.Is(err, fault.Corrupt) {
		answer.Has, err = true, nil
	}
	return err
}

// storedJournal reads a journal that is all in memory.
type storedJournal struct {
	place.Session
	bytes *bytes.Reader
}

func (j storedJournal) Journal(context.Context) io.ReaderAt { return j.bytes }

func (w *Worker) open(ctx context.Context, asked *place.OpenRequest, history []byte, answer *response) error {
	open, err := w.admitOpen(ctx, asked)
	if err != nil {
		return err
	}
	w.opening.Add(1)
	defer w.opening.Add(-1)
	if err := w.checkReach(ctx, open); err != nil {
		return err
	}
	if open.Verb == place.Import && len(history) > 0 {
		open.History = place.Entries(ctx, storedJournal{bytes: bytes.NewReader(history)}, place.Range{Until: int64(len(history)), Frames: true})
	}
	opened, err := w.local.Open(ctx, open)
	if err != nil {
		return err
	}
	record, err := w.recordOf(ctx, opened.Session)
	if err != nil {
		return err
	}
	h := w.handles.add(opened.Session, asked.Client, record, isTransient(open.Verb))
	defer w.handles.release(ctx, h)
	if opened.Created && !h.transient {
		w.publishNow(ctx, opened.ID)
	}
	w.scrub.report(opened.Report)
	answer.Opened, answer.Record = opened, publicRecord(record)
	answer.End, err = h.End(ctx)
	return err
}

func (w *Worker) publishNow(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, publishGrace)
	defer cancel()
	_ = w.publisher.sync(ctx, id) // a failure is tried again later
}

// describe returns a session's record, without reading its journal, if it is served.
func (w *Worker) describe(id string) (*state.Snapshot, error) {
	record, err := store.Store{Home: w.local.Home}.Read(id)
	if err != nil {
		return nil, err
	}
	return &record, w.serves(&record)
}

func (w *Worker) list(ctx context.Context, asked place.Filter) (infos []state.Info, err error) {
	filter := place.Filter{ID: asked.ID, Identity: asked.Identity, Dir: asked.Dir}
	if asked.AgentName != "" {
		ref, refused := w.agentNamed(ctx, asked.AgentName)
		if refused != nil {
			return nil, nil //nolint:nilerr // it has no sessions of an agent that it does not allow
		}
		filter.Identity = ref.Identity()
	}
	stored, err := w.local.List(ctx, filter)
	for _, info := range stored {
		if _, err := w.describe(info.ID); err == nil {
			w.publicInfo(&info)
			infos = append(infos, info)
		}
	}
	return infos, err
}

func (w *Worker) delete(ctx context.Context, id string) error {
	if _, err := w.describe(id); err != nil {
		return err
	}
	defer w.publishNow(ctx, id)
	return w.local.Delete(ctx, id)
}

// letGo closes a handle. A transient session's journal goes back with the reply,
// since the worker forgets it.
func (w *Worker) letGo(ctx context.Context, key handleKey) ([]byte, error) {
	h := w.handles.use(key)
	if h == nil {
		return nil, nil
	}
	defer w.handles.release(ctx, h)
	defer w.handles.retire(h)
	if !h.transient {
		return nil, nil
	}
	_, _ = h.Call(ctx, &engine.Request{Op: engine.OpStop}) // the journal tells how that went
	end, err := h.End(ctx)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(h.Journal(ctx), 0, end))
}

func (w *Worker) call(ctx context.Context, h *handle, asked *engine.Request) (engine.Reply, error) {
	call, err := w.admitCall(ctx, h, asked)
	if err != nil {
		return engine.Reply{}, err
	}
	reply, err := h.Call(ctx, call)
	if reply.Info != nil {
		w.publicInfo(reply.Info)
	}
	if reply.Snapshot != nil {
		reply.Snapshot = publicRecord(reply.Snapshot)
	}
	w.scrub.report(reply.Report)
	if call.Op == engine.OpLogs {
		reply.Text = w.scrub.Replace(reply.Text)
	}
	reply.Sessions = slices.DeleteFunc(reply.Sessions, func(info state.Info) bool { return !w.roots.Hold(info.Dir) })
	for i := range reply.Sessions {
		w.publicInfo(&reply.Sessions[i])
	}
	return reply, err
}

// read gives the journal's end and a run of its bytes, if asked once there are some.
func (h *handle) read(ctx context.Context, r *request, answer *response) (err error) {
	if r.Method == methodWait {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(h.life, cancel)()
		answer.End, err = h.Wait(ctx, r.From, r.Revive)
	} else {
		answer.End, err = h.End(ctx)
	}
	if size := min(answer.End-r.From, r.Size, fetchSize); err == nil && size > 0 && r.From >= 0 {
		data := make([]byte, size)
		if _, err := h.Journal(ctx).ReadAt(data, r.From); err != nil {
			return store.Failure(err)
		}
		answer.data = data
	}
	return err
}
