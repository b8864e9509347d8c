package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
)

func (a *app) talkCommands() []*cobra.Command {
	return []*cobra.Command{a.promptCommand(), a.execCommand(), a.waitCommand(), a.compareCommand()}
}

type promptFlags struct {
	promptSource
	requestID             string
	create, noWait, steer bool
}

func (a *app) promptCommand() *cobra.Command {
	var flags promptFlags
	var cmd *cobra.Command
	cmd = command("prompt [TEXT...]", "Send a prompt to a session (the default command)", func(ctx context.Context, words []string) error {
		if err := a.checkImplicit(ctx, cmd, words); err != nil {
			return err
		}
		if len(words) > 0 || flags.file != "" || !isTerminal(os.Stdin) {
			return a.prompt(ctx, &flags, words)
		}
		if !a.namedAgent() && a.flags.session == "" && a.implicit {
			return cmd.Root().Help()
		}
		return a.chat(ctx, &flags)
	})
	cmd.Long = "The prompt is the arguments, a file, or a piped stdin. With none of them, a terminal opens a chat.\n" +
		"The unnamed session is created on first use. A busy session queues the prompt."
	cmd.Example = `parley claude 'fix the failing test'
git diff | parley claude -s review --create -f - 'review this'
parley claude --no-wait --request-id docs 'update the docs'`
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.create, "create", false, "create the named session if there is none")
	cmd.Flags().BoolVar(&flags.noWait, "no-wait", false, "return once the prompt is queued")
	cmd.Flags().StringVar(&flags.requestID, "request-id", "", "give the turn this `ID`")
	cmd.Flags().BoolVar(&flags.steer, "steer", false, "add the prompt to the running turn")
	return cmd
}

// promptSession opens the session that a prompt goes to, and says which it is.
func (a *app) promptSession(ctx context.Context, flags *promptFlags, spec parley.Spec) (*parley.Session, error) {
	session, err := a.join(ctx, spec, !flags.steer && (flags.create || spec.Name == ""))
	if err == nil && session.Created() {
		a.announce(session, spec)
	}
	return session, err
}

func (a *app) announce(session *parley.Session, spec parley.Spec) {
	name := ""
	if spec.Name != "" {
		name = spec.Name + " "
	}
	a.notef("created session %s(%s) in %s", name, session.ID(), orDash(spec.Dir))
}

func (a *app) prompt(ctx context.Context, flags *promptFlags, words []string) error {
	if flags.steer && flags.requestID != "" {
		return conflicting("steer", "request-id")
	}
	prompt, err := a.readPrompt(ctx, &flags.promptSource, words)
	if err != nil {
		return err
	}
	spec, err := a.spec()
	if err != nil {
		return err
	}
	view := a.submitterView(ctx, spec.Permissions)
	defer view.close()
	session, err := a.promptSession(ctx, flags, spec)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	if flags.steer {
		if err := session.Steer(ctx, prompt); err != nil {
			return err
		}
		return a.print(acpxjson.Done{Action: "prompt_steered", RecordID: session.ID()}, "[steered]", "")
	}
	options := &parley.TurnOptions{ID: flags.requestID}
	if !flags.noWait {
		view.offerToAsk(options)
	}
	turnCtx, release := endedBy(ctx, exitInterrupted)
	defer release()
	turn, err := session.Start(turnCtx, prompt, options)
	switch {
	case err != nil:
		return err
	case flags.noWait:
		return a.print(acpxjson.Done{Action: "prompt_queued", RecordID: session.ID(), RequestID: turn.ID()}, "[queued] "+turn.ID(), "")
	}
	reading, stop := endedBy(ctx, exitTerminated)
	defer stop()
	return view.follow(ctx, reading, session, turn)
}

// endedBy returns a context that ends only if ctx does for that reason. Ctrl+C
// cancels the client's turn and waits for its end; SIGTERM leaves it running.
func endedBy(ctx context.Context, reason exitStatus) (_ context.Context, release func() bool) {
	narrowed, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	return narrowed, context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), reason) {
			cancel(reason)
		}
	})
}

func (a *app) chat(ctx context.Context, flags *promptFlags) error {
	if a.format != config.Text || !isTerminal(os.Stdout) || flags.noWait || flags.steer || flags.requestID != "" || flags.attachments != nil {
		return usage("the prompt is empty").Fix("give it as arguments, with --file, or on stdin")
	}
	spec, err := a.spec()
	if err != nil {
		return err
	}
	session, err := a.promptSession(ctx, flags, spec)
	if err != nil {
		return err
	}
	return terminal.Chat(ctx, session, a.terminalOptions())
}

func (a *app) waitCommand() *cobra.Command {
	cmd := command("wait ID", "Print a turn from its start, and exit as its prompt would have", func(ctx context.Context, args []string) error {
		session, err := a.find(ctx, "", evenClosed)
		if err != nil {
			return err
		}
		turn, err := session.Turn(ctx, args[0])
		if err != nil {
			return err
		}
		view := a.newTurnView(ctx, false)
		defer view.close()
		return view.follow(ctx, ctx, session, turn)
	})
	cmd.ValidArgsFunction = a.completeTurns
	cmd.Long = "The turn may be queued, running or long finished. Ctrl+C stops the waiting, not the turn."
	cmd.Example = "parley claude --no-wait --request-id docs 'update the docs'\nparley claude wait docs"
	return cmd
}
