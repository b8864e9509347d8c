package acpxjson

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/codec"
)

// Message is one side's say in a [Record]. One field is set.
type Message struct {
	User  *said `json:"User,omitzero"`
	Agent *said `json:"Agent,omitzero"`
}

type said struct {
	ID          string                `json:"id,omitempty"`
	Content     []item                `json:"content"`
	ToolResults map[string]toolResult `json:"tool_results,omitzero"`
}

// item has one field set.
type item struct {
	Text     *string  `json:"Text,omitzero"`
	Thinking *thought `json:"Thinking,omitzero"`
	Mention  *mention `json:"Mention,omitzero"`
	Image    *media   `json:"Image,omitzero"`
	Audio    *media   `json:"Audio,omitzero"`
	ToolUse  *toolUse `json:"ToolUse,omitzero"`
}

type thought struct {
	Text      string  `json:"text"`
	Signature *string `json:"signature"`
}

type mention struct {
	URI     string `json:"uri"`
	Content string `json:"content"`
}

type media struct {
	Source   string `json:"source"`
	MIMEType string `json:"mime_type,omitempty"`
}

type toolUse struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	RawInput  string         `json:"raw_input"`
	Input     jsontext.Value `json:"input"`
	Complete  bool           `json:"is_input_complete"`
	Signature *string        `json:"thought_signature"`
}

type toolResult struct {
	ID      string         `json:"tool_use_id"`
	Name    string         `json:"tool_name"`
	Failed  bool           `json:"is_error"`
	Content item           `json:"content"`
	Output  jsontext.Value `json:"output,omitzero"`
}

func messageOf(entry *HistoryEntry) Message {
	say := &said{ToolResults: map[string]toolResult{}}
	for _, p := range entry.parts {
		switch text := strings.Join(p.chunks, ""); {
		case p.tool != nil:
			say.addTool(p.tool)
		case p.block != nil:
			say.Content = append(say.Content, itemOf(p.block))
		case text == "":
		case p.kind == event.TypeThinking:
			say.Content = append(say.Content, item{Thinking: &thought{Text: text}})
		default:
			say.Content = append(say.Content, item{Text: &text})
		}
	}
	if entry.Role == roleAgent {
		return Message{Agent: say}
	}
	return Message{User: &said{ID: entry.turnID, Content: say.Content}}
}

func itemOf(block *event.Block) item {
	switch resource := block.Resource; {
	case block.Type == event.BlockImage:
		return item{Image: &media{block.Data, block.MIMEType}}
	case block.Type == event.BlockAudio:
		return item{Audio: &media{block.Data, block.MIMEType}}
	case resource != nil && resource.Text != nil:
		return item{Text: resource.Text}
	case resource != nil:
		return item{Mention: &mention{resource.URI, resource.URI}}
	}
	return item{Mention: &mention{block.URI, cmp.Or(block.Name, block.URI)}}
}

func (s *said) addTool(op *event.Operation) {
	use := &toolUse{ID: cmp.Or(op.ToolCallID, op.ID), Name: cmp.Or(op.Title, op.ToolKind), Input: op.Input, Complete: op.Phase.Final()}
	if len(use.Input) == 0 {
		use.Input = jsontext.Value("{}")
	}
	use.RawInput = TextOf(use.Input)
	if s.Content = append(s.Content, item{ToolUse: use}); use.Complete {
		s.ToolResults[use.ID] = toolResult{use.ID, use.Name, op.Phase != event.PhaseCompleted, item{Text: new(TextOf(op.Output))}, op.Output}
	}
}

// TextOf is a JSON string's text, or any other value's JSON.
func TextOf(value jsontext.Value) (text string) {
	if codec.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
