//go:build unix

package terminal_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

const (
	asked     = `Allow\?  \[y\] yes  \[a\] always  \[n\] no$`
	chatReady = `Ctrl\+D leaves\.\n\n❯$`
)

func (d *desk) wrote(name string) bool {
	_, err := os.Stat(filepath.Join(d.dir, name))
	return err == nil
}

func (d *desk) open(gate string) {
	if err := os.WriteFile(filepath.Join(d.dir, gate), nil, 0o600); err != nil {
		d.Fatal(err)
	}
}

func TestTurnLeavesOnlyFinishedLines(t *testing.T) {
	c := newDesk(t).start("sim", "exec", "--approve-all", "/demo")
	c.exits(0)
	want := `The greeting test fails, so I will read the function first.

✓ Read greet.go
✓ Edit greet.go  +1 -1
  @@ -1,3 +1,3 @@
   func Greet(name string) string {
  -    return "Hello " + name
  +    return "Hello, " + name + "!"
   }
✓ go test ./...
  │ ok      example.com/greet    0.002s

Plan
  ✓ Read the code
  ✓ Make the change
  ✓ Run the tests

` + "`Greet`" + ` left out the punctuation. I fixed it, and the tests pass. This was simulated: no file was
touched.

✓ done · 2 in, 27 out · $0.0010 · `
	if got := c.text(); !strings.HasPrefix(got, want) || !c.coloured {
		t.Errorf("coloured: %v, screen:\n%s", c.coloured, got)
	}
}

func TestTypingDuringATurnLeavesNoTrace(t *testing.T) {
	d := newDesk(t)
	c := d.start("sim", "/say begun\n/gate go\n/say  ended")
	c.sees(`begun[^$]*[⠀-⣿]`)
	c.press("typed\r\r")
	d.open("go")
	c.exits(0)
	c.sees(`^begun ended$`)
	c.lacks(`typed|^begun$`)
}

func TestNarrowWindowWithoutColour(t *testing.T) {
	d := newDesk(t)
	d.columns, d.env = 24, []string{"NO_COLOR=1"}
	wide := strings.Repeat("日本語のテキスト", 6)
	c := d.start("sim", "exec", "--approve-all", "/demo\n/say "+wide)
	c.exits(0)
	if c.coloured || c.folded || !strings.Contains(strings.ReplaceAll(c.text(), "\n", ""), wide) {
		t.Errorf("coloured: %v, overflowed: %v, screen:\n%s", c.coloured, c.folded, c.text())
	}
}

func TestAgentCannotControlTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\x07\x1b[2J\u009b2J\u202eb"
	c := newDesk(t).start("sim", "exec", "/say "+hostile+"\n/think "+hostile+"\n/notice "+hostile+"\n/write "+hostile+" "+hostile)
	c.sees(asked)
	c.press("y")
	c.exits(0)
	c.sees(`^a␛\]0;title␇␛\[2J<U\+009B>2J<U\+202E>b$`)
	c.lacks("\u202e")
}

func TestAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		keys   string
		status int
	}{
		"yes":                       {"Y", 0},
		"always":                    {"a", 0},
		"no":                        {"n", 5},
		"escape":                    {"\x1b", 5},
		"interrupt":                 {"\x03", 130},
		"enter, arrows and a paste": {"\r\x1b[A\x1b[200~yes\x1b[201~n", 5},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			c := d.start("sim", "/write notes.txt hello")
			c.sees(`^  \+hello\n(?s:.*)` + asked)
			c.press(test.keys)
			c.exits(test.status)
			if c.lacks(asked); d.wrote("notes.txt") != (test.status == 0) {
				t.Errorf("written: %v\n%s", d.wrote("notes.txt"), c.text())
			}
		})
	}
}

func TestKeysTypedEarlierDoNotAnswer(t *testing.T) {
	d := newDesk(t)
	c := d.start("sim", "exec", "/say ready\n/gate go\n/write one x\n/write two x")
	c.sees("ready")
	c.press("y\ryyy")
	d.open("go")
	c.sees(`Write one(?s:.*)` + asked)
	c.press("nyyy")
	c.sees(`Write two(?s:.*)` + asked)
	c.press("n")
	c.exits(5)
	if d.wrote("one") || d.wrote("two") {
		t.Errorf("a stray key granted a write:\n%s", c.text())
	}
}

func TestQuestionEndsWithItsTurn(t *testing.T) {
	d := newDesk(t)
	c := d.start("sim", "/run echo hello")
	c.sees(`^  \$ echo hello\n  ` + asked)
	if _, err := d.session().Cancel(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.exits(6)
	c.lacks(asked)
}

func TestTerminationRestoresTheTerminal(t *testing.T) {
	c := newDesk(t).start("sim", "/run echo hello")
	c.sees(asked)
	if err := c.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	c.exits(143)
}

func TestQuestionsStayOutOfAPipe(t *testing.T) {
	c := newDesk(t).launch(true, "sim", "exec", "/elicit")
	c.sees(`What is your name\?\n  Name:$`)
	c.press("\r")
	c.sees("an answer is required")
	c.press("Adx\x7fa\r")
	c.exits(0)
	if got, want := c.piped.String(), "accept {\"name\":\"Ada\"}\n\n[done] end_turn\n"; !strings.HasSuffix(got, want) || strings.Contains(got, "\x1b") {
		t.Errorf("stdout is %q, want it to end in %q", got, want)
	}
}

func TestDumbTerminalGetsNoSequences(t *testing.T) {
	d := newDesk(t)
	d.env = []string{"TERM=dumb"}
	c := d.start("sim", "exec", "/write notes.txt hello")
	c.sees(asked)
	c.press("y")
	c.exits(0)
	if c.sees(`^\[tool\] Write notes.txt \(completed\)$`); c.coloured {
		t.Error("it was sent colours")
	}
}

func TestInterruptIsAcknowledged(t *testing.T) {
	c := newDesk(t).start("sim", "exec", "/say begun\n/hang")
	c.sees("^begun")
	if err := c.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	c.sees(`Cancelling; Ctrl\+C again`)
}

func TestPlaceInTheQueue(t *testing.T) {
	d := newDesk(t)
	session := d.session()
	d.submit(session, "/gate one")
	d.submit(session, "/gate two")
	c := d.start("sim", "/say at last")
	c.sees("Queued behind 2 turns")
	d.open("one")
	c.sees(`Queued behind 1 turn\b`)
	d.open("two")
	c.exits(0)
	c.sees("^at last$")
	c.lacks("Queued")
}

func TestChat(t *testing.T) {
	d := newDesk(t)
	c := d.start("sim")
	c.sees(chatReady)
	c.press("say 日本x\x7f語\x01/\r")
	c.sees(`^❯ /say 日本語\n\n日本語\n\n✓ done`)
	c.press("\x1b[A")
	c.sees(`✓ done.*\n\n❯ /say 日本語$`)
	c.press("\x15\x1b[200~/say one\r/say two\x1b[201~\r")
	c.sees(`^onetwo$`)
	c.press("/model sim-l\t\r")
	c.sees("model set: sim-large")
	c.press("/mode nonsense\r")
	c.sees(`^✗ .*nonsense`)
	c.press("/error\r")
	c.sees(`✗ failed.*\n.*Simulated error`)
	c.press("/write notes.txt hi\r")
	c.sees(asked)
	c.press("y")
	c.sees(`✓ Write notes.txt  \+1 -0\n\n✓ done`)
	c.press("/say begun\n/wait\r")
	c.sees("^begun$")
	c.press("\x03")
	c.sees("⊘ cancelled")
	c.press("/exit\r")
	c.exits(0)
	if info, err := d.session().Info(t.Context()); err != nil || info.Metadata.Model != "sim-large" || info.Turns != 5 {
		t.Errorf("model %q after %d turns, %v", info.Metadata.Model, info.Turns, err)
	}
}

func TestChatInterruptCancelsATurnThatIsAsking(t *testing.T) {
	d := newDesk(t)
	c := d.start("sim")
	c.sees(chatReady)
	c.press("/write notes.txt hi\r")
	c.sees(asked)
	c.press("\x03")
	c.sees(`⊘ cancelled.*\n\n❯$`)
	c.press("\x04")
	c.exits(0)
}

func TestChatSharesTheSession(t *testing.T) {
	d := newDesk(t)
	session := d.session()
	running := d.submit(session, "/say begun\n/gate go\n/write notes.txt hi")
	if err := running.Started(t.Context()); err != nil {
		t.Fatal(err)
	}
	c := d.start("sim")
	c.sees(`^❯ /say begun\n(?s:.*)^begun$`)
	second := d.submit(session, "/run echo no")
	c.sees("○ queued: /run echo no")

	c.press("\x03") // not its own turn
	c.sees(`Press Ctrl\+C again`)
	d.open("go")
	c.sees(asked)
	c.press("\x1b")
	c.sees("Left open")
	c.press("/approvals\r")
	c.sees(asked)
	c.press("y")
	if _, err := running.Wait(t.Context()); err != nil || !d.wrote("notes.txt") {
		t.Fatalf("%v\n%s", err, c.text())
	}

	c.sees(`\$ echo no\n  ` + asked)
	info, err := session.Info(t.Context())
	if err == nil {
		err = session.Answer(t.Context(), info.Requests[0].ID, event.Answer{Verdict: event.Deny})
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := second.Wait(t.Context()); !errors.Is(err, fault.PermissionDenied) {
		t.Errorf("the second turn ended with %v", err)
	}
	c.sees(`✗ failed(?s:.*)\n❯$`)
	if err := session.End(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	c.exits(0)
	c.sees("The session is closed")
	c.lacks(asked)
}
