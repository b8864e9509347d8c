package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/profile"
	"github.com/parley-acp/parley/permission"
)

// longestOvertaking bounds the wait for a call whose permission request came first.
const longestOvertaking = time.Second

// authority is a turn's record of what was asked and answered.
type authority struct {
	asking map[string]*asking
	// denied has the title of the last denial of each kind that no grant followed.
	denied map[event.OperationKind]string
	// grants are the granted operations that have not ended.
	grants []*operation
}

// asking is an open request.
type asking struct {
	event.Request
	// op is nil for a question.
	op *operation
	// possible gives the verdict that the agent's options allow for the one wanted.
	possible func(event.Verdict) event.Verdict
	reply    func(event.Answer)
}

func (t *turn) denial() *fault.Error {
	if len(t.denied) == 0 {
		return nil
	}
	err := fault.New(fault.PermissionDenied, "permission was denied for %q", clip(slices.Min(slices.Collect(maps.Values(t.denied))), 200))
	if policy := t.Terms.Policy; bounded(policy) {
		return err.Fix("the turn ran under the ceiling %s, which only whoever set it can raise", policy.Ceiling)
	}
	return err.Fix("allow it with a wider policy, such as --approve-all, if it should have run")
}

func (t *turn) deny(op *operation) {
	if t.denied == nil {
		t.denied = map[event.OperationKind]string{}
	}
	op.denied, op.FailureReason, t.denied[op.Kind] = true, "permission denied", cmp.Or(op.Title, op.Target)
}

func (e *Engine) requestPermission(id string, params []byte) {
	l := e.link
	call, options := acp.ParsePermission(params)
	if correct := l.profile.Permission; correct != nil {
		tool := profile.Tool{ID: call.ID, Name: call.Name, Title: call.Title, Kind: call.Kind, RawInput: call.RawInput, Meta: call.Meta}
		correct(&tool)
		call.ID, call.Name, call.Title, call.Kind, call.RawInput = tool.ID, tool.Name, tool.Title, tool.Kind, tool.RawInput
	}
	if _, known := l.operations.get(call.ID); known || !l.profile.AsksEarly || !e.turn.live() || l.early[call.ID] != nil {
		e.openPermission(id, call, options)
		return
	}
	// Waiting for the call keeps the text before it in its place.
	t := e.turn
	ask := sync.OnceFunc(func() {
		delete(l.early, call.ID)
		if e.turn == t {
			e.openPermission(id, call, options)
		} else {
			e.respond(l, id, acp.PermissionResult(""), nil)
		}
	})
	if l.early == nil {
		l.early = map[string]func(){}
	}
	l.early[call.ID] = ask
	time.AfterFunc(longestOvertaking, func() {
		e.locked(func() {
			if e.link == l {
				ask()
			}
		})
	})
}

func (e *Engine) openPermission(id string, call acp.ToolCall, options acp.PermissionOptions) {
	l := e.link
	op, known := l.operations.get(call.ID)
	// A request about a call that a cancel cut short is left over from that turn.
	if !e.turn.live() || known && op.abandoned && op.Phase == event.PhaseCancelled && !op.denied {
		e.respond(l, id, acp.PermissionResult(""), nil)
		return
	}
	if !known || op.Phase.Final() {
		op = e.newOperation(call.ID, "")
		op.standalone = true
	}
	call.Status, op.Phase = "", event.PhaseAwaitingPermission
	e.merge(op, call, false)
	request := e.permissionFor(op, func(answer event.Answer) {
		e.respond(l, id, acp.PermissionResult(options.Pick(answer.Verdict, l.profile.PreferredOptions)), nil)
	})
	// "Always" to a change of mode would choose one in which the agent does not ask,
	// and under a ceiling it would cover more than the call that was judged.
	request.CanAlways = op.ToolKind != "switch_mode" && !bounded(e.turn.Terms.Policy) &&
		options.Pick(event.AllowAlways, nil) != options.Pick(event.AllowOnce, nil)
	request.possible = func(verdict event.Verdict) event.Verdict {
		if verdict == event.AllowAlways && !request.CanAlways {
			verdict = event.AllowOnce
		}
		if verdict.Allows() && options.Pick(verdict, nil) == "" {
			return event.Deny
		}
		return verdict
	}
	l.serving[id] = func() { e.resolveRequest(request, event.Answer{Verdict: event.Dismissed}, false) }
	e.ask(request)
}

func (e *Engine) permissionFor(op *operation, reply func(event.Answer)) *asking {
	kind := event.RequestOther
	switch op.Kind {
	case event.ReadFile, event.WriteFile:
		kind = event.RequestFilesystem
	case event.ExecuteCommand:
		kind = event.RequestTerminal
	case event.NetworkRequest:
		kind = event.RequestNetwork
	}
	return &asking{Request: event.Request{Kind: kind, Title: cmp.Or(op.Title, op.Target), Operation: op.Operation}, op: op, reply: reply}
}

func (e *Engine) elicit(id string, params []byte) {
	l, question := e.link, acp.Decode[acp.Elicitation](params)
	request := &asking{
		Request: event.Request{Kind: event.RequestQuestion, Title: question.Message, Schema: question.Schema, URL: question.URL},
		reply:   func(answer event.Answer) { e.respond(l, id, acp.ElicitationResult(answer), nil) },
	}
	if !e.turn.live() {
		request.reply(event.Answer{Verdict: event.Dismissed})
		return
	}
	l.serving[id] = func() { e.resolveRequest(request, event.Answer{Verdict: event.Dismissed}, false) }
	e.ask(request)
}

// ask opens a request in the live turn.
func (e *Engine) ask(request *asking) {
	t := e.current(e.turn.ID)
	request.ID, request.TurnID = codec.ID(8), t.ID
	if t.asking == nil {
		t.asking = map[string]*asking{}
	}
	t.asking[request.ID] = request
	action, handled := permission.Escalate, t.Terms.TakesQuestions
	if request.op != nil {
		action, handled = e.decide(request.Operation), t.Terms.TakesPermissions
	}
	switch {
	case action == permission.Escalate && handled && e.clients[t.Terms.Client] > 0:
		e.announce(request, event.Submitter)
	case action == permission.Escalate:
		e.fallBack(request)
	case action == permission.Approve:
		e.announce(request, "")
		e.resolveRequest(request, event.Answer{Verdict: event.AllowOnce}, false)
	default:
		e.announce(request, "")
		e.resolveRequest(request, event.Answer{Verdict: event.Deny}, false)
	}
}

func (e *Engine) announce(request *asking, audience event.Audience) {
	request.Audience, e.changed = audience, e.changed || audience != ""
	e.book.Commit(request.TurnID, event.PermissionRequested{Request: request.Request})
}

// fallBack deals with a request that no submitter is there to answer.
func (e *Engine) fallBack(request *asking) {
	fallback := e.turn.Terms.Policy.NonInteractive
	if fallback == permission.FallbackWait {
		e.announce(request, event.Anyone)
		return
	}
	if request.Audience == "" {
		request.Escalated = true
		e.announce(request, "")
	}
	if fallback == permission.FallbackFail {
		e.interrupt(fault.New(fault.NobodyToAsk, "the agent asked %q, and nobody is there to answer", clip(request.Title, 200)).
			Fix("run it in a terminal, widen the policy, or use --non-interactive-permissions wait"), false)
	}
	e.resolveRequest(request, event.Answer{Verdict: event.Deny}, false)
}

func (e *Engine) submitterLeft(client string) {
	if t := e.turn; t != nil && t.Terms.Client == client {
		for _, open := range slices.Clone(e.book.Requests) {
			if request := t.asking[open.ID]; request != nil && request.Audience == event.Submitter {
				e.fallBack(request)
			}
		}
	}
}

func (e *Engine) dismissRequests() {
	for _, open := range slices.Clone(e.book.Requests) {
		if request := e.turn.asking[open.ID]; request != nil {
			e.resolveRequest(request, event.Answer{Verdict: event.Dismissed}, false)
		}
	}
}

// resolveRequest closes a request, unless it is closed already.
func (e *Engine) resolveRequest(request *asking, answer event.Answer, byClient bool) {
	t := e.turn
	if t == nil || t.asking[request.ID] == nil {
		return
	}
	delete(t.asking, request.ID)
	if request.possible != nil {
		answer.Verdict = request.possible(answer.Verdict)
	}
	t.lastActivity, e.changed = time.Now(), e.changed || request.Audience != ""
	e.book.Commit(t.ID, event.PermissionResolved{RequestID: request.ID, Answer: answer, ByClient: byClient})
	switch op := request.op; {
	case op == nil:
	case answer.Verdict.Allows():
		op.granted, op.denied, op.FailureReason = true, false, ""
		delete(t.denied, op.Kind)
		t.grants = append(slices.DeleteFunc(t.grants, func(granted *operation) bool { return granted.Phase.Final() }), op)
		if e.link != nil && answer.Verdict == event.AllowAlways {
			e.link.always[op.Kind] = true
			e.link.remembered = append(e.link.remembered, event.Operation{Kind: op.Kind, ToolKind: op.ToolKind, ToolName: op.ToolName, Title: op.Title, Target: op.Target})
		}
		if op.Phase == event.PhaseAwaitingPermission {
			e.enterPhase(op, event.PhaseRunning, event.Operation{})
		}
	case answer.Verdict == event.Deny:
		t.deny(op)
	}
	request.reply(answer)
}

func (e *Engine) answer(r *Request) error {
	var request *asking
	if e.turn != nil {
		request = e.turn.asking[r.ID]
	}
	switch content := r.Answer.Content; {
	case request == nil:
		return fault.New(fault.NotFound, "request %q is not open", r.ID).Fix("it was answered already, or its turn has ended")
	case request.Audience == event.Submitter && r.Terms.Client != e.turn.Terms.Client:
		return fault.New(fault.Forbidden, "request %q is for the client that started the turn", r.ID).Fix("answer it there")
	case !r.Answer.Verdict.Allows() && r.Answer.Verdict != event.Deny && r.Answer.Verdict != event.Dismissed:
		return fault.New(fault.Invalid, "%q is not an answer", r.Answer.Verdict).Fix("use allow_once, allow_always, deny or cancelled")
	case content != nil && (content.Kind() != '{' || !content.IsValid()):
		return fault.New(fault.Invalid, "an answer's content must be a JSON object")
	}
	e.resolveRequest(request, r.Answer, true)
	return nil
}

// checkAsked stops a turn whose agent has written or executed without the
// permission that the policy would have withheld.
func (e *Engine) checkAsked(op *operation) {
	t, l := op.turn, e.link
	if t == nil || l == nil || op.granted || op.Kind != event.WriteFile && op.Kind != event.ExecuteCommand {
		return
	}
	// Some agents ask under one id and act under another.
	if at := slices.IndexFunc(t.grants, func(g *operation) bool { return g.standalone && g.Kind == op.Kind && !g.Phase.Final() }); at >= 0 {
		e.enterPhase(t.grants[at], event.PhaseCompleted, event.Operation{})
		return
	}
	action, mode := t.Terms.Policy.Decide(op.Operation), valueOf(e.book.Settings, event.KeyMode)
	if action == permission.Approve || op.denied || action == permission.Escalate && l.always[op.Kind] ||
		mode != "" && mode != l.profile.AskMode && !bounded(t.Terms.Policy) || l.profile.RunsUnasked != nil && l.profile.RunsUnasked(op.tool()) {
		return
	}
	unasked := fault.New(fault.RanUnasked, "the agent ran %q without asking", clip(cmp.Or(op.Title, op.Target), 200))
	reason := fault.Wrap(fault.PermissionDenied, unasked, "the policy was broken").
		Fix("check what it changed, and put the agent in a mode where it asks")
	e.interrupt(reason, false)
	t.reason = cmp.Or(t.reason, reason)
}

// suits reports whether a turn under this policy can run without a relaunch.
func (l *link) suits(policy permission.Policy) bool {
	return !l.remembersTooMuch(policy) && l.launch.Suits(policy)
}

// remembersTooMuch reports that the agent would do unasked what a policy denies,
// and that it can be made to forget by resuming in a new process.
func (l *link) remembersTooMuch(policy permission.Policy) bool {
	return (l.greeting.Resume || l.greeting.Load) && slices.ContainsFunc(l.remembered, func(op event.Operation) bool { return policy.Decide(op) == permission.Deny })
}

// stopForDeniedSubagent ends a turn whose sub-agent gave up on a denial, as the
// agent would have itself. Its parent would otherwise wait for it.
func (e *Engine) stopForDeniedSubagent() {
	if t := e.turn; t.live() && t.denial() != nil && slices.ContainsFunc(t.operations, func(op *operation) bool { return op.denied && op.Subagent != "" }) {
		e.interrupt(t.denial(), false)
	}
}

// checkRefused counts a call that the agent's own mode refused as a denial.
func (e *Engine) checkRefused(op *operation) {
	l := e.link
	if l == nil || l.profile.Refused == nil || !op.turn.live() || op.denied || op.granted || op.Kind != event.WriteFile && op.Kind != event.ExecuteCommand {
		return
	}
	if l.profile.Refused(e.meta.Mode, failureText(op.Operation)) {
		op.turn.deny(op)
		op.Denial = event.DenialByMode
	}
}
