package engine

import (
	"bytes"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acp"
)

// rememberedIDs bounds the messages and tool calls that a late update can name.
const rememberedIDs = 2048

// history is what a link remembers in order to give each update to its turn.
type history struct {
	// lastTurn is the latest turn on this link, and answered whether it completed.
	lastTurn string
	answered bool
	// firstCost is the agent's running cost before the link's first turn.
	firstCost float64

	// messages go by their quoted ids.
	messages         recent[*message]
	latestMessage    *message
	unnamed          message
	reusesMessageIDs bool
	operations       recent[*operation]
	// remembered are the calls that the agent was told to allow always.
	remembered []event.Operation
	// early holds, by tool call, the permission requests that overtook theirs.
	early map[string]func()
	// partial holds the start of a character that a terminal's chunk cut off.
	partial map[string]string
}

// recent is a map that forgets old entries between turns.
type recent[V any] struct{ young, old map[string]V }

func (r *recent[V]) get(key string) (V, bool) {
	value, ok := r.young[key]
	if !ok {
		value, ok = r.old[key]
	}
	return value, ok
}

func (r *recent[V]) put(key string, value V) {
	if r.young == nil {
		r.young = map[string]V{}
	}
	r.young[key] = value
}

func (r *recent[V]) age() {
	if len(r.young) > rememberedIDs {
		r.young, r.old = nil, r.young
	}
}

func (l *link) beginTurn(id string, agentCost float64) {
	if l.replaying {
		l.history = history{}
	}
	if l.lastTurn == "" {
		l.firstCost = agentCost
	}
	l.lastTurn, l.replaying = id, false
	l.launch.TakeReport() // what is left is an earlier turn's
	if l.messages.age(); l.reusesMessageIDs {
		l.messages, l.latestMessage = recent[*message]{}, nil
	}
	l.operations.age()
}

// contentTurn is the turn that new content belongs to. Before a link's first
// prompt there is none.
func (e *Engine) contentTurn() string { return e.link.lastTurn }

// current returns the active turn if it has that id, noting that the agent is
// at work on it.
func (e *Engine) current(turnID string) *turn {
	t := e.turn
	if t == nil || t.ID != turnID {
		return nil
	}
	e.markStarted()
	t.seen.Active = true
	return t
}

func (e *Engine) update(frame *acp.Frame, now time.Time) {
	l, millis := e.link, now.UnixMilli()
	kind := bytes.Trim(frame.Kind, `"`)
	subagent := ""
	if l.sessionID != "" && frame.SessionID != nil && string(frame.SessionID) != l.quotedSessionID {
		if subagent = acp.Unquote(frame.SessionID); subagent == l.sessionID {
			subagent = ""
		}
	}
	switch string(kind) {
	case "available_commands_update", "current_mode_update", "config_option_update", "session_info_update", "state_update", "usage_update":
		e.book.Frame(millis, e.updateTurn(), true, frame.Raw)
		if subagent == "" {
			e.sessionUpdate(string(kind), frame.Update)
		}
		return
	}
	if l.replaying {
		if l.replayed = now; !l.keepReplay {
			return
		}
	}
	switch thought := string(kind) == "agent_thought_chunk"; {
	case subagent == "" && frame.HasText() && (thought || string(kind) == "agent_message_chunk"):
		e.chunk(frame, millis, thought)
	case bytes.HasPrefix(kind, []byte("tool_call")):
		e.toolUpdate(frame, millis, string(kind), subagent)
	default:
		e.book.Frame(millis, e.contentTurn(), true, frame.Raw)
		e.otherUpdate(frame, string(kind), subagent)
	}
}

// latest bounds what a turn keeps for its profile. A failure comes last.
func latest[T any](seen []T) []T { return seen[max(0, len(seen)-64):] }

func (e *Engine) notice(turnID string, notice event.Notice) {
	if t := e.turn; t != nil && t.ID == turnID {
		e.markStarted()
		t.seen.Notices = append(latest(t.seen.Notices), notice.Text)
	}
	e.book.Commit(turnID, notice)
}

func (e *Engine) otherUpdate(frame *acp.Frame, kind, subagent string) {
	turnID := e.contentTurn()
	switch {
	case kind == "terminal_update" || kind == "terminal_output_chunk":
		e.book.Commit(turnID, e.link.wholeCharacters(acp.ParseTerminal(frame.Update)))
	case subagent != "":
		notice := acp.ParseNotice(kind, frame.Update)
		notice.Subagent = subagent
		e.book.Commit(turnID, notice)
	case kind == "agent_message_chunk" || kind == "agent_message" || kind == "agent_thought_chunk" || kind == "agent_thought":
		e.content(frame, kind)
	case kind == "user_message_chunk" || kind == "user_message":
		// In a live turn this is an echo of what the journal has already.
		if e.link.replaying {
			e.book.Commit("", event.UserMessage{Content: acp.Blocks(frame.Update), MessageID: acp.Unquote(frame.MessageID.Of(frame.Raw))})
		}
	case kind == "plan" || kind == "plan_update" || kind == "plan_removed":
		e.current(turnID)
		e.book.Commit(turnID, event.PlanUpdated{Entries: acp.ParsePlan(frame.Update)})
	case kind != "replay_complete":
		e.notice(turnID, acp.ParseNotice(kind, frame.Update))
		if kind == "subagent_update" && acp.SubagentGaveUp(frame.Update) {
			e.stopForDeniedSubagent()
		}
	}
}

func (l *link) wholeCharacters(update event.TerminalUpdated) event.TerminalUpdated {
	if !update.Replace {
		update.Output = l.partial[update.ID] + update.Output
	}
	delete(l.partial, update.ID)
	for cut := len(update.Output) - 1; cut >= max(0, len(update.Output)-utf8.UTFMax); cut-- {
		if tail := update.Output[cut:]; utf8.RuneStart(tail[0]) && !utf8.FullRuneInString(tail) {
			if l.partial == nil {
				l.partial = map[string]string{}
			}
			update.Output, l.partial[update.ID] = update.Output[:cut], tail
			break
		}
	}
	return update
}

// sessionUpdate takes the updates that describe the session rather than add to it.
func (e *Engine) sessionUpdate(kind string, update []byte) {
	t := e.turn
	switch kind {
	case "state_update":
		e.stateUpdate(update)
	case "usage_update":
		e.contextUsage(acp.Decode[acp.ContextUsage](update))
	default:
		if t != nil && kind == "session_info_update" && e.link.profile.Failure != nil {
			t.seen.InfoMeta = append(latest(t.seen.InfoMeta), acp.Decode[struct {
				Meta jsontext.Value `json:"_meta"`
			}](update).Meta)
		}
		catalog, before := acp.Decode[acp.Catalog](update), e.meta
		e.describe(&catalog)
		if t != nil {
			e.followAgent(before)
			e.relaunchForMode()
		}
		e.publishMetadata()
	}
}

func (e *Engine) contextUsage(update acp.ContextUsage) {
	t := e.turn
	if t == nil {
		return
	}
	t.usage = t.usage.Plus(event.Usage{ContextUsed: update.Used, ContextSize: update.Size})
	if cost := update.Cost; cost != nil && !e.link.launch.Reports() {
		if cost.Amount < t.agentCost {
			t.agentCost = 0 // a new process has started its count again
		}
		t.usage = t.usage.Plus(event.Usage{Cost: cost.Amount - t.agentCost, Currency: cost.Currency})
		t.agentCost = cost.Amount
	}
	e.book.Commit(t.ID, event.UsageUpdated{Usage: t.usage})
}
