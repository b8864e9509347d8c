package parley_test

import (
	"fmt"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
)

// answeringV2 opens a version 2 session whose agent does work in every turn.
func answeringV2(t *testing.T, work func(*exchange)) *parley.Session {
	spec := script{
		"initialize": func(x *exchange) { x.reply(`{"protocolVersion":2,"info":{"name":"x"},"capabilities":{"session":{}}}`) },
		"session/prompt": func(x *exchange) {
			x.reply("{}")
			x.update("state_update", `"state":"running"`)
			work(x)
			x.update("state_update", `"state":"idle","stopReason":"end_turn"`)
		},
	}.spec(t)
	spec.Protocol = 2
	return ensure(t, inProcess(t), spec)
}

func (x *exchange) whole(id, text string) {
	x.update("agent_message", fmt.Sprintf(`"messageId":%q,"content":[{"type":"text","text":%q}]`, id, text))
}

func (x *exchange) piece(id, text string) {
	x.update("agent_message_chunk", fmt.Sprintf(`"messageId":%q,"content":{"type":"text","text":%q}`, id, text))
}

func TestLateTextStaysOutOfATurnOfWholeMessages(t *testing.T) {
	s := answeringV2(t, func(x *exchange) {
		if x.prompt() == "b" {
			x.piece("a", " late")
		}
		x.whole(x.prompt(), x.prompt())
	})
	want(t, say(t, s, "a")+say(t, s, "b"), "ab")
}

func TestWholeMessageIDThatRestartsEachTurn(t *testing.T) {
	s := answeringV2(t, func(x *exchange) { x.whole("msg_0", x.prompt()) })
	want(t, say(t, s, "a")+say(t, s, "b")+say(t, s, "c"), "abc")
}

func TestFinalAnswerOfACorrectedMessageThatSpansACall(t *testing.T) {
	s := answeringV2(t, func(x *exchange) {
		x.piece("a", "Looking. ")
		x.update("tool_call_update", `"toolCallId":"t","title":"Look","status":"completed"`)
		x.piece("a", "It is 5.")
		x.whole("a", "Looking. It is 4.")
	})
	result, err := s.Run(t.Context(), parley.Text("go"), nil)
	must(t, err)
	want(t, result.Text, "Looking. It is 4.")
	want(t, result.FinalAnswer, "It is 4.")
}

func TestThoughtThatSharesItsMessagesID(t *testing.T) {
	s := answeringV2(t, func(x *exchange) {
		x.update("agent_thought_chunk", `"messageId":"a","content":{"type":"text","text":"hmm"}`)
		x.piece("a", "hi")
		x.whole("a", "hi")
	})
	streamed := ""
	for ev, err := range start(t, s, "go").Events(t.Context()) {
		must(t, err)
		if piece, ok := ev.(event.Text); ok {
			streamed += piece.Text
		}
	}
	want(t, streamed, "hi")
}
