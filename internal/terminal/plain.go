package terminal

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acpxjson"
)

// The limits on a tool's output, which are acpx's.
const (
	plainOutputLines = 28
	plainOutputChars = 2000
)

// plain writes acpx's text format: the answer as it comes, between tagged blocks.
type plain struct {
	*transcript
	out     *bufio.Writer
	cleaner chunkCleaner
	// thinking says that the open line is a thought.
	begun, midLine, thinking bool
}

func (p *plain) print(entry event.Entry) {
	if p.showPrompts && p.markTurn(entry) {
		return
	}
	switch ev := entry.Event.(type) {
	case event.Frame:
		if method := acpxjson.RequestMethod(ev.Message); method != "" && method != "session/prompt" {
			p.block("[client] " + CleanLine(method) + " (running)")
		}
	case event.Text:
		if ev.Replace {
			p.block("[revised]")
		} else if p.thinking {
			p.endLine()
		}
		p.write(p.cleaner.clean(ev.Text))
	case event.Thinking:
		if !p.thinking || ev.Replace {
			p.beginBlock()
			p.write("[thinking] ")
			p.thinking = true
		}
		p.write(strings.ReplaceAll(p.cleaner.clean(ev.Text), "\n", "\n           "))
	case event.Content:
		p.block("[content] " + CleanLine(cmp.Or(ev.Block.MIMEType, event.PlainText([]event.Block{ev.Block}))))
	case event.UserMessage:
		if p.showPrompts {
			p.user("[user] ", event.PlainText(ev.Content))
		}
	case event.Held:
		p.block("[held] " + heldLabel)
	case event.PlanUpdated:
		p.block("[plan]")
		for _, step := range ev.Entries {
			p.write("  - [" + CleanLine(step.Status) + "] " + CleanLine(step.Content) + "\n")
		}
	case event.OperationStarted:
		if !ev.Operation.Phase.Final() {
			p.tool(ev.Operation)
		}
	case event.OperationCompleted:
		p.tool(ev.Operation)
	case event.OperationFailed:
		p.tool(ev.Operation)
	case event.PermissionRequested:
		if ev.Request.Audience == event.Anyone {
			p.block("[permission] " + CleanLine(ev.Request.Title) + " (" + howToAnswer(ev.Request) + ")")
		}
	case event.PermissionResolved:
		if request := p.requests[ev.RequestID]; request.Audience != "" || !ev.Answer.Verdict.Allows() {
			p.block("[permission] " + CleanLine(request.Title) + " (" + verdictWord(ev.Answer.Verdict) + ")")
		}
	case event.Notice:
		if ev.Text != "" && ev.Subagent == "" {
			p.block("[notice] " + CleanLine(ev.Text))
		}
	case event.Completed:
		p.block("[done] " + CleanLine(cmp.Or(ev.StopReason, "end_turn")))
	case event.Cancelled:
		p.block("[done] cancelled")
	case event.Withdrawn:
		p.block("[done] cancelled")
	case event.Failed:
		if ev.StopReason != "" {
			p.block("[done] " + CleanLine(ev.StopReason))
		}
		p.endLine()
	}
}

// markTurn prints, for a watcher, an entry that starts or ends a turn, and reports
// whether it was one.
func (p *plain) markTurn(entry event.Entry) bool {
	mark := func(word string) {
		p.block(CleanLine("[" + entry.TurnID + "] " + word + " cursor=" + string(entry.Cursor)))
	}
	outcome, ends := event.Ending(entry.Event)
	if !ends && entry.Event.Type() != event.TypeStarted {
		return false
	}
	if !ends {
		mark("started")
	}
	p.user("[user] ", p.prompt(entry.TurnID))
	if detail := outcome.StopReason; ends {
		if outcome.Err != nil && outcome.Status == event.StatusFailed {
			detail = outcome.Err.Error()
		}
		mark(strings.TrimSuffix(string(outcome.Status)+": "+detail, ": "))
	}
	return true
}

// write leaves any error in the buffer, for the printer to report.
func (p *plain) write(text string) {
	if text != "" {
		_, _ = p.out.WriteString(text)
		p.begun, p.midLine = true, text[len(text)-1] != '\n'
	}
}

func (p *plain) endLine() {
	if p.midLine {
		p.write("\n")
	}
	p.thinking, p.cleaner = false, chunkCleaner{}
}

func (p *plain) beginBlock() {
	if p.endLine(); p.begun {
		p.write("\n")
	}
}

func (p *plain) block(heading string) {
	p.beginBlock()
	p.write(heading + "\n")
}

func (p *plain) user(tag, text string) {
	if text != "" {
		p.block(tag + strings.ReplaceAll(Clean(text), "\n", "\n"+strings.Repeat(" ", len(tag))))
	}
}

func (p *plain) tool(op event.Operation) {
	status := CleanLine(string(op.Phase))
	switch op.Phase {
	case event.PhaseProposed, event.PhaseAwaitingPermission:
		status = "pending"
	case event.PhaseCancelled:
		status = "failed"
	}
	p.block("[tool] " + titleOf(op) + " (" + status + ")")
	field := func(name, value string) {
		if value != "" {
			p.write("  " + name + ": " + CleanLine(clip(value, plainOutputChars)) + "\n")
		}
	}
	if op.Phase.Final() {
		field("kind", op.ToolKind)
	}
	field("input", cmp.Or(op.Target, rawText(op.Input)))
	files := make([]string, len(op.Locations))
	for i, location := range op.Locations {
		if files[i] = location.Path; location.Line > 0 {
			files[i] += fmt.Sprintf(":%d", location.Line)
		}
	}
	field("files", strings.Join(files, ", "))
	if op.Phase.Final() {
		p.toolOutput(op)
	}
}

func (p *plain) toolOutput(op event.Operation) {
	var lines []string
	for _, diff := range diffsOf(op) {
		added, removed := countChanges(hunks(diff))
		lines = append(lines, fmt.Sprintf("diff %s (+%d -%d)", CleanLine(diff.Path), added, removed))
	}
	lines = append(lines, outputLines(clip(cmp.Or(p.output(op), op.FailureReason), plainOutputChars))...)
	if extra := len(lines) - plainOutputLines; extra > 0 {
		lines = append(lines[:plainOutputLines], "... ("+Plural(extra, "more line")+")")
	}
	if len(lines) > 0 {
		p.write("  output:\n    " + strings.Join(lines, "\n    ") + "\n")
	}
}

// clip cuts text to a number of characters.
func clip(text string, limit int) string {
	for at := range text {
		if limit--; limit < 0 {
			return text[:at] + "..."
		}
	}
	return text
}
