package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/state"
)

func (a *app) sessionsCommand() *cobra.Command {
	sessions := a.listCommand("sessions", "Create, read, fork, close and move sessions")
	sessions.Long = "With no command, it lists."
	sessions.AddCommand(
		a.listCommand("list", "List the agent's own sessions, or with --local Parley's records"),
		a.makeCommand("new [NAME]", "Start a new conversation, closing the one that was here", a.replace),
		a.makeCommand("ensure [NAME]", "Find the session, or else create it", a.ensure),
		a.aboutSession("show [NAME]", "Describe a session", a.show),
		a.historyCommand("history [NAME]", "List the latest messages", "limit", 20, acpxjson.PreviewBytes),
		a.historyCommand("read [NAME]", "List all messages", "tail", 0, 0),
		a.watchCommand(),
		a.aboutSession("diff [NAME]", "Show the edits that the agent reported", a.diff),
		a.forkCommand(),
		a.aboutSession("stop [NAME]", "End the agent's process and keep the conversation", a.ending("session_stopped", upToRoot, (*parley.Session).Stop)),
		a.aboutSession("close [NAME]", "End the conversation and keep its history", a.ending("session_closed", exactDir, func(s *parley.Session, ctx context.Context) error { return s.End(ctx, "") })),
		a.aboutSession("delete [NAME]", "Close a session and remove its history", a.delete),
		a.pruneCommand(),
	)
	verbNamed(sessions, "new").SuggestFor, verbNamed(sessions, "delete").SuggestFor = []string{"create"}, []string{"rm", "remove"}
	return sessions
}

// aboutSession makes a command whose argument is a session's name or id.
func (a *app) aboutSession(use, short string, run func(ctx context.Context, name string) error) *cobra.Command {
	cmd := command(use, short, func(ctx context.Context, args []string) error { return run(ctx, optional(args)) })
	cmd.ValidArgsFunction = a.completeSessions
	return cmd
}

func (a *app) addNameFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.flags.session, "name", "", "the same as --session `NAME`")
}

func (a *app) makeCommand(use, short string, open func(context.Context, parley.Spec) (*parley.Session, string, error)) *cobra.Command {
	var resume string
	cmd := a.aboutSession(use, short, func(ctx context.Context, name string) error {
		if err := a.useSession(name); err != nil {
			return err
		}
		spec, err := a.spec()
		if err != nil {
			return err
		}
		spec.AgentSessionID = resume
		a.spin("starting")
		session, remark, err := open(ctx, spec)
		if err != nil {
			return err
		}
		if session.Created() {
			a.announce(session, spec)
		}
		return a.printOpened(ctx, "session_ensured", session, remark)
	})
	a.addNameFlag(cmd)
	cmd.Flags().StringVar(&resume, "resume-session", "", "take over the agent's conversation with this `ID`")
	return cmd
}

func (a *app) printOpened(ctx context.Context, action string, session *parley.Session, remark string) error {
	info, err := session.Info(ctx)
	if a.stopSpinner(); err != nil {
		return err
	}
	if info.Status == state.Ended {
		return fault.New(fault.Closed, "session %s is closed", info.ID).Fix("carry its conversation on with `parley sessions fork`")
	}
	result := acpxjson.Ensured{About: acpxjson.NewAbout(action, &info), Created: session.Created(), Name: info.Name, Replaced: session.Replaced()}
	return a.print(result, info.ID+remark, info.ID)
}

func (a *app) replace(ctx context.Context, spec parley.Spec) (_ *parley.Session, remark string, _ error) {
	rt, err := a.runtime(ctx)
	if err != nil {
		return nil, "", err
	}
	session, err := rt.Replace(ctx, a.forCreation(spec))
	if err == nil && session.Replaced() != "" {
		remark = "\t(replaced " + session.Replaced() + ")"
	}
	return session, remark, err
}

func (a *app) ensure(ctx context.Context, spec parley.Spec) (_ *parley.Session, remark string, _ error) {
	session, err := a.join(ctx, spec, true)
	switch {
	case err != nil:
		return nil, "", err
	case session.Created():
		return session, "\t(created)", nil
	case spec.TTL != 0:
		err = session.Wake(ctx) // a TTL reaches the session with a command
	}
	return session, "\t(existing)", err
}

func (a *app) forkCommand() *cobra.Command {
	var as string
	cmd := a.aboutSession("fork [NAME]", "Branch a conversation into a new session", func(ctx context.Context, name string) error {
		source, err := a.find(ctx, name, evenClosed)
		if err != nil {
			return err
		}
		spec, err := a.spec()
		if err != nil {
			return err
		}
		spec.Agent, spec.Dir, spec.Name, spec.TTL = "", "", as, a.forCreation(spec).TTL
		a.spin("forking")
		branch, err := a.rt.Fork(ctx, source.ID(), spec)
		if err != nil {
			return err
		}
		return a.printOpened(ctx, "session_forked", branch, "\t(forked from "+source.ID()+")")
	})
	cmd.Example = "parley claude sessions fork --as risky\nparley claude -s risky 'try the other approach'"
	cmd.Flags().StringVar(&as, "as", "", "the branch's `NAME`; without one, only its id reaches it")
	return cmd
}

func (a *app) ending(action string, where reach, end func(*parley.Session, context.Context) error) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		session, info, err := a.findInfo(ctx, name, where)
		if err == nil {
			err = end(session, ctx)
		}
		if err != nil {
			return err
		}
		return a.print(acpxjson.NewAbout(action, &info), info.ID, "")
	}
}

func (a *app) delete(ctx context.Context, name string) error {
	session, err := a.find(ctx, name, exactDir)
	id := a.flags.session
	switch {
	case err == nil:
		id, err = session.ID(), a.rt.Delete(ctx, session.ID())
	case errors.Is(err, fault.Corrupt) && a.rt.Delete(ctx, id) == nil:
		err = nil // a damaged session cannot be opened, but its id still removes it
	}
	if err != nil {
		return err
	}
	return a.print(acpxjson.About{Action: "session_deleted", RecordID: id}, id, "")
}
