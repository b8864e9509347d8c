package web

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/guest"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

type serverInfo struct {
	Version string `json:"version"`
	Dir     string `json:"cwd"`
	// Agent is the one that a new session gets if it names none.
	Agent       string            `json:"agent,omitempty"`
	Permissions permission.Policy `json:"permissions"`
}

func getServer(c *call, _ none) (serverInfo, error) {
	defaults := &c.options.Defaults
	policy, err := c.policy("", "")
	return serverInfo{parley.Version(), defaults.Dir, defaults.Agent, policy}, err
}

type agentList struct {
	Agents []agent.Entry `json:"agents"`
}

func listAgents(c *call, _ none) (agentList, error) {
	agents, err := c.options.Registry.List(c.ctx)
	return agentList{agents}, err
}

type sessionList struct {
	Sessions []state.Info `json:"sessions"`
	Next     string       `json:"next,omitempty"`
}

func listSessions(c *call, _ none) (list sessionList, err error) {
	query := c.request.URL.Query()
	options := parley.ListOptions{Spec: parley.Spec{Agent: query.Get("agent")}, Cursor: query.Get("cursor")}
	if query.Has("agent") {
		if _, err := guest.Agent(c.ctx, c.options.Registry, options.Spec.Agent); err != nil {
			return list, err
		}
	}
	if query.Has("cwd") {
		options.Dir = c.directory(query.Get("cwd"))
	}
	if options.Limit, err = c.count("limit"); err != nil {
		return list, err
	}
	page, err := c.options.Runtime.List(c.ctx, &options)
	return sessionList{page.Sessions, page.Next}, err
}

// count reads a query parameter that is zero by default.
func (c *call) count(name string) (int, error) {
	text := c.request.URL.Query().Get(name)
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 31)
	if err != nil {
		return 0, fault.New(fault.Invalid, "%s is %.80q", name, text).Fix("give a whole number, zero or more")
	}
	return int(n), nil
}

func (c *call) directory(dir string) string {
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(c.options.Defaults.Dir, dir)
}

type sessionRequest struct {
	Agent  string `json:"agent,omitempty"`
	Dir    string `json:"cwd,omitempty"`
	Name   string `json:"name,omitempty"`
	Mode   string `json:"mode,omitempty"`
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
}

type openedSession struct {
	state.Info
	Created bool `json:"created"`
}

func openSession(c *call, request sessionRequest) (_ openedSession, err error) {
	runtime, spec := c.options.Runtime, c.options.Defaults
	scope := parley.Spec{Agent: cmp.Or(request.Agent, spec.Agent), Dir: c.directory(request.Dir), Name: request.Name}
	if _, err := guest.Agent(c.ctx, c.options.Registry, scope.Agent); err != nil {
		return openedSession{}, err
	}
	open := runtime.Start
	if scope.Name != "" {
		open = runtime.Ensure
		if found, err := runtime.Find(c.ctx, scope); err == nil {
			_ = found.Close()
			spec = parley.Spec{TTL: c.options.TTL} // it keeps the set-up that it was made with
		}
	}
	spec.Agent, spec.Dir, spec.Name = scope.Agent, scope.Dir, scope.Name
	for key, value := range map[string]string{event.KeyMode: request.Mode, event.KeyModel: request.Model, event.KeyEffort: request.Effort} {
		if value == "" {
			continue
		}
		setting := state.Setting{Key: key, Value: value, Required: true}
		if err := c.checkSetting(setting); err != nil {
			return openedSession{}, err
		}
		others := slices.DeleteFunc(slices.Clone(spec.Settings), func(other state.Setting) bool { return other.Key == key })
		spec.Settings = append(others, setting)
	}
	if spec.Permissions, err = c.policy("", ""); err != nil {
		return openedSession{}, err
	}
	return c.opened(open(c.ctx, spec))
}

type forkRequest struct {
	Name string `json:"name,omitempty"`
}

func forkSession(c *call, request forkRequest) (openedSession, error) {
	policy, err := c.policy("", "")
	if err != nil {
		return openedSession{}, err
	}
	return c.opened(c.options.Runtime.Fork(c.ctx, c.session.ID(), parley.Spec{Name: request.Name, Permissions: policy, TTL: c.options.Defaults.TTL}))
}

func (c *call) opened(session *parley.Session, err error) (openedSession, error) {
	if err != nil {
		return openedSession{}, err
	}
	defer session.Close()
	info, err := session.Info(c.ctx)
	return openedSession{info, session.Created()}, err
}

func getSession(c *call, _ none) (state.Info, error) { return c.session.Info(c.ctx) }
func wakeSession(c *call, _ none) (none, error)      { return none{}, c.session.Wake(c.ctx) }
func stopSession(c *call, _ none) (none, error)      { return none{}, c.session.Stop(c.ctx) }

type closeRequest struct {
	Reason string `json:"reason,omitempty"`
}

func closeSession(c *call, request closeRequest) (none, error) {
	return none{}, c.session.End(c.ctx, request.Reason)
}

func deleteSession(c *call, _ none) (none, error) {
	return none{}, c.options.Runtime.Delete(c.ctx, c.session.ID())
}

type sessionChange struct {
	ID      string      `json:"id"`
	Session *state.Info `json:"session,omitempty"`
	Deleted bool        `json:"deleted,omitzero"`
}

func watchSessions(c *call, out *sender[sessionChange]) error {
	out.open()
	for change, err := range c.options.Runtime.WatchSessions(c.ctx) {
		message := sessionChange{ID: change.Info.ID, Deleted: change.Deleted}
		if !change.Deleted {
			message.Session = &change.Info
		}
		if err == nil {
			err = out.send("", message, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
