package parley_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/state"
)

// pendingSet is a session with a Set that the agent has received and not answered.
type pendingSet struct {
	*parley.Session
	rt      *parley.Runtime
	request *exchange
	result  chan error
}

func startSet(ctx context.Context, t *testing.T) *pendingSet {
	asked := make(chan *exchange, 1)
	p := &pendingSet{rt: inProcess(t), result: make(chan error, 1)}
	p.Session = ensure(t, p.rt, script{
		"session/new": func(x *exchange) {
			x.reply(`{"sessionId":"s","modes":{"currentModeId":"a","availableModes":[{"id":"a","name":"A"},{"id":"b","name":"B"}]}}`)
		},
		"session/set_mode": func(x *exchange) { asked <- x },
		"session/prompt":   (*exchange).done,
	}.spec(t))
	go func() {
		_, err := p.Set(ctx, event.KeyMode, "b", nil)
		p.result <- err
	}()
	p.request = <-asked
	return p
}

func infoOf(t *testing.T, s *parley.Session) state.Info {
	t.Helper()
	info, err := s.Info(t.Context())
	must(t, err)
	return info
}

func TestPromptWaitsBehindAnIdleControl(t *testing.T) {
	p := startSet(t.Context(), t)
	turn := start(t, p.Session, "go")
	queue := infoOf(t, p.Session).Queue
	want(t, len(queue), 1)
	want(t, queue[0].Status, state.TurnReady)
	p.request.reply("{}")
	must(t, turn.Started(t.Context()))
	want(t, infoOf(t, p.Session).Metadata.Mode, "b")
	must(t, <-p.result)
}

func TestAcceptedControlCannotBeRecalled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := startSet(ctx, t)
	cancel()
	p.request.reply("{}")
	<-p.result
	say(t, p.Session, "go")
	want(t, fmt.Sprint(infoOf(t, p.Session).Settings), fmt.Sprint([]state.Setting{{Key: event.KeyMode, Value: "b"}}))
}

func TestCloseWaitsForAControl(t *testing.T) {
	p := startSet(t.Context(), t)
	closed := make(chan error)
	go func() { closed <- p.rt.Close() }()
	for err := error(nil); err == nil; {
		_, err = p.Withdraw(t.Context(), "none") // refused once closing has begun
	}
	p.request.reply("{}")
	must(t, <-p.result)
	must(t, <-closed)
}

func TestSetWaitsForAnotherOnlyWhileItsContextLasts(t *testing.T) {
	p := startSet(t.Context(), t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := p.Set(ctx, event.KeyMode, "a", &parley.SetOptions{Check: func() error { cancel(); return nil }})
	want(t, err, context.Canceled)
	p.request.reply("{}")
	must(t, <-p.result)
}

func TestNewlyAdvertisedOptionCanBeSet(t *testing.T) {
	s := answering(t, func(x *exchange) {
		x.update("config_option_update", `"configOptions":[{"id":"fast","name":"Fast","type":"boolean","currentValue":false}]`)
		x.done()
	})
	_, err := s.Set(t.Context(), "fast", "true", nil)
	wantCode(t, err, fault.Unsupported)
	say(t, s, "go")
	want(t, fmt.Sprint(infoOf(t, s).Capabilities.ConfigKeys), "[fast]")
	catalog, err := s.Set(t.Context(), "fast", "true", nil)
	must(t, err)
	want(t, catalog.Options[0].Value, "true")
}

func TestHostReleasesATerminalThatAnotherCallWaitsFor(t *testing.T) {
	s := ensure(t, inProcess(t), parleytest.Spec(t))
	turn, id := start(t, s, "/terminal sleep 600"), ""
	for ev, err := range turn.Events(t.Context()) {
		must(t, err)
		if terminal, ok := ev.(event.TerminalUpdated); ok {
			id = terminal.ID
			break
		}
	}
	waited := make(chan struct{})
	go func() {
		defer close(waited)
		_, _ = s.Terminal(t.Context(), id, parley.WaitTerminal) // NotFound if the release came first
	}()
	released, err := s.Terminal(t.Context(), id, parley.ReleaseTerminal)
	must(t, err)
	want(t, released.ReleasedAt.IsZero(), false)
	<-waited
	_, err = turn.Wait(t.Context())
	must(t, err)
}

func TestModelThatTheAgentChangedComesBackAfterAReconnect(t *testing.T) {
	catalog := func(model any) string {
		return fmt.Sprintf(`"configOptions":[{"id":"model","name":"Model","type":"select","currentValue":%q,"options":[{"value":"a","name":"A"},{"value":"b","name":"B"}]}]`, model)
	}
	open := func(x *exchange) { x.reply(`{"sessionId":"s",` + catalog("a") + `}`) }
	s := ensure(t, inProcess(t), script{
		"session/new": open, "session/load": open,
		"session/set_config_option": func(x *exchange) { x.reply("{" + catalog(x.Params.Value) + "}") },
		"session/prompt": func(x *exchange) {
			x.update("config_option_update", catalog(x.prompt()))
			x.done()
		},
	}.spec(t))
	say(t, s, "a")
	want(t, len(infoOf(t, s).Settings), 0)
	say(t, s, "b")
	must(t, s.Stop(t.Context()))
	must(t, s.Wake(t.Context()))
	want(t, infoOf(t, s).Metadata.Model, "b")
}

func TestUnlistedModelThatTheAgentFellBackToIsNotSaved(t *testing.T) {
	const catalog = `"configOptions":[{"id":"model","name":"Model","type":"select","currentValue":%q,"options":[{"value":"a","name":"A"},{"value":"b","name":"B"}]}]`
	open := func(x *exchange) { x.reply(`{"sessionId":"s",` + fmt.Sprintf(catalog, "a") + `}`) }
	s := ensure(t, inProcess(t), script{
		"session/new": open, "session/load": open,
		"session/set_config_option": func(x *exchange) { x.reply("{" + fmt.Sprintf(catalog, x.Params.Value) + "}") },
		"session/prompt": func(x *exchange) {
			x.update("config_option_update", fmt.Sprintf(catalog, x.prompt()))
			x.done()
		},
	}.spec(t))
	for _, model := range []string{"fallback", "b", "fallback", "a"} {
		say(t, s, model)
		must(t, s.Stop(t.Context()))
	}
}
