package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
)

// The statuses of a row in compare.
const (
	rowOK        = "ok"
	rowError     = "error"
	rowDenied    = "permission_denied"
	rowCancelled = "cancelled"
)

func (a *app) compareCommand() *cobra.Command {
	var source promptSource
	cmd := command("compare AGENT... [PROMPT]", "Put one prompt to several agents, in turn", func(ctx context.Context, agents []string) error {
		var words []string
		if source.file == "" {
			agents, words = agents[:len(agents)-1], agents[len(agents)-1:]
		}
		if len(agents) == 0 || a.namedAgent() {
			return usage("compare takes the agents and then the prompt").Fix("for example: parley compare claude codex 'explain this repository'")
		}
		spec, err := a.oneShotSpec()
		if err != nil {
			return err
		}
		if spec.Timeout == 0 && a.flags.timeout == nil {
			spec.Timeout = 5 * time.Minute
		}
		prompt, err := a.readPrompt(ctx, &source, words)
		if err != nil {
			return err
		}
		var rows []acpxjson.Comparison
		for _, name := range agents {
			if ctx.Err() == nil {
				rows = append(rows, a.compareOne(ctx, name, spec, prompt))
			}
		}
		return a.printComparison(rows)
	})
	cmd.Long = "The agents run one after another in the same directory, so each sees the last one's edits.\n" +
		"Each gets 300 seconds unless --timeout says otherwise."
	cmd.Example = "parley compare claude codex gemini 'explain this repository'"
	cmd.ValidArgsFunction = a.completeAgents
	source.register(cmd)
	cmd.Flags().StringVar(&source.file, "prompt-file", "", "the same as --file `FILE`")
	cmd.Flags().BoolFunc("json", "the same as --format json", func(string) error {
		a.flags.format = config.JSON
		return nil
	})
	return cmd
}

func (a *app) compareOne(ctx context.Context, name string, spec parley.Spec, prompt parley.Prompt) acpxjson.Comparison {
	row := acpxjson.Comparison{Agent: name, Status: rowOK}
	a.spin(name)
	defer a.stopSpinner()
	began := time.Now()
	result, err := a.runRow(ctx, &row, spec, prompt)
	row.WallMS, row.StopReason = time.Since(began).Milliseconds(), acpxjson.OrNull(result.StopReason)
	if used := result.Usage; used.InputTokens+used.OutputTokens+used.TotalTokens > 0 {
		row.InputTokens, row.OutputTokens, row.TotalTokens = &used.InputTokens, &used.OutputTokens, &used.TotalTokens
	}
	switch {
	case err == nil:
		return row
	case errors.Is(err, fault.Cancelled), errors.Is(err, fault.Timeout):
		row.Status = rowCancelled
	case errors.Is(err, fault.PermissionDenied), errors.Is(err, fault.NobodyToAsk):
		row.Status = rowDenied
	default:
		row.Status = rowError
	}
	row.Error = new(err.Error())
	return row
}

// runRow runs the row's agent, and notes there its requests and how its answer starts.
func (a *app) runRow(ctx context.Context, row *acpxjson.Comparison, spec parley.Spec, prompt parley.Prompt) (event.Outcome, error) {
	if err := a.setAgent(&spec, row.Agent); err != nil {
		return event.Outcome{}, err
	}
	turn, err := a.oneShot(ctx, spec, prompt, nil)
	if err != nil {
		return event.Outcome{}, err
	}
	ctx = context.WithoutCancel(ctx)
	var tally answerTally
	var start strings.Builder
	for entry, err := range turn.Watch(ctx, nil) {
		if err != nil {
			return event.Outcome{}, err
		}
		switch tally.add(entry); ev := entry.Event.(type) {
		case event.Text:
			if start.Len() < heldAnswer {
				start.WriteString(ev.Text)
			}
		case event.PermissionResolved:
			if row.Requests++; ev.Answer.Verdict == event.Deny {
				row.Denied++
			}
		}
	}
	result := tally.result
	if result.Text = start.String(); tally.revised {
		result, _ = turn.Wait(ctx) // its error is the result's
	}
	row.FinalMessage = clip(strings.Join(strings.Fields(result.Text), " "), 200)
	switch {
	case result.Err != nil:
		err = result.Err
	case result.Status == event.StatusCancelled:
		err = fault.New(fault.Cancelled, "the turn was cancelled")
	}
	return result.Outcome, err
}

func (a *app) printComparison(rows []acpxjson.Comparison) error {
	var text, brief lines
	for _, row := range rows {
		brief.add(row.Agent, row.Status)
		text.add(row.Agent, row.Status, fmt.Sprint(row.WallMS), shown(row.InputTokens), shown(row.OutputTokens), shown(row.TotalTokens),
			fmt.Sprintf("%d/%d", row.Denied, row.Requests), shown(row.StopReason), clip(row.FinalMessage, 60), shown(row.Error))
	}
	table := text.table("", "agent", "status", "wall_ms", "input", "output", "total", "denied", "stop_reason", "final_message", "error")
	if err := a.print(rows, table, brief.String()); err != nil {
		return err
	}
	has := func(status string) bool {
		return slices.ContainsFunc(rows, func(row acpxjson.Comparison) bool { return row.Status == status })
	}
	switch {
	case has(rowError):
		return exitFailed
	case has(rowDenied):
		return exitDenied
	case has(rowCancelled):
		return exitTimeout
	}
	return nil
}

func shown[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}
