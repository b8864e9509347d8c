package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/state"
)

// longestName bounds a remote session's name and title, which go into its card.
const longestName = 4096

// allowed is an agent that a worker may run.
type allowed struct {
	// canonical is the name as clients spell it when they look for a card.
	name, canonical string
	ref             agent.Ref
}

// agentNamed resolves a client's name for an agent. It never fetches the registry.
func (w *Worker) agentNamed(ctx context.Context, name string) (agent.Ref, error) {
	var alias agent.Ref
	if w.local.Registry.Known(name) {
		alias, _ = w.local.Registry.Lookup(ctx, name)
	}
	for _, candidate := range w.agents {
		if strings.EqualFold(candidate.name, name) || reflect.DeepEqual(candidate.ref, alias) {
			return candidate.ref, nil
		}
	}
	return agent.Ref{}, forbidden("host %q does not allow the agent %.80q", w.self.Name, name).Fix("it allows %s", strings.Join(w.self.Agents, ", "))
}

// directory resolves a client's directory. The refusal is the same whether or not
// one outside the roots exists.
func (w *Worker) directory(dir string) (string, error) {
	if len(dir) <= longestName && filepath.IsAbs(dir) && w.roots.Hold(dir) {
		if resolved, err := place.ResolveDir(dir); err != nil || w.roots.Hold(resolved) {
			return resolved, err
		}
	}
	return "", forbidden("host %q does not serve the directory %.200q", w.self.Name, dir).Fix("use one under %s", strings.Join(w.self.Roots, " or "))
}

// serves refuses a session that a remote client could not have made itself. The
// directory is resolved again, since a link may have taken its place.
func (w *Worker) serves(record *state.Snapshot) error {
	ref := record.Agent
	known := slices.ContainsFunc(w.agents, func(a allowed) bool {
		return a.ref.Identity() == ref.Identity() && slices.Equal(a.ref.Args, ref.Args) && maps.Equal(a.ref.Env, ref.Env) && a.ref.Type == ref.Type
	})
	if !known || len(record.Env) > 0 || len(record.MCPServers) > 0 || !w.roots.Hold(record.Dir) {
		return forbidden("host %q does not serve that session", w.self.Name).
			Fix("it serves those under its roots that use an allowed agent as it is now defined, with no environment or MCP servers of their own")
	}
	return nil
}

// served returns the record of a session, found by Parley's id or the agent's, or
// by scope. It launches nothing.
func (w *Worker) served(ctx context.Context, find *place.OpenRequest) (place.Session, *state.Snapshot, error) {
	opened, err := w.local.Open(ctx, find)
	if err != nil {
		return nil, nil, err
	}
	record, err := w.recordOf(ctx, opened.Session)
	return opened.Session, record, err
}

// recordOf closes a session that may not be served.
func (w *Worker) recordOf(ctx context.Context, session place.Session) (*state.Snapshot, error) {
	reply, err := session.Call(ctx, &engine.Request{Op: engine.OpSnapshot})
	if err == nil {
		err = w.serves(reply.Snapshot)
	}
	if err != nil {
		_ = session.Close()
		return nil, err
	}
	return reply.Snapshot, nil
}

// exists reports whether a request finds a session, and refuses one that may not be served.
func (w *Worker) exists(ctx context.Context, find *place.OpenRequest) (bool, error) {
	session, _, err := w.served(ctx, find)
	if errors.Is(err, fault.NoSession) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, session.Close()
}

// localClient keeps a remote client from posing as a local one, whose id it can read in the journal.
func localClient(client string) string { return "fleet-" + client }

// admitOpen builds the request to carry out from the fields that a client may set.
func (w *Worker) admitOpen(ctx context.Context, asked *place.OpenRequest) (_ *place.OpenRequest, err error) {
	if asked == nil {
		return nil, fault.New(fault.Invalid, "the request names no session")
	}
	want := &asked.Want
	if err := cmp.Or(checkRemote(want), asked.Policy.Validate(), w.checkSettings(asked.Settings), w.checkSettings(want.Settings)); err != nil {
		return nil, err
	} else if len(want.Name) > longestName || len(want.Title) > longestName {
		return nil, fault.New(fault.TooLarge, "a remote session's name and title can have %d bytes each", longestName).Fix("shorten it")
	}
	open := &place.OpenRequest{
		Verb: asked.Verb, ID: asked.ID, Settings: asked.Settings, Tuning: admitTuning(asked.Tuning), Trace: admitTrace(asked.Trace),
		Policy: w.admitPolicy(asked.Policy), Client: localClient(asked.Client),
		Want: state.Snapshot{
			Name: want.Name, AgentSessionID: want.AgentSessionID, SystemPrompt: want.SystemPrompt, AllowedTools: want.AllowedTools,
			MaxTurns: want.MaxTurns, NoFiles: want.NoFiles, NoTerminals: want.NoTerminals, Protocol: want.Protocol,
		},
	}
	if own := &open.Want; open.Verb == place.Import {
		own.CreatedAt, own.UpdatedAt, own.EndedAt, own.Title = want.CreatedAt, want.UpdatedAt, want.EndedAt, want.Title
		own.Scoped, own.Unused, own.Settings = want.Scoped, want.Unused, want.Settings
	}
	// The list can also turn on tools that the agent has off.
	if len(want.AllowedTools) > 0 && w.bounded() {
		return nil, w.aboveCeiling("name allowed tools")
	}
	if name := agentName(asked); name != "" {
		if open.Want.Agent, err = w.agentNamed(ctx, name); err != nil {
			return nil, err
		}
	}
	if want.Dir != "" || !takesID(open.Verb) {
		open.Want.Dir, err = w.directory(want.Dir)
	}
	return open, err
}

func admitTuning(tuning ledger.Tuned) ledger.Tuned {
	if tuning.Delivery != state.Sequential && tuning.Delivery != state.Coalesce {
		tuning.Delivery = ""
	}
	return ledger.Tuned{Delivery: tuning.Delivery, TTL: tuning.TTL}
}

// admitTrace keeps to W3C's members. The rest of a request's _meta configures the agent.
func admitTrace(trace map[string]string) map[string]string {
	maps.DeleteFunc(trace, func(name, _ string) bool { return name != "traceparent" && name != "tracestate" && name != "baggage" })
	return trace
}

func inScope(open *place.OpenRequest) *place.OpenRequest {
	return &place.OpenRequest{Verb: place.Find, Want: state.Snapshot{Agent: open.Want.Agent, Dir: open.Want.Dir, Name: open.Want.Name}}
}

// checkReach refuses a request that would join, replace or continue a session or
// conversation that the worker does not serve.
func (w *Worker) checkReach(ctx context.Context, open *place.OpenRequest) (err error) {
	switch open.Verb {
	case place.Find, place.Get:
		return nil // they change nothing, and what they find is checked
	case place.Ensure, place.Replace:
		if _, err = w.exists(ctx, inScope(open)); errors.Is(err, fault.Corrupt) && open.Verb == place.Replace {
			err = nil
		}
	case place.Load, place.Resume, place.Fork:
		err = w.checkConversation(ctx, open, open.ID)
	case place.Start, place.Import, place.OneShot, place.Probe:
	default:
		err = fault.New(fault.Unsupported, "the worker does not know the verb %.40q", open.Verb).Fix("run the same Parley on both machines")
	}
	if err == nil && open.Want.AgentSessionID != "" {
		err = w.checkConversation(ctx, open, open.Want.AgentSessionID)
	}
	return err
}

// checkConversation keeps an agent from loading, by its id, a conversation that
// took place outside the roots.
func (w *Worker) checkConversation(ctx context.Context, open *place.OpenRequest, id string) error {
	known, err := w.exists(ctx, &place.OpenRequest{Verb: place.Get, ID: id})
	// With no ceiling, a client can have the agent read any file anyway.
	if known || err != nil || !w.bounded() || open.Want.Agent.Identity() == "" || open.Want.Dir == "" {
		return err
	}
	probe := inScope(open)
	probe.Verb = place.Probe
	opened, err := w.local.Open(ctx, probe)
	if err != nil {
		return err
	}
	defer opened.Session.Close()
	for cursor, asked := "", map[string]bool{}; !asked[cursor]; {
		asked[cursor] = true
		page, err := opened.Session.Call(ctx, &engine.Request{Op: engine.OpList, ID: cursor, Dir: open.Want.Dir})
		if err != nil && !errors.Is(err, fault.Unsupported) {
			return err
		}
		if slices.ContainsFunc(page.Sessions, func(info state.Info) bool { return info.AgentSessionID == id && w.roots.Hold(info.Dir) }) {
			return nil
		}
		cursor = page.Text
	}
	return forbidden("the agent on host %q does not list the conversation %.80q in that directory", w.self.Name, id).Fix("check the id, or load it on the host itself first")
}
