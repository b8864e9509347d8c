package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/state"
)

// list lists the sessions of the run's agent, or of all agents.
func (a *app) list(ctx context.Context, ofAgent bool, options *parley.ListOptions) (page parley.Page, err error) {
	if ofAgent {
		if options.Spec, err = a.spec(); err != nil {
			return page, err
		}
	}
	rt, err := a.runtime(ctx)
	if err != nil {
		return page, err
	}
	return rt.List(ctx, options)
}

func (a *app) listCommand(use, short string) *cobra.Command {
	var local bool
	var cursor, dir string
	cmd := command(use, short, func(ctx context.Context, _ []string) error {
		if dir != "" {
			dir = a.localPath(dir)
		}
		if local && cursor != "" {
			return conflicting("local", "cursor")
		}
		if !local {
			page, err := a.list(ctx, true, &parley.ListOptions{Source: state.SourceRemote, Dir: dir, Cursor: cursor})
			if err == nil {
				return a.printAgentList(page, cursor, dir)
			}
			if !errors.Is(err, fault.Unsupported) || cursor != "" {
				return err
			}
		}
		page, err := a.list(ctx, true, &parley.ListOptions{Dir: dir})
		if err != nil {
			return err
		}
		return a.printRecords(ctx, page.Sessions)
	})
	cmd.Flags().BoolVar(&local, "local", false, "list Parley's records without starting the agent")
	cmd.Flags().StringVar(&cursor, "cursor", "", "go on from the `CURSOR` of the last page")
	cmd.Flags().StringVar(&dir, "filter-cwd", "", "only the sessions in `DIR`")
	return cmd
}

func (a *app) printAgentList(page parley.Page, cursor, dir string) error {
	result := acpxjson.AgentList{Source: "agent", Next: page.Next, Cursor: cursor, Dir: dir, Meta: page.AgentMeta}
	var text, ids lines
	for _, info := range page.Sessions {
		listed := acpxjson.AgentSession{ID: info.AgentSessionID, Dir: info.Dir, Title: info.Metadata.Title, UpdatedAt: acpxjson.Timestamp(info.UpdatedAt), Meta: info.AgentMeta}
		result.Sessions = append(result.Sessions, listed)
		text.add(listed.ID, listed.Title, listed.Dir, listed.UpdatedAt, string(listed.Meta))
		ids.add(listed.ID)
	}
	if page.Next != "" {
		text.add("Next cursor: " + page.Next)
	}
	return a.print(result, text.or("No sessions"), ids.String())
}

func (a *app) printRecords(ctx context.Context, sessions []state.Info) error {
	if sortByLastUse(sessions); a.wantsJSON() {
		return a.printWholeRecords(ctx, sessions)
	}
	var text, ids lines
	for _, info := range sessions {
		label := info.ID
		if info.Status == state.Ended {
			label += " [closed]"
		}
		text.add(label, info.Name, info.Dir, acpxjson.Timestamp(lastUse(&info)))
		ids.add(label)
	}
	return a.print(nil, text.or("No sessions"), ids.String())
}

// printWholeRecords writes an array, and holds one record at a time.
func (a *app) printWholeRecords(ctx context.Context, sessions []state.Info) error {
	_ = a.out.WriteByte('[') // the last write reports a failure
	for i := range sessions {
		if i > 0 {
			_ = a.out.WriteByte(',')
		}
		if err := cmp.Or(ctx.Err(), a.writeJSON(a.wholeRecord(ctx, &sessions[i]))); err != nil {
			return err
		}
	}
	_, err := a.out.WriteString("]\n")
	return err
}

// wholeRecord falls back on the listing for a session that cannot be read, so that
// one damaged session does not hide the others.
func (a *app) wholeRecord(ctx context.Context, listed *state.Info) *acpxjson.Record {
	session, err := a.rt.Get(ctx, listed.ID, parley.Spec{})
	if err == nil {
		defer session.Close()
		var info state.Info
		if info, err = session.Info(ctx); err == nil {
			record := acpxjson.NewRecord(&info)
			if _, err = record.Include(a.wholeHistory(ctx, session), acpxjson.ShownMessages); err == nil {
				return &record
			}
		}
	}
	a.warnf("session %s is listed without its history: %v", listed.ID, err)
	return new(acpxjson.NewRecord(listed))
}
