package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

// missing says that there is no such session, and names those that may have been meant.
func (a *app) missing(ctx context.Context, spec parley.Spec, where reach) *fault.Error {
	what := "unnamed session"
	if spec.Name != "" {
		what = "session named " + strconv.Quote(spec.Name)
	}
	place := a.dir
	if a.remote() {
		place = cmp.Or(a.dir, "this directory") + " on " + a.flags.host
	}
	if dirs := a.searchDirs(where); len(dirs) > 1 {
		place += " or above it up to " + dirs[len(dirs)-1]
	}
	// Only a command that needs an open session is helped by a new one.
	remedy := "see `parley ps --all`"
	if where == upToRoot {
		remedy = "create it with `parley sessions new`"
	}
	switch near, closed := a.nearSessions(ctx, spec); {
	case closed != "":
		what, remedy = "open "+what, "the last one is closed, and `-s "+closed+"` reaches its history. Otherwise "+remedy
	case len(near) > 0:
		remedy = "did you mean " + strings.Join(near, " or ") + "? Otherwise " + remedy
	}
	return fault.New(fault.NoSession, "%s has no %s in %s", cmp.Or(spec.Agent, spec.Launch.Identity()), what, place).Fix("%s", remedy)
}

// nearSessions describes up to three open sessions that have a similar name here, or the
// same one elsewhere. closed is the id of the latest that had this name here, if none has it now.
func (a *app) nearSessions(ctx context.Context, spec parley.Spec) (near []string, closed string) {
	var filter parley.Spec
	if a.namedAgent() {
		filter.Agent, filter.Launch = spec.Agent, spec.Launch
	}
	page, _ := a.rt.List(ctx, &parley.ListOptions{Spec: filter}) // with no listing there are no hints
	dirs, inUse := a.searchDirs(upToRoot), false
	for _, info := range page.Sessions { // newest first
		here, same := a.remote() || slices.Contains(dirs, info.Dir), info.Name == spec.Name
		resembles := same || spec.Name == "" || info.Name != "" && len(similar(spec.Name, []string{info.Name})) > 0
		switch {
		case !info.Scoped:
		case info.Status == state.Ended:
			if same && here {
				closed = cmp.Or(closed, info.ID)
			}
		case here && resembles || same && spec.Name != "":
			handle := info.ID
			if !same && info.Name != "" && info.Dir == a.dir && a.namedAgent() {
				handle = shellWord(info.Name)
			}
			near = append(near, "`-s "+handle+"` ("+strings.TrimSpace(info.Agent+" "+info.Name)+" in "+info.Dir+", "+string(info.Status)+")")
			inUse = inUse || same && here
		}
	}
	if inUse {
		closed = ""
	}
	return near[:min(len(near), 3)], closed
}
