package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

// reach is where a session is looked for.
type reach int

const (
	exactDir   reach = iota
	upToRoot         // of the repository
	evenClosed       // upToRoot, and failing that the scope's latest closed session
)

// searchDirs lists the working directory and, inside a repository, its parents up to the root.
func (a *app) searchDirs(where reach) []string {
	var dirs []string
	for dir := a.dir; where != exactDir && !a.remote() && !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dirs
		}
	}
	return []string{a.dir}
}

// locate finds the session with spec's name, or else with that id. It launches
// nothing and applies no settings.
func (a *app) locate(ctx context.Context, spec parley.Spec, where reach) (*parley.Session, error) {
	rt, err := a.runtime(ctx)
	if err != nil {
		return nil, err
	}
	spec.Settings = nil
	var session *parley.Session
	for _, spec.Dir = range a.searchDirs(where) {
		if session, err = rt.Find(ctx, spec); !errors.Is(err, fault.NoSession) {
			break
		}
	}
	// An id also reaches the mirrored session of a host that is down.
	id := spec.Name
	if id == "" || !errors.Is(err, fault.NoSession) && !errors.Is(err, fault.Unavailable) {
		return session, err
	}
	if spec.Dir, spec.Name = "", ""; !a.namedAgent() {
		spec.Agent = ""
	}
	session, byID := rt.Get(ctx, id, spec)
	if errors.Is(byID, fault.NoSession) {
		return nil, err
	}
	return session, byID
}

// find returns the session that a command means: the one with the given name or id,
// or else that of -s, or else the unnamed one.
func (a *app) find(ctx context.Context, name string, where reach) (*parley.Session, error) {
	if err := a.useSession(name); err != nil {
		return nil, err
	}
	spec, err := a.scope()
	if err != nil {
		return nil, err
	}
	session, err := a.locate(ctx, spec, where)
	if errors.Is(err, fault.NoSession) && where == evenClosed {
		session, err = a.latestClosed(ctx, spec)
	}
	if errors.Is(err, fault.NoSession) {
		return nil, a.missing(ctx, spec, where)
	}
	return session, err
}

func (a *app) latestClosed(ctx context.Context, spec parley.Spec) (*parley.Session, error) {
	page, err := a.rt.List(ctx, &parley.ListOptions{Spec: spec})
	for _, dir := range a.searchDirs(upToRoot) {
		for _, info := range page.Sessions { // newest first
			if info.Status == state.Ended && info.Scoped && info.Dir == dir && info.Name == spec.Name {
				return a.rt.Get(ctx, info.ID, parley.Spec{})
			}
		}
	}
	return nil, cmp.Or(err, error(fault.NoSession))
}

// useSession takes a name that was given as an argument for that of -s.
func (a *app) useSession(name string) error {
	if name != "" && a.flags.session != "" && name != a.flags.session {
		return usage("both %q and -s name a session", name).Fix("keep one of them")
	}
	a.flags.session = cmp.Or(name, a.flags.session)
	return nil
}

// findInfo is find, with the session's present state.
func (a *app) findInfo(ctx context.Context, name string, where reach) (*parley.Session, state.Info, error) {
	session, err := a.find(ctx, name, where)
	if err != nil {
		return nil, state.Info{}, err
	}
	info, err := session.Info(ctx)
	a.sessionID = info.AgentSessionID
	return session, info, err
}

// join opens a session for prompts and applies spec's settings to it. If there is
// none, it makes one when create is set.
func (a *app) join(ctx context.Context, spec parley.Spec, create bool) (*parley.Session, error) {
	session, err := a.locate(ctx, spec, upToRoot)
	switch {
	case errors.Is(err, fault.NoSession) && create:
		return a.rt.Ensure(ctx, a.forCreation(spec))
	case errors.Is(err, fault.NoSession):
		return nil, a.missing(ctx, spec, upToRoot)
	case err != nil || len(spec.Settings) == 0:
		return session, err
	}
	if info, err := session.Info(ctx); err != nil || info.Status == state.Ended {
		return session, err // Resume would carry a closed session on under another id
	}
	defer session.Close()
	spec.Agent, spec.Dir, spec.Name, spec.SystemPrompt, spec.AgentSessionID = "", "", "", nil, ""
	return a.rt.Resume(ctx, session.ID(), spec)
}
