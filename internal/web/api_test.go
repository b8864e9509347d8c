package web

import (
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

func TestEveryOperationDoesItsJobAsDescribed(t *testing.T) {
	c := serve(t, Options{})
	c.do("GET", "/v1/openapi.json", "")
	equal(c, "version", fetch[serverInfo](c, "GET", "/v1/server", "").Version, parley.Version())
	equal(c, "sim is listed", slices.ContainsFunc(fetch[agentList](c, "GET", "/v1/agents", "").Agents, func(a agent.Entry) bool { return a.ID == agent.Sim }), true)

	made := fetch[openedSession](c, "POST", "/v1/sessions", `{"agent":"sim","name":"a","model":"sim-large"}`)
	joined := fetch[openedSession](c, "POST", "/v1/sessions", "\ufeff{\r\n\"agent\":\"SIM\",\"name\":\"a\"}\r\n")
	if !made.Created || joined.Created || joined.ID != made.ID || joined.Metadata.Model != "sim-large" {
		t.Errorf("made %+v, then joined %+v", made, joined)
	}
	session := "/v1/sessions/" + made.ID
	equal(c, "effort", fetch[event.Metadata](c, "PUT", session+"/settings/effort", `{"value":"high"}`).Effort, "high")

	tourApprovals(c, session)
	tourQueue(c, session)
	tourModels(c, session)

	fork := fetch[openedSession](c, "POST", session+"/fork", `{"name":"b"}`)
	page := fetch[sessionList](c, "GET", "/v1/sessions?limit=1&agent=sim&cwd=.", "")
	equal(c, "newest", page.Sessions[0].ID, fork.ID)
	equal(c, "next", fetch[sessionList](c, "GET", "/v1/sessions?cursor="+page.Next, "").Sessions[0].ID, made.ID)
	for _, step := range []struct {
		verb, body string
		want       state.Status
	}{{"stop", "", state.Stopped}, {"wake", "", state.Idle}, {"close", `{"reason":"all done"}`, state.Ended}} {
		c.refuses(400, fault.Invalid, "POST", session+"/"+step.verb, `{"force":true}`)
		c.do("POST", session+"/"+step.verb, step.body)
		equal(c, step.verb, fetch[state.Info](c, "GET", session, "").Status, step.want)
	}
	for _, stream := range []string{"/events", "/changes"} {
		messages := slices.Collect(c.events(session + stream))
		equal(c, "the last of "+stream, messages[len(messages)-1].name, "end")
		equal(c, "the reason in "+stream, strings.Contains(messages[len(messages)-2].data, "all done"), stream == "/events")
	}
	c.refuses(409, fault.Closed, "POST", session+"/turns", `{"prompt":"hi"}`)
	for message := range c.events("/v1/events") {
		if change := decode[sessionChange](c, message.data); change.Deleted {
			equal(c, "deleted", change.ID, made.ID)
			break
		} else if change.ID == made.ID {
			c.raw("DELETE", session, "")
		}
	}
	c.refuses(404, fault.NoSession, "GET", session+"/thread", "")

	for _, r := range routes() {
		if !c.succeeded[r.id] {
			t.Errorf("%s was not checked against the description", r.id)
		}
	}
}

func tourApprovals(c *client, session string) {
	turn := c.start(session, "/think hm\n/plan\n/image\n/notice note\n/write a.txt one\n/elicit", "")
	approval := c.asked(session)
	equal(c, "kind", fetch[approvalList](c, "GET", session+"/approvals", "").Requests[0].Kind, event.RequestFilesystem)
	c.refuses(400, fault.Invalid, "POST", approval, `{"verdict":"maybe"}`)
	c.do("POST", approval, `{"verdict":"allow_once"}`)
	c.refuses(404, fault.NotFound, "POST", approval, `{"verdict":"deny"}`)
	c.do("POST", c.asked(session), `{"verdict":"allow_once","content":{"name":"Ada"}}`)
	equal(c, "answer", c.result(turn).Text, `accept {"name":"Ada"}`)
	written, _ := os.ReadFile(filepath.Join(c.server.options.Defaults.Dir, "a.txt"))
	equal(c, "file", string(written), "one")

	turn = c.start(session, "/write b.txt two", "")
	c.do("POST", c.asked(session), `{"verdict":"deny"}`)
	equal(c, "denied", c.result(turn).Err.Code, fault.PermissionDenied)

	command := map[bool]string{false: "sleep 600", true: "ping -n 600 127.0.0.1"}[runtime.GOOS == "windows"]
	turn = c.start(session, "/run "+command, `,"permissions":"approve-all"`)
	killed := false
	for message := range c.events(turn + "/events") {
		if message.name != "" {
			continue
		}
		if terminal, ok := decode[event.Entry](c, message.data).Event.(event.TerminalUpdated); ok && !killed {
			killed = !fetch[state.Terminal](c, "POST", session+"/terminals/"+terminal.ID+"/kill", "").StopRequestedAt.IsZero()
		}
	}
	equal(c, "killed", killed, true)
}

func tourQueue(c *client, session string) {
	waiting := func(id string) string {
		turn := c.start(session, "/say ready\n/wait", `,"id":"`+id+`"`)
		for message := range c.events(turn + "/events") {
			if strings.Contains(message.data, `"text":"ready"`) {
				break
			}
		}
		return turn
	}
	first := waiting("first")
	c.refuses(409, fault.Duplicate, "POST", session+"/turns", `{"prompt":"x","id":"first"}`)
	c.do("POST", session+"/turns", `{"prompt":"x","id":"a/b c"}`)
	cancelled, cleared := c.start(session, "y", ""), c.start(session, "z", "")
	c.do("PATCH", session+"/queue", `{"delivery":"coalesce"}`)
	if q := fetch[queue](c, "GET", session+"/queue", ""); q.ActiveTurn != "first" || len(q.Turns) != 3 || q.Delivery != state.Coalesce {
		c.Errorf("queue: %+v", q)
	}
	c.do("DELETE", session+"/queue/a%2Fb%20c", "")
	c.refuses(404, fault.NotFound, "DELETE", session+"/queue/first", "")
	equal(c, "cancel", fetch[cancellation](c, "POST", cancelled+"/cancel", "").Cancelled, true)
	equal(c, "clear", fetch[removal](c, "DELETE", session+"/queue", "").Removed, 1)
	equal(c, "cleared", c.result(cleared).Status, event.StatusCancelled)
	urgent := c.start(session, "/say now", `,"id":"urgent"`)
	c.do("POST", session+"/queue/urgent/send-now", "")
	equal(c, "overtaken", c.result(first).Status, event.StatusCancelled)
	equal(c, "urgent", c.result(urgent).Text, "now")

	steered := waiting("steered")
	c.do("POST", session+"/steer", `{"prompt":"left"}`)
	equal(c, "steered", c.result(steered).Text, "readysteered: left")
	stopped := waiting("stopped")
	equal(c, "cancel", fetch[cancellation](c, "POST", session+"/cancel", "").Cancelled, true)
	equal(c, "stopped", c.result(stopped).Status, event.StatusCancelled)
	equal(c, "timeout", c.result(c.start(session, "/wait", `,"timeoutSeconds":0.05`)).Err.Code, fault.Timeout)
}

func tourModels(c *client, session string) {
	type keyed struct {
		ID        string `json:"id"`
		Path      string `json:"path"`
		Operation struct {
			ID string `json:"id"`
		} `json:"operation"`
	}
	for _, name := range []string{"thread", "turns", "operations", "bundles", "diffs", "terminals", "permissions"} {
		all := fetch[listing[keyed]](c, "GET", session+"/"+name, "")
		item := all.Items[0]
		key := item.ID + item.Path
		if name == "bundles" {
			key = item.Operation.ID
		}
		equal(c, name, fetch[keyed](c, "GET", session+"/"+name+"/"+url.PathEscape(key), ""), item)
		equal(c, name+" total", all.Total, len(all.Items))
		c.refuses(404, fault.NotFound, "GET", session+"/"+name+"/absent", "")
	}
	page := fetch[listing[keyed]](c, "GET", session+"/thread?offset=2&limit=1", "")
	if len(page.Items) != 1 || page.Items[0].ID != "3" {
		c.Errorf("a page: %+v", page)
	}
	equal(c, "past the end", len(fetch[listing[keyed]](c, "GET", session+"/thread?offset=9999", "").Items), 0)
	c.result(c.start(session, "/say more", ""))
	equal(c, "a cached view moves on", fetch[listing[keyed]](c, "GET", session+"/thread?limit=1", "").Total, page.Total+2)
}

func TestAControlAfterTheTTLWakesTheOwner(t *testing.T) {
	c := serve(t, Options{Defaults: parley.Spec{TTL: 200 * time.Millisecond}})
	session := c.session()
	c.until(session, func(info state.Info) bool { return info.Status == state.Stopped })
	equal(c, "model", fetch[event.Metadata](c, "PUT", session+"/settings/model", `{"value":"sim-large"}`).Model, "sim-large")
}

func TestBadRequestsGetTheirStatus(t *testing.T) {
	c := serve(t, Options{PromptLimit: 1000})
	session := c.session()
	for _, body := range []string{
		`{"agent":"sh -c id"}`, `{"agent":"/bin/sh"}`, `{"agent":"sim@1.0.0"}`, `{"agent":"sim --login"}`, `{}`, `{"agent":"sim","cwd":"absent"}`,
		`{"agent":"sim","env":{"A":"b"}}`, `{"agent":"sim","mcpServers":[]}`, `{"agent":"sim","argv":["sh"]}`, `{"agent":["sh"]}`, `{"agent":"sim"`, `[]`,
	} {
		c.refuses(400, fault.Invalid, "POST", "/v1/sessions", body)
	}
	equal(c, "sessions made", len(fetch[sessionList](c, "GET", "/v1/sessions", "").Sessions), 1)
	for _, body := range []string{``, `{"prompt":"x","permissions":"all"}`, `{"prompt":"x","timeoutSeconds":-1}`, `{"prompt":"x","id":".."}`, "{\"prompt\":\"\xff\"}"} {
		c.refuses(400, fault.Invalid, "POST", session+"/turns", body)
	}
	c.refuses(413, fault.TooLarge, "POST", session+"/turns", `{"prompt":"`+strings.Repeat("x", 2000)+`"}`)
	c.refuses(422, fault.Model, "PUT", session+"/settings/model", `{"value":"absent"}`)
	c.refuses(400, fault.Invalid, "GET", "/v1/sessions?limit=-1", "")
	c.refuses(400, fault.Invalid, "GET", "/v1/sessions?name=a", "")
	c.refuses(404, fault.NoSession, "GET", "/v1/sessions/..%2F..%2Fetc", "")
	c.refuses(404, fault.NotFound, "GET", session+"/turns/absent/result", "")
	c.refuses(404, fault.NotFound, "GET", "/v1/absent", "")
	c.refuses(405, wrongMethod, "PUT", "/v1/sessions", "")
	c.refuses(400, fault.CursorInvalid, "GET", session+"/events", "", "Last-Event-ID", "nonsense")
	c.refuses(400, fault.CursorInvalid, "GET", session+"/changes?after=nonsense", "")

	_, text := c.raw("POST", "/v1/sessions", `{"agent":"sim","model":"absent"}`)
	if err := decode[failure](c, text).Error; !strings.Contains(err.Remedy, "sim-large") {
		t.Errorf("the cause's remedy is not at the top: %s", text)
	}
}
