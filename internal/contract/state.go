package contract

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func stateCases() []testCase {
	return []testCase{
		{"read models", 0, readModels},
		{"derived objects change before their tool call", 0, changeOrder},
		{"terminals can be driven", V1, terminals},
		{"every client folds the same state", 0, sameState},
	}
}

func readModels(c *check) {
	s := c.session()
	c.say(s, "/think why\n/plan\n/write a.txt one\n/run echo hi\n/say done")
	c.say(s, "/write a.txt two")
	view := c.view(s)
	var kinds []state.EntryKind
	for _, entry := range view.Thread.List() {
		kinds = append(kinds, entry.Kind)
	}
	c.that(slices.Equal(kinds, []state.EntryKind{
		state.UserMessage, state.AssistantThought, state.Plan, state.ToolCall, state.ToolCall, state.AssistantMessage, state.UserMessage, state.ToolCall,
	}), "the thread is %v", kinds)

	bundles := view.Bundles.List()
	c.that(len(bundles) == 3 && len(bundles[0].Diffs) == 1 && len(bundles[0].Permissions) == 1 && len(bundles[1].Terminals) == 1, "the bundles are %+v", bundles)
	terminal := bundles[1].Terminals[0]
	c.that(terminal.Output == "hi"+shell().newline && terminal.OutputLines == 1 && terminal.Exit.Code == 0 && terminal.Status == state.TerminalCompleted &&
		!terminal.CompletedAt.IsZero(), "the terminal is %+v", terminal)
	equal(c, bundles[1].Operation.Target, "echo hi")

	diff, found := view.Diffs.Get(view.Diffs.Keys()[0])
	c.that(found && diff.Revision == 2 && diff.Change == event.ChangeModify && diff.OperationID == bundles[2].Operation.ID, "the diff is %+v", diff)
	equal(c, view.Usage(), c.info(s).Usage)
	equal(c, view.Metadata().Model, "sim-small")

	bundles[0].Operation.Content[0].Diff.Path = "edited"
	c.that(view.Operations.List()[0].Content[0].Diff.Path != "edited", "a returned value shares memory with the view")
}

func changeOrder(c *check) {
	s := c.session()
	view := c.view(s)
	changes, diffs, bundles := view.Watch(c.ctx), view.Diffs.Watch(c.ctx, ""), view.Bundles.Watch(c.ctx, "")
	c.say(s, "/write a.txt one")
	var order []state.ChangeType
	for change, err := range changes {
		c.ok(err)
		if change.OperationID != "" {
			if order = append(order, change.Type); len(order) == 3 {
				break
			}
		}
	}
	c.that(slices.Equal(order, []state.ChangeType{state.DiffUpdated, state.ThreadEntryAdded, state.OperationUpdated}), "the order is %v", order)
	for diff, err := range diffs {
		c.ok(err)
		c.that(strings.HasSuffix(diff.Path, "a.txt"), "the diff is %+v", diff)
		break
	}
	var phases []event.Phase
	for bundle, err := range bundles {
		c.ok(err)
		if phases = append(phases, bundle.Operation.Phase); bundle.Operation.Phase.Final() {
			break
		}
	}
	c.that(slices.Equal(slices.Compact(phases), []event.Phase{event.PhaseProposed, event.PhaseAwaitingPermission, event.PhaseRunning, event.PhaseCompleted}),
		"the watcher saw %v", phases)
}

// dialect is what differs between the systems' shells.
type dialect struct{ newline, sleep string }

func shell() dialect {
	if runtime.GOOS == "windows" {
		return dialect{"\r\n", "ping -n 600 127.0.0.1 >nul"}
	}
	return dialect{"\n", "sleep 600"}
}

func terminals(c *check) {
	s := c.session()
	turn := c.start(s, "/run echo started&& "+shell().sleep, nil)
	id := await[event.TerminalUpdated](c, turn).ID
	for terminal := (state.Terminal{}); terminal.Output == ""; {
		var err error
		terminal, err = s.Terminal(c.ctx, id, parley.RefreshTerminal)
		c.ok(err)
		equal(c, terminal.Status, state.TerminalRunning)
	}
	killed, err := s.Terminal(c.ctx, id, parley.KillTerminal)
	c.ok(err)
	c.that(!killed.StopRequestedAt.IsZero() && killed.Output == "started"+shell().newline, "the killed terminal is %+v", killed)
	c.finish(turn)
	_, err = s.Terminal(c.ctx, id, parley.WaitTerminal)
	_ = c.fails(err, fault.NotFound)
	released, _ := c.view(s).Terminals.Get(id)
	c.that(!released.ReleasedAt.IsZero() && released.Exit != nil, "the released terminal is %+v", released)
}

func (c *check) dump(view *state.View) string {
	c.Helper()
	text, err := codec.Marshal([]any{
		view.Thread.List(), view.Turns.List(), view.Bundles.List(), view.Diffs.List(), view.Terminals.List(), view.Permissions.List(), view.Metadata(), view.Usage(),
	})
	c.ok(err)
	return string(text)
}

// sameState plays seeded random scripts, and compares a view refreshed all along,
// watches begun at random points, and a client that attaches after a restart.
func sameState(c *check) {
	steps := []string{
		"/say a", "/think b", "/plan", "/write a.txt one", "/write b.txt two", "/run echo hi", "/tools 2", "/abandon", "/image", "/ask edit", "/elicit",
		"/title t", "/count 5", "/error", "/crash", "/demo",
	}
	spec := c.Spec()
	s := c.ensure(spec)
	random := rand.New(rand.NewPCG(7, 11))
	var watches []func(func(state.Change, error) bool)
	for range 12 {
		var script []string
		for range 1 + random.IntN(4) {
			script = append(script, steps[random.IntN(len(steps))])
		}
		policy := []permission.Policy{permission.ApproveAll, permission.DenyAll}[random.IntN(2)]
		turn := c.start(s, strings.Join(script, "\n"), under(policy))
		for _, err := range turn.Events(c.ctx) {
			c.ok(err)
			if view := c.view(s); random.IntN(30) == 0 {
				watches = append(watches, view.Watch(c.ctx))
			}
		}
	}
	c.ok(s.Stop(c.ctx))
	c.say(s, "/say restarted")
	c.ok(s.End(c.ctx, ""))
	want := c.dump(c.view(s))
	equal(c, c.dump(c.view(c.join(s, spec))), want)
	c.that(len(watches) > 0, "the seed began no watch")
	for _, watch := range watches {
		var last *state.View
		for change, err := range watch {
			c.ok(err)
			last = change.View
		}
		equal(c, c.dump(last), want)
	}
}
