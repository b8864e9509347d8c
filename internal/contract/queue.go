package contract

import (
	"fmt"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func queueCases() []testCase {
	return []testCase{
		{"ids are kept and not reused while open", 0, requestIDs},
		{"targeted and session-wide cancel", 0, cancels},
		{"remove, clear and send now", 0, queueEdits},
		{"coalescing", 0, coalescing},
		{"a merged turn keeps its context and its result", 0, mergedTurns},
	}
}

func requestIDs(c *check) {
	s := c.session()
	active, open := c.blocked(s)
	queued := c.start(s, "/say one", &parley.TurnOptions{ID: "r1"})
	equal(c, await[event.Queued](c, queued).Ahead, 1)
	for _, id := range []string{active.ID(), "r1"} {
		_, err := s.Start(c.ctx, parley.Text("again"), &parley.TurnOptions{ID: id})
		_ = c.fails(err, fault.Duplicate)
	}
	info := c.info(s)
	c.that(info.Status == state.Busy && info.ActiveTurn == active.ID() && len(info.Queue) == 1, "info is %+v", info)
	equal(c, fmt.Sprint(info.Queue[0].ID, " ", info.Queue[0].Status, " ", info.Queue[0].Preview), "r1 queued /say one")
	for entry, err := range queued.Watch(c.ctx, &parley.WatchOptions{NoFollow: true}) {
		c.ok(err)
		equal(c, entry.Event.Type(), event.TypeQueued) // accepted, but not started
	}
	open()
	equal(c, c.finish(queued).Text, "one")

	reused := c.running(s, "/wait", &parley.TurnOptions{ID: "r1"})
	stale, err := queued.Cancel(c.ctx)
	c.ok(err)
	c.that(!stale && c.info(s).ActiveTurn == reused.ID(), "a finished turn's cancel hit its namesake")
}

func cancels(c *check) {
	spec := c.Spec()
	s := c.ensure(spec)
	other := c.join(s, spec)
	active := c.running(s, "/wait", nil)
	doomed, survivor := c.start(other, "/say doomed", nil), c.start(other, "/say survivor", nil)
	took, err := doomed.Cancel(c.ctx)
	c.ok(err)
	c.sequence(doomed, event.TypeQueued, event.TypeWithdrawn)
	_ = c.fails(doomed.Started(c.ctx), fault.Cancelled)
	c.that(took && c.info(s).ActiveTurn == active.ID(), "a targeted cancel hit another turn")

	took, err = other.Cancel(c.ctx)
	c.ok(err)
	c.that(took, "there was nothing to cancel")
	c.cancelled(active)
	equal(c, c.finish(survivor).Text, "survivor")
	took, err = other.Cancel(c.ctx)
	c.ok(err)
	equal(c, took, false)
}

func queueEdits(c *check) {
	s := c.session()
	active := c.running(s, "/wait", nil)
	a, b, urgent := c.start(s, "/say a", nil), c.start(s, "/say b", nil), c.start(s, "/say running\n/wait", nil)
	for id, want := range map[string]bool{a.ID(): true, active.ID(): false, "unknown": false} {
		removed, err := s.Withdraw(c.ctx, id)
		c.ok(err)
		equal(c, removed, want)
	}
	_ = c.fails(s.SendNow(c.ctx, a.ID()), fault.NotFound)
	c.ok(s.SendNow(c.ctx, urgent.ID()))
	c.cancelled(active)
	c.ok(urgent.Started(c.ctx))
	cleared, err := s.ClearQueue(c.ctx)
	c.ok(err)
	c.that(cleared == 1 && c.info(s).ActiveTurn == urgent.ID(), "cleared %d turns", cleared)
	c.cancelled(a)
	c.cancelled(b)
}

func coalescing(c *check) {
	spec := c.Spec()
	spec.Delivery = state.Coalesce
	s := c.ensure(spec)
	_, open := c.blocked(s)
	a, b := c.start(s, "/say a", nil), c.start(s, "/say b", nil)
	strict := c.start(s, "/say c", &parley.TurnOptions{Permissions: permission.DenyAll})
	open()
	equal(c, await[event.Coalesced](c, b).IntoTurnID, a.ID())
	c.ok(b.Started(c.ctx))
	merged := c.finish(b)
	c.that(merged.TurnID == a.ID() && merged.Text == "ab" && c.finish(strict).Text == "c", "the merged turn gave %+v", merged)

	c.ok(s.SetDelivery(c.ctx, state.Sequential))
	_, open = c.blocked(s)
	c.start(s, "/say d", nil)
	last := c.start(s, "/say e", nil)
	open()
	equal(c, c.finish(last).Text, "e")
}
