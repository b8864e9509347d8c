package terminal_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/terminal"
)

func printed(t testing.TB, options terminal.Options, events ...event.Event) string {
	var out strings.Builder
	options.Out = &out
	printer := terminal.NewPrinter(options)
	for _, ev := range events {
		if err := printer.Print(event.Entry{TurnID: "t", Event: ev, More: true}); err != nil {
			t.Fatal(err)
		}
	}
	if err := printer.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext\n👩‍💻 עברית": "plain\ttext\n👩‍💻 עברית",
		"one\r\ntwo":             "one\ntwo",
		"rm -rf x\recho":         "rm -rf x␍echo",
		"\x1b[0;rm\x00\x7f":      "␛[0;rm␀␡",
		"\u009b\x9b\u2066":       "<U+009B>\uFFFD<U+2066>",
	} {
		if got := terminal.Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
	if got := terminal.CleanLine("a\r\n\tb\u2028c\n"); got != "a b c" {
		t.Errorf("CleanLine gave %q", got)
	}
}

func FuzzNothingControlsTheReader(f *testing.F) {
	f.Add("\x1b", "[2J")
	f.Add("\xc2", "\x9b2J")
	f.Add("\xe2\x80", "\xae")
	f.Add("a\r", "b\x1b[\x1b[m2J\u202e")
	f.Fuzz(func(t *testing.T, a, b string) {
		both := a + b
		op := event.Operation{
			Title: both, Target: both, ToolKind: both, Phase: event.PhaseCompleted, Locations: []event.Location{{Path: both}},
			Content: []event.ToolContent{{Block: &event.Block{Type: event.BlockText, Text: both}}, {Diff: &event.Diff{Path: both}}},
		}
		var diff strings.Builder
		_ = terminal.Diff(&diff, event.Diff{Path: both, OldText: a, NewText: both})
		out := diff.String() + printed(t, terminal.Options{ShowPrompts: true},
			event.Queued{Prompt: []event.Block{{Type: event.BlockText, Text: both}}}, event.Started{},
			event.Text{Text: a}, event.Text{Text: b}, event.Thinking{Text: a}, event.Thinking{Text: b},
			event.PlanUpdated{Entries: []event.PlanEntry{{Content: both, Status: both}}}, event.Notice{Text: both},
			event.PermissionRequested{Request: event.Request{ID: both, Title: both, Audience: event.Anyone}},
			event.OperationCompleted{Operation: op},
			event.Failed{Outcome: event.Outcome{StopReason: both, Err: fault.New(fault.Code(both), "%s", both)}})
		if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool {
			return unicode.IsControl(r) && r != '\n' && r != '\t' || r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
		}) {
			t.Errorf("printed %q", out)
		}
	})
}

func TestPlainFormat(t *testing.T) {
	read := event.Operation{
		Title: "Read a", Kind: event.ReadFile, ToolKind: "read", Phase: event.PhaseCompleted, Target: "/a", Locations: []event.Location{{Path: "/a", Line: 3}},
		Content: []event.ToolContent{{Block: &event.Block{Type: event.BlockText, Text: "private"}}},
	}
	run := event.Operation{Title: "make", ToolKind: "execute", Phase: event.PhaseProposed}
	ran := run
	ran.Phase, ran.Content = event.PhaseFailed, []event.ToolContent{{TerminalID: "1"}}
	got := printed(t, terminal.Options{SuppressReads: true},
		event.Queued{Prompt: []event.Block{{Type: event.BlockText, Text: "not shown"}}}, event.Started{},
		event.Thinking{Text: "one "}, event.Thinking{Text: "thought"},
		event.PlanUpdated{Entries: []event.PlanEntry{{Content: "Build", Status: "pending"}}},
		event.OperationStarted{Operation: read}, event.OperationCompleted{Operation: read},
		event.OperationStarted{Operation: run},
		event.TerminalUpdated{ID: "1", Output: "10%\r\x1b[31m100%\x1b[0m\r\n" + strings.Repeat("x\n", 29)},
		event.OperationFailed{Operation: ran},
		event.Text{Text: "a split\r"}, event.Text{Text: "\nline end"},
		event.Failed{Outcome: event.Outcome{StopReason: "end_turn", Err: fault.New(fault.Agent, "not shown")}})
	want := `[thinking] one thought

[plan]
  - [pending] Build

[tool] Read a (completed)
  kind: read
  input: /a
  files: /a:3
  output:
    [read output suppressed]

[tool] make (pending)

[tool] make (failed)
  kind: execute
  output:
    100%
` + strings.Repeat("    x\n", 27) + `    ... (2 more lines)
a split
line end

[done] end_turn
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestFlushesOnlyWhenNoMoreIsAtHand(t *testing.T) {
	var out strings.Builder
	printer := terminal.NewPrinter(terminal.Options{Out: &out})
	printer.Waiting("starting")
	for _, step := range []struct {
		more bool
		want string
	}{{true, ""}, {false, "xx"}} {
		if err := printer.Print(event.Entry{Event: event.Text{Text: "x"}, More: step.more}); err != nil || out.String() != step.want {
			t.Errorf("with More %v the output is %q, %v", step.more, &out, err)
		}
	}
}

func TestClosedPipeStopsAReplay(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	printer := terminal.NewPrinter(terminal.Options{Out: writer})
	if err := printer.Print(event.Entry{Event: event.Text{Text: strings.Repeat("x", 1<<20)}, More: true}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestAskWithoutATerminal(t *testing.T) {
	printer := terminal.NewPrinter(terminal.Options{Out: io.Discard, Err: io.Discard})
	if answer, err := printer.Ask(t.Context(), event.Request{}); answer.Verdict.Allows() || !errors.Is(err, fault.NobodyToAsk) {
		t.Errorf("got %v, %v", answer, err)
	}
}

func TestDiff(t *testing.T) {
	for want, diff := range map[string]event.Diff{
		"--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+new\n": {Path: "a", Change: event.ChangeAdd, NewText: "new\n"},
		"--- a\n+++ b\n@@ -1 +1 @@\n-x\n+y\n":         {Path: "b", OldPath: "a", Patch: "diff --git a/a b/b\n--- a/a\n+++ b/b\n@@ -1 +1 @@\n-x\n+y\n"},
	} {
		var out strings.Builder
		if err := terminal.Diff(&out, diff); err != nil || out.String() != want {
			t.Errorf("got %q, %v; want %q", &out, err, want)
		}
	}
}

func BenchmarkPrintToAPipe(b *testing.B) {
	printer := terminal.NewPrinter(terminal.Options{Out: io.Discard})
	entry := event.Entry{Event: event.Text{Text: "sixteen letters "}, More: true}
	for b.Loop() {
		_ = printer.Print(entry)
	}
}

func TestFillInChecksEachField(t *testing.T) {
	request := &event.Request{Schema: []byte(`{"properties":{
		"size":{"type":"string","enum":["2","1"]},"tags":{"type":"array","items":{"enum":["a,b","c"]}},"count":{"type":"integer","maximum":9}}}`)}
	answer, err := terminal.FillIn(request, map[string]string{"size": "1", "tags": `["a,b"]`})
	if want := `{"size":"1","tags":["a,b"]}`; err != nil || string(answer.Content) != want {
		t.Errorf("got %s, %v, want %s", answer.Content, err, want)
	}
	for name, want := range map[string]string{"size": "use one of 2, 1", "count": "the most is 9", "colour": "no field"} {
		if _, err := terminal.FillIn(request, map[string]string{name: "10"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s=10 gave %v, want %q", name, err, want)
		}
	}
}

func TestRevisedTextIsMarked(t *testing.T) {
	got := printed(t, terminal.Options{}, event.Text{Text: "draft", MessageID: "m"}, event.Text{Text: "final", MessageID: "m", Replace: true})
	if want := "draft\n\n[revised]\nfinal\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
