package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

// chat is an interactive client of one session. The printer's lock guards it.
type chat struct {
	printer *Printer
	session *parley.Session
	// ctx ends when the chat does, and work waits for all that uses it.
	ctx   context.Context
	leave context.CancelFunc
	work  sync.WaitGroup

	editor editor
	// submitted closes when the latest line has been dealt with. Each waits for
	// the one before, so that they keep their order.
	submitted chan struct{}
	metadata  event.Metadata
	// own are the open turns that were typed here, oldest first.
	own []*parley.Turn
	// offered withdraws the question for a request that any client may answer.
	offered map[string]context.CancelFunc
	// leaving says that the last key was an idle Ctrl+C.
	leaving bool
}

// Chat reads prompts from the terminal and shows the conversation, whoever adds
// to it, until the person leaves, the session is closed or ctx ends. Turns that
// are still open then go on.
func Chat(ctx context.Context, session *parley.Session, options Options) (err error) {
	options.ShowPrompts = true
	p := NewPrinter(options)
	defer func() { err = cmp.Or(err, p.Close()) }()
	if p.rich == nil || !p.Interactive() {
		return fault.New(fault.Invalid, "a chat needs a terminal that can move its cursor").Fix("give a prompt as an argument or on standard input")
	}
	info, err := session.Info(ctx)
	if err != nil {
		return err
	}
	c := &chat{printer: p, session: session, editor: editor{label: "❯ "}, metadata: info.Metadata, offered: map[string]context.CancelFunc{}}
	c.ctx, c.leave = context.WithCancel(ctx)
	defer c.leave()
	keys, release, err := p.keyboard(c.ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(keys, c.leave)
	// Only now is the prompt shown, since taking the keyboard discards what was typed.
	p.update(func() {
		p.input.chat = c
		p.say(p.screen.hanging(faint, "·", faint, greeting(info))...)
	})
	if err = c.follow(info); c.ctx.Err() != nil {
		err = nil
	}
	c.leave()
	release()
	c.work.Wait()
	p.update(func() {
		p.rich.settle()
		for _, turn := range c.own {
			p.say(p.screen.hanging(faint, "·", faint, "Your turn goes on: follow it with `wait "+turn.ID()+"`.")...)
		}
	})
	return err
}

func greeting(info state.Info) string {
	facts := []string{info.Agent, info.Name, info.Metadata.Model, info.Metadata.Mode}
	if info.Turns > 0 {
		facts = append(facts, Plural(info.Turns, "earlier turn"))
	}
	return CleanLine(strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), " · ")) +
		"\n/help lists the commands, and Ctrl+D leaves."
}

// follow shows the running turn from its start, and then all that happens.
func (c *chat) follow(info state.Info) error {
	c.printer.update(func() {
		for _, turn := range info.Queue {
			c.printer.record.queue = append(c.printer.record.queue, queuedPrompt{turn.ID, turn.Preview})
		}
	})
	after := info.Cursor
	if info.ActiveTurn != "" {
		turn, err := c.session.Turn(c.ctx, info.ActiveTurn)
		if err != nil {
			return err
		}
		for entry, err := range turn.Watch(c.ctx, &parley.WatchOptions{NoFollow: true}) {
			if err = c.show(entry, err); err != nil {
				return err
			}
			if entry.Event.Type() != event.TypeQueued { // which may lie before other turns
				after = entry.Cursor
			}
		}
		c.printer.update(func() {})
	}
	for entry, err := range c.session.Watch(c.ctx, &parley.WatchOptions{After: after}) {
		if err = c.show(entry, err); err != nil {
			return err
		}
	}
	return nil
}

func (c *chat) show(entry event.Entry, err error) error {
	if err != nil {
		return err
	}
	c.printer.mu.Lock()
	switch ev := entry.Event.(type) {
	case event.MetadataUpdated:
		c.metadata = ev.Metadata
	case event.PermissionRequested:
		c.offer(ev.Request)
	case event.PermissionResolved:
		if withdraw := c.offered[ev.RequestID]; withdraw != nil {
			withdraw()
		}
	}
	c.printer.mu.Unlock()
	return c.printer.Print(entry)
}

// offer asks about a request that any client may answer. Escape leaves it open.
func (c *chat) offer(request event.Request) {
	if request.Audience != event.Anyone || c.offered[request.ID] != nil {
		return
	}
	ctx, withdraw := context.WithCancel(c.ctx)
	c.offered[request.ID] = withdraw
	c.work.Go(func() {
		defer withdraw()
		answer, err := c.printer.ask(ctx, request)
		c.printer.update(func() { delete(c.offered, request.ID) })
		switch {
		case err == nil:
			c.report(c.session.Answer(c.ctx, request.ID, answer))
		case ctx.Err() == nil:
			c.tell("Left open: /approvals asks again.")
		}
	})
}

// askOwn handles the requests of the turns typed here.
func (c *chat) askOwn(ctx context.Context, request event.Request) (event.Answer, error) {
	answer, err := c.printer.Ask(ctx, request)
	if !errors.Is(err, errInterrupted) {
		return answer, err
	}
	turn, err := c.session.Turn(ctx, request.TurnID)
	if err == nil {
		_, err = turn.Cancel(ctx)
	}
	return event.Answer{Verdict: event.Dismissed}, err
}

func (c *chat) rows(s *screen) ([]string, *caret) {
	rows, at := c.editor.rows(s)
	hint := strings.Join(c.completions(), "  ")
	if c.leaving {
		hint = "Press Ctrl+C again to leave."
	}
	if hint != "" {
		rows = append(rows, s.paint(faint, "  "+CleanLine(hint)))
		at.fromEnd++
	}
	return append([]string{""}, rows...), at
}

func (c *chat) press(s stroke) {
	again, e := c.leaving, &c.editor
	c.leaving = false
	switch empty := e.text() == ""; {
	case s.key == keyEOF && empty, s.key == keyInterrupt && again:
		c.enqueue(c.leave)
	case s.key == keyInterrupt && !empty:
		e.take()
	case s.key == keyInterrupt && len(c.own) > 0:
		turn := c.own[0]
		c.work.Go(func() {
			_, err := turn.Cancel(c.ctx)
			c.report(err)
		})
	case s.key == keyInterrupt:
		c.leaving = true
	case s.key == keyTab:
		c.complete()
	case s.key == keyEnter && strings.HasSuffix(e.before, `\`):
		e.before = strings.TrimSuffix(e.before, `\`) + "\n"
	case s.key == keyEnter:
		if line := strings.TrimSpace(e.take()); line != "" {
			c.enqueue(func() { c.report(c.run(line)) })
		}
	default:
		e.press(s)
	}
}

func (c *chat) enqueue(job func()) {
	previous, done := c.submitted, make(chan struct{})
	c.submitted = done
	c.work.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		if c.ctx.Err() == nil {
			job()
		}
	})
}

func (c *chat) send(text string) error {
	turn, err := c.session.Start(context.WithoutCancel(c.ctx), parley.Text(text), &parley.TurnOptions{OnPermission: c.askOwn, OnQuestion: c.askOwn})
	if err != nil {
		return err
	}
	c.printer.update(func() { c.own = append(c.own, turn) })
	c.work.Go(func() {
		// The watch prints the turn. Reading it here too replaces an owner that dies.
		for _, err := range turn.Watch(c.ctx, nil) {
			if c.report(err); err != nil {
				return
			}
		}
		c.printer.update(func() { c.own = slices.DeleteFunc(c.own, func(other *parley.Turn) bool { return other == turn }) })
	})
	return nil
}

func (c *chat) tell(format string, args ...any) {
	p := c.printer
	p.update(func() { p.say(p.screen.hanging(faint, "·", "", Clean(fmt.Sprintf(format, args...)))...) })
}

func (c *chat) report(err error) {
	if p := c.printer; err != nil && c.ctx.Err() == nil {
		p.update(func() { p.say(p.screen.hanging(red, "✗", red, Clean(err.Error()))...) })
	}
}
