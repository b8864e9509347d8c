package sim

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errInputClosed = errors.New("input closed")
	errFinished    = errors.New("finished")
	errNoReply     = errors.New("answered later or never")
)

// agent is one connection. Only the reading goroutine touches sessions and authMethod.
type agent struct {
	opts  Options
	conn  *conn
	store *store
	audit *auditLog

	ctx     context.Context // ends when input does
	exit    func(error)
	running sync.WaitGroup // turns and late chunks
	deaf    atomic.Bool
	flaked  atomic.Int64

	version    int
	client     clientCapabilities
	authMethod string
	sessions   map[string]*session
}

func (a *agent) v2() bool { return a.version == 2 }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (a *agent) read(ctx context.Context, in io.Reader) error {
	lines := bufio.NewScanner(readerFunc(func(p []byte) (int, error) {
		n, err := in.Read(p)
		if a.deaf.Load() {
			select {
			case <-ctx.Done():
			case <-time.After(math.MaxInt64): // with no timer, the runtime would report a deadlock
			}
			return 0, io.EOF
		}
		return n, err
	}))
	lines.Buffer(make([]byte, 16<<10), math.MaxInt)
	lines.Split(splitLines())
	for lines.Scan() && ctx.Err() == nil {
		a.receive(lines.Bytes())
	}
	return lines.Err()
}

// splitLines never searches the same bytes twice, which keeps a huge frame linear.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if bytes.IndexByte(data[searched:], '\n') < 0 && !atEOF {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func (a *agent) receive(line []byte) {
	if len(bytes.TrimSpace(line)) == 0 {
		return
	}
	f, err := decode[frame](line)
	switch {
	case err != nil:
		a.conn.respond(value("null"), nil, &rpcError{Code: codeParse, Message: asRPCError(err).Message})
	case f.Method == "":
		a.conn.deliver(f)
		return
	default:
		result, err := a.handle(f)
		if errors.Is(err, errNoReply) {
			return
		}
		a.conn.respond(f.ID, result, err)
	}
	a.conn.flush()
}

// request has the parameters of every method but initialize.
type request struct {
	id value

	SessionID      string         `json:"sessionId"`
	Cwd            string         `json:"cwd"`
	McpServers     []mcpServer    `json:"mcpServers"`
	SystemPrompt   *systemPrompt  `json:"systemPrompt"`
	ConfigOptions  []configChange `json:"configOptions"`
	ReplayFrom     *block         `json:"replayFrom"`
	Cursor         string         `json:"cursor"`
	MethodID       string         `json:"methodId"`
	ModeID         string         `json:"modeId"`
	ModelID        string         `json:"modelId"`
	ConfigID       string         `json:"configId"`
	Value          value          `json:"value"`
	Prompt         []block        `json:"prompt"`
	IdempotencyKey string         `json:"idempotencyKey"`
	Meta           value          `json:"_meta"`
}

type mcpServer struct {
	Name string `json:"name"`
}

type block struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type systemPrompt struct {
	Mode    string  `json:"mode"`
	Content []block `json:"content"`
}

func (a *agent) handle(f frame) (value, error) {
	if f.Method == "initialize" {
		return a.initialize(f.Params)
	}
	if a.version == 0 {
		return nil, &rpcError{Code: codeInvalidRequest, Message: "send initialize first"}
	}
	handler := a.handler(f.Method)
	if handler == nil {
		return nil, &rpcError{Code: codeNoMethod, Message: "Method not found: " + f.Method}
	}
	r, err := decode[request](f.Params)
	if err != nil {
		return nil, err
	}
	r.id = f.ID
	return handler(a, &r)
}

type handler func(*agent, *request) (value, error)

// handler is nil for a method that this version and these options do not offer.
func (a *agent) handler(method string) handler {
	o, v1 := &a.opts, !a.v2()
	switch {
	case method == "session/prompt":
		return (*agent).prompt
	case method == "session/cancel":
		return onSession((*session).cancel)
	case method == "authenticate" && v1, method == "auth/login" && !v1:
		return (*agent).login
	case method == "logout" && v1, method == "auth/logout" && !v1:
		return (*agent).logout
	case method == "session/new":
		return (*agent).newSession
	case method == "session/load" && v1 && !o.NoLoad:
		return (*agent).loadSession
	case method == "session/resume" && !o.NoResume:
		return (*agent).resumeSession
	case method == "session/fork" && !o.NoFork:
		return (*agent).forkSession
	case method == "session/list":
		return (*agent).listSessions
	case method == "session/close":
		return onSession((*session).close)
	case method == "session/set_mode" && v1:
		return onSession((*session).setMode)
	case method == "session/set_model" && o.Legacy:
		return onSession((*session).setModel)
	case method == "session/set_config_option" && !o.Legacy:
		return onSession((*session).setConfigOption)
	case method == "_session/steering" && !o.NoSteering:
		return onSession((*session).steer)
	}
	return nil
}

func onSession(handle func(*session, *request) (value, error)) handler {
	return func(a *agent, r *request) (value, error) {
		s := a.sessions[r.SessionID]
		if s == nil {
			return nil, notFound(r.SessionID)
		}
		return handle(s, r)
	}
}

func notFound(id string) error {
	return &rpcError{Code: codeNotFound, Message: "Session not found", Data: fill(`{"sessionId":?}`, id)}
}
