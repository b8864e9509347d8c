package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
)

func (a *app) historyCommand(use, short, limitFlag string, limit config.Count, textLimit int) *cobra.Command {
	cmd := a.aboutSession(use, short, func(ctx context.Context, name string) error {
		return a.history(ctx, name, int(limit), textLimit)
	})
	help := "show only the last `N`"
	if limit > 0 {
		help += fmt.Sprintf(" (default %d)", limit)
	}
	textVar(cmd.Flags(), &limit, limitFlag, help)
	return cmd
}

// history prints the last entries. With no limit, a first pass only counts them, so
// that they need not all be in memory.
func (a *app) history(ctx context.Context, name string, limit, textLimit int) error {
	session, info, err := a.findInfo(ctx, name, evenClosed)
	if err != nil {
		return err
	}
	if limit == 0 {
		textLimit = 1
	}
	soFar := &parley.WatchOptions{NoFollow: true}
	history, err := acpxjson.ReadHistory(session.Watch(ctx, soFar), limit, textLimit)
	if err != nil {
		return err
	}
	head := acpxjson.History{RecordID: info.ID, SessionID: info.AgentSessionID, Limit: limit, Count: cmp.Or(len(history.Entries), history.Total)}
	printEntry, ending, err := a.beginHistory(head, history.Total)
	if err == nil && limit == 0 {
		err = acpxjson.StreamHistory(session.Watch(ctx, soFar), history.Total, printEntry)
	}
	for _, entry := range history.Entries {
		err = cmp.Or(err, printEntry(entry))
	}
	if err == nil {
		_, err = a.out.WriteString(ending)
	}
	return err
}

// beginHistory prints what precedes the entries. A failed write shows at the next one.
func (a *app) beginHistory(head acpxjson.History, total int) (printEntry func(acpxjson.HistoryEntry) error, ending string, err error) {
	switch {
	case a.wantsJSON():
		object, err := codec.Marshal(head)
		if err == nil {
			fmt.Fprintf(a.out, `%s,"entries":[`, object[:len(object)-1])
		}
		separator := ""
		return func(entry acpxjson.HistoryEntry) error {
			_, _ = a.out.WriteString(separator)
			separator = ","
			return a.writeJSON(entry)
		}, "]}\n", err
	case a.format == config.Quiet:
		return func(entry acpxjson.HistoryEntry) error {
			_, _ = a.out.WriteString(terminal.Clean(entry.Text))
			return a.out.WriteByte('\n')
		}, "", nil
	case total == 0:
		ending = "No history\n"
	}
	fmt.Fprintf(a.out, "session: %s (%d/%d shown)\n", terminal.CleanLine(head.RecordID), head.Count, total)
	return func(entry acpxjson.HistoryEntry) error {
		fmt.Fprintf(a.out, "%s\t%s\t", orDash(entry.Timestamp), entry.Role)
		_, _ = a.out.WriteString(terminal.CleanLine(entry.Text)) // row would copy a long one twice
		return a.out.WriteByte('\n')
	}, ending, nil
}
