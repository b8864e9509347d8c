package parley_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/state"
)

func TestWatchSessionsNoticesAKilledOwner(t *testing.T) {
	t.Parallel()
	rt := parleytest.NewRuntime(t, nil)
	ensure(t, rt, parleytest.Spec(t))
	killed := false
	for change, err := range rt.WatchSessions(t.Context()) {
		if must(t, err); change.Info.Status == state.Dead {
			break
		}
		if !killed {
			owner, err := os.FindProcess(change.Info.PID)
			must(t, err)
			must(t, owner.Kill())
			killed = true
		}
	}
	want(t, killed, true)
}

func TestMergedListingLaunchesTheAgentOnce(t *testing.T) {
	launches, pages := 0, 0
	spec := script{
		"initialize": func(x *exchange) {
			launches++
			x.reply(`{"protocolVersion":1,"agentCapabilities":{"sessionCapabilities":{"list":{}}}}`)
		},
		"session/list": func(x *exchange) {
			pages++
			x.reply(fmt.Sprintf(`{"sessions":[{"sessionId":"s%d","cwd":"/","_meta":{"n":1}}],"nextCursor":%s}`, pages, []string{`"b"`, `"c"`, "null"}[pages-1]))
		},
	}.spec(t)
	page, err := inProcess(t).List(t.Context(), &parley.ListOptions{Source: state.SourceBoth, Spec: spec})
	must(t, err)
	want(t, fmt.Sprint(len(page.Sessions), launches, page.Sessions[0].AgentMeta), `3 1 {"n":1}`)
}
