package acpxjson

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/permission"
)

// Escalations marks, as acpx does, the refusal of a request that a rule escalated
// with nobody to ask. The mark is for scripts: the agent does not get it.
type Escalations struct {
	Policy permission.Policy
	// asked has the params of the open permission requests by JSON-RPC id, and
	// refused the marks that are due by tool call.
	asked   map[string]object
	refused map[string]escalation
}

type escalation struct {
	Type       string         `json:"type"`
	SessionID  jsontext.Value `json:"sessionId,omitzero"`
	ToolCallID string         `json:"toolCallId"`
	Name       string         `json:"toolName,omitempty"`
	Title      string         `json:"toolTitle"`
	Input      jsontext.Value `json:"toolInput,omitzero"`
	Kind       string         `json:"toolKind,omitempty"`
	Action     string         `json:"action"`
	Rule       string         `json:"matchedRule,omitempty"`
	Message    string         `json:"message"`
	Timestamp  string         `json:"timestamp"`
}

// Note takes each of a turn's entries that is not a frame.
func (e *Escalations) Note(entry event.Entry) {
	asked, ok := entry.Event.(event.PermissionRequested)
	if !ok || !asked.Request.Escalated || e.refused == nil {
		return
	}
	op, rules := asked.Request.Operation, e.Policy
	if rules.Mode = permission.ModeApproveAll; rules.Decide(op) != permission.Escalate {
		return // the mode alone left it open
	}
	mark := escalation{
		Type: "permission_escalation", ToolCallID: op.ToolCallID, Name: toolName(&op), Title: cmp.Or(op.Title, "tool"), Input: op.Input, Kind: op.ToolKind,
		Action: "escalate", Message: "a rule escalates this request, and nobody could be asked", Timestamp: Timestamp(entry.Time),
	}
	if at := slices.IndexFunc(rules.Escalate, func(rule string) bool {
		return permission.Policy{Mode: rules.Mode, Escalate: []string{rule}}.Decide(op) == permission.Escalate
	}); at >= 0 {
		mark.Rule = rules.Escalate[at]
	}
	e.refused[string(encode(op.ToolCallID))] = mark
}

// toolName is the name in a call's input, or else its title's first word.
func toolName(op *event.Operation) string {
	input := parse(op.Input)
	for _, key := range []string{"name", "tool", "toolName"} {
		if name := strings.TrimSpace(TextOf(input[key])); input[key].Kind() == '"' && name != "" {
			return name
		}
	}
	for word := range strings.FieldsSeq(op.Title) {
		name, _, _ := strings.Cut(word, ":")
		return name
	}
	return op.ToolName
}

// Apply returns the frame, changed if it is such a refusal.
func (e *Escalations) Apply(frame event.Frame) event.Frame {
	if frame.FromAgent && !bytes.Contains(frame.Message, []byte("request_permission")) || !frame.FromAgent && len(e.asked) == 0 {
		return frame
	}
	if e.asked == nil {
		e.asked, e.refused = map[string]object{}, map[string]escalation{}
	}
	message := parse(frame.Message)
	id, method := string(message["id"]), string(message["method"])
	if method == `"session/request_permission"` {
		e.asked[id] = parse(message["params"])
	} else if params := e.asked[id]; params != nil && method == "" && !frame.FromAgent {
		tool := string(parse(params["toolCall"])["toolCallId"])
		if mark, due := e.refused[tool]; due && message["result"] != nil {
			result := parse(message["result"])
			mark.SessionID = params["sessionId"]
			result["_meta"] = encode(object{"acpx": encode(object{"permissionEscalation": encode(mark)})})
			message["result"] = encode(result)
			frame.Message = encode(message)
		}
		delete(e.asked, id)
		delete(e.refused, tool)
	}
	return frame
}
