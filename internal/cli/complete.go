package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/terminal"
	"github.com/parley-acp/parley/state"
)

// Completions load the config again, since --cwd is parsed only just before them.
// They start no agent, and on any error offer nothing.

func (a *app) addCompletion(root *cobra.Command) {
	root.SetCompletionCommandGroupID(groupSetUp)
	root.InitDefaultCompletionCmd("completion")
	shells := verbNamed(root, "completion")
	shells.Short, shells.Long = "Print a shell's completion script", "In bash it needs the bash-completion package."
	shells.Example = "source <(parley completion bash)\nparley completion fish | source"

	fixed := func(values ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"session": a.completeSessions, "mode": a.completeValues(event.KeyMode), "model": a.completeValues(event.KeyModel), "effort": a.completeValues(event.KeyEffort),
		"format": fixed("text", "json", "quiet", "events"), "non-interactive-permissions": fixed("deny", "fail", "wait"),
		"auth-policy": fixed("skip", "fail"), "protocol": fixed("1", "2"), "cwd": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	} {
		_ = root.RegisterFlagCompletionFunc(flag, complete) // fails only for a flag that does not exist
	}
}

// offer leaves out the words that a shell could not be trusted to show or insert.
func offer(words []string) ([]string, cobra.ShellCompDirective) {
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" || terminal.CleanLine(word) != word })
	slices.Sort(words)
	return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeAgents(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if a.load(); !a.namedAgent() {
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
		defer cancel()
		entries, _ := a.registry.List(ctx)
		for _, entry := range entries {
			names = append(append(names, entry.ID), entry.Aliases...)
		}
	}
	return offer(names)
}

func (a *app) completeSessions(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	a.load()
	page, _ := a.list(cmd.Context(), a.namedAgent(), &parley.ListOptions{})
	dirs := a.searchDirs(upToRoot)
	var names []string
	for _, info := range page.Sessions {
		switch {
		case info.Status == state.Ended || !slices.Contains(dirs, info.Dir):
		case a.namedAgent() && info.Name != "":
			names = append(names, info.Name)
		default:
			names = append(names, info.ID)
		}
	}
	return offer(names)
}

func (a *app) completeRequests(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	if a.load(); len(args) == 0 {
		requests, _ := a.openRequests(cmd.Context())
		for _, request := range requests {
			ids = append(ids, request.ID)
		}
	}
	return offer(ids)
}

func (a *app) completeValues(key string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return a.completeSetting(cmd.Context(), []string{key})
	}
}

// completeSetting offers the session's keys or, after one, its values.
func (a *app) completeSetting(ctx context.Context, args []string) ([]string, cobra.ShellCompDirective) {
	a.load()
	_, info, _ := a.findInfo(ctx, "", upToRoot)
	catalog := map[string][]event.Choice{event.KeyMode: info.Metadata.Modes, event.KeyModel: info.Metadata.Models}
	for _, option := range info.Metadata.Options {
		if catalog[option.ID] = option.Choices; option.Boolean {
			catalog[option.ID] = []event.Choice{{Value: "true"}, {Value: "false"}}
		}
		if option.Category == "thought_level" {
			catalog[event.KeyEffort] = option.Choices
		}
	}
	var words []string
	for key, choices := range catalog {
		if len(args) == 0 {
			words = append(words, key)
		}
		for _, choice := range choices {
			if len(args) == 1 && args[0] == key {
				words = append(words, choice.Value)
			}
		}
	}
	return offer(words)
}

// completeTurns offers the running and queued turns.
func (a *app) completeTurns(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	a.load()
	_, info, _ := a.findInfo(cmd.Context(), "", upToRoot)
	ids := []string{info.ActiveTurn}
	for _, turn := range info.Queue {
		ids = append(ids, turn.ID)
	}
	return offer(ids)
}
