package web

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/parleytest"
	"github.com/parley-acp/parley/state"
)

func TestMain(m *testing.M) {
	parley.Init()
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

// client calls a real server, and holds every response to the description that it serves.
type client struct {
	*testing.T
	server      *Server
	ctx         context.Context
	base, token string
	doc         document
	// operations finds a request's path in the description.
	operations *http.ServeMux

	mu       sync.Mutex
	compiler *jsonschema.Compiler
	// succeeded has the ids of the operations that have.
	succeeded map[string]bool
}

func serve(t *testing.T, options Options) *client {
	t.Helper()
	t.Parallel()
	index := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(index.Close)
	options.Registry = &agent.Registry{URL: index.URL, CacheDir: t.TempDir(), Overrides: map[string]agent.Ref{"own": {Argv: []string{os.Args[0], "--parley-sim", "--no-storage"}}}}
	options.Defaults.Dir = t.TempDir()
	options.Runtime = parleytest.NewRuntime(t, &parley.Options{Registry: options.Registry, Limits: parley.Limits{Prompt: options.PromptLimit}})
	server, err := Listen(options)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(ctx); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { cancel(); serving.Wait() })
	c := &client{T: t, server: server, ctx: ctx, operations: http.NewServeMux(), compiler: jsonschema.NewCompiler(), succeeded: map[string]bool{}}
	c.base, c.token, _ = strings.Cut(server.URL(), "/#token=")

	_, text := c.raw("GET", "/v1/openapi.json", "")
	c.must(codec.Unmarshal([]byte(text), &c.doc))
	for path, methods := range c.doc.Paths {
		for method := range methods {
			c.operations.Handle(strings.ToUpper(method)+" "+path, http.NotFoundHandler())
		}
	}
	// Closing the objects makes a member that is sent but not described a failure.
	tree, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	c.must(err)
	for _, named := range tree.(map[string]any)["components"].(map[string]any)["schemas"].(map[string]any) {
		if object := named.(map[string]any); object["type"] == "object" && object["additionalProperties"] == nil {
			object["additionalProperties"] = false
		}
	}
	c.compiler.AssertFormat()
	c.must(c.compiler.AddResource("mem:///api", tree))
	return c
}

func (c *client) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// send takes headers as pairs, and a header of its own replaces the token.
func (c *client) send(method, path, body string, headers ...string) *http.Response {
	c.Helper()
	request, err := http.NewRequestWithContext(c.ctx, method, c.base+path, strings.NewReader(body))
	c.must(err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+c.token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	return response
}

func (c *client) raw(method, path, body string, headers ...string) (int, string) {
	c.Helper()
	response := c.send(method, path, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	if c.doc.Paths != nil {
		c.conform(response, body, string(text))
	}
	return response.StatusCode, string(text)
}

func (c *client) conform(response *http.Response, sent, received string) {
	c.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	_, pattern := c.operations.Handler(response.Request)
	method, path, described := strings.Cut(pattern, " ")
	if !described {
		return
	}
	op := c.doc.Paths[path][strings.ToLower(method)]
	status := "default"
	if response.StatusCode < 300 {
		status, c.succeeded[op.ID] = strconv.Itoa(response.StatusCode), true
		if sent != "" {
			c.validate(op.RequestBody.Content["application/json"].Schema, strings.TrimPrefix(sent, "\ufeff"))
		}
	}
	answer, found := op.Responses[status]
	content := answer.Content[response.Header.Get("Content-Type")]
	if !found || (content.Schema == nil) != (received == "") {
		c.Fatalf("%s is not described as answering %d with %q", op.ID, response.StatusCode, received)
	}
	if received != "" {
		c.validate(content.Schema, received)
	}
}

func (c *client) validate(s *schema, text string) {
	c.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	c.must(err)
	if s.Ref == "" {
		return
	}
	compiled, err := c.compiler.Compile("mem:///api" + s.Ref)
	c.must(err)
	if err := compiled.Validate(value); err != nil {
		c.Fatalf("%v\n%.2000s", err, text)
	}
}

func decode[T any](c *client, text string) (value T) {
	c.Helper()
	c.must(codec.Unmarshal([]byte(text), &value))
	return value
}

func fetch[T any](c *client, method, path, body string) T {
	c.Helper()
	status, text := c.raw(method, path, body)
	if status >= 300 {
		c.Fatalf("%s %s: %d %s", method, path, status, text)
	}
	return decode[T](c, cmp.Or(text, "{}"))
}

func (c *client) do(method, path, body string) {
	c.Helper()
	fetch[none](c, method, path, body)
}

func (c *client) refuses(status int, code fault.Code, method, path, body string, headers ...string) {
	c.Helper()
	got, text := c.raw(method, path, body, headers...)
	if got != status {
		c.Errorf("%s %s %.80s %q: got %d %s, want %d", method, path, body, headers, got, text, status)
	} else if err := decode[failure](c, text).Error; err.Code != code || err.Message == "" {
		c.Errorf("%s %s %.80s: got %s, want %s", method, path, body, text, code)
	}
}

// session starts one on the simulator and returns its path.
func (c *client) session() string {
	c.Helper()
	return "/v1/sessions/" + fetch[openedSession](c, "POST", "/v1/sessions", `{"agent":"sim"}`).ID
}

// start returns the turn's path. members are further members of the body, each after a comma.
func (c *client) start(session, prompt, members string) string {
	c.Helper()
	return session + "/turns/" + fetch[acceptedTurn](c, "POST", session+"/turns", fmt.Sprintf(`{"prompt":%q%s}`, prompt, members)).ID
}

func (c *client) result(turn string) event.Result {
	c.Helper()
	return fetch[event.Result](c, "GET", turn+"/result", "")
}

// until waits on the stream of sessions.
func (c *client) until(session string, reached func(state.Info) bool) state.Info {
	c.Helper()
	for message := range c.events("/v1/events") {
		if change := decode[sessionChange](c, message.data); strings.HasSuffix(session, change.ID) && !change.Deleted && reached(*change.Session) {
			return *change.Session
		}
	}
	c.Fatal("the stream of sessions ended")
	return state.Info{}
}

// asked waits for a request and returns its path.
func (c *client) asked(session string) string {
	c.Helper()
	return session + "/approvals/" + c.until(session, func(info state.Info) bool { return len(info.Requests) > 0 }).Requests[0].ID
}

type message struct{ name, id, data string }

func (c *client) events(path string, headers ...string) iter.Seq[message] {
	return func(yield func(message) bool) {
		response := c.send("GET", path, "", headers...)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			c.Fatalf("GET %s: %s", path, response.Status)
		}
		lines := bufio.NewScanner(response.Body)
		lines.Buffer(nil, 64<<20)
		for m := (message{}); lines.Scan(); {
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "event":
				m.name = value
			case "id":
				m.id = value
			case "data":
				if m.data = value; m.name == "" {
					c.conform(response, "", value)
				}
				if !yield(m) {
					return
				}
				m = message{}
			}
		}
		c.must(lines.Err())
	}
}

func equal[T comparable](c *client, what string, got, want T) {
	c.Helper()
	if got != want {
		c.Errorf("%s: got %v, want %v", what, got, want)
	}
}
