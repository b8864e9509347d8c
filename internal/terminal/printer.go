// Package terminal shows a conversation to a person: as plain text on a pipe,
// and on a terminal with live status, questions and a chat. Nothing that an
// agent or another client wrote reaches the output without passing [Clean].
package terminal

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

// Options configure a [Printer].
type Options struct {
	// Out takes the conversation. Questions go to Err unless Out is a terminal.
	Out, Err io.Writer
	// In is where keys come from. It may be nil.
	In *os.File
	// SuppressReads hides the contents of files that the agent read.
	SuppressReads bool
	// ShowPrompts also prints each turn's prompt and error, and in plain text its
	// id and cursors, for a reader who did not submit it.
	ShowPrompts bool
}

// frameInterval is the spinner's pace, and how long a wait goes unmentioned.
const frameInterval = 100 * time.Millisecond

// Printer prints entries and asks questions. It is safe for concurrent use.
type Printer struct {
	options Options
	// life ends with Close.
	life context.Context
	end  context.CancelFunc
	// floor is held by the one question that is showing.
	floor chan struct{}

	mu     sync.Mutex
	record *transcript
	// Exactly one of plain and rich is set. screen is nil if neither Out nor Err
	// is a terminal.
	plain     *plain
	rich      *rich
	screen    *screen
	animation *time.Timer
	input     input
	// showTyping undoes HideTyping.
	showTyping func()
}

// NewPrinter returns a printer in the form that suits options.Out.
func NewPrinter(options Options) *Printer {
	p := &Printer{options: options, floor: make(chan struct{}, 1), record: newTranscript(options), showTyping: func() {}}
	p.life, p.end = context.WithCancel(context.Background())
	if p.screen = openScreen(options.Out); p.screen != nil && !p.screen.dumb {
		p.rich = newRich(p.screen, p.record)
		return p
	}
	p.plain = &plain{transcript: p.record, out: bufio.NewWriterSize(options.Out, 64<<10)}
	p.screen = openScreen(options.Err)
	return p
}

// Interactive reports whether there is a person to ask: whether In and Err are
// terminals.
func (p *Printer) Interactive() bool {
	stderr, ok := p.options.Err.(*os.File)
	return ok && p.options.In != nil && term.IsTerminal(int(p.options.In.Fd())) && term.IsTerminal(int(stderr.Fd()))
}

// Print shows an entry. Output is buffered while entry.More is set. The error is
// the writer's, such as a closed pipe.
func (p *Printer) Print(entry event.Entry) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rich != nil {
		p.rich.print(entry)
	} else {
		p.plain.print(entry)
	}
	p.record.note(entry)
	switch {
	case !entry.More:
		return p.refresh()
	case p.rich != nil:
		return writeError(p.screen.out)
	}
	return writeError(p.plain.out)
}

func writeError(w *bufio.Writer) error {
	_, err := w.Write(nil)
	return err
}

// Waiting shows a spinner with a label until the next entry, if that is not
// about to come.
func (p *Printer) Waiting(label string) {
	if p.rich != nil {
		p.update(func() { p.rich.wait(CleanLine(label)) })
	}
}

// Stopping says that the turn has been told to stop, for an agent that is slow to.
func (p *Printer) Stopping() {
	if p.rich != nil {
		p.update(func() { p.rich.stopping = true })
	}
}

// Follow keeps a turn's place in the queue current, in the background, until the
// turn leaves the queue or ctx ends.
func (p *Printer) Follow(ctx context.Context, session *parley.Session, turnID string) {
	if p.rich == nil {
		return
	}
	go func() {
		for pause := frameInterval; ; pause = 3 * frameInterval {
			select {
			case <-ctx.Done():
				return
			case <-p.life.Done():
				return
			case <-time.After(pause):
			}
			info, err := session.Info(ctx)
			label := queueLabel(info, turnID)
			if err != nil || label == "" {
				return
			}
			p.update(func() {
				if p.record.queued(turnID) >= 0 {
					p.rich.wait(label)
				}
			})
		}
	}()
}

// queueLabel is empty if the turn is not in the queue.
func queueLabel(info state.Info, turnID string) string {
	at := slices.IndexFunc(info.Queue, func(turn state.QueuedTurn) bool { return turn.ID == turnID })
	if at < 0 {
		return ""
	}
	if info.Queue[at].Status == state.TurnHeld {
		return heldLabel
	}
	ahead := len(slices.DeleteFunc(info.Queue[:at], func(turn state.QueuedTurn) bool { return turn.Status == state.TurnHeld }))
	if info.ActiveTurn != "" {
		ahead++
	}
	if info.Status == state.Waiting {
		return aheadLabel(ahead) + " (the running turn awaits an answer)"
	}
	return aheadLabel(ahead)
}

const heldLabel = "Held after a crash: use `queue send-now` or `queue remove`"

func aheadLabel(ahead int) string {
	if ahead == 0 {
		return "Starting"
	}
	return fmt.Sprintf("Queued behind %s", Plural(ahead, "turn"))
}

// Close prints what is pending, takes down the live rows and gives the terminal
// back as it was. It may be called more than once.
func (p *Printer) Close() error {
	p.end()
	p.floor <- struct{}{}
	defer func() { <-p.floor }()
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.showTyping()
	if p.rich != nil {
		p.rich.settle()
	} else {
		p.plain.endLine()
	}
	return p.refresh()
}

// update makes a change and shows it. A write error stays in the buffer, for
// Print or Close to report.
func (p *Printer) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	_ = p.refresh()
}

func (p *Printer) refresh() error {
	if p.plain != nil {
		if err := p.plain.out.Flush(); err != nil || p.screen == nil {
			return err
		}
	}
	if p.life.Err() != nil {
		return p.screen.draw(nil, nil)
	}
	var rows []string
	if p.rich != nil {
		var moving bool
		if rows, moving = p.rich.live(p.input.answers != nil); moving && p.animation == nil {
			p.animation = time.AfterFunc(frameInterval, func() { p.update(func() { p.animation = nil }) })
		}
	}
	prompt, at := p.input.rows(p.screen)
	return p.screen.draw(append(rows, prompt...), at)
}

// say adds finished lines of our own to the screen. p.mu is held.
func (p *Printer) say(lines ...string) {
	if p.rich != nil {
		p.rich.block(noteBlock, lines...)
		return
	}
	if p.plain.midLine {
		// Out may end up on the same terminal, but is not ours to add to.
		lines = append([]string{""}, lines...)
	}
	_ = p.plain.out.Flush()
	for _, line := range lines {
		p.screen.commit(line)
	}
}
