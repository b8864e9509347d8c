package terminal

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parley-acp/parley/event"
)

// operation keeps a tool call among the live rows until it ends.
func (r *rich) operation(op event.Operation, kind event.Type) {
	at := slices.IndexFunc(r.running, func(other event.Operation) bool { return other.ID == op.ID })
	switch {
	case kind == event.TypeOperationCompleted || kind == event.TypeOperationFailed:
		if at >= 0 {
			r.running = slices.Delete(r.running, at, at+1)
		}
		r.block(toolBlock, r.toolRows(op)...)
		delete(r.previewed, op.ID)
	case op.Phase.Final():
	case at >= 0:
		if op.Content == nil {
			op.Content = r.running[at].Content
		}
		r.running[at] = op
	default:
		r.block(toolBlock)
		r.running = append(r.running, op)
	}
}

func (r *rich) toolRows(op event.Operation) []string {
	mark, note := r.paint(green, "✓ "), ""
	switch op.Phase {
	case event.PhaseFailed:
		mark = r.paint(red, "✗ ")
	case event.PhaseCancelled:
		mark, note = r.paint(yellow, "⊘ "), r.paint(yellow, "  "+CleanLine(cmp.Or(op.FailureReason, "cancelled")))
	}
	var details []string
	if diffs := diffsOf(op); op.Phase == event.PhaseCompleted && len(diffs) > 0 {
		var added, removed int
		for _, diff := range diffs {
			lines := hunks(diff)
			plus, minus := countChanges(lines)
			added, removed = added+plus, removed+minus
			if len(diffs) > 1 || !strings.Contains(op.Title, filepath.Base(diff.Path)) {
				details = append(details, "  "+r.paint(bold, CleanLine(nearby(diff.Path))))
			}
			details = append(details, r.diffRows(lines, shownDiffLines)...)
		}
		note = "  " + r.paint(green, fmt.Sprint("+", added)) + " " + r.paint(red, fmt.Sprint("-", removed))
		if r.previewed[op.ID] {
			details = nil
		}
	} else if op.Phase == event.PhaseFailed || op.Phase == event.PhaseCompleted && op.Kind != event.ReadFile {
		details = r.tailRows(cmp.Or(r.output(op), op.FailureReason), shownOutputLines)
	}
	note = styled.TruncateString(note, r.width*2/3, "…")
	title := styled.TruncateString(titleOf(op), r.width-2-styled.String(note), "…")
	rows := append([]string{mark + title + note}, details...)
	for i, row := range rows {
		rows[i] = r.fit(row)
	}
	return rows
}

// nearby shortens a path that is plainly inside the current directory.
func nearby(path string) string {
	dir, _ := os.Getwd() // with none, nothing is inside it
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) && path == filepath.Clean(path) {
		return short
	}
	return path
}

func (s *screen) diffRows(lines []string, limit int) (rows []string) {
	for _, line := range lines[:min(len(lines), limit)] {
		rows = append(rows, "  "+s.paint(diffStyle(line), expandTabs(line)))
	}
	if len(lines) > limit {
		rows = append(rows, s.paint(faint, "  … "+Plural(len(lines)-limit, "more line")))
	}
	return rows
}

// tailRows shows the end of some output, which is where a command says how it went.
func (s *screen) tailRows(output string, limit int) (rows []string) {
	lines := outputLines(output[max(len(output)-keptOutput, 0):])
	if len(lines) > limit {
		lines = append([]string{"…"}, lines[len(lines)-limit:]...)
	}
	for _, line := range lines {
		rows = append(rows, s.paint(faint, "  │ "+line))
	}
	return rows
}

func spinner() string {
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return string(frames[time.Now().UnixNano()/int64(frameInterval)%int64(len(frames))])
}

// live returns the rows that may still change, and whether time alone changes
// them. They give way to a question.
func (r *rich) live(asking bool) (rows []string, moving bool) {
	if r.prose.pending != "" {
		if r.gap {
			rows = append(rows, "")
		}
		rows = append(rows, r.prose.preview())
	}
	if asking {
		return rows, false
	}
	if r.gap && len(rows) == 0 && len(r.running) > 0 {
		rows = append(rows, "")
	}
	for _, op := range r.running[:min(len(r.running), shownLiveItems)] {
		rows = append(rows, r.paint(cyan, spinner())+" "+titleOf(op))
		if op.Kind == event.ExecuteCommand {
			rows = append(rows, r.tailRows(r.output(op), 2)...)
		}
	}
	if extra := len(r.running) - shownLiveItems; extra > 0 {
		rows = append(rows, r.paint(faint, fmt.Sprintf("  and %d more", extra)))
	}
	if footer := r.footer(); len(footer) > 0 {
		if r.last != noBlock {
			rows = append(rows, "")
		}
		rows = append(rows, footer...)
	}
	return rows, r.label != "" || !r.started.IsZero() || len(r.running) > 0 || r.showPrompts && len(r.queue) > 0
}

// footer has the plan, the spinner and the queue.
func (r *rich) footer() (rows []string) {
	if len(r.plan) > 0 {
		from := max(min(slices.IndexFunc(r.plan, unfinished)-1, len(r.plan)-shownLiveItems), 0)
		rows = r.planRows(r.plan[from:min(from+shownLiveItems, len(r.plan))])
	}
	label, since := r.label, r.since
	if !r.started.IsZero() {
		label, since = "Working", r.started
	}
	if r.stopping && label != "" {
		label = "Cancelling; Ctrl+C again leaves at once"
	}
	if elapsed := time.Since(since); label != "" && elapsed >= frameInterval {
		if elapsed >= time.Second {
			label += " · " + duration(elapsed.Truncate(time.Second))
		}
		rows = append(rows, r.paint(cyan, spinner())+" "+r.paint(faint, label))
	}
	for _, request := range r.requests {
		if request.Audience == event.Anyone {
			rows = append(rows, r.paint(yellow, "? ")+CleanLine(request.Title), r.paint(faint, "  "+howToAnswer(request)))
		}
	}
	if r.showPrompts {
		for _, queued := range r.queue[:min(len(r.queue), shownLiveItems)] {
			rows = append(rows, r.paint(faint, "○ queued: "+CleanLine(clip(queued.text, r.width))))
		}
		if extra := len(r.queue) - shownLiveItems; extra > 0 {
			rows = append(rows, r.paint(faint, fmt.Sprintf("  and %d more", extra)))
		}
	}
	return rows
}
