package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/parley-acp/parley/fault"
)

// checkImplicit catches the slips that the short form, with no verb, would send to an agent.
func (a *app) checkImplicit(ctx context.Context, cmd *cobra.Command, words []string) error {
	if !a.implicit {
		return nil
	}
	if a.flags.agent != "" && len(words) > 1 && a.registry.Known(words[0]) {
		return usage("both %q and --agent name an agent", words[0]).Fix("keep one of them, or quote the prompt")
	}
	if word := a.agentWord; word != "" && !isPath(word) && !a.remote() && !a.registry.Known(word) {
		if word == "version" {
			return usage("%q is no command or agent", word).Fix("did you mean `parley --version`?")
		}
		if near := cmd.Root().SuggestionsFor(word); len(near) > 0 {
			a.agentWord = "" // or the remedy would name it as the agent
			return usage("%q is no command or agent", word).Fix("did you mean `parley %s`?", near[0])
		}
		if _, err := a.registry.Lookup(ctx, word); errors.Is(err, fault.AgentMissing) {
			return usage("%v (a prompt for the default agent takes quotes around its words, or `parley prompt`)", err)
		}
	}
	if !a.bareText {
		return nil
	}
	for _, near := range cmd.Root().SuggestionsFor(words[0]) {
		if len(words) == 1 && mistyped(words[0], near) {
			return usage("%q is no command", words[0]).Fix("did you mean `parley %s`? If it is a prompt, put -- before it", near)
		}
		if len(words) > 1 && len(words[0]) > 3 && verbNamed(verbNamed(cmd.Root(), near), words[1]) != nil {
			return usage("%q is no command", words[0]).Fix("did you mean `parley %s %s`? If it is a prompt, quote it", near, words[1])
		}
	}
	for _, word := range words {
		flag, _ := flagNamed(cmd.Root(), word)
		switch {
		case flag == nil || word[1] != '-' && len(word) > 2:
		case slices.Contains(flag.Annotations[heading], flagsPermissions):
			return usage("%s comes after the prompt, where it would be text", word).Fix("put it before the prompt, or put -- before the prompt")
		default:
			a.warnf("%s comes after the prompt, so it is sent as text; flags go before the prompt", word)
		}
	}
	return nil
}

// mistyped reports whether word is a long command's name with a letter left out or
// doubled, or two swapped. Any looser measure would catch real words, such as "approved".
func mistyped(word, name string) bool {
	for i := range len(name) {
		swapped := i > 0 && word == name[:i-1]+name[i:i+1]+name[i-1:i]+name[i+1:]
		if len(name) > 5 && (swapped || word == name[:i]+name[i+1:] || word == name[:i+1]+name[i:]) {
			return true
		}
	}
	return false
}

// checkValues refuses what an unset shell variable leaves: a blank value, which would
// pass for the default session, agent or policy, or the next flag in the value's place.
func checkValues(cmd *cobra.Command) (err error) {
	neverBlank := []string{"session", "name", "cwd", "agent", "host", "policy", "permission-policy", "mcp-config", "request-id", "resume-session", "file", "model", "mode"}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if next, isLong := strings.CutPrefix(value, "--"); isLong && cmd.Flags().Lookup(next) != nil {
			err = usage("--%s has no value before %s", flag.Name, value).Fix("give it one, or leave it out")
		} else if strings.TrimSpace(value) == "" && slices.Contains(neverBlank, flag.Name) {
			err = usage("--%s is empty", flag.Name).Fix("give it a value, or leave it out")
		}
	})
	return err
}

// similar picks up to three of names that word may be a slip for, by cobra's measure.
func similar(word string, names []string) []string {
	holder := &cobra.Command{SuggestionsMinimumDistance: min(2, max(1, len(word)/2))}
	for _, name := range names {
		holder.AddCommand(&cobra.Command{Use: strings.ReplaceAll(name, " ", "\x00"), Run: func(*cobra.Command, []string) {}})
	}
	near := slices.Compact(holder.SuggestionsFor(word))
	for i := range near {
		near[i] = strings.ReplaceAll(near[i], "\x00", " ")
	}
	return near[:min(3, len(near))]
}
