package mcpserver

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/guest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// turnPrefix marks the turns that callers of any such server started.
const turnPrefix = "mcp-"

// confine fixes the root, and takes out of the pattern all that would outrank the policy.
func (s *server) confine() error {
	spec := &s.Spec
	root, err := filepath.Abs(spec.Dir)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return fault.New(fault.Invalid, "cannot work in %q: %w", spec.Dir, err).Fix("name a directory that exists")
	}
	spec.Dir, spec.Agent, spec.AgentSessionID, spec.OnPermission, spec.OnQuestion = root, "", "", nil, nil
	policy := &spec.Permissions
	if policy.IsZero() {
		*policy = permission.ApproveReads
	}
	// Where the mode is all that can grant anything, an escalation is a denial.
	byModeAlone := len(policy.AutoApprove) == 0 && policy.Default != permission.Approve
	if byModeAlone && cmp.Or(policy.NonInteractive, permission.FallbackDeny) == permission.FallbackDeny {
		policy.Ceiling = cmp.Or(policy.Ceiling, policy.Mode)
	}
	if at := slices.IndexFunc(spec.Settings, s.mayLoosen); at >= 0 {
		return fault.New(fault.Invalid, "setting %q could let agents act without asking the policy", spec.Settings[at].Key).Fix("leave it out, or use --approve-all")
	}
	return policy.Validate()
}

// grantsAll reports that there is no policy to get around.
func (s *server) grantsAll() bool {
	p := s.Spec.Permissions
	return len(p.AutoDeny)+len(p.Escalate) == 0 && p.Decide(event.Operation{}) == permission.Approve && len(p.AutoApprove) == 0
}

// mayLoosen takes in every chosen mode if there is no ceiling, since the engine then
// excuses what an agent does unasked.
func (s *server) mayLoosen(setting state.Setting) bool {
	unbounded := !permission.ModeApproveAll.Exceeds(s.Spec.Permissions.Ceiling)
	return !s.grantsAll() && (setting.MayLoosen() || unbounded && setting.Key == event.KeyMode)
}

// checkPrompt refuses what an agent would act on without asking the policy.
func (s *server) checkPrompt(spec *parley.Spec, prompt parley.Prompt) error {
	if s.grantsAll() {
		return nil
	}
	return cmp.Or(guest.CheckCommands(spec.Launch.Identity(), prompt), guest.Roots{s.Spec.Dir}.CheckFiles(spec.Dir, prompt))
}

// nameOf is the name by which a caller can prompt an agent, or "".
func (s *server) nameOf(ctx context.Context, identity string) string {
	names := []string{identity}
	if s.Registry != nil {
		names = append(names, slices.Sorted(maps.Keys(s.Registry.Overrides))...)
	}
	for _, name := range names {
		if ref, err := guest.Agent(ctx, s.Registry, name); err == nil && ref.Identity() == identity {
			return name
		}
	}
	return ""
}

// relative gives a resolved directory's path from the root, if it is under it.
func (s *server) relative(dir string) (string, bool) {
	path, err := filepath.Rel(s.Spec.Dir, dir)
	return path, err == nil && filepath.IsLocal(path)
}

// directory resolves the caller's. The error does not tell what exists outside.
func (s *server) directory(name string) (string, error) {
	dir := name
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.Spec.Dir, dir)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if _, inside := s.relative(dir); err != nil || !inside {
		return "", fault.New(fault.Forbidden, "%q is not a directory under %s", name, s.Spec.Dir).Fix("name one that is, or leave it out")
	}
	return dir, nil
}

// visible reports whether callers may know of a session.
func (s *server) visible(ctx context.Context, info *state.Info) bool {
	_, inside := s.relative(info.Dir)
	return inside && info.Name != "" && s.nameOf(ctx, info.Agent) != ""
}

// vet refuses a session that someone has set up to do more than the policy allows.
func (s *server) vet(ctx context.Context, session *parley.Session, want agent.Ref) error {
	record, err := session.Snapshot(ctx)
	if err != nil {
		return err
	}
	refuse := func(why string) error {
		return fault.New(fault.Forbidden, "session %q %s, so this server's policy might not hold there", record.Name, why).Fix("use another session name")
	}
	at := slices.IndexFunc(record.Settings, s.mayLoosen)
	switch _, inside := s.relative(record.Dir); {
	case !inside: // a link was swapped in after the directory was checked
		return refuse("is outside " + s.Spec.Dir)
	case s.grantsAll():
		return nil
	case at >= 0:
		return refuse("has its " + record.Settings[at].Key + " set to " + record.Settings[at].Value)
	case !maps.Equal(record.Env, s.Spec.Env), !maps.Equal(record.Agent.Env, want.Env), !slices.Equal(record.Agent.Args, want.Args):
		return refuse("starts its agent with other arguments or environment variables")
	}
	s.mu.Lock()
	cursor := s.vetted[record.ID]
	s.mu.Unlock()
	for entry, err := range session.Watch(ctx, &parley.WatchOptions{After: cursor, NoFollow: true}) {
		if err != nil {
			return err
		}
		if resolved, ok := entry.Event.(event.PermissionResolved); ok && resolved.Answer.Verdict == event.AllowAlways && !strings.HasPrefix(entry.TurnID, turnPrefix) {
			return refuse(`was told "always allow" in another client's turn`)
		}
		cursor = entry.Cursor
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vetted[record.ID] = cursor
	return nil
}
