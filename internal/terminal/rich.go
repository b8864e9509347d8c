package terminal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parley-acp/parley/event"
)

// blockKind tells what was printed last. A blank line separates different kinds.
type blockKind int

const (
	noBlock blockKind = iota
	answerBlock
	thoughtBlock
	toolBlock
	noteBlock
)

// How much of each thing is shown.
const (
	shownDiffLines   = 40
	shownOutputLines = 4
	shownLiveItems   = 6
)

// rich shows a conversation on a terminal.
type rich struct {
	*transcript
	*screen
	last  blockKind
	prose prose
	// gap says that a blank line is due before the next one.
	gap bool

	running []event.Operation
	plan    []event.PlanEntry
	// previewed has the operations whose diff a question has shown.
	previewed map[string]bool
	// started is zero outside a turn.
	started  time.Time
	stopping bool
	// label is what the spinner says outside a turn, and since when.
	label string
	since time.Time
}

func newRich(s *screen, t *transcript) *rich {
	return &rich{transcript: t, screen: s, previewed: map[string]bool{}}
}

func (r *rich) print(entry event.Entry) {
	if _, queued := entry.Event.(event.Queued); !queued && r.queued(entry.TurnID) < 0 {
		r.label = ""
	}
	switch ev := entry.Event.(type) {
	case event.Text:
		r.stream(answerBlock, "", ev)
	case event.Thinking:
		r.stream(thoughtBlock, faint, event.Text(ev))
	case event.Content:
		r.block(answerBlock, r.paint(faint, CleanLine(event.PlainText([]event.Block{ev.Block}))))
	case event.Queued:
		if r.showPrompts {
			r.label = ""
		} else {
			r.wait(aheadLabel(ev.Ahead))
		}
	case event.Held:
		r.wait(heldLabel)
	case event.Started:
		r.user(r.prompt(entry.TurnID))
		r.started, r.label = entry.Time, ""
	case event.UserMessage:
		if r.showPrompts {
			r.user(event.PlainText(ev.Content))
		}
	case event.PlanUpdated:
		r.updatePlan(ev.Entries)
	case event.Notice:
		if ev.Text != "" && ev.Subagent == "" {
			r.block(noteBlock, r.hanging(yellow, "!", "", Clean(ev.Text))...)
		}
	case event.Withdrawn:
		r.label = ""
		r.block(noteBlock, r.fit(r.paint(faint, strings.TrimSpace("⊘ withdrawn "+CleanLine(r.prompt(entry.TurnID))))))
	case event.SessionEnded:
		r.settle()
		r.block(noteBlock, r.paint(faint, "The session is closed."))
	default:
		if op, ok := event.OperationOf(ev); ok {
			r.operation(op, ev.Type())
		} else if outcome, ok := event.Ending(ev); ok {
			r.finish(entry, outcome)
		}
	}
}

func (r *rich) wait(label string) {
	if r.label == "" {
		r.since = time.Now()
	}
	r.label = label
}

func (r *rich) stream(kind blockKind, base style, piece event.Text) {
	if piece.Replace {
		r.block(noteBlock, r.paint(faint, "Revised:"))
	}
	chunk := piece.Text
	if r.last != kind {
		if chunk = strings.TrimLeft(chunk, "\n"); chunk == "" {
			return
		}
		r.block(kind)
		r.prose.base = base
	}
	r.prose.add(chunk, r.width, r.line)
}

// line adds a finished line. Blank ones are put off, so that none is doubled or
// left at the end, except in code.
func (r *rich) line(text string) {
	if text == "" && !r.prose.fenced {
		r.gap = true
		return
	}
	if r.gap {
		r.commit("")
	}
	r.gap = false
	r.commit(text)
}

// block ends the text being streamed and adds lines.
func (r *rich) block(kind blockKind, lines ...string) {
	if r.prose.pending != "" {
		r.line(r.prose.preview())
	}
	r.prose = prose{palette: r.palette}
	r.gap = r.gap || r.last != noBlock && (kind != r.last || kind == noteBlock)
	r.last = kind
	for _, line := range lines {
		r.line(line)
	}
}

// hanging folds clean text beside a mark.
func (s *screen) hanging(markStyle style, mark string, textStyle style, text string) []string {
	rows := wrap(text, s.width-2)
	for i, row := range rows {
		rows[i] = s.paint(markStyle, mark) + " " + s.paint(textStyle, row)
		mark, markStyle = " ", ""
	}
	return rows
}

func (r *rich) user(text string) {
	if text != "" {
		r.block(noteBlock, r.hanging(cyan, "❯", bold, Clean(text))...)
	}
}

// updatePlan keeps a plan among the live rows until it is done.
func (r *rich) updatePlan(steps []event.PlanEntry) {
	if r.plan = steps; len(steps) > 0 && !slices.ContainsFunc(steps, unfinished) {
		r.block(noteBlock, r.planRows(steps)...)
		r.plan = nil
	}
}

func unfinished(step event.PlanEntry) bool {
	return step.Status != "completed" && step.Status != "cancelled"
}

func (r *rich) planRows(steps []event.PlanEntry) []string {
	rows := []string{r.paint(bold, "Plan")}
	for _, step := range steps {
		text := CleanLine(step.Content)
		switch step.Status {
		case "completed":
			text = r.paint(green, "✓ ") + r.paint(faint, text)
		case "in_progress":
			text = r.paint(cyan, "▸ ") + text
		case "cancelled":
			text = r.paint(faint, "⊘ "+text)
		default:
			text = r.paint(faint, "○ ") + text
		}
		rows = append(rows, r.fit("  "+text))
	}
	return rows
}

// settle turns the live rows into finished lines.
func (r *rich) settle() {
	r.block(r.last)
	for _, op := range r.running {
		r.block(toolBlock, r.fit(r.paint(faint, "○ ")+titleOf(op)))
	}
	if len(r.plan) > 0 {
		r.block(noteBlock, r.planRows(r.plan)...)
	}
	r.running, r.plan, r.label, r.started, r.gap = nil, nil, "", time.Time{}, false
	clear(r.previewed)
}

func (r *rich) finish(entry event.Entry, outcome event.Outcome) {
	started := r.started
	r.user(r.prompt(entry.TurnID))
	r.settle()
	mark := r.paint(green, "✓ done")
	switch {
	case outcome.Status == event.StatusFailed:
		mark = r.paint(red, "✗ failed")
	case outcome.Status == event.StatusCancelled:
		mark = r.paint(yellow, "⊘ cancelled")
	case outcome.StopReason != "" && outcome.StopReason != "end_turn":
		mark = r.paint(yellow, "! stopped: "+CleanLine(strings.ReplaceAll(outcome.StopReason, "_", " ")))
	}
	facts := usageFacts(outcome.Usage)
	if !started.IsZero() && !entry.Time.Before(started) {
		facts = append(facts, duration(entry.Time.Sub(started)))
	}
	rows := []string{mark}
	for _, fact := range facts {
		if last := len(rows) - 1; styled.String(rows[last]+" · "+fact) <= r.width {
			rows[last] += r.paint(faint, " · "+fact)
		} else {
			rows = append(rows, r.paint(faint, "  "+fact))
		}
	}
	if r.showPrompts && outcome.Err != nil {
		rows = append(rows, r.hanging("", " ", red, Clean(outcome.Err.Error()))...)
	}
	r.block(noteBlock, rows...)
}

func usageFacts(usage event.Usage) (facts []string) {
	if usage.InputTokens+usage.OutputTokens > 0 {
		facts = append(facts, fmt.Sprintf("%s in, %s out", tokens(usage.InputTokens), tokens(usage.OutputTokens)))
	} else if usage.TotalTokens > 0 {
		facts = append(facts, tokens(usage.TotalTokens)+" tokens")
	}
	if usage.CachedReadTokens > 0 {
		facts = append(facts, tokens(usage.CachedReadTokens)+" cached")
	}
	if usage.ContextSize > 0 && usage.ContextUsed*100 >= usage.ContextSize {
		facts = append(facts, fmt.Sprintf("context %d%%", usage.ContextUsed*100/usage.ContextSize))
	}
	if usage.Cost > 0 {
		amount := fmt.Sprintf("%.2f", usage.Cost)
		if usage.Cost < 0.1 {
			amount = fmt.Sprintf("%.4f", usage.Cost)
		}
		if usage.Currency == "USD" {
			facts = append(facts, "$"+amount)
		} else {
			facts = append(facts, amount+" "+CleanLine(cmp.Or(usage.Currency, "cost")))
		}
	}
	return facts
}

func tokens(n int64) string {
	switch {
	case n >= 999_950:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 1000:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprint(n)
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return max(d.Round(time.Millisecond), time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
