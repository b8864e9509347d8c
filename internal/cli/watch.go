package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
)

func (a *app) watchCommand() *cobra.Command {
	var options parley.WatchOptions
	cmd := a.aboutSession("watch [NAME]", "Replay a session, then follow it until it is closed", func(ctx context.Context, name string) error {
		session, err := a.find(ctx, name, evenClosed)
		if err != nil {
			return err
		}
		view := a.newTurnView(ctx, true)
		defer view.close()
		options.Frames = view.wantsFrames()
		order := acpxjson.NewWatch(options.After)
		options.After = order.After
		for entry, err := range session.Watch(ctx, &options) {
			if err == nil {
				err = view.printWatched(entry, order)
			}
			if err != nil {
				return err
			}
		}
		return cmp.Or(view.printLines(order.Rest()), view.printer.Close())
	})
	cmd.Long = "It starts no agent and keeps none alive. Each line of --format json and --format events has a cursor."
	a.addNameFlag(cmd)
	cmd.Flags().StringVar((*string)(&options.After), "cursor", "", "start after this `CURSOR`")
	cmd.Flags().BoolVar(&options.NoFollow, "no-follow", false, "stop at the end of what there is now")
	return cmd
}

func (v *turnView) printWatched(entry event.Entry, order *acpxjson.Watch) (err error) {
	switch v.format {
	case config.JSON:
		if frame, ok := entry.Event.(event.Frame); ok {
			entry.Event = event.Frame{Message: v.message(frame)}
		}
		err = v.printLines(order.Add(entry))
	case config.Quiet:
		if text, ok := entry.Event.(event.Text); ok {
			if text.Replace {
				text.Text = "\n" + text.Text
			}
			_, err = v.out.WriteString(terminal.Clean(text.Text))
		} else if _, ends := event.Ending(entry.Event); ends {
			err = v.out.WriteByte('\n')
		}
	default:
		return v.printEntry(entry)
	}
	if entry.More {
		return err
	}
	return cmp.Or(err, v.out.Flush())
}

func (v *turnView) printLines(lines []*acpxjson.Watched) (err error) {
	for _, line := range lines {
		err = cmp.Or(err, v.printJSON(line))
	}
	return err
}
