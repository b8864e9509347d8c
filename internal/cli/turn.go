package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"

	"golang.org/x/term"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
	"github.com/parley-acp/parley/permission"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func (a *app) terminalOptions() terminal.Options {
	return terminal.Options{Out: os.Stdout, Err: os.Stderr, In: os.Stdin, SuppressReads: a.flags.suppressReads}
}

// turnView shows a turn in the chosen format.
type turnView struct {
	*app
	// printer draws the text format, and asks questions in any.
	printer     *terminal.Printer
	reads       acpxjson.ReadFilter
	escalations acpxjson.Escalations
	// answered says that the agent's own error response was printed.
	answered bool
}

// newTurnView returns a view that, for one who is watching, also shows prompts and cursors.
func (a *app) newTurnView(ctx context.Context, watching bool) *turnView {
	options := a.terminalOptions()
	options.ShowPrompts = watching
	if a.format != config.Text {
		options.Out = io.Discard
	} else if a.flags.verbose {
		options.Out = struct{ io.Writer }{os.Stdout} // live rows would not survive the lines on stderr
	}
	printer := terminal.NewPrinter(options)
	printer.HideTyping(ctx)
	return &turnView{app: a, printer: printer}
}

// submitterView is the view of a turn about to be sent under policy. It spins until the turn shows.
func (a *app) submitterView(ctx context.Context, policy permission.Policy) *turnView {
	view := a.newTurnView(ctx, false)
	view.escalations.Policy = policy
	a.spin("starting")
	return view
}

func (v *turnView) close() { _ = v.printer.Close() } // follow has reported any failed write

func (v *turnView) offerToAsk(options *parley.TurnOptions) {
	if v.printer.Interactive() && !v.flags.jsonStrict {
		options.OnPermission, options.OnQuestion = v.printer.Ask, v.printer.Ask
	}
}

// follow prints a turn until it or ctx ends. One that it was merged into is not this
// client's to cancel, and is followed only as long as run lasts. session is nil for a one-shot.
func (v *turnView) follow(run, ctx context.Context, session *parley.Session, turn *parley.Turn) error {
	if v.stopSpinner(); session != nil && v.format == config.Text {
		v.printer.Follow(ctx, session, turn.ID())
	}
	defer context.AfterFunc(run, func() {
		if ctx.Err() == nil { // the reading goes on, to see the turn end
			v.printer.Stopping()
		}
	})()
	var tally answerTally
	if session != nil {
		runtime.GOMAXPROCS(1) // all that is left is to relay, and waking a second thread delays each chunk
	}
	last, err := v.stream(ctx, turn, &tally)
	if merged, ok := last.(event.Coalesced); ok && err == nil {
		ctx = run
		if turn, err = session.Turn(ctx, merged.IntoTurnID); err == nil {
			return v.follow(run, ctx, session, turn)
		}
	}
	if err == nil {
		err = v.printResult(ctx, turn, &tally)
	}
	if err = cmp.Or(err, v.printer.Close()); err != nil {
		return err
	}
	outcome, _ := event.Ending(last)
	if outcome.Err != nil && session != nil && v.format == config.JSON {
		info, _ := session.Info(ctx) // the error is reported with or without the id
		v.sessionID = info.AgentSessionID
	}
	return v.verdict(&outcome)
}

// stream prints a turn's entries, and gives the event that ended it.
func (v *turnView) stream(ctx context.Context, turn *parley.Turn, tally *answerTally) (last event.Event, _ error) {
	for entry, err := range turn.Watch(ctx, &parley.WatchOptions{Frames: v.wantsFrames()}) {
		if err == nil {
			err = v.printEntry(entry)
		}
		if err != nil {
			return nil, err
		}
		last = entry.Event
		tally.add(entry)
		if asked, ok := last.(event.PermissionRequested); ok && asked.Request.Audience == event.Anyone && v.format != config.Text {
			v.warnf("request %s waits for an answer: %s", asked.Request.ID, terminal.CleanLine(asked.Request.Title))
		}
	}
	return last, nil
}

func (v *turnView) wantsFrames() bool {
	return v.format == config.JSON || v.flags.verbose || v.format == config.Text && !isTerminal(os.Stdout)
}

func (v *turnView) printEntry(entry event.Entry) (err error) {
	frame, isFrame := entry.Event.(event.Frame)
	if isFrame {
		frame.Message = v.message(frame)
	}
	if isFrame && v.flags.verbose {
		arrow := "->"
		if frame.FromAgent {
			arrow = "<-"
		}
		v.warnf("%s %s", arrow, frame.Message)
	}
	switch {
	case v.format == config.Text:
		return v.printer.Print(entry)
	case v.format == config.JSON && isFrame:
		v.answered = v.answered || frame.FromAgent && acpxjson.IsError(frame.Message)
		_, _ = v.out.Write(v.escalations.Apply(frame).Message) // a bufio.Writer keeps its error for the next call
		err = v.out.WriteByte('\n')
	case v.format == config.JSON:
		v.escalations.Note(entry)
	case v.format == config.Events && !isFrame:
		if v.flags.suppressReads {
			entry.Event = acpxjson.WithoutReads(entry.Event)
		}
		var line []byte
		if line, err = entry.MarshalJSON(); err == nil { // printJSON would validate it again
			_, err = v.out.Write(append(line, '\n'))
		}
	}
	if err == nil && !entry.More {
		err = v.out.Flush()
	}
	return err
}

func (v *turnView) message(frame event.Frame) []byte {
	if v.flags.suppressReads {
		return v.reads.Apply(frame)
	}
	return frame.Message
}

// verdict turns a result into the run's ending. A failure that the output already
// shows is not reported again.
func (v *turnView) verdict(result *event.Outcome) error {
	failure := result.Err
	switch {
	case failure == nil && result.Status == event.StatusCompleted && !stoppedShort(result.StopReason):
		return nil
	case failure == nil, failure.Code == fault.Cancelled:
		if v.format == config.Quiet {
			v.warnf("the turn stopped short: %s", cmp.Or(result.StopReason, string(result.Status)))
		}
		return exitStoppedShort
	case v.format == config.Events, v.answered && failure.Code == fault.Agent:
		return exitStatus(acpxjson.Classify(failure).Exit)
	}
	return failure
}

func stoppedShort(reason string) bool {
	return reason == "refusal" || reason == "max_tokens" || reason == "max_turn_requests" || reason == "cancelled"
}
