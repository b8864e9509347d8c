package fleet_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/fleet"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/permission"
)

const (
	workerFlag = "--test-worker"
	// executableVariable names a program to run owners and simulators in place of this one.
	executableVariable = "FLEET_TEST_EXECUTABLE"
)

func TestMain(m *testing.M) {
	parley.Init()
	if len(os.Args) > 1 && os.Args[1] == workerFlag {
		workerMain(os.Args[2], os.Args[3], os.Args[4])
	}
	for _, name := range []string{"URL", "CREDS", "NKEY", "CA", "CERT", "KEY"} {
		os.Unsetenv("PARLEY_NATS_" + name)
	}
	cache, _ := os.MkdirTemp("", "parley-cache-")
	os.Setenv("PARLEY_CACHE_DIR", cache)
	os.Setenv("PARLEY_REGISTRY_URL", "file:///no-registry")
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	_ = flag.Set("test.parallel", "8") // these tests mostly wait; the command line still wins
	status := m.Run()
	os.RemoveAll(cache)
	os.Exit(status)
}

// workerMain runs a worker that can be killed, until its input closes.
func workerMain(url, name, dir string) {
	h := &host{name: name, dir: dir}
	worker, err := fleet.StartWorker(context.Background(), h.options(url))
	if fmt.Println(err); err == nil {
		_, _ = io.Copy(io.Discard, os.Stdin)
		worker.Close()
	}
	os.Exit(0)
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err error, code fault.Code) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got error %v, want %s", err, code)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.300v, want %.300v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// rig is a NATS server on loopback, and a directory that all its hosts serve.
type rig struct {
	testing.TB
	ctx     context.Context
	options *server.Options
	server  *server.Server
	url     string
	dir     string
}

func newRig(t testing.TB, options *server.Options) *rig {
	if options == nil {
		options = &server.Options{}
	}
	options.Host, options.Port, options.HTTPPort, options.JetStream, options.StoreDir = "127.0.0.1", -1, 0, true, t.TempDir()
	options.NoLog, options.NoSigs = true, true
	dir, err := filepath.EvalSymlinks(t.TempDir())
	ok(t, err)
	limit := 2 * time.Minute
	if _, benchmark := t.(*testing.B); benchmark {
		limit = time.Hour
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	r := &rig{TB: t, ctx: ctx, options: options, dir: dir}
	ok(t, os.Mkdir(r.root(), 0o700))
	r.startServer()
	t.Cleanup(func() {
		cancel()
		r.stopServer()
	})
	return r
}

func (r *rig) root() string { return filepath.Join(r.dir, "root") }

func (r *rig) startServer() {
	var err error
	r.server, err = server.NewServer(r.options.Clone())
	ok(r, err)
	if r.server.Start(); !r.server.ReadyForConnections(time.Minute) {
		r.Fatal("NATS did not start")
	}
	r.options.Port, r.url = r.server.Addr().(*net.TCPAddr).Port, r.server.ClientURL()
}

func (r *rig) stopServer() {
	r.server.Shutdown()
	r.server.WaitForShutdown()
}

func (r *rig) client(options fleet.Options) *parley.Runtime {
	r.Helper()
	if options.Server.URL == "" {
		options.Server.URL = r.url
	}
	if options.Timeout == 0 {
		options.Timeout = time.Minute
	}
	options.Outage = max(options.Outage, options.Timeout)
	placement, err := fleet.Connect(options)
	ok(r, err)
	rt, err := parley.New(&parley.Options{Placement: placement})
	ok(r, err)
	r.Cleanup(func() { rt.Close() })
	return rt
}

func (r *rig) spec(name string) parley.Spec {
	return parley.Spec{Agent: "sim", Dir: r.root(), Name: name, Permissions: permission.ApproveAll}
}

func (r *rig) ensure(rt *parley.Runtime, spec parley.Spec) *parley.Session {
	r.Helper()
	s, err := rt.Ensure(r.ctx, spec)
	ok(r, err)
	return s
}

func (r *rig) start(s *parley.Session, script string) *parley.Turn {
	r.Helper()
	turn, err := s.Start(r.ctx, parley.Text(script), nil)
	ok(r, err)
	return turn
}

func (r *rig) finish(turn *parley.Turn) string {
	r.Helper()
	result, err := turn.Wait(r.ctx)
	ok(r, err)
	return result.Text
}

func (r *rig) say(s *parley.Session, script string) string {
	r.Helper()
	return r.finish(r.start(s, script))
}

// history is a session's entries with their cursors, one a line.
func (r *rig) history(s *parley.Session) (string, error) {
	var lines strings.Builder
	for entry, err := range s.Watch(r.ctx, &parley.WatchOptions{NoFollow: true, Frames: true}) {
		if err != nil {
			return lines.String(), err
		}
		line, err := entry.MarshalJSON()
		ok(r, err)
		lines.Write(append(line, '\n'))
	}
	return lines.String(), nil
}

// host is a machine: a home of its own, whose simulators keep one audit log.
type host struct{ name, dir string }

func (r *rig) host(name string) *host {
	h := &host{name: name, dir: r.dir}
	r.Cleanup(func() { parleytest.StopOwners(r, h.home()) })
	return h
}

func (h *host) home() string { return filepath.Join(h.dir, "home-"+h.name) }

func (h *host) local() *parley.Options {
	sim := agent.Ref{Args: []string{"--no-storage=false", "--storage-dir", filepath.Join(h.home(), "sim"), "--log", h.home() + ".log"}}
	return &parley.Options{Home: h.home(), Executable: os.Getenv(executableVariable), Registry: &agent.Registry{Overrides: map[string]agent.Ref{"sim": sim}}}
}

func (h *host) options(url string) fleet.WorkerOptions {
	return fleet.WorkerOptions{Server: fleet.Server{URL: url}, Name: h.name, Roots: []string{filepath.Join(h.dir, "root")}, Agents: []string{"sim"}, Local: h.local()}
}

// received counts the prompts and steers that reached the host's agents, by text.
func (h *host) received(t testing.TB) map[string]int {
	log, err := os.ReadFile(h.home() + ".log")
	ok(t, err)
	counts := map[string]int{}
	for line := range strings.Lines(string(log)) {
		var entry struct {
			Event string `json:"event"`
			Text  string `json:"text"`
		}
		if json.Unmarshal([]byte(line), &entry) == nil && (entry.Event == "prompt" || entry.Event == "steer") {
			counts[entry.Text]++
		}
	}
	return counts
}

func (r *rig) serve(options fleet.WorkerOptions) *fleet.Worker {
	r.Helper()
	worker, err := fleet.StartWorker(r.ctx, options)
	ok(r, err)
	r.Cleanup(func() { worker.Close() })
	return worker
}

// spawn runs a host's worker in a process of its own.
func (r *rig) spawn(h *host, url string) (kill func()) {
	r.Helper()
	cmd := exec.Command(os.Args[0], workerFlag, url, h.name, h.dir)
	cmd.Stderr = os.Stderr
	_, err := cmd.StdinPipe()
	ok(r, err)
	out, err := cmd.StdoutPipe()
	ok(r, err)
	ok(r, cmd.Start())
	kill = sync.OnceFunc(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
	})
	r.Cleanup(kill)
	line, _ := bufio.NewReader(out).ReadString('\n')
	equal(r, line, "<nil>\n")
	return kill
}

// link is a proxy in front of the rig's server.
type link struct {
	url string
	// tap sees what passes either way, and returns what to pass on.
	tap func([]byte) []byte

	mu         sync.Mutex
	conns      []net.Conn
	loseUp     bool
	loseDown   bool
	lostAnswer chan struct{}
}

func (r *rig) link() *link { return r.tappedLink(func(data []byte) []byte { return data }) }

func (r *rig) tappedLink(tap func([]byte) []byte) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(r, err)
	l := &link{url: "nats://" + listener.Addr().String(), tap: tap}
	r.Cleanup(func() {
		listener.Close()
		l.restore()
	})
	target := r.server.Addr().String()
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			l.mu.Lock()
			l.conns = append(l.conns, near, far)
			l.mu.Unlock()
			go l.relay(near, far, &l.loseUp)
			go l.relay(far, near, &l.loseDown)
		}
	}()
	return l
}

func (l *link) relay(from, to net.Conn, lose *bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		l.mu.Lock()
		lost := *lose
		if lost && l.lostAnswer != nil && strings.Contains(string(buffer[:n]), "}\n") {
			close(l.lostAnswer)
			l.lostAnswer = nil
		}
		l.mu.Unlock()
		if !lost {
			_, _ = to.Write(l.tap(buffer[:n]))
		}
		if err != nil {
			return
		}
	}
}

// cut loses all traffic, and tells neither side.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loseUp, l.loseDown = true, true
}

// loseAnswers loses what comes from the server, and signals when that was a worker's answer.
func (l *link) loseAnswers() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loseDown, l.lostAnswer = true, make(chan struct{})
	return l.lostAnswer
}

// restore ends the damaged connections, and lets new ones work.
func (l *link) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.conns, l.loseUp, l.loseDown = nil, false, false
}
