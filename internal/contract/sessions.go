package contract

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func sessionCases() []testCase {
	return []testCase{
		{"clients share one conversation and one agent", 0, oneConversation},
		{"concurrent ensures select one record", 0, concurrentEnsures},
		{"the scope is agent, exact directory and name", 0, scopes},
		{"find launches nothing", 0, findLaunchesNothing},
		{"end keeps history and frees the scope", 0, endAndReplace},
		{"resume needs only the id", Stored, resumeByID},
		{"load takes over the agent's conversation", 0, loadForeign},
		{"replay stays out of the next turn", 0, replayStaysOut},
		{"never a different conversation", 0, neverAnotherConversation},
		{"an unused session may be made again", 0, unusedSession},
		{"fork branches the conversation", 0, fork},
		{"a closed handle stays readable", 0, closedHandle},
		{"closing a client only detaches", Shared, detach},
		{"listing pages and merges", Local, listing},
		{"the index can be watched", 0, watchIndex},
		{"what is fixed at creation", Local, fixedAtCreation},
		{"system prompt", Local, systemPrompt},
		{"one-shot", Local, oneShot},
		{"a shared session refuses what cannot cross", Shared, sharedRefusals},
	}
}

func oneConversation(c *check) {
	spec := c.Spec()
	spec.Name = "reviewer"
	first := c.ensure(spec)
	second, err := c.Client().Ensure(c.ctx, spec)
	c.ok(err)
	c.that(first.Created() && !second.Created() && first.ID() == second.ID(), "the second ensure did not join the first")
	pid := c.say(first, "/pid")
	equal(c, c.say(second, "/pid"), pid)
	c.that(strings.Count(c.say(first, "/history"), "/pid") == 2, "the agent did not see both clients' prompts")
	info := c.info(second)
	equal(c, info.AgentSessionID, c.agentState(second).SessionID)
	equal(c, info.Status, state.Idle)
	equal(c, info.Capabilities.AgentName, "parley-sim")
	c.that(info.Turns == 3 && len(info.Metadata.Commands) > 0, "info is %+v", info)
}

func concurrentEnsures(c *check) {
	spec, ids := c.Spec(), make([]string, 6)
	var group sync.WaitGroup
	for i := range ids {
		client := c.Client()
		group.Go(func() {
			s, err := client.Ensure(c.ctx, spec)
			if err != nil {
				c.Error(err)
				return
			}
			ids[i] = s.ID()
		})
	}
	group.Wait()
	equal(c, len(slices.Compact(ids)), 1)
	page, err := c.rt.List(c.ctx, nil)
	c.ok(err)
	equal(c, len(page.Sessions), 1)
}

func scopes(c *check) {
	spec := c.Spec()
	unnamed := c.ensure(spec)
	named := spec
	named.Name = "../a b/\n*>.é" + strings.Repeat("n", 300)
	s := c.ensure(named)
	c.that(s.ID() != unnamed.ID(), "a name did not make another scope")
	equal(c, c.info(s).Name, named.Name)

	below := spec
	below.Dir = filepath.Join(spec.Dir, "below")
	c.ok(os.Mkdir(below.Dir, 0o700))
	_, err := c.rt.Find(c.ctx, below)
	_ = c.fails(err, fault.NoSession)

	linked := spec
	linked.Dir = filepath.Join(below.Dir, "link")
	c.ok(os.Symlink(spec.Dir, linked.Dir))
	found, err := c.rt.Find(c.ctx, linked)
	c.ok(err)
	equal(c, found.ID(), unnamed.ID())

	unscoped, err := c.rt.Start(c.ctx, spec)
	c.ok(err)
	c.that(!c.info(unscoped).Scoped && c.ensure(spec).ID() == unnamed.ID(), "Start took the unnamed scope")
	_, err = c.rt.Start(c.ctx, named)
	_ = c.fails(err, fault.Conflict)
}

func findLaunchesNothing(c *check) {
	spec := c.Spec()
	s := c.ensure(spec)
	c.ok(s.Stop(c.ctx))
	found, err := c.Client().Find(c.ctx, spec)
	c.ok(err)
	info := c.info(found)
	c.that(info.Status == state.Stopped && info.PID == 0 && info.AgentSessionID != "", "after find: %+v", info)
	c.ok(found.Wake(c.ctx))
	equal(c, c.info(found).Status, state.Idle)
}

func endAndReplace(c *check) {
	spec := c.Spec()
	s := c.ensure(spec)
	active := c.running(s, "/wait", nil)
	queued := c.start(s, "/say never", nil)
	c.ok(s.End(c.ctx, ""))
	c.cancelled(active)
	c.cancelled(queued)
	equal(c, c.info(s).Status, state.Ended)
	equal(c, c.view(s).Thread.List()[1].Text, "runningstopping")
	_, err := s.Start(c.ctx, parley.Text("more"), nil)
	_ = c.fails(err, fault.Closed)

	next := c.ensure(spec)
	c.that(next.Created() && next.ID() != s.ID(), "ensure gave the closed session")
	replacement, err := c.rt.Replace(c.ctx, spec)
	c.ok(err)
	equal(c, replacement.Replaced(), next.ID())
	equal(c, c.info(next).Status, state.Ended)
	equal(c, c.ensure(spec).ID(), replacement.ID())

	c.ok(c.rt.Delete(c.ctx, replacement.ID()))
	_, err = c.rt.Find(c.ctx, spec)
	_ = c.fails(err, fault.NoSession)
	_ = c.fails(c.rt.Delete(c.ctx, replacement.ID()), fault.NoSession)
}

func resumeByID(c *check) {
	spec := c.Spec()
	spec.Settings = []state.Setting{{Key: "model", Value: "sim-large"}, {Key: "fast", Value: "true"}}
	s, err := c.rt.Start(c.ctx, spec)
	c.ok(err)
	before := c.agentState(s)
	snapshot, err := s.Snapshot(c.ctx)
	c.ok(err)
	c.that(snapshot.Version == 1 && snapshot.AgentSessionID == before.SessionID && len(snapshot.Settings) == 2, "snapshot is %+v", snapshot)
	c.ok(s.Stop(c.ctx))
	c.ok(s.Close())

	for _, id := range []string{s.ID(), before.SessionID} {
		resumed, err := c.Client().Resume(c.ctx, id, parley.Spec{Permissions: permission.DenyAll})
		c.ok(err)
		after := c.agentState(resumed)
		c.that(resumed.ID() == s.ID() && after.SessionID == before.SessionID && after.Model == "sim-large" && after.Fast && after.Cwd == before.Cwd,
			"resumed as %+v", after)
	}
	_, err = c.rt.Resume(c.ctx, "unheard-of", parley.Spec{Permissions: permission.DenyAll})
	_ = c.fails(err, fault.Load)
}

func loadForeign(c *check) {
	spec := c.Spec()
	s, err := c.rt.Start(c.ctx, spec)
	c.ok(err)
	c.say(s, "/say remembered")
	id := c.info(s).AgentSessionID
	c.ok(c.rt.Delete(c.ctx, s.ID()))

	loaded, err := c.rt.Load(c.ctx, id, spec)
	c.ok(err)
	again, err := c.rt.Load(c.ctx, id, spec)
	c.ok(err)
	c.that(again != loaded && again.ID() == loaded.ID(), "a second load made a second session")
	history, err := loaded.DrainHistory(c.ctx)
	c.ok(err)
	c.that(slices.ContainsFunc(history, func(e event.Entry) bool { return e.Event.Type() == event.TypeUserMessage }), "no prompt in %v", history)
	history, _ = loaded.DrainHistory(c.ctx)
	equal(c, len(history), 0)
	equal(c, c.say(loaded, "/say new"), "new")
	c.thread(loaded, "/say remembered", "remembered", "/say new", "new")

	_, err = c.rt.Load(c.ctx, "no-such-conversation", spec)
	c.that(c.fails(err, fault.Load).RPC != nil, "the agent's error is missing from %v", err)
}

func (c *check) thread(s *parley.Session, want ...string) {
	c.Helper()
	var got []string
	for _, entry := range c.view(s).Thread.List() {
		got = append(got, entry.Text)
	}
	c.that(slices.Equal(got, want), "the thread is %q, want %q", got, want)
}

func replayStaysOut(c *check) {
	s := c.session("--no-resume")
	c.say(s, "/say first")
	c.ok(s.Stop(c.ctx))
	equal(c, c.say(s, "/say second"), "second")
	c.thread(s, "/say first", "first", "/say second", "second")
}

func neverAnotherConversation(c *check) {
	s := c.session("--no-resume", "--no-load")
	id := c.agentState(s).SessionID
	c.ok(s.Stop(c.ctx))
	turn := c.start(s, "/say anything", nil)
	_ = c.fails(turn.Started(c.ctx), fault.Resume)
	_ = c.fails(s.Wake(c.ctx), fault.Resume)
	equal(c, c.info(s).AgentSessionID, id)
}

func unusedSession(c *check) {
	spec := c.Spec("--forget-empty")
	spec.Settings = []state.Setting{{Key: "effort", Value: "high"}}
	s := c.ensure(spec)
	c.ok(s.Stop(c.ctx))
	reported := c.agentState(s)
	equal(c, reported.Effort, "high")
	equal(c, c.info(s).AgentSessionID, reported.SessionID)
}

func fork(c *check) {
	s := c.session()
	c.say(s, "/say trunk")
	branch, err := c.rt.Fork(c.ctx, s.ID(), parley.Spec{Name: "branch", Permissions: permission.ApproveAll})
	c.ok(err)
	c.say(branch, "/say twig")
	c.thread(branch, "/say trunk", "trunk", "/say twig", "twig")
	c.that(strings.Contains(c.say(branch, "/history"), "trunk") && !strings.Contains(c.say(s, "/history"), "twig"), "the histories did not branch")

	plain := c.session("--no-fork")
	c.say(plain, "/say trunk")
	_, err = c.rt.Fork(c.ctx, plain.ID(), parley.Spec{Permissions: permission.ApproveAll})
	_ = c.fails(err, fault.Unsupported)
}

func closedHandle(c *check) {
	spec := c.Spec()
	s, sibling := c.ensure(spec), c.ensure(spec)
	pid := c.say(s, "/pid")
	c.ok(s.Close())
	_, err := s.Start(c.ctx, parley.Text("hello"), nil)
	_ = c.fails(err, fault.Closed)
	_, err = s.Set(c.ctx, "model", "sim-large", nil)
	_ = c.fails(err, fault.Closed)
	_, err = s.Cancel(c.ctx)
	_ = c.fails(err, fault.Closed)
	equal(c, c.say(sibling, "/pid"), pid)

	c.ok(sibling.Close())
	c.thread(s, "/pid", pid, "/pid", pid)
	_, err = s.Snapshot(c.ctx)
	c.ok(err)
	if c.traits&InProcess != 0 {
		equal(c, c.info(s).Status, state.Stopped)
	}
}

func detach(c *check) {
	spec := c.Spec()
	leaving := c.Client()
	s, err := leaving.Ensure(c.ctx, spec)
	c.ok(err)
	turn, open := c.blocked(s)
	queued := c.start(s, "/say later", nil)
	c.ok(leaving.Close())
	result, err := turn.Wait(c.ctx)
	_ = c.fails(err, fault.Detached)
	equal(c, result.Status, event.StatusFailed)
	_, err = leaving.Find(c.ctx, spec)
	_ = c.fails(err, fault.Closed)

	open()
	attached, err := c.ensure(spec).Turn(c.ctx, queued.ID())
	c.ok(err)
	equal(c, c.finish(attached).Text, "later")
}

func listing(c *check) {
	spec := c.Spec()
	var sessions []*parley.Session
	for range 3 {
		s, err := c.rt.Start(c.ctx, spec)
		c.ok(err)
		c.say(s, "/title listed")
		sessions = append(sessions, s)
	}
	c.session() // in another directory
	c.ok(c.rt.Delete(c.ctx, sessions[0].ID()))

	options := parley.ListOptions{Dir: spec.Dir, Limit: 1}
	for _, want := range []*parley.Session{sessions[2], sessions[1]} {
		page, err := c.rt.List(c.ctx, &options)
		c.ok(err)
		c.that(len(page.Sessions) == 1 && page.Sessions[0].ID == want.ID() && page.Sessions[0].Metadata.Title == "listed", "the page is %+v", page)
		options.Cursor = page.Next
	}
	equal(c, options.Cursor, "")

	count := func(source state.Source) map[state.Source]int {
		page, err := c.rt.List(c.ctx, &parley.ListOptions{Source: source, Spec: spec, Dir: spec.Dir})
		c.ok(err)
		counts := map[state.Source]int{}
		for _, info := range page.Sessions {
			counts[info.Source]++
		}
		return counts
	}
	equal(c, count(state.SourceRemote)[state.SourceRemote], 3)
	merged := count(state.SourceBoth)
	c.that(merged[state.SourceBoth] == 2 && merged[state.SourceRemote] == 1, "merged sources are %v", merged)
}

func watchIndex(c *check) {
	first := c.session()
	var second *parley.Session
	for change, err := range c.rt.WatchSessions(c.ctx) {
		c.ok(err)
		switch {
		case second == nil:
			equal(c, change.Info.ID, first.ID())
			second = c.session()
			c.running(second, "/wait", nil)
		case change.Info.ID != second.ID():
		case change.Deleted:
			return
		case change.Info.Status == state.Busy:
			c.ok(c.rt.Delete(c.ctx, second.ID()))
		}
	}
	c.Fatal("the watch ended")
}

func fixedAtCreation(c *check) {
	const secret = "a-very-secret-value"
	spec := c.Spec()
	spec.Env = map[string]string{"STAGE": "production", "API_TOKEN": secret}
	spec.MCPServers = []agent.MCPServer{
		{Name: "docs", Type: "http", URL: "http://127.0.0.1:1/mcp", Headers: []agent.Pair{{Name: "X-Team", Value: "header-value"}}},
		{Name: "tools", Command: "/bin/tools", Env: []agent.Pair{{Name: "LEVEL", Value: "server-value"}}},
	}
	s := c.ensure(spec)
	c.ok(s.Stop(c.ctx))
	equal(c, c.say(s, "/env STAGE"), "production")
	equal(c, c.say(s, "/env API_TOKEN"), strings.Repeat("*", len(secret)))
	equal(c, strings.Join(c.agentState(s).McpServers, " "), "docs tools")
	for _, entry := range c.history(s, parley.WatchOptions{Frames: true}) {
		line, err := entry.MarshalJSON()
		c.ok(err)
		for _, hidden := range []string{secret, "header-value", "server-value"} {
			c.that(!strings.Contains(string(line), hidden), "the journal has %q in %s", hidden, line)
		}
	}

	equal(c, c.ensure(spec).ID(), s.ID())
	spec.MCPServers = nil
	equal(c, c.ensure(spec).ID(), s.ID())
	spec.Env = map[string]string{"STAGE": "test"}
	_, err := c.rt.Ensure(c.ctx, spec)
	_ = c.fails(err, fault.Conflict)

	spec.Env, spec.Launch.Env = nil, map[string]string{"ACCOUNT": "other"}
	_, err = c.rt.Find(c.ctx, spec)
	_ = c.fails(err, fault.Conflict)
	spec.Permissions = permission.Policy{}
	_, err = c.rt.Find(c.ctx, spec)
	c.ok(err)

	limited := c.Spec()
	limited.MaxTurns = 3
	_, err = c.rt.Ensure(c.ctx, limited)
	_ = c.fails(err, fault.Unsupported)
	_, err = c.rt.Find(c.ctx, limited)
	_ = c.fails(err, fault.NoSession)
}

func systemPrompt(c *check) {
	spec := c.Spec()
	spec.SystemPrompt = &agent.SystemPrompt{Text: "Be terse."}
	s := c.ensure(spec)
	reported := c.agentState(s)
	c.that(reported.SystemPrompt == "Be terse." && reported.SystemPromptMode == "append", "the agent has %+v", reported)
	_, err := c.rt.Resume(c.ctx, s.ID(), spec)
	_ = c.fails(err, fault.SystemPrompt)
	_, err = c.rt.Load(c.ctx, s.ID(), spec)
	_ = c.fails(err, fault.SystemPrompt)

	deaf := c.Spec("--no-system-prompt")
	deaf.SystemPrompt = spec.SystemPrompt
	_, err = c.rt.Start(c.ctx, deaf)
	_ = c.fails(err, fault.SystemPrompt)
}

func oneShot(c *check) {
	turn, err := c.rt.OneShot(c.ctx, c.Spec(), parley.Text("/say early\n/late , late 50"), nil)
	c.ok(err)
	equal(c, c.finish(turn).Text, "early, late")
	page, err := c.rt.List(c.ctx, nil)
	c.ok(err)
	equal(c, len(page.Sessions), 0)
}

func sharedRefusals(c *check) {
	spec := c.Spec()
	spec.Hooks.Spawned = func(int) {}
	_, err := c.rt.Ensure(c.ctx, spec)
	c.that(strings.Contains(c.fails(err, fault.Invalid).Message, "Hooks"), "%v does not name the option", err)

	spec = c.Spec()
	s := c.ensure(spec)
	_, err = s.Start(c.ctx, parley.Text("hello"), &parley.TurnOptions{Check: func() error { return nil }})
	_ = c.fails(err, fault.Invalid)
	spec.Permissions = permission.Policy{}
	_, err = c.rt.Ensure(c.ctx, spec)
	_ = c.fails(err, fault.Invalid)
}
