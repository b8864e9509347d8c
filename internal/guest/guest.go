// Package guest checks what comes from a caller that has less authority than the
// user: a client of the fleet or of the HTTP API, or a model that calls MCP tools.
package guest

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

// Agent resolves a name alone: no command, and no version to be installed.
func Agent(ctx context.Context, registry *agent.Registry, name string) (agent.Ref, error) {
	if strings.Contains(name, "@") || !registry.Known(name) {
		return agent.Ref{}, fault.New(fault.Invalid, "%.80q is not the name of a known agent", name).
			Fix("use a name such as claude, codex or sim, with no version, path or arguments")
	}
	return registry.Lookup(ctx, name)
}

// Roots are the directories that a guest stays under, with their links resolved.
type Roots []string

// Hold reports whether a path leads under a root, whether or not it exists.
func (r Roots) Hold(path string) bool {
	path = resolve(filepath.Clean(path))
	return slices.ContainsFunc(r, func(root string) bool {
		below, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(below)
	})
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
