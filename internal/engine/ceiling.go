package engine

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/permission"
)

// decide is the turn's policy on a request. A ceiling of approve-reads also keeps
// reads to the session's directory, which the policy alone cannot know.
func (e *Engine) decide(op event.Operation) permission.Action {
	policy := e.turn.Terms.Policy
	if policy.Ceiling != permission.ModeApproveReads {
		return policy.Decide(op)
	}
	input := acp.Decode[struct {
		Path     string `json:"path"`
		FilePath string `json:"filePath,case:ignore"`
	}](op.Input)
	paths := []string{op.Target, input.Path, input.FilePath}
	for _, place := range op.Locations {
		paths = append(paths, place.Path)
	}
	// A read that names no place could be of any.
	if cmp.Or(paths...) == "" || slices.ContainsFunc(paths, e.leavesDir) {
		return permission.Deny
	}
	return policy.Decide(op)
}

func bounded(policy permission.Policy) bool {
	return permission.ModeApproveAll.Exceeds(policy.Ceiling)
}

// checkCeiling refuses a turn whose ceiling might not hold, because of what
// someone has set.
func (e *Engine) checkCeiling(policy permission.Policy) error {
	if !bounded(policy) {
		return nil
	}
	for _, setting := range e.book.Settings {
		if setting.MayLoosen() {
			return fault.New(fault.Forbidden, "the session has its %s set to %q, so the permission ceiling %s might not hold", setting.Key, setting.Value, policy.Ceiling).
				Fix("use a session with no options of the agent's own, in a mode that asks")
		}
	}
	return nil
}

func (e *Engine) leavesDir(path string) bool {
	if strings.HasPrefix(path, "~") {
		return true
	}
	if !filepath.IsAbs(path) {
		path = e.Record.Dir + string(filepath.Separator) + path // Join would drop "link/.." unresolved
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	below, err := filepath.Rel(e.Record.Dir, path)
	return err != nil || !filepath.IsLocal(below)
}
