package chaos

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/state"
)

var (
	long = flag.Bool("chaos.long", false, "run the chaos test at full size")
	seed = flag.Uint64("chaos.seed", 1, "seed of the chaos test's prompts, kills and crash points")
)

type size struct{ clients, sessions, prompts, kills int }

var crashBinaryPath string

var buildCrashBinary = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-w", "-tags", "crashpoints", "-o", crashBinaryPath, ".").CombinedOutput()
})

// crashBinary is this test binary with its crash points compiled in.
func crashBinary(t *testing.T) string {
	if output, err := buildCrashBinary(); err != nil {
		t.Fatalf("building with crash points: %v\n%s", err, output)
	}
	return crashBinaryPath
}

// crashAt is the environment in which a process, or an owner that it starts, dies
// at the nth crash point that they pass between them.
func crashAt(n int, tally string) string { return fmt.Sprintf("PARLEY_CRASH_AT=%d:%s", n, tally) }

// crashedAt names the point at which that happened, or is "".
func crashedAt(n int, tally string) string {
	text, _ := os.ReadFile(tally)
	if passed := strings.Fields(string(text)); len(passed) >= n {
		return passed[n-1]
	}
	return ""
}

// storm is one run of the chaos test.
type storm struct {
	*rig
	size
	binary   string
	sessions []*parley.Session

	mu sync.Mutex
	// clients has each slot's current process, and armed each crash point by its tally.
	clients []*child
	armed   map[string]int
	claims  claims
}

func TestChaos(t *testing.T) {
	s, limit := &storm{size: size{6, 4, 600, 45}, binary: crashBinary(t), armed: map[string]int{}, claims: claims{}}, 3*patience
	if *long {
		s.size, limit = size{16, 8, 10_000, 500}, 25*time.Minute
	}
	s.rig, s.clients = newSerialRig(t, &parley.Options{Executable: s.binary}, limit), make([]*child, s.size.clients)
	began := time.Now()
	var watchers, clients sync.WaitGroup
	watched := make([][]event.Entry, 2*s.size.sessions)
	for i := range s.size.sessions {
		s.sessions = append(s.sessions, s.ensure(stormSpec(s.site, i)))
	}
	for i := range watched {
		watchers.Go(func() { watched[i] = s.watch(s.sessions[i/2].ID(), i%2 == 1) })
	}
	rounds := make(chan int)
	for slot := range s.clients {
		clients.Go(func() { s.keepClient(slot, rounds) })
	}
	kills := s.rage(rounds)
	close(rounds)
	clients.Wait()
	for _, session := range s.sessions {
		s.drain(session)
	}
	watchers.Wait()
	took := time.Since(began)

	entries := 0
	for i, seen := range watched {
		s.wantSameEntries(seen, s.history(s.sessions[i/2]))
		entries += len(seen)
	}
	figures := s.judge(s.claims, s.sessions...)
	s.wantNothingLeft()
	crashes := map[string]int{}
	for tally, n := range s.armed {
		if point := crashedAt(n, tally); point != "" {
			crashes[point]++
		}
	}
	t.Logf("seed %d, %+v, in %v\nkills: %v\ncrashes: %v\nturns: %v\nagents launched: %d\nentries watched: %d",
		*seed, s.size, took.Round(time.Second), kills, crashes, figures, len(s.audit("start")), entries)
	if len(crashes) == 0 || figures["completed"] < s.prompts/3 {
		t.Error("no crash point was reached, or too few turns completed, for the run to show anything")
	}
}

// rage hands out rounds of work, with the kills spread evenly among the prompts.
func (s *storm) rage(rounds chan<- int) map[string]int {
	random, kills := rand.New(rand.NewPCG(*seed, 0)), map[string]int{}
	for round, killed := 1, 0; s.ctx.Err() == nil; round++ {
		s.mu.Lock()
		submitted := len(s.claims)
		s.mu.Unlock()
		if submitted >= s.prompts && killed == s.kills {
			break
		}
		select {
		case rounds <- round:
		case <-s.ctx.Done():
		}
		if killed < s.kills && submitted*(s.kills+1) >= (killed+1)*s.prompts {
			time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
			if victim := []string{"client", "owner", "agent"}[killed%3]; s.kill(victim, random) {
				kills[victim]++
				killed++
			}
		}
	}
	if s.ctx.Err() != nil {
		s.Error("the run is stuck")
		for _, pid := range s.processes() {
			s.signal(pid, os.Kill)
		}
	}
	return kills
}

// kill is false if the chosen session has no such process just now.
func (s *storm) kill(victim string, random *rand.Rand) bool {
	if victim == "client" {
		s.mu.Lock()
		defer s.mu.Unlock()
		client := s.clients[random.IntN(len(s.clients))]
		return client != nil && s.signal(client.Process.Pid, os.Kill)
	}
	info := s.info(s.sessions[random.IntN(len(s.sessions))])
	pid, flag := info.PID, "--parley-owner"
	if victim == "agent" {
		pid, flag = info.AgentPID, "--parley-sim"
	}
	return strings.Contains(commandLine(pid), flag) && s.signal(pid, os.Kill)
}

// keepClient feeds rounds to a client process, and replaces it when it dies.
func (s *storm) keepClient(slot int, rounds <-chan int) {
	random := rand.New(rand.NewPCG(*seed, uint64(1+slot)<<32))
	for life, more := 0, true; more; life++ {
		n, tally := 1+random.IntN(60), filepath.Join(s.Root, fmt.Sprintf("tally-%d-%d", slot, life))
		client := startChild(s.binary, "client", part{Site: s.site, Seed: *seed, Sessions: len(s.sessions)}, crashAt(n, tally))
		s.mu.Lock()
		s.clients[slot], s.armed[tally] = client, n
		s.mu.Unlock()
		for alive := true; alive && more; {
			var round int
			if round, more = <-rounds; more {
				writeLine(client.input, round)
				alive = s.hear(client)
			}
		}
		if err := client.leave(); err != nil && !client.wasKilled() {
			s.Errorf("a client failed: %v", err)
		}
	}
}

// hear notes a round's reports, and is false if the client died in it.
func (s *storm) hear(client *child) bool {
	for {
		var said report
		if alive := client.next(&said); !alive || said.Stage == "" {
			return alive
		}
		s.mu.Lock()
		s.claims.note(s.T, said)
		s.mu.Unlock()
	}
}

// watch follows a session to its end. If it hops, it keeps dropping its handle
// and going on from its cursor with a new one.
func (s *storm) watch(id string, hops bool) (seen []event.Entry) {
	for options := (parley.WatchOptions{Frames: true}); ; options.After = seen[len(seen)-1].Cursor {
		session, err := s.rt.Get(s.ctx, id, parley.Spec{})
		if err != nil {
			s.Errorf("opening a watch: %v", err)
			return seen
		}
		for entry, err := range session.Watch(s.ctx, &options) {
			if err != nil {
				s.Errorf("watching: %v", err)
				return seen
			}
			if seen = append(seen, entry); entry.Event.Type() == event.TypeSessionEnded {
				return seen
			} else if hops && len(seen)%97 == 0 {
				break
			}
		}
		_ = session.Close()
	}
}

// drain lets the turns that dead clients left run, and closes the session.
func (r *rig) drain(session *parley.Session) {
	r.Helper()
	for info := r.info(session); info.Status != state.Ended && (info.ActiveTurn != "" || len(info.Queue) > 0); info = r.info(session) {
		id := info.ActiveTurn
		if len(info.Queue) > 0 {
			id = info.Queue[len(info.Queue)-1].ID
		}
		if result, err := r.turn(session, id).Wait(r.ctx); result.EndedAt.IsZero() {
			r.Fatal(errors.Join(errors.New("turn "+id+" has no result"), err))
		}
	}
	r.ok(session.End(r.ctx, ""))
}
