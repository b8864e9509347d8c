package parley_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

func TestRestatedMessage(t *testing.T) {
	t.Parallel()
	const image = `{"type":"image","mimeType":"image/png","data":"AA=="}`
	text := func(words string) string { return fmt.Sprintf(`{"type":"text","text":%q}`, words) }
	for name, c := range map[string]struct{ content, streamed, thread, output string }{
		"the same":   {`,"content":[` + text("one ") + `,` + image + `]`, "one |two |end", "one end|two ", "one \n[image]\ntwo end"},
		"longer":     {`,"content":[` + text("one ") + `,` + text("more ") + `]`, "one |two |more |end", "one more end|two ", "one \n[image]\ntwo more end"},
		"corrected":  {`,"content":[` + text("uno ") + `]`, "one |two |uno |end", "uno end|two ", "uno \n[image]\ntwo end"},
		"cleared":    {`,"content":null`, "one |two ||end", "end|two ", "[image]\ntwo end"},
		"new sound":  {`,"content":[` + text("one ") + `,{"type":"audio","mimeType":"audio/wav","data":"AQ=="}]`, "one |two |end", "one end|two ", "one \n[image]\ntwo \n[audio]\nend"},
		"emptied":    {`,"content":[]`, "one |two ||end", "end|two ", "[image]\ntwo end"},
		"no content": {``, "one |two |end", "one end|two ", "one \n[image]\ntwo end"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := script{
				"initialize": func(x *exchange) { x.reply(`{"protocolVersion":2,"info":{"name":"x"},"capabilities":{"session":{}}}`) },
				"session/prompt": func(x *exchange) {
					x.reply("{}")
					x.update("state_update", `"state":"running"`)
					x.update("agent_message_chunk", `"messageId":"a","content":`+text("one "))
					x.update("agent_message_chunk", `"messageId":"a","content":`+image)
					x.update("tool_call_update", `"toolCallId":"t","title":"Look","status":"completed"`)
					x.update("agent_message", `"messageId":"b","content":[`+text("two ")+`]`)
					x.update("agent_message", `"messageId":"a"`+c.content)
					x.update("agent_message_chunk", `"messageId":"a","content":`+text("end"))
					x.update("state_update", `"state":"idle","stopReason":"end_turn"`)
				},
			}.spec(t)
			spec.Protocol = 2
			s := ensure(t, inProcess(t), spec)
			turn := start(t, s, "go")
			var streamed, thread []string
			for ev, err := range turn.Events(t.Context()) {
				must(t, err)
				if piece, ok := ev.(event.Text); ok {
					streamed = append(streamed, piece.Text)
				}
			}
			want(t, strings.Join(streamed, "|"), c.streamed)
			view, err := s.State(t.Context())
			must(t, err)
			for _, entry := range view.Thread.List() {
				if entry.Kind == state.AssistantMessage {
					thread = append(thread, entry.Text)
				}
			}
			want(t, strings.Join(thread, "|"), c.thread)
			result, err := turn.Wait(t.Context())
			must(t, err)
			want(t, event.PlainText(result.Output), c.output)
			want(t, strings.HasSuffix(strings.ReplaceAll(c.output, "\n[audio]\n", ""), "[image]\n"+result.FinalAnswer), true)
		})
	}
}

func TestFinalAnswerWhenTextComesDuringACall(t *testing.T) {
	s := answering(t, func(x *exchange) {
		call := func(status string) {
			x.update("tool_call_update", fmt.Sprintf(`"toolCallId":%q,"title":"Run","status":%q`, x.prompt(), status))
		}
		call("pending")
		for step := range strings.FieldsSeq(x.prompt()) {
			if step == "end" {
				call("completed")
			} else {
				x.update("agent_message_chunk", fmt.Sprintf(`"messageId":%q,"content":{"type":"text","text":%q}`, x.prompt()+step[:1], step))
			}
		}
		x.done()
	})
	for steps, final := range map[string]string{
		"a1 end b1 c1": "b1c1", // the call overtook the text that announced it
		"a1 end a2":    "a1a2", // it ran in the background
		"a1 end":       "a1",
		"a1 b1":        "a1b1", // it was abandoned
	} {
		result, err := s.Run(t.Context(), parley.Text(steps), nil)
		must(t, err)
		want(t, result.FinalAnswer, final)
	}
}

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

// piece adds to the message "a".
func (x *exchange) piece(text string) {
	x.update("agent_message_chunk", fmt.Sprintf(`"messageId":"a","content":{"type":"text","text":%q}`, text))
}

func TestLateTextStaysOutOfATurnOfWholeMessages(t *testing.T) {
	s := answeringV2(t, func(x *exchange) {
		if x.prompt() == "b" {
			x.piece(" late")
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
		x.piece("Looking. ")
		x.update("tool_call_update", `"toolCallId":"t","title":"Look","status":"completed"`)
		x.piece("It is 5.")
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
		x.piece("hi")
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
