package chaos

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// stopped returns a session that has had one turn and has no owner.
func (r *rig) stopped(spec parley.Spec) *parley.Session {
	r.Helper()
	session := r.ensure(spec)
	r.ask(session, "/say first")
	r.ok(session.Stop(r.ctx))
	return session
}

func (r *rig) listed(id string) (info state.Info) {
	r.Helper()
	page, err := r.rt.List(r.ctx, nil)
	r.ok(err)
	if at := slices.IndexFunc(page.Sessions, func(info state.Info) bool { return info.ID == id }); at >= 0 {
		info = page.Sessions[at]
	}
	return info
}

// prompt is what a newcomer gets for a prompt.
func (r *rig) prompt(spec parley.Spec) error {
	session, err := r.rt.Ensure(r.ctx, spec)
	if err == nil {
		_, err = session.Run(r.ctx, parley.Text("/say hello"), nil)
	}
	return err
}

func TestTornTailIsRepaired(t *testing.T) {
	whole := sealed([]byte(` queued 1 torn {"prompt":[{"type":"text","text":"torn"}],"terms":{}}`))
	for name, tail := range map[string][]byte{"half a record": whole[:30], "no newline": whole[:len(whole)-1], "zeros": make([]byte, 9000)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			session := r.stopped(r.spec())
			before := r.history(session)
			r.rewrite(r.file(session, "journal"), func(data []byte) []byte { return append(data, tail...) })
			r.wantSameEntries(r.history(session), before)
			r.ask(session, "/say second")
			r.wantSameEntries(r.history(session)[:len(before)], before)
			r.wantDelivered("/say first", "/say second")
		})
	}
}

func TestCorruptionIsReportedAndConfined(t *testing.T) {
	flip := func(data []byte) []byte { data[len(data)-10] ^= 1; return data }
	for name, damage := range map[string]struct {
		file   string
		change func([]byte) []byte
	}{
		"flipped bit":   {"journal", flip},
		"empty journal": {"journal", func([]byte) []byte { return nil }},
		"CRLF journal":  {"journal", func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")) }},
		"half a record": {"record.json", func(data []byte) []byte { return data[:len(data)/2] }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			healthy := r.spec()
			healthy.Name = "healthy"
			damaged := r.stopped(r.spec())
			r.rewrite(r.file(damaged, damage.file), damage.change)
			r.fails(r.prompt(r.spec()), fault.Corrupt)
			r.ok(r.prompt(healthy))
			if info := r.listed(damaged.ID()); info.Status != state.Damaged || info.LastError.Code != fault.Corrupt {
				t.Errorf("the listing has %+v", info)
			}
			_, err := r.rt.Replace(r.ctx, r.spec())
			r.ok(err)
			r.ok(r.prompt(r.spec()))
			r.ok(r.rt.Delete(r.ctx, damaged.ID()))
			_, err = os.Stat(r.file(damaged, ""))
			r.fails(err, fs.ErrNotExist)
		})
	}
}

func TestDamagedSessionWithProcessesCanBeDeleted(t *testing.T) {
	for _, file := range []string{"record.json", "journal"} {
		for _, ownerDead := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, owner dead %v", file, ownerDead), func(t *testing.T) {
				r := newRig(t, nil)
				session := r.ensure(r.spec())
				r.ask(session, "/spawn setsid")
				if ownerDead {
					r.killOwner(session)
				}
				r.rewrite(r.file(session, file), func(data []byte) []byte { data[0] = '!'; return data })
				r.ok(r.rt.Delete(r.ctx, session.ID()))
				r.wantNothingLeft()
			})
		}
	}
}

func TestOldCorruptionStopsReadersButNotTheConversation(t *testing.T) {
	r := newRig(t, nil)
	session := r.stopped(r.spec())
	r.rewrite(r.file(session, "journal"), func(data []byte) []byte { return bytes.Replace(data, []byte("/say first"), []byte("/say fIrst"), 1) })
	var last error
	for _, last = range session.Watch(r.ctx, &parley.WatchOptions{NoFollow: true}) {
	}
	r.fails(last, fault.Corrupt)
	r.ask(session, "/say second")
}

func TestFullDiskFailsTheRunningTurn(t *testing.T) {
	r := newRig(t, nil)
	session := r.ensure(r.spec())
	r.ask(session, "/spawn setsid")
	r.limit(session, unix.RLIMIT_FSIZE, r.info(session).Bytes+8000)
	turn := r.start(session, "/count 100000 1", nil)
	var last error
	for _, last = range turn.Events(r.ctx) {
	}
	if last != nil {
		r.fails(last, fault.Storage)
		r.wantNothingLeft()
	}
	r.endsWith(turn, fault.OutcomeUnknown)
	if log, err := session.Logs(r.ctx); !strings.Contains(log, "cannot write the session's journal") {
		t.Errorf("the log does not give the cause: %q, %v", log, err)
	}
	r.ask(session, "/say later")
	r.history(session)
	r.wantDelivered("/spawn setsid", "/count 100000 1", "/say later")
}

func TestPromptRefusedByFullDiskNeverRuns(t *testing.T) {
	// With more room the turn's first records fit whole, but not all of its write.
	for _, room := range []int64{0, 50, 1500} {
		t.Run(fmt.Sprint(room), func(t *testing.T) {
			r := newRig(t, nil)
			session := r.ensure(r.spec())
			r.ask(session, "/say first")
			r.limit(session, unix.RLIMIT_FSIZE, r.info(session).Bytes+room)
			_, err := session.Start(r.ctx, parley.Text(strings.Repeat("x", 1000)), &parley.TurnOptions{ID: "refused"})
			r.fails(err, fault.Storage)
			r.wantNothingLeft()
			r.ask(session, "/say later")
			_, err = session.Turn(r.ctx, "refused")
			r.fails(err, fault.NotFound)
			r.wantDelivered("/say first", "/say later")
		})
	}
}

func (r *rig) contents() map[string]string {
	files := map[string]string{}
	r.walk(func(path string, info fs.FileInfo) {
		if info.Mode().IsRegular() {
			files[path] = string(r.read(path))
		}
	})
	return files
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	for file, upgrade := range map[string]func([]byte) []byte{
		"record.json": func(data []byte) []byte { return bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1) },
		"journal": func(data []byte) []byte {
			_, rest, _ := bytes.Cut(data, []byte("\n"))
			return slices.Concat(sealed([]byte(` parley-journal 1  {"version":2}`)), rest, []byte("what looks like a torn tail"))
		},
	} {
		t.Run(file, func(t *testing.T) {
			r := newRig(t, nil)
			session := r.stopped(r.spec())
			r.rewrite(r.file(session, file), upgrade)
			before := r.contents()
			r.fails(r.prompt(r.spec()), fault.NewerFormat)
			r.fails(session.Wake(r.ctx), fault.NewerFormat)
			r.fails(session.End(r.ctx, ""), fault.NewerFormat)
			r.fails(r.rt.Delete(r.ctx, session.ID()), fault.NewerFormat)
			if info := r.listed(session.ID()); info.LastError == nil || info.LastError.Code != fault.NewerFormat {
				t.Errorf("the listing has %+v", info)
			}
			r.wantNothingLeft()
			if !maps.Equal(before, r.contents()) {
				t.Error("the home was changed")
			}
		})
	}
}

func TestLongHomeHasOneOwnerUnderEverySpelling(t *testing.T) {
	long := strings.Repeat("a long folder é/", 30)
	r := newRig(t, &parley.Options{Home: long})
	r.ok(os.MkdirAll(filepath.Dir(r.Home), 0o700))
	link := filepath.Join(r.Root, "link")
	r.ok(os.Symlink(filepath.Dir(r.Home), link))
	// The home does not exist yet, so this runtime cannot resolve it.
	linked, err := parley.New(&parley.Options{Home: filepath.Join(link, filepath.Base(r.Home))})
	r.ok(err)
	defer linked.Close()
	first, err := linked.Ensure(r.ctx, r.spec())
	r.ok(err)
	second := r.ensure(r.spec())
	r.ask(second, "/say one")
	r.wantLaunches(1)
	r.killOwner(first)
	r.ask(first, "/say two")
	r.ok(second.End(r.ctx, ""))
	r.wantNothingLeft()
}

func TestOddNamesStayApartAndOutOfPaths(t *testing.T) {
	r := newRig(t, nil)
	names := []string{"", ".", "../../escape", "a/b", `a\b`, "a\x00b", "a\nb", "name", "Name", "name ", `"`, "CON", "é", "e\u0301", strings.Repeat("long", 2000)}
	ids := map[string]string{}
	for _, name := range names {
		spec := r.spec()
		spec.Name = name
		session, err := r.rt.Import(r.ctx, spec, parley.Imported{})
		r.ok(err)
		ids[name] = session.ID()
	}
	for _, name := range names {
		spec := r.spec()
		spec.Name = name
		if info := r.info(r.ensure(spec)); info.ID != ids[name] || info.Name != name {
			t.Errorf("%.20q found session %s, named %.20q", name, info.ID, info.Name)
		}
	}
	if entries, _ := os.ReadDir(r.Root); len(entries) != 1 {
		t.Errorf("something was made outside the home: %v", entries)
	}
	session, odd := r.ensure(r.spec()), "a b\n=%/é checkpoint "
	r.answer(r.start(session, "/say odd id", &parley.TurnOptions{ID: odd}))
	r.ok(session.Stop(r.ctx))
	if text := r.answer(r.turn(session, odd)); text != "odd id" {
		t.Errorf("the turn with the odd id said %q", text)
	}
}

func TestStoreIsPrivate(t *testing.T) {
	for name, existing := range map[string][]string{"new home": nil, "world-readable home": {""}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			for _, dir := range existing {
				r.ok(os.MkdirAll(filepath.Join(r.Home, dir), 0o700))
				r.ok(os.Chmod(filepath.Join(r.Home, dir), 0o755))
			}
			r.guest(part{OpenUmask: true, Prompts: []string{"/wait"}})
			r.awaitOccupied()
			sockets := 0
			r.walk(func(path string, info fs.FileInfo) {
				if info.Mode()&fs.ModeSocket != 0 {
					sockets++
				}
				if info.Mode().Perm()&0o077 != 0 {
					t.Errorf("%s has mode %v", path, info.Mode())
				}
			})
			if home, err := os.Stat(r.Home); err != nil || sockets != 1 || existing == nil && home.Mode().Perm() != 0o700 {
				t.Errorf("the home is %v (%v), with %d sockets", home, err, sockets)
			}
		})
	}
}

func TestSecretsStayOutOfJournalLogAndArguments(t *testing.T) {
	const credential, token, header = "credential-5f1c9a", `token"3b\7e20d4`, "header-77aa01c3"
	r := newRig(t, &parley.Options{Credentials: map[string]string{"sim-login": credential}})
	// The agent writes the token to stderr in two pieces before it starts.
	spec := r.spec("--auth", "required", "--no-storage")
	spec.Launch = agent.Ref{Argv: append([]string{
		"/bin/sh", "-c", `printf "said %.6s" "$API_TOKEN" >&2; sleep 0.1; printf "%s\n" "${API_TOKEN#??????}" >&2; exec "$@"`, "sh", self(), "--parley-sim",
	}, spec.Launch.Args...)}
	spec.Env = map[string]string{"API_TOKEN": token}
	spec.MCPServers = []agent.MCPServer{{Name: "tools", Command: "tools", Env: []agent.Pair{{Name: "TOOLS_KEY", Value: header}}}}
	session := r.ensure(spec)
	if said := r.ask(session, "/env SIM_LOGIN\n/env API_TOKEN"); said != strings.Repeat("*", len(said)) || said == "" {
		t.Errorf("the agent's echo reads %q", said)
	}
	r.ask(session, "/run printenv API_TOKEN")
	// A title and an open request are control state, which checkpoints repeat.
	r.start(session, "/title "+credential+"\n/flood 2000\n/run echo "+credential, &parley.TurnOptions{ID: "prompted", Permissions: permission.Policy{NonInteractive: permission.FallbackWait}})
	r.openRequest(session, "anyone")
	r.start(session, strings.Repeat("x", 70_000), &parley.TurnOptions{ID: "checkpointed"})
	places := map[string]string{}
	for _, pid := range r.processes() {
		places[fmt.Sprint("the arguments of ", pid)] = commandLine(pid)
	}
	places["the owner's environment"] = string(r.read(fmt.Sprintf("/proc/%d/environ", r.info(session).PID)))
	r.ok(session.End(r.ctx, ""))
	maps.Copy(places, r.contents())
	if log := places[r.file(session, "log")]; !strings.Contains(log, "said ") {
		t.Fatalf("the log lacks the agent's stderr: %q", log)
	}
	for place, text := range places {
		for line := range strings.Lines(text) {
			for _, secret := range []string{credential, "7e20d4", header} {
				// A prompt is the user's own text, and the record is where a session's set-up belongs.
				allowed := strings.Contains(line, "/title "+credential) || strings.HasSuffix(place, "record.json") && secret != credential
				if strings.Contains(line, secret) && !allowed {
					t.Errorf("%s has %s: %.100s", place, secret, line)
				}
			}
		}
	}
}
