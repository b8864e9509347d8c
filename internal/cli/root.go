package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
)

// The groups in which help lists the commands.
const (
	groupTalk     = "Talk to an agent"
	groupSteer    = "Control a session"
	groupSessions = "Look after sessions"
	groupConnect  = "Connect editors, agents and machines"
	groupSetUp    = "Set up"
)

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "parley [flags] [agent] [command] [text...]",
		Short: "Parley runs coding agents, in conversations that terminals, programs and editors share.",
		Example: `parley sim 'hello'                         try it, with no account
parley claude 'fix the failing test'       continue this folder's conversation
parley codex exec 'summarize this repo'    ask once and keep nothing
parley claude -s docs --create --no-wait 'update the docs'
parley ps                                  see what every session is doing`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.prepare,
		ValidArgsFunction: a.completeAgents,
		Args:              cobra.ArbitraryArgs,

		SuggestionsMinimumDistance: 2,
	}
	a.registerFlags(root.PersistentFlags())
	root.Flags().BoolP("help", "h", false, "show help")
	version := root.Flags().BoolP("version", "V", false, "print the version")
	root.Flags().Bool("skill", false, "the same as the skill command")
	root.RunE = func(*cobra.Command, []string) error {
		if *version {
			_, err := fmt.Fprintln(a.out, parley.Version())
			return err
		}
		return root.Help()
	}

	transfers, sessionTransfers := a.transferCommands()
	add := func(group string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: group, Title: group})
		for _, cmd := range commands {
			cmd.GroupID = group
			root.AddCommand(cmd)
		}
	}
	add(groupTalk, a.talkCommands()...)
	add(groupSteer, a.steerCommands()...)
	add(groupSessions, a.sessionCommands(sessionTransfers)...)
	add(groupConnect, slices.Concat(a.doorCommands(), a.serveCommands(), a.fleetCommands())...)
	add(groupSetUp, slices.Concat(a.setUpCommands(), transfers)...)
	a.addCompletion(root)
	a.addHelp(root)
	return root
}

// command makes a command. The words of use after its name also say how many
// arguments it takes: WORD is required, [WORD] optional, and "..." allows more.
func command(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: checkArguments, ValidArgsFunction: cobra.NoFileCompletions, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

func checkArguments(cmd *cobra.Command, args []string) error {
	words := strings.Fields(cmd.Use)[1:]
	switch {
	case slices.Contains(args, "") && !strings.Contains(cmd.Use, "..."):
		return errors.New("an argument is empty") // an unset shell variable must not mean the unnamed session
	case len(args) < len(words) && words[len(args)][0] != '[':
		return usage("%s is missing", strings.TrimSuffix(words[len(args)], "...")).Fix("the form is `%s`", synopsis(cmd))
	case len(args) <= len(words) || strings.Contains(cmd.Use, "..."):
		return nil
	case !cmd.HasSubCommands():
		return fmt.Errorf("unexpected argument %q", args[len(words)])
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usage("unknown command %q", args[0]).Fix("did you mean `%s %s`?", cmd.CommandPath(), near[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// optional gives the first argument, or "".
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
