package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// stormSpec varies the sessions: some owners expire all the time, one queue in
// four coalesces, and one agent in four speaks version 2.
func stormSpec(s site, index int) parley.Spec {
	spec := s.spec()
	spec.Name = fmt.Sprint("session ", index)
	spec.Permissions = permission.ApproveReads
	spec.OnPermission = func(context.Context, event.Request) (event.Answer, error) {
		return event.Answer{Verdict: event.AllowOnce}, nil
	}
	switch index % 4 {
	case 1:
		spec.TTL = time.Millisecond
	case 2:
		spec.Delivery = state.Coalesce
	case 3:
		spec.Protocol = 2
	}
	return spec
}

// submit starts a turn that says its own id first, and reports on it.
func submit(session *parley.Session, id, script string) *parley.Turn {
	writeLine(os.Stdout, report{Stage: submitting, Turn: id})
	turn, err := session.Start(context.Background(), parley.Text("/say <"+id+">\n"+script), &parley.TurnOptions{ID: id})
	if err != nil {
		writeLine(os.Stdout, report{Stage: refused, Turn: id, Err: fault.From(err)})
		return nil
	}
	writeLine(os.Stdout, report{Stage: acknowledged, Turn: id})
	return turn
}

func await(turn *parley.Turn) {
	if turn != nil {
		result, err := turn.Wait(context.Background())
		writeLine(os.Stdout, report{Stage: finished, Turn: turn.ID(), Result: result, Err: fault.From(err)})
	}
}

// tolerate reports any error but those that a kill or a race explains.
func tolerate(what string, err error, expected ...error) {
	if err != nil && !slices.ContainsFunc(expected, func(code error) bool { return errors.Is(err, code) }) {
		writeLine(os.Stdout, report{Stage: surprised, Turn: what, Err: fault.From(err)})
	}
}

// playClient plays the rounds named on its input. The seed and a round's number
// decide all that it does.
func playClient(p part) {
	rt, err := parley.New(&parley.Options{Home: p.Site.Home})
	check(err)
	defer rt.Close()
	for {
		var round int
		if _, err := fmt.Scanln(&round); err != nil {
			return
		}
		random := rand.New(rand.NewPCG(p.Seed, uint64(round)))
		session, err := rt.Ensure(context.Background(), stormSpec(p.Site, random.IntN(p.Sessions)))
		if tolerate("ensure", err); err == nil {
			playRound(session, round, random)
			tolerate("close", session.Close())
		}
		writeLine(os.Stdout, report{})
	}
}

func playRound(session *parley.Session, round int, random *rand.Rand) {
	scripts := []string{"", "", "", "/count 20", "/count 20", "/count 4 2", "/sleep 10", "/tools 2", "/flood 50 200", "/ask edit"}
	var turns []*parley.Turn
	for i := range 1 + random.IntN(3) {
		script := scripts[random.IntN(len(scripts))]
		if rare := random.IntN(100); rare < 2 {
			script = []string{"/spawn setsid", "/run sleep 3600 >/dev/null 2>&1 &"}[rare]
		}
		if turn := submit(session, fmt.Sprintf("t%d.%d", round, i), script); turn != nil {
			turns = append(turns, turn)
		}
	}
	ctx := context.Background()
	switch action := random.IntN(100); {
	case len(turns) == 0:
	case action < 12:
		_, err := turns[random.IntN(len(turns))].Cancel(ctx)
		tolerate("cancel turn", err)
	case action < 15:
		_, err := session.Cancel(ctx)
		tolerate("cancel", err)
	case action < 25:
		_, err := session.Set(ctx, event.KeyEffort, []string{"low", "medium", "high"}[action%3], &parley.SetOptions{Temporary: true})
		tolerate("set", err, fault.AgentExited)
	case action < 28:
		tolerate("send now", session.SendNow(ctx, turns[len(turns)-1].ID()), fault.NotFound)
	case action < 29:
		tolerate("stop", session.Stop(ctx))
	case action < 34:
		return // leave without waiting
	}
	for _, turn := range turns {
		await(turn)
	}
}

// playLifecycle takes one session through every kind of write.
func playLifecycle(p part) {
	ctx := context.Background()
	rt, err := parley.New(&parley.Options{Home: p.Site.Home})
	check(err)
	defer rt.Close()
	session, err := rt.Ensure(ctx, p.Site.spec())
	check(err)
	first, second := submit(session, "t1", "/spawn setsid"), submit(session, "t2", "/run sleep 3600 >/dev/null 2>&1 &")
	await(first)
	await(second)
	_, err = session.Set(ctx, event.KeyModel, "sim-large", &parley.SetOptions{Temporary: true})
	check(err)
	check(session.End(ctx, ""))
}
