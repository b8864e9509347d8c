package acpxjson

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/codec"
)

// suppressed stands in for what the agent read.
const suppressed = "[read output suppressed]"

// IsError reports whether a JSON-RPC message is an error response.
func IsError(message []byte) bool {
	if !bytes.Contains(message, []byte(`"error"`)) {
		return false
	}
	var response struct {
		Error jsontext.Value `json:"error"`
	}
	return codec.Unmarshal(message, &response) == nil && response.Error.Kind() == '{'
}

// RequestMethod gives the method of a JSON-RPC request, and "" for any other message.
func RequestMethod(message []byte) string {
	if bytes.Contains(message[:min(len(message), 48)], []byte(`"method":"session/update"`)) {
		return "" // nearly all are, and need no parsing
	}
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
	}
	if codec.Unmarshal(message, &request) != nil || request.ID == nil {
		return ""
	}
	return request.Method
}

// ReadFilter hides the content of read files in a stream of frames.
type ReadFilter struct {
	// reads has the ids of fs/read_text_file requests and of tool calls that read.
	requests, tools map[string]bool
}

// object keeps the members that the filter does not touch.
type object map[string]jsontext.Value

func parse(value jsontext.Value) (members object) {
	_ = codec.Unmarshal(value, &members) // anything but an object has no members
	return members
}

func encode(value any) jsontext.Value {
	text, _ := json.Marshal(value, codec.Options(), json.Deterministic(true)) // it was decoded from JSON
	return text
}

// Apply returns the frame's message, changed if it carries what was read.
func (f *ReadFilter) Apply(frame event.Frame) []byte {
	if f.requests == nil {
		f.requests, f.tools = map[string]bool{}, map[string]bool{}
	}
	message := parse(frame.Message)
	id, method := string(message["id"]), string(message["method"])
	switch {
	case method == `"fs/read_text_file"`:
		f.requests[id] = true
	case method == "" && !frame.FromAgent && f.requests[id]:
		if delete(f.requests, id); message["result"] != nil {
			message["result"] = encode(object{"content": encode(suppressed)})
			return encode(message)
		}
	case method == `"session/update"`:
		params := parse(message["params"])
		if update := parse(params["update"]); f.hide(update) {
			params["update"] = encode(update)
			message["params"] = encode(params)
			return encode(message)
		}
	}
	return frame.Message
}

// hide reports whether it changed an update.
func (f *ReadFilter) hide(update object) (changed bool) {
	tool := string(update["toolCallId"])
	if kind := update["kind"]; kind != nil && tool != "" {
		f.tools[tool] = string(kind) == `"read"`
	}
	if !f.tools[tool] {
		return false
	}
	for key, standIn := range map[string]string{
		"content":   `[{"type":"content","content":{"type":"text","text":"` + suppressed + `"}}]`,
		"rawOutput": `{"content":"` + suppressed + `"}`,
		"_meta":     `{}`, // where Claude and Codex repeat the content
	} {
		if value := update[key]; value != nil && string(value) != "[]" {
			update[key], changed = jsontext.Value(standIn), true
		}
	}
	return changed
}

// WithoutReads hides the content of a read file in one of Parley's own events.
func WithoutReads(ev event.Event) event.Event {
	hide := func(op event.Operation) event.Operation {
		if op.ToolKind == "read" && (len(op.Content) > 0 || op.Output != nil) {
			op.Content, op.Output = []event.ToolContent{{Block: &event.Block{Type: event.BlockText, Text: suppressed}}}, nil
		}
		return op
	}
	switch ev := ev.(type) {
	case event.OperationStarted:
		return event.OperationStarted{Operation: hide(ev.Operation)}
	case event.OperationUpdated:
		return event.OperationUpdated{Operation: hide(ev.Operation)}
	case event.OperationCompleted:
		return event.OperationCompleted{Operation: hide(ev.Operation)}
	case event.OperationFailed:
		return event.OperationFailed{Operation: hide(ev.Operation)}
	}
	return ev
}
