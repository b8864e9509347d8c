package web

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
)

// bodyLimit bounds a request's body, not counting the prompt in it.
const bodyLimit = 1 << 20

// route is one operation of the API. Its handler and its OpenAPI description
// both come from here.
type route struct {
	method, path, id, summary string
	status                    int
	query                     []parameter
	input, output             reflect.Type
	// streams says that output is the data of server-sent events.
	streams bool
	handle  func(*call) error
}

type parameter struct{ name, kind, description string }

// none stands for no body.
type none struct{}

// call is one request.
type call struct {
	*Server
	ctx     context.Context
	writer  http.ResponseWriter
	request *http.Request
	// session is the one in the path. Its handle is closed with the request.
	session *parley.Session
	status  int
}

// endpoint makes a route that takes and returns JSON.
func endpoint[In, Out any](pattern, id, summary string, handle func(*call, In) (Out, error)) route {
	r := route{id: id, summary: summary, status: http.StatusOK, input: bodyType[In](), output: bodyType[Out]()}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	if r.output == nil {
		r.status = http.StatusNoContent
	}
	r.handle = func(c *call) error {
		var input In
		if err := c.readBody(&input); err != nil {
			return err
		}
		output, err := handle(c, input)
		if err == nil {
			writeJSON(c.writer, c.status, output)
		}
		return err
	}
	return r
}

func bodyType[T any]() reflect.Type {
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[none]() {
		return t
	}
	return nil
}

func (r route) withStatus(status int) route {
	r.status = status
	return r
}

func (r route) withQuery(parameters ...parameter) route {
	r.query = parameters
	return r
}

func (s *Server) api() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range routes() {
		methods[r.path] = append(methods[r.path], r.method)
		mux.HandleFunc(r.method+" "+r.path, func(w http.ResponseWriter, request *http.Request) {
			if err := r.serve(&call{Server: s, ctx: request.Context(), writer: w, request: request, status: r.status}); err != nil {
				writeError(w, err)
			}
		})
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			writeError(w, fault.New(wrongMethod, "%s does not take %.20s", path, request.Method).Fix("use %s", strings.Join(allowed, " or ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
		writeError(w, fault.New(fault.NotFound, "the API has no path %.200q", request.URL.Path).Fix("see /v1/openapi.json"))
	})
	return mux
}

func (r *route) serve(c *call) (err error) {
	for name := range c.request.URL.Query() {
		if !slices.ContainsFunc(r.query, func(known parameter) bool { return known.name == name }) {
			return fault.New(fault.Invalid, "%s has no parameter %.80q", r.id, name).Fix("see /v1/openapi.json")
		}
	}
	if id := c.request.PathValue("session"); id != "" {
		defaults := &c.options.Defaults
		spec := parley.Spec{TTL: c.options.TTL, Timeout: defaults.Timeout, IdleTimeout: defaults.IdleTimeout, Retries: defaults.Retries}
		if c.session, err = c.options.Runtime.Get(c.ctx, id, spec); err != nil {
			return err
		}
		defer c.session.Close()
	}
	return r.handle(c)
}

func (c *call) readBody(target any) error {
	limit := int64(bodyLimit)
	if _, ok := target.(interface{ prompt() parley.Prompt }); ok {
		limit += 2 * int64(c.options.PromptLimit) // room for escapes
	}
	tooLarge := fault.New(fault.TooLarge, "the request's body is over the limit of %d bytes", limit).Fix("send less")
	if c.request.ContentLength > limit {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.writer, c.request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	if body = bytes.TrimPrefix(body, []byte("\ufeff")); err == nil && len(body) > 0 {
		err = json.Unmarshal(body, target, json.RejectUnknownMembers(true))
	}
	if problem, ok := errors.AsType[*json.SemanticError](err); ok && errors.Is(err, json.ErrUnknownName) {
		return fault.New(fault.Invalid, "the body has the unknown member %.80q", problem.JSONPointer.LastToken()).Fix("see /v1/openapi.json")
	} else if ok {
		return fault.New(fault.Invalid, "the body has the wrong type of value at %.80q", problem.JSONPointer).Fix("see /v1/openapi.json")
	} else if err != nil {
		return fault.New(fault.Invalid, "cannot read the body: %w", err).Fix("send one JSON object in UTF-8")
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	// The deadline that began with the request may have passed while it waited.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
	if status == http.StatusNoContent {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if json.MarshalWrite(w, body, codec.Options(), json.Deterministic(true)) == nil {
		_, _ = io.WriteString(w, "\n")
	}
}
