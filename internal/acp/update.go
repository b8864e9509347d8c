package acp

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

// Blocks reads an update's content, which is one block or a list of them. The
// result is nil only if the update leaves it out.
func Blocks(update []byte) []event.Block {
	content := Decode[struct {
		Content jsontext.Value `json:"content"`
	}](update).Content
	switch content.Kind() {
	case '{':
		return []event.Block{Decode[event.Block](content)}
	case 'n':
		return []event.Block{}
	}
	return Decode[[]event.Block](content)
}

// ParsePlan reads plan, plan_update and plan_removed.
func ParsePlan(update []byte) []event.PlanEntry {
	u := Decode[struct {
		Entries []event.PlanEntry `json:"entries"`
		Plan    struct {
			Entries  []event.PlanEntry `json:"entries"`
			Markdown string            `json:"content"`
		} `json:"plan"`
	}](update)
	if u.Plan.Markdown != "" {
		return []event.PlanEntry{{Content: u.Plan.Markdown}}
	}
	return append(u.Entries, u.Plan.Entries...)
}

// ContextUsage is a usage_update. Its cost is the session's running total.
type ContextUsage struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
	Cost *struct {
		Amount   float64 `json:"amount"`
		Currency string  `json:"currency"`
	} `json:"cost"`
}

// ParseNotice describes an update that has no event of its own.
func ParseNotice(kind string, update []byte) event.Notice {
	u := Decode[struct {
		Severity    string `json:"severity"`
		Title       string `json:"title"`
		Description string `json:"description"`
		Status      string `json:"status"`
		Subagent    string `json:"sessionId"`
		State       struct {
			Name string `json:"state"`
		} `json:"state"`
	}](update)
	text := u.Title
	if text != "" && u.Description != "" {
		text += ": " + u.Description
	}
	text = cmp.Or(text, u.Description, u.Status, u.State.Name, event.PlainText(Blocks(update)))
	return event.Notice{Kind: kind, Severity: u.Severity, Text: text, Subagent: u.Subagent, Update: update}
}

// SubagentGaveUp reports whether a subagent_update tells of a cancelled turn.
func SubagentGaveUp(update []byte) bool {
	return Decode[struct {
		State Ending `json:"state"`
	}](update).State.StopReason == "cancelled"
}

// Ending is a version 1 prompt response or a version 2 state_update.
type Ending struct {
	State      string       `json:"state"`
	StopReason string       `json:"stopReason"`
	Error      *fault.RPC   `json:"error"`
	Usage      *event.Usage `json:"usage"`
	Meta       struct {
		Quota struct {
			Tokens struct {
				Input       int64 `json:"inputTokens,case:ignore"`
				Output      int64 `json:"outputTokens,case:ignore"`
				Total       int64 `json:"totalTokens,case:ignore"`
				CachedInput int64 `json:"cachedInputTokens,case:ignore"`
				Reasoning   int64 `json:"reasoningOutputTokens,case:ignore"`
			} `json:"token_count"`
		} `json:"quota"`
	} `json:"_meta"`
}

// Tokens returns the turn's token counts, from ACP's member or the vendors'.
func (e *Ending) Tokens() event.Usage {
	t := e.Meta.Quota.Tokens
	usage := event.Usage{InputTokens: t.Input, OutputTokens: t.Output, TotalTokens: t.Total, CachedReadTokens: t.CachedInput, ThoughtTokens: t.Reasoning}
	if e.Usage != nil {
		usage = *e.Usage
	}
	usage.TotalTokens = cmp.Or(usage.TotalTokens, usage.InputTokens+usage.OutputTokens)
	return usage
}
