package contract

import (
	"iter"
	"slices"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

func watchCases() []testCase {
	return []testCase{
		{"a watch replays, follows and ends with the session", 0, replayThenFollow},
		{"every cursor is exclusive", 0, cursors},
		{"bad cursors", 0, badCursors},
		{"a stalled watcher holds up nothing and misses nothing", 0, stalledWatcher},
	}
}

func replayThenFollow(c *check) {
	spec := c.Spec()
	s := c.ensure(spec)
	c.say(s, "/say old")
	c.ok(s.Stop(c.ctx))
	seen := ""
	var last event.Entry
	for entry, err := range c.join(s, spec).Watch(c.ctx, nil) {
		c.ok(err)
		last = entry
		switch text, _ := entry.Event.(event.Text); text.Text {
		case "old":
			equal(c, c.info(s).Status, state.Stopped)
			c.start(s, "/say new", nil)
			seen += "old "
		case "new":
			c.ok(s.End(c.ctx, "all done"))
			seen += "new"
		}
	}
	equal(c, seen, "old new")
	equal[event.Event](c, last.Event, event.SessionEnded{Reason: "all done"})
	for entry := range s.Watch(c.ctx, &parley.WatchOptions{After: last.Cursor}) {
		c.Fatalf("%v came after the end", entry)
	}
}

func cursorsOf(entries []event.Entry) (cursors []event.Cursor) {
	for _, entry := range entries {
		cursors = append(cursors, entry.Cursor)
	}
	return cursors
}

func cursors(c *check) {
	s := c.session()
	turn := c.start(s, "/say a\n/think b\n/tools 1", nil)
	c.finish(turn)
	all := cursorsOf(c.history(s, parley.WatchOptions{Frames: true}))
	for i, cursor := range all {
		rest := cursorsOf(c.history(s, parley.WatchOptions{Frames: true, After: cursor}))
		c.that(slices.Equal(rest, all[i+1:]), "after entry %d come %v, want %v", i, rest, all[i+1:])
	}
	own := func(after event.Cursor) (cursors []event.Cursor) {
		for entry, err := range turn.Watch(c.ctx, &parley.WatchOptions{Frames: true, After: after}) {
			c.ok(err)
			cursors = append(cursors, entry.Cursor)
		}
		return cursors
	}
	all = own("")
	for i, cursor := range all {
		c.that(slices.Equal(own(cursor), all[i+1:]), "the turn's watch is wrong after entry %d", i)
	}
}

func badCursors(c *check) {
	s := c.session()
	own := c.info(s).Cursor
	for cursor, code := range map[event.Cursor]fault.Code{
		"nonsense": fault.CursorInvalid, own[:len(own)-1]: fault.CursorInvalid, own + "zz": fault.CursorFuture, c.info(c.session()).Cursor: fault.CursorForeign,
	} {
		var failure error
		for _, failure = range s.Watch(c.ctx, &parley.WatchOptions{After: cursor, NoFollow: true}) {
			break
		}
		_ = c.fails(failure, code)
	}
}

func stalledWatcher(c *check) {
	const chunks = 5000
	spec := c.Spec()
	s := c.ensure(spec)
	first, open := c.blocked(s)
	next, stop := iter.Pull2(c.join(s, spec).Watch(c.ctx, &parley.WatchOptions{After: c.info(s).Cursor}))
	defer stop()
	open()
	_, err, _ := next()
	c.ok(err)
	c.finish(first)
	c.say(s, "/flood 5000 200")
	for seen := 0; seen < chunks; {
		entry, err, more := next()
		c.that(err == nil && more, "the watch ended after %d chunks: %v", seen, err)
		if entry.Event.Type() == event.TypeText {
			seen++
		}
	}
}
