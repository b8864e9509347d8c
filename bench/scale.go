package main

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
)

// longSession compares a session of a million events with a new one.
func longSession() {
	short, long := newTool("parley"), newTool("parley")
	cursors := map[*tool]string{}
	peaks := map[*tool]int64{}
	resumes := map[*tool]time.Duration{}
	for t, turns := range map[*tool]int{short: 1, long: 10_000} {
		defer t.discard()
		rt := t.runtime(parley.Options{})
		session := must(rt.Ensure(ctx, t.spec("")))
		must(session.Run(ctx, parley.Text("/say first"), &parley.TurnOptions{ID: "oldest"}))
		for range turns {
			say(session, "/flood 100 40")
		}
		cursors[t] = string(must(session.Info(ctx)).Cursor)
		say(session, "/say latest")
		peaks[t] = processMemory(t.ownerPID(), "VmHWM")
		resume := fmt.Sprintf(`{"sessionId":%q,"cwd":%q,"mcpServers":[]}`, must(session.Info(ctx)).AgentSessionID, t.dir)
		resumes[t] = repeated(11, func() {
			bare := launch(t.agent...)
			bare.call("session/resume", resume, nil)
			bare.close()
		})
		check(rt.Close())
	}
	heading("Command", "100 events", "1,000,000 events in 10,000 turns")
	for _, restarted := range []bool{false, true} {
		for _, figure := range []struct {
			name    string
			measure func(*tool) time.Duration
		}{
			{"Prompt", func(t *tool) time.Duration { return t.says("pong", "prompt", "/say pong") }},
			{"`status`", func(t *tool) time.Duration { return t.says("status", "status") }},
			{"`wait` for the oldest turn", func(t *tool) time.Duration { return t.says("first", "wait", "oldest") }},
			{"Watch from a recent cursor", func(t *tool) time.Duration {
				return timed(func() {
					t.lines(func(line string) bool { return !strings.Contains(line, "latest") }, "--format", "json", "sessions", "watch", "--cursor", cursors[t])
				})
			}},
		} {
			on := func(t *tool) func() time.Duration {
				return func() time.Duration {
					if restarted {
						t.run("sessions", "stop")
					}
					return figure.measure(t)
				}
			}
			if restarted {
				figure.name += ", owner stopped"
			}
			medians := inTurn(11, on(short), on(long))
			row(figure.name, ms(medians[0]), ms(medians[1]))
		}
	}
	row("The agent's own start and resume, on the bare pipe", ms(resumes[short]), ms(resumes[long]))
	row("Owner's peak memory", megabytes(peaks[short]), megabytes(peaks[long]))
}

func manySessions() {
	few, many := newTool("parley"), newTool("parley")
	for t, count := range map[*tool]int{few: 10, many: 10_000} {
		defer t.discard()
		rt := t.runtime(parley.Options{})
		for i := range count {
			spec := t.spec(fmt.Sprint("s", i))
			spec.AgentSessionID = spec.Name
			check(must(rt.Import(ctx, spec, parley.Imported{})).Close())
		}
		check(rt.Close())
	}
	heading("Command", "10 sessions", "10,000 sessions")
	for _, args := range [][]string{{"status", "-s", "s7"}, {"ps"}} {
		medians := inTurn(7, func() time.Duration { return few.says("stopped", args...) }, func() time.Duration { return many.says("stopped", args...) })
		row("`"+strings.Join(args, " ")+"`", ms(medians[0]), ms(medians[1]))
	}
}

func watchers() {
	const chunks = 100_000
	heading("100,000 chunks, watched by", "Turn done", "All watchers done", "Owner's peak memory")
	for _, count := range []int{0, 100} {
		t := newTool("parley")
		rt := t.runtime(parley.Options{})
		session := must(rt.Ensure(ctx, t.spec("")))
		var reading sync.WaitGroup
		var readers []func()
		for range count {
			next, stop := iter.Pull2(must(rt.Get(ctx, session.ID(), parley.Spec{})).Watch(ctx, nil))
			defer stop()
			readers = append(readers, func() {
				for seen := 0; seen < chunks; {
					entry, err, _ := next()
					if check(err); entry.Event.Type() == event.TypeText {
						seen++
					}
				}
			})
		}
		for i := 1; i < count; i++ {
			reading.Go(readers[i])
		}
		turn := timed(func() { streamAll(session, fmt.Sprint("/flood ", chunks, " 40"), chunks) })
		name, all := "Nobody", ""
		if count > 0 {
			name, all = "100, one of them stalled", ms(turn+timed(reading.Wait))
			readers[0]() // it has missed nothing
		}
		row(name, ms(turn), all, megabytes(processMemory(t.ownerPID(), "VmHWM")))
		check(rt.Close())
		t.discard()
	}
}

func liveSessions() {
	heading("Sessions", "Start, each", "A turn on each", "Memory, each", "CPU in 5 idle seconds, all")
	for _, placement := range []struct {
		name  string
		count int
		where parley.Options
	}{{"200 shared", 200, parley.Options{}}, {"1,000 in-process", 1000, parley.Options{InProcess: true}}} {
		t := newTool("parley")
		rt := t.runtime(placement.where)
		debug.FreeOSMemory()
		before := processMemory(os.Getpid(), "VmRSS")
		var sessions []*parley.Session
		start := repeated(placement.count, func() { sessions = append(sessions, must(rt.Start(ctx, t.spec("")))) })
		holders, next := map[int]bool{}, 0
		turn := repeated(placement.count, func() {
			say(sessions[next], "/say pong")
			next++
		})
		for _, session := range sessions {
			holders[must(session.Info(ctx)).PID] = true
		}
		debug.FreeOSMemory()
		time.Sleep(3 * time.Second)
		var memory int64
		var cpu time.Duration
		for pid := range holders {
			cpu -= cpuTime(pid)
			memory += processMemory(pid, "VmRSS")
		}
		time.Sleep(5 * time.Second)
		for pid := range holders {
			cpu += cpuTime(pid)
		}
		if placement.where.InProcess {
			memory -= before
		}
		row(placement.name, ms(start), ms(turn), megabytes(memory/int64(placement.count)), ms(cpu))
		for _, session := range sessions {
			check(session.End(ctx, ""))
		}
		check(rt.Close())
		t.discard()
	}
}

func largeInputs() {
	t, other := newTool("parley"), newTool("parley")
	defer t.discard()
	defer other.discard()
	other.agent = t.agent
	prompt, archive := filepath.Join(t.home, "prompt.txt"), filepath.Join(t.home, "archive.json")
	check(os.WriteFile(prompt, []byte("/say ok\n# "+strings.Repeat("p", 30<<20)), 0o600))
	heading("Job", "Time", "Client's peak memory", "Owner's peak memory")
	report := func(job string, t *tool, args ...string) {
		took, memory := t.peak(args...)
		owner := ""
		if args[0] == "prompt" {
			owner = megabytes(processMemory(t.ownerPID(), "VmHWM"))
		}
		row(job, ms(took), megabytes(memory), owner)
	}
	for _, job := range [][]string{{"100 tool calls of 1 MiB", "/tools 100 1048576"}, {"A 60 MiB frame", fmt.Sprint("/big ", 60<<20)}, {"A 30 MiB prompt", "-f", prompt}} {
		t.run("sessions", "new")
		report(job[0], t, append([]string{"prompt"}, job[1:]...)...)
	}

	t.run("sessions", "new")
	rt := t.runtime(parley.Options{})
	defer rt.Close()
	for session := must(rt.Ensure(ctx, t.spec(""))); must(session.Info(ctx)).Bytes < 1e9; {
		say(session, "/flood 5000 200\n/tools 20 10000")
	}
	report("1 GB journal: `sessions history`", t, "sessions", "history")
	report("1 GB journal: `sessions read`", t, "sessions", "read")
	report("1 GB journal: `sessions export`", t, "sessions", "export", "--output", archive)
	report("1 GB journal: `sessions import`", other, "sessions", "import", archive, "--cwd", other.dir)
}
