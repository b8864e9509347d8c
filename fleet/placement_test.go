package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/fleet"
	"github.com/parley-acp/parley/state"
)

func (r *rig) hostOf(s *parley.Session) string {
	r.Helper()
	info, err := s.Info(r.ctx)
	ok(r, err)
	return info.Host
}

func TestAnyHost(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	private := filepath.Join(r.dir, "only-on-c")
	ok(t, os.Mkdir(private, 0o700))
	for _, name := range []string{"a", "b", "c"} {
		options := r.host(name).options(r.url)
		switch name {
		case "b":
			options.Local.Registry.Overrides["special"] = agent.Ref{ID: agent.Sim, Args: []string{"--legacy"}}
			options.Agents = append(options.Agents, "special")
		case "c":
			options.Roots = append(options.Roots, private)
		}
		r.serve(options)
	}
	rt := r.client(fleet.Options{Host: fleet.Any})

	var spread []string
	for _, name := range []string{"1", "2", "3"} {
		spread = append(spread, r.hostOf(r.ensure(rt, r.spec(name))))
	}
	slices.Sort(spread)
	equal(t, strings.Join(spread, ""), "abc")

	spec := r.spec("")
	spec.Dir = private
	equal(t, r.hostOf(r.ensure(rt, spec)), "c")
	spec.Agent = "special"
	_, err := rt.Ensure(r.ctx, spec)
	fails(t, err, fault.Forbidden)
	spec.Dir = r.root()
	equal(t, r.hostOf(r.ensure(rt, spec)), "b")

	// One that was made on a named host is found too.
	named := r.ensure(r.client(fleet.Options{Host: "c"}), r.spec("named"))
	equal(t, r.ensure(rt, r.spec("named")).ID(), named.ID())
	info, err := named.Info(r.ctx)
	ok(t, err)
	for _, id := range []string{named.ID(), info.AgentSessionID} {
		got, err := r.client(fleet.Options{}).Get(r.ctx, id, parley.Spec{})
		ok(t, err)
		equal(t, got.ID(), named.ID())
	}
	_, err = rt.Find(r.ctx, r.spec("unheard of"))
	fails(t, err, fault.NoSession)

	// A closed session's scope moves to the least-loaded host.
	ok(t, named.End(r.ctx, ""))
	equal(t, r.hostOf(r.ensure(rt, r.spec("named"))), "a")

	page, err := r.client(fleet.Options{Host: "all"}).List(r.ctx, nil)
	ok(t, err)
	equal(t, len(page.Sessions), 7)
	eventually(t, "the hosts show their load", func() bool {
		hosts, err := fleet.Hosts(r.ctx, fleet.Server{URL: r.url})
		ok(t, err)
		return len(hosts) == 3 && hosts[0].Name == "a" && hosts[0].Running == 2 && hosts[2].Running == 2 && hosts[2].Sessions == 2
	})
	_, err = fleet.StartWorker(r.ctx, r.host("a").options(r.url))
	fails(t, err, fault.Conflict)
}

func TestConcurrentEnsuresSelectOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	for _, name := range []string{"a", "b", "c"} {
		r.serve(r.host(name).options(r.url))
	}
	clients := make([]*parley.Runtime, 8)
	for i := range clients {
		clients[i] = r.client(fleet.Options{})
	}
	for round := range 3 {
		var group sync.WaitGroup
		for _, rt := range clients {
			group.Go(func() {
				if _, err := rt.Ensure(r.ctx, r.spec("contested")); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		page, err := clients[0].List(r.ctx, nil)
		ok(t, err)
		equal(t, len(page.Sessions), round+1)
		ok(t, r.ensure(clients[0], r.spec("contested")).End(r.ctx, ""))
	}
}

func TestPayloadsAboveTheLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil) // NATS's default is 1 MiB
	h := r.host("a")
	r.serve(h.options(r.url))
	s := r.ensure(r.client(fleet.Options{Host: "a"}), r.spec(""))
	text := strings.Repeat("0123456789", 250_000)
	equal(t, r.say(s, "/say "+text), text)
	r.mirrored(h, s.ID())
}

func TestOneShotListingAndImport(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.serve(r.host("a").options(r.url))
	rt, spec := r.client(fleet.Options{}), r.spec("")
	turn, err := rt.OneShot(r.ctx, spec, parley.Text("/say early\n/late , late 50"), nil)
	ok(t, err)
	equal(t, r.finish(turn), "early, late")
	for range 20 { // also while and after the worker forgets it
		for _, err := range turn.Events(r.ctx) {
			ok(t, err)
		}
	}
	spec.SystemPrompt = &agent.SystemPrompt{Text: "Be terse."}
	s := r.ensure(rt, spec)
	if reported := r.say(s, "/state"); !strings.Contains(reported, "Be terse.") {
		t.Errorf("the agent has %s", reported)
	}
	page, err := rt.List(r.ctx, &parley.ListOptions{Source: state.SourceBoth, Spec: r.spec("")})
	ok(t, err)
	at := slices.IndexFunc(page.Sessions, func(info state.Info) bool { return info.ID != "" })
	equal(t, fmt.Sprint(page.Sessions[at].ID, page.Sessions[at].Source), fmt.Sprint(s.ID(), state.SourceBoth))

	ok(t, s.End(r.ctx, ""))
	spec = r.spec("imported")
	spec.AgentSessionID = page.Sessions[at].AgentSessionID
	imported, err := rt.Import(r.ctx, spec, parley.Imported{History: s.Watch(r.ctx, &parley.WatchOptions{NoFollow: true})})
	ok(t, err)
	equal(t, strings.TrimSpace(r.say(imported, "/history")), "/state")
	view, err := imported.State(r.ctx)
	ok(t, err)
	equal(t, len(view.Thread.List()), 4)
}

// TestDocumentedAccount runs a fleet under the configuration in the manual.
func TestDocumentedAccount(t *testing.T) {
	manual, err := os.ReadFile("../docs/fleet.md")
	ok(t, err)
	config := filepath.Join(t.TempDir(), "nats.conf")
	ok(t, os.WriteFile(config, regexp.MustCompile("(?s)```conf\r?\n(.*?)```").FindSubmatch(manual)[1], 0o600))
	t.Setenv("BUILD1_PASSWORD", "worker-secret")
	t.Setenv("ADA_PASSWORD", "client-secret")
	options, err := server.ProcessConfigFile(config)
	ok(t, err)
	r := newRig(t, options)
	as := func(user string) string { return strings.Replace(r.url, "//", "//"+user+"@", 1) }
	workerURL, client := as("build1:worker-secret"), fleet.Options{Server: fleet.Server{URL: as("ada:client-secret")}}
	refusals := &refusalLog{}
	r.server.SetLogger(refusals, false, false)

	h := r.host("build1")
	worker := r.serve(h.options(workerURL))
	rt := r.client(client)
	s := r.ensure(rt, r.spec(""))
	equal(t, r.say(s, "/say hello"), "hello")
	doomed := r.ensure(rt, r.spec("doomed"))
	for change, err := range rt.WatchSessions(r.ctx) {
		if ok(t, err); change.Deleted {
			break
		} else if change.Info.ID == doomed.ID() {
			_ = rt.Delete(r.ctx, doomed.ID()) // it may be reported twice
		}
	}
	hosts, err := fleet.Hosts(r.ctx, client.Server)
	ok(t, err)
	equal(t, len(hosts), 1)
	ok(t, worker.Close())
	found, err := r.client(client).Find(r.ctx, r.spec(""))
	ok(t, err)
	history, err := r.history(found)
	ok(t, err)
	equal(t, history, r.truth(h, s.ID()))
	equal(t, refusals.seen(), "")

	for url, subjects := range map[string][]string{
		workerURL: {
			"parley.call.build2", "parley.journal.build2.x", "$KV.parley_hosts.build2", "$KV.parley_sessions.build2.x.y", "$KV.parley_scopes.x",
			"$JS.API.STREAM.DELETE.PARLEY_JOURNALS",
		},
		client.Server.URL: {"parley.journal.build1.x", "$KV.parley_hosts.build1", "parley.inbox.client.x", "$JS.API.STREAM.PURGE.PARLEY_JOURNALS"},
	} {
		conn, err := nats.Connect(url, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		ok(t, err)
		for _, subject := range subjects {
			ok(t, conn.Publish(subject, nil))
			if ok(t, conn.Flush()); !strings.Contains(fmt.Sprint(conn.LastError()), subject) {
				t.Errorf("%s may publish to %s", url, subject)
			}
		}
		conn.Close()
	}
}

// refusalLog keeps the server's reports of refused subjects.
type refusalLog struct {
	mu    sync.Mutex
	lines string
}

func (l *refusalLog) Errorf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if line := fmt.Sprintf(format, args...); strings.Contains(line, "Violation") {
		l.lines += line + "\n"
	}
}

func (l *refusalLog) seen() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines
}

func (*refusalLog) Noticef(string, ...any) {}
func (*refusalLog) Warnf(string, ...any)   {}
func (*refusalLog) Fatalf(string, ...any)  {}
func (*refusalLog) Debugf(string, ...any)  {}
func (*refusalLog) Tracef(string, ...any)  {}
