package parley

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/state"
)

// ListOptions select sessions.
type ListOptions struct {
	// Source is state.SourceLocal by default. SourceRemote asks one agent for its
	// own sessions, and SourceBoth merges the two.
	Source state.Source
	// Spec names the agent, which is optional for a local listing, and says how
	// to launch it for a remote one.
	Spec Spec
	// Dir, if set, keeps only that directory's sessions.
	Dir string
	// Limit bounds a page, but for a remote listing the agent chooses. Cursor is
	// an earlier page's Next.
	Limit  int
	Cursor string
}

// Page is part of a listing.
type Page struct {
	// Sessions are newest first, or for a remote listing in the agent's order.
	Sessions []state.Info
	// Next is empty on the last page.
	Next string
	// AgentMeta is the _meta of a remote listing's page.
	AgentMeta jsontext.Value
}

// List describes sessions, closed ones included. options may be nil.
func (r *Runtime) List(ctx context.Context, options *ListOptions) (page Page, err error) {
	options = cmp.Or(options, &ListOptions{})
	switch options.Source {
	case "", state.SourceLocal:
		if page.Sessions, err = r.listLocal(ctx, options); err != nil {
			return page, err
		}
		return paginate(page.Sessions, options.Cursor, options.Limit)
	case state.SourceRemote:
		return r.listRemote(ctx, options, options.Cursor, false)
	case state.SourceBoth:
		return r.listMerged(ctx, options)
	}
	return page, invalid("unknown source %q", options.Source).Fix("use local, remote or both")
}

func (r *Runtime) listLocal(ctx context.Context, options *ListOptions) ([]state.Info, error) {
	if !r.calls.enter() {
		return nil, errClosed("runtime")
	}
	defer r.calls.leave()
	filter := place.Filter{AgentName: options.Spec.Agent, Identity: options.Spec.Launch.Identity(), Dir: options.Dir}
	if options.Spec.Transport != nil {
		filter.Identity = cmp.Or(filter.Identity, place.TransportAgent)
	}
	return r.placement.List(ctx, filter)
}

// listRemote reads the agent's page at cursor, or with all every page, in one launch.
func (r *Runtime) listRemote(ctx context.Context, options *ListOptions, cursor string, all bool) (page Page, err error) {
	probe, err := r.open(ctx, place.Probe, "", options.Spec, nil)
	if err != nil {
		return Page{}, err
	}
	defer probe.Close()
	page.Next = cursor
	for asked := map[string]bool{}; len(asked) == 0 || all && !asked[page.Next]; {
		asked[page.Next] = true
		reply, err := probe.call(ctx, &engine.Request{Op: engine.OpList, ID: page.Next, Dir: options.Dir})
		if err != nil {
			return Page{}, err
		}
		page = Page{append(page.Sessions, reply.Sessions...), reply.Text, reply.Meta}
	}
	probed, err := probe.Info(ctx)
	for i := range page.Sessions {
		page.Sessions[i].Agent = probed.Agent
	}
	return page, err
}

// listMerged reads all of the agent's pages, since only then is it known which
// sessions are local alone.
func (r *Runtime) listMerged(ctx context.Context, options *ListOptions) (Page, error) {
	sessions, err := r.listLocal(ctx, options)
	if err != nil {
		return Page{}, err
	}
	local := map[string][]int{}
	for i, info := range sessions {
		local[info.AgentSessionID] = append(local[info.AgentSessionID], i)
	}
	page, err := r.listRemote(ctx, options, "", true)
	if err != nil {
		return Page{}, err
	}
	for _, remote := range page.Sessions {
		for _, i := range local[remote.AgentSessionID] {
			sessions[i].Source, sessions[i].Metadata.Title = state.SourceBoth, cmp.Or(sessions[i].Metadata.Title, remote.Metadata.Title)
		}
		if local[remote.AgentSessionID] == nil {
			sessions = append(sessions, remote)
		}
	}
	return paginate(sessions, options.Cursor, options.Limit)
}

// paginate orders by creation, which unlike the last use cannot change between pages.
func paginate(sessions []state.Info, cursor string, limit int) (Page, error) {
	key := func(info *state.Info) (int64, string) {
		return cmp.Or(info.CreatedAt, info.UpdatedAt, time.Unix(0, 0)).UnixNano(), cmp.Or(info.ID, info.AgentSessionID)
	}
	order := func(info *state.Info, when int64, id string) int {
		ownTime, ownID := key(info)
		return cmp.Or(cmp.Compare(when, ownTime), cmp.Compare(ownID, id))
	}
	slices.SortFunc(sessions, func(a, b state.Info) int {
		when, id := key(&b)
		return order(&a, when, id)
	})
	if cursor != "" {
		digits, id, found := strings.Cut(cursor, "_")
		when, err := strconv.ParseInt(digits, 36, 64)
		if !found || err != nil {
			return Page{}, invalid("%q is not a listing's cursor", cursor).Fix("pass the last page's Next")
		}
		sessions = slices.DeleteFunc(sessions, func(info state.Info) bool { return order(&info, when, id) <= 0 })
	}
	if limit <= 0 || len(sessions) <= limit {
		return Page{Sessions: sessions}, nil
	}
	when, id := key(&sessions[limit-1])
	return Page{Sessions: sessions[:limit], Next: strconv.FormatInt(when, 36) + "_" + id}, nil
}
