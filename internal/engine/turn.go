package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/profile"
)

// turn is the dispatched turn.
type turn struct {
	*ledger.Turn
	prompt []event.Block
	// open says that the agent has the prompt and has not finished it.
	open, started bool
	// acknowledged and running follow a version 2 prompt.
	acknowledged, running bool
	retries               int

	// interrupted says that Parley asked the agent to stop; reason is nil for a
	// plain cancel. With thenRetire the connection goes too.
	interrupted, thenRetire bool
	reason                  *fault.Error
	// outcome is set once the agent is done; the turn settles when nothing else
	// is in flight.
	outcome *event.Outcome
	// lingering says that the response is in, and late text is awaited.
	lingering bool

	// spoke says that it has text of its own; strays is text that named an earlier message.
	spoke  bool
	strays []byte

	lastActivity time.Time
	timers       []*time.Timer
	usage        event.Usage
	agentCost    float64
	seen         profile.Ending

	operations []*operation
	unfinished int
	authority
	steering
}

// live reports whether the turn may still be granted anything.
func (t *turn) live() bool { return t != nil && t.open && !t.interrupted }

// prepare does for a turn all that can block before its dispatch.
func (e *Engine) prepare(next *ledger.Turn) {
	e.preparing = next.ID
	if e.link != nil && !e.link.suits(next.Terms.Policy) {
		e.disconnect(exitGrace)
	}
	err := e.connect(opening{terms: next.Terms})
	if err == nil {
		err = e.enterAskMode()
	}
	if check := e.checks[next.ID]; err == nil && check != nil {
		e.outside(func() { err = Safely(check) })
	}
	e.preparing = ""
	if e.book.Queued(next.ID) != next || e.stopping {
		return
	}
	delete(e.checks, next.ID)
	if err == nil && (e.link == nil || e.link.ending) {
		err = fault.New(fault.AgentExited, "the agent exited before it could be prompted")
	}
	if err != nil {
		e.failQueued(next, err)
	}
}

func (e *Engine) failQueued(queued *ledger.Turn, err error) {
	e.book.Commit(queued.ID, ledger.Failure(err))
	e.changed = true
	if e.Role == OneShot {
		e.stop()
	}
}

func (e *Engine) dispatch(next *ledger.Turn) {
	e.stayAwake()
	if e.link.fresh.at != next.At || len(e.book.Queue) > 1 {
		// Prompts are read back from the journal.
		if e.flush() != nil {
			return
		}
	}
	prompt, err := e.gather(next)
	if err != nil {
		e.failQueued(next, err)
		return
	}
	e.book.Commit(next.ID, ledger.Dispatched{})
	t := &turn{Turn: next, prompt: prompt, lastActivity: time.Now(), agentCost: max(0, e.book.AgentCost)}
	t.seen.Prompt = ledger.Preview(prompt)
	e.turn, e.changed = t, true
	e.link.beginTurn(t.ID, t.agentCost)
	if limit := t.Terms.Timeout.Duration(); limit > 0 {
		e.after(limit, func() {
			e.interrupt(fault.New(fault.Timeout, "the turn timed out after %v", limit).Fix("allow it more time, or ask for less"), true)
		})
	}
	if limit := t.Terms.IdleTimeout.Duration(); limit > 0 {
		e.watchIdle(limit, limit)
	}
	e.sendPrompt()
}

// after runs action with the lock held, unless the turn has settled by then.
func (e *Engine) after(delay time.Duration, action func()) {
	t := e.turn
	t.timers = append(t.timers, time.AfterFunc(delay, func() {
		e.locked(func() {
			if e.turn == t {
				action()
			}
		})
	}))
}

func (e *Engine) watchIdle(limit, delay time.Duration) {
	e.after(delay, func() {
		t := e.turn
		switch left := limit - time.Since(t.lastActivity); {
		case !t.open || t.unfinished > 0 || len(e.book.Requests) > 0 || len(e.link.serving) > 0:
			e.watchIdle(limit, limit)
		case left > 0:
			e.watchIdle(limit, left)
		default:
			e.interrupt(fault.New(fault.Timeout, "the agent was silent for %v", limit).Fix("raise the idle timeout if it needs longer to think"), true)
		}
	})
}

func (e *Engine) sendPrompt() {
	t, l := e.turn, e.link
	t.open, t.acknowledged, t.running = true, false, false
	e.request(acp.Prompt(l.sessionID, t.prompt, t.Terms.Trace), t, func(result []byte, err error) {
		switch {
		case e.turn != t || !t.open:
		case err == nil && l.dialect == acp.V2:
			t.acknowledged = true
			e.markStarted()
		default:
			ending := acp.Decode[acp.Ending](result)
			e.promptEnded(&ending, result, err)
		}
	})
	if t.Terms.Retries == 0 {
		t.prompt = nil
	}
}

// markStarted is called when the prompt has been written, or earlier if the
// agent's answer shows that it has.
func (e *Engine) markStarted() {
	if t := e.turn; t != nil && !t.started {
		t.started = true
		e.book.Commit(t.ID, event.Started{})
	}
}

// stateUpdate ends a version 2 turn. An idle that no work came before is left
// over from an earlier turn.
func (e *Engine) stateUpdate(update []byte) {
	t, ending := e.turn, acp.Decode[acp.Ending](update)
	switch {
	case t == nil || !t.open:
	case ending.State == "running" || ending.State == "requires_action":
		t.resumeWork()
	case ending.State == "idle" && t.holdIdle(update):
	case ending.State == "idle" && (t.running || t.acknowledged && (t.seen.Active || t.interrupted)):
		var err error
		if ending.StopReason == "error" {
			err = e.agentError(cmp.Or(ending.Error, &fault.RPC{Code: acp.CodeInternal, Message: "the turn failed"}))
		}
		e.promptEnded(&ending, update, err)
	}
}

func (e *Engine) promptEnded(ending *acp.Ending, raw []byte, err error) {
	t, l := e.turn, e.link
	t.open = false
	err = e.amend(ending, err)
	failure := fault.From(err)
	if failure == nil || failure.RPC != nil {
		e.markStarted()
	}
	if e.settleStrays(); e.retry(failure) {
		return
	}
	if tokens := ending.Tokens(); tokens != (event.Usage{}) {
		t.usage = tokens.Plus(t.usage)
		e.book.Commit(t.ID, event.UsageUpdated{Usage: t.usage})
	}
	outcome := event.Outcome{Status: event.StatusCompleted, StopReason: ending.StopReason, Err: failure}
	switch {
	case ending.StopReason == "cancelled", failure != nil && t.interrupted && (errors.Is(err, fault.Cancelled) || l.ending):
		outcome.Status, outcome.Err = event.StatusCancelled, nil
	case failure == nil && l.profile.Failure != nil && !t.interrupted:
		t.seen.StopReason, t.seen.Result = ending.StopReason, raw
		outcome.Err = l.profile.Failure(t.seen)
	}
	if outcome.Err != nil && errors.Is(outcome.Err, fault.Auth) {
		outcome.Err = e.authRequired(outcome.Err)
		e.auth.wanted, t.thenRetire = true, true // a new process reads new credentials
	}
	if outcome.Err == nil && !t.interrupted && e.Role != OneShot && (l.profile.LateText || e.book.Tuning.LateText) {
		t.lingering, t.lastActivity = true, time.Now()
		e.linger(outcome, t.lastActivity.Add(longestQuietWait))
		return
	}
	e.conclude(outcome)
}

// retry sends the prompt again later, if the submitter allowed that and the
// failed attempt did nothing.
func (e *Engine) retry(failure *fault.Error) bool {
	t := e.turn
	passing := failure != nil && failure.Code == fault.Agent && (failure.RPC.Code == acp.CodeInternal || failure.RPC.Code == acp.CodeParseError)
	if !passing || t.retries >= t.Terms.Retries || t.seen.Active || t.interrupted {
		return false
	}
	backoff := min(time.Second<<min(t.retries, 4), 10*time.Second)
	t.retries++
	e.book.Commit(t.ID, event.Notice{Kind: "retry", Severity: "warning", Text: failure.Message + "; trying again in " + backoff.String()})
	e.after(backoff, func() {
		switch {
		case t.outcome != nil:
		case e.link == nil || e.link.ending:
			e.conclude(event.Outcome{Err: failure})
		default:
			e.sendPrompt()
		}
	})
	return true
}

func (e *Engine) linger(outcome event.Outcome, deadline time.Time) {
	wait := min(quietPeriod-time.Since(e.turn.lastActivity), time.Until(deadline))
	if wait <= 0 {
		e.conclude(outcome)
		return
	}
	e.after(wait, func() { e.linger(outcome, deadline) })
}

// conclude records that the agent is done with the turn.
func (e *Engine) conclude(outcome event.Outcome) {
	t := e.turn
	t.outcome = &outcome
	e.dismissRequests()
	if t.thenRetire || e.Role == OneShot {
		e.retire(exitGrace, nil)
	}
}

// interrupt asks the agent to stop the active turn, which fails with reason or,
// if that is nil, is cancelled. It reports whether there was anything to stop.
func (e *Engine) interrupt(reason *fault.Error, thenRetire bool) bool {
	t := e.turn
	if t == nil || t.outcome != nil || t.lingering {
		return false
	}
	first := !t.interrupted
	t.interrupted, t.thenRetire = true, t.thenRetire || thenRetire
	if first {
		t.reason = reason
	}
	if !t.open {
		e.conclude(event.Outcome{Status: event.StatusCancelled}) // between retries
		return true
	}
	grace := e.Limits.Cancel.Duration()
	if thenRetire {
		grace = min(grace, hurriedCancel)
	}
	if first {
		e.notify(acp.Cancel(e.link.sessionID))
		e.dismissRequests()
	}
	if first || thenRetire {
		e.after(grace, func() {
			if t.open {
				e.logf("the agent did not answer a cancel within %v", grace)
				e.retire(0, nil)
			}
		})
	}
	return true
}

func (e *Engine) settle() {
	t := e.turn
	outcome := *t.outcome
	for _, timer := range t.timers {
		timer.Stop()
	}
	e.closeOperations(outcome)
	outcome.Usage, outcome.Err = t.usage, cmp.Or(t.reason, outcome.Err, t.denial())
	if outcome.Err != nil {
		outcome.Status = event.StatusFailed
	}
	if outcome.Err != nil && e.Role == OneShot && outcome.Err.Remedy == sessionIsKept {
		outcome.Err.Remedy = ""
	}
	e.book.Commit(t.ID, ledger.Settled{Outcome: outcome, AgentCost: t.agentCost})
	e.turn, e.changed = nil, true
	if e.link != nil {
		e.link.answered = outcome.Status == event.StatusCompleted
	}
	if e.Role == OneShot {
		e.stop()
	}
}
