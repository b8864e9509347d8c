package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/parley-acp/parley/fault"
)

// Entry tells whether an agent can run here, and what it would take.
type Entry struct {
	// ID is the registry id, or the name of an override.
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Aliases     []string `json:"aliases,omitempty"`
	Description string   `json:"description,omitempty"`
	// Override marks an agent that [Registry.Overrides] defines or adjusts.
	Override bool `json:"override,omitzero"`
	// Installed reports that the agent starts without an installation.
	Installed bool `json:"installed"`
	// Path is the installed program. The simulator has none.
	Path string `json:"path,omitempty"`
	// Version is that of the copy in the cache, and Latest the registry's.
	Version string `json:"version,omitempty"`
	Latest  string `json:"latest,omitempty"`
	// Install tells how the first use would install it, such as "npm pi-acp@0.0.34".
	Install string `json:"install,omitempty"`
	// Missing says what keeps the agent from running, and Fix what to do.
	Missing string `json:"missing,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// List describes every known agent, ordered by ID, and installs nothing. When
// the registry cannot be read it uses the cached copy and the built-in table.
func (r *Registry) List(ctx context.Context) ([]Entry, error) {
	index, offline := r.index(ctx, freshAge)
	if offline != nil { // the cause would fill every row, and shows when an agent is used
		offline = errors.New("the registry could not be read")
	}
	names := map[string]bool{}
	for _, b := range builtins {
		names[b.id] = true
	}
	for _, listed := range index {
		if b, _ := findBuiltin(listed.ID); b.id == "" {
			names[listed.ID] = true
		}
	}
	for key := range r.settings().Overrides {
		if _, ok := findBuiltin(key); !ok && !names[strings.ToLower(key)] {
			names[key] = true
		}
	}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(names)) {
		entries = append(entries, r.describe(ctx, name, index, offline))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return entries, nil
}

func (r *Registry) describe(ctx context.Context, name string, index index, offline error) Entry {
	b, _ := findBuiltin(name)
	listed, _ := index.find(name)
	entry := Entry{ID: name, Name: cmp.Or(b.name, listed.Name, name), Aliases: strings.Fields(b.aliases), Description: listed.Description}
	ref := Ref{ID: name}
	var problem *fault.Error
	if _, entry.Override = r.overrideKey(name); entry.Override {
		var err error
		ref, err = r.Lookup(ctx, name)
		problem = fault.From(err)
	}
	t := newTarget(ref)
	t.listed, _ = index.find(ref.ID)
	entry.Latest = t.listed.Version
	switch {
	case problem != nil:
	case ref.ID == Sim:
		entry.Installed, entry.Description = true, "Built in; needs no installation or account"
	case len(ref.Argv) > 0:
		entry.Description = oneLine(ref.Identity())
		if entry.Path, entry.Installed = t.find(ref.Argv[0]); !entry.Installed {
			problem = fault.New(fault.AgentMissing, "%q is missing or not executable", ref.Argv[0]).Fix("install it, or correct the agent's command")
		}
	default:
		if command, version, ok := r.existing(t); ok {
			entry.Installed, entry.Path, entry.Version = true, command.Argv[0], version
			if t.npm != "" && t.native == "" {
				problem = t.lacksNode(ctx)
			}
			break
		}
		var p plan
		p, problem = t.choose(ctx, offline)
		entry.Install = p.String()
	}
	if problem != nil {
		entry.Missing, entry.Fix = problem.Message, problem.Remedy
	}
	return entry
}
