package terminal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acpxjson"
)

// keptOutput is how much of the end of a command's output is kept for display.
const keptOutput = 8 << 10

// transcript is what both forms of output must remember of earlier entries.
type transcript struct {
	suppressReads, showPrompts bool

	// queue holds each prompt until its turn starts, so that it is printed next to
	// its answer.
	queue     []queuedPrompt
	terminals map[string]string
	requests  map[string]event.Request
}

type queuedPrompt struct{ turnID, text string }

func newTranscript(options Options) *transcript {
	return &transcript{
		suppressReads: options.SuppressReads, showPrompts: options.ShowPrompts,
		terminals: map[string]string{}, requests: map[string]event.Request{},
	}
}

// note is called after the entry has been printed.
func (t *transcript) note(entry event.Entry) {
	switch ev := entry.Event.(type) {
	case event.Queued:
		t.dequeue(entry.TurnID)
		t.queue = append(t.queue, queuedPrompt{entry.TurnID, event.PlainText(ev.Prompt)})
	case event.Coalesced:
		if into := t.queued(ev.IntoTurnID); into >= 0 {
			t.queue[into].text += "\n" + t.prompt(entry.TurnID)
		}
		t.dequeue(entry.TurnID)
	case event.Started, event.Withdrawn:
		t.dequeue(entry.TurnID)
	case event.Completed, event.Cancelled, event.Failed:
		t.dequeue(entry.TurnID)
		clear(t.terminals)
	case event.TerminalUpdated:
		output := ev.Output
		if !ev.Replace {
			output = t.terminals[ev.ID] + output
		}
		if len(output) > keptOutput {
			output = "…" + strings.ToValidUTF8(output[len(output)-keptOutput:], "")
		}
		t.terminals[ev.ID] = output
	case event.PermissionRequested:
		t.requests[ev.Request.ID] = ev.Request
	case event.PermissionResolved:
		delete(t.requests, ev.RequestID)
	}
}

func (t *transcript) queued(turnID string) int {
	return slices.IndexFunc(t.queue, func(q queuedPrompt) bool { return q.turnID == turnID })
}

func (t *transcript) dequeue(turnID string) {
	if at := t.queued(turnID); at >= 0 {
		t.queue = slices.Delete(t.queue, at, at+1)
	}
}

// prompt returns a queued turn's prompt if prompts are shown.
func (t *transcript) prompt(turnID string) string {
	if at := t.queued(turnID); at >= 0 && t.showPrompts {
		return t.queue[at].text
	}
	return ""
}

// output returns what an operation printed or returned, apart from its diffs.
func (t *transcript) output(op event.Operation) string {
	if t.suppressReads && op.Kind == event.ReadFile && op.ToolKind != "search" {
		return "[read output suppressed]"
	}
	var parts []string
	for _, item := range op.Content {
		text := t.terminals[item.TerminalID]
		if item.Block != nil {
			text = event.PlainText([]event.Block{*item.Block})
		}
		if text != "" && !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	if parts == nil && len(diffsOf(op)) == 0 {
		return rawText(op.Output)
	}
	return strings.Join(parts, "\n")
}

// rawText shows a JSON value, unless it is an empty object.
func rawText(value jsontext.Value) string {
	if string(value) == "{}" {
		return ""
	}
	return acpxjson.TextOf(value)
}

func diffsOf(op event.Operation) (diffs []event.Diff) {
	for _, item := range op.Content {
		if item.Diff != nil {
			diffs = append(diffs, *item.Diff)
		}
	}
	return diffs
}

func titleOf(op event.Operation) string {
	return CleanLine(cmp.Or(op.Title, op.Target, op.ToolName, op.ToolKind, "tool call"))
}

func verdictWord(verdict event.Verdict) string {
	switch verdict {
	case event.AllowOnce:
		return "allowed"
	case event.AllowAlways:
		return "always allowed"
	case event.Deny:
		return "denied"
	}
	return CleanLine(string(verdict))
}

// howToAnswer names the commands that answer a request held for any client.
func howToAnswer(request event.Request) string {
	if request.Kind == event.RequestQuestion {
		return "waiting for `answer " + CleanLine(request.ID) + "`"
	}
	return fmt.Sprintf("waiting for `approve %s` or `deny %[1]s`", CleanLine(request.ID))
}

// Plural counts a regular noun.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
