package parley

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
	"github.com/parley-acp/parley/workspace"
)

// Forever is the [Spec.TTL] that keeps an idle owner until it is stopped.
const Forever time.Duration = -1

// Spec says which session is meant, how to make it, and how this client uses it.
// Its fields come in groups:
//
//   - Agent to Name select the session.
//   - AgentSessionID to Protocol are fixed when the session is made. Joining with
//     different ones is a fault.Conflict, and joining without them is fine.
//   - Settings to TTL change the session for everyone. Find and Get take only TTL.
//   - Permissions to Retries are this client's own, for the turns that it starts.
//   - Files to ResolveMCP need an in-process session; a shared one rejects them by
//     name. They serve all of a session's handles until it stops, and a later handle
//     that brings one that the running session lacks gets fault.Conflict.
type Spec struct {
	// Agent is a registry id or an alias, such as "claude" or "sim". For a
	// command line or a pinned version, set Launch instead.
	Agent  string
	Launch agent.Ref
	// Dir is the working directory; the default is this process's. With the agent
	// and Name it makes the scope in which Ensure and Find look.
	Dir  string
	Name string

	// AgentSessionID takes over a conversation that the agent already has.
	AgentSessionID string
	// Env is added to the agent's environment.
	Env          map[string]string
	MCPServers   []agent.MCPServer
	SystemPrompt *agent.SystemPrompt
	// AllowedTools, unless nil, is all that the agent may use, and MaxTurns bounds
	// its model calls in a turn. An agent that cannot honour them fails to start.
	AllowedTools []string
	MaxTurns     int
	// NoFiles and NoTerminals stop Parley from serving those to the agent.
	NoFiles, NoTerminals bool
	// Protocol set to 2 opts in to the ACP v2 draft, if the agent speaks it.
	Protocol int

	// Settings are applied at once, mode first, then model, then effort. One that
	// fails is noted in [Session.SettingsReport] unless it is required, as all are with
	// StrictSettings.
	Settings       []state.Setting
	StrictSettings bool
	Delivery       state.Delivery
	// TTL is how long an idle owner stays. The latest one given wins, and the
	// default is five minutes.
	TTL time.Duration

	// Permissions is required on a shared session unless OnPermission is set.
	// In-process, having neither denies everything.
	Permissions permission.Policy
	// OnPermission decides what the policy escalates, and OnQuestion answers
	// elicitations. Each request is handled on a goroutine of its own.
	OnPermission, OnQuestion permission.Handler
	// Timeout counts from dispatch. IdleTimeout is the longest silence, not
	// counting time in a tool or waiting for an answer.
	Timeout, IdleTimeout time.Duration
	// Retries resends a prompt that failed with an internal error before the
	// agent had said or done anything, after 1 s, doubling up to 10 s.
	Retries int

	// Files and Terminals replace the defaults in package workspace. The
	// permission policy still applies.
	Files     workspace.Files
	Terminals workspace.Terminals
	// OnAuth is called when the agent wants a sign-in.
	OnAuth agent.AuthHandler
	Hooks  agent.Hooks
	// Transport replaces the launch of a process. Agent is then optional, and
	// selects the profile and the scope.
	Transport  agent.Transport
	ResolveMCP agent.MCPResolver
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.Invalid, format, args...)
}

func inProcessOnly(name string) error {
	return invalid("%s cannot cross to a shared session's owner", name).Fix("set Options.InProcess, or leave it out")
}

func (s *Spec) check(verb place.Verb, inProcess bool) error {
	finds := verb == place.Find || verb == place.Get
	switch {
	case s.Agent != "" && s.Launch.Identity() != "":
		return invalid("both Spec.Agent and Spec.Launch name an agent").Fix("set one of them")
	case !utf8.ValidString(s.Name):
		return invalid("the session name %q is not valid UTF-8", s.Name)
	case s.SystemPrompt != nil && (verb == place.Load || verb == place.Resume || verb == place.Fork || s.AgentSessionID != ""):
		return fault.New(fault.SystemPrompt, "an existing conversation keeps its own system prompt").Fix("give one only when you start a session")
	case finds && (len(s.Settings) > 0 || s.Delivery != ""):
		return invalid("Find and Get change nothing, so they take no Settings or Delivery").Fix("use Ensure")
	case s.Protocol < 0 || s.Protocol > 2:
		return invalid("there is no ACP version %d", s.Protocol).Fix("use 1 or 2")
	case s.Timeout < 0 || s.IdleTimeout < 0 || s.Retries < 0 || s.MaxTurns < 0:
		return invalid("a timeout, Retries or MaxTurns is negative")
	}
	for name, value := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return invalid("the environment variable %q has a bad name or value", name)
		}
	}
	for _, server := range s.MCPServers {
		remote := server.Type == "http" || server.Type == "sse"
		if server.Name == "" || remote != (server.URL != "") || remote == (server.Command != "") {
			return invalid("MCP server %q is incomplete", server.Name).Fix(`give it a name, and either a command or a type ("http" or "sse") with a url`)
		}
	}
	if err := checkDelivery(s.Delivery); err != nil {
		return err
	}
	if names := place.CallbackNames(s.callbacks()); names != nil && !inProcess {
		return inProcessOnly(names[0])
	}
	if !finds && !inProcess && verb != place.Import && s.Permissions.IsZero() && s.OnPermission == nil {
		return errNoPolicy()
	}
	return s.Permissions.Validate()
}

func checkDelivery(delivery state.Delivery) error {
	if delivery != "" && delivery != state.Sequential && delivery != state.Coalesce {
		return invalid("unknown delivery %q", delivery).Fix("use sequential or coalesce")
	}
	return nil
}

func errNoPolicy() error {
	return invalid("a shared session needs a permission policy").Fix("set Spec.Permissions, such as permission.DenyAll, or Spec.OnPermission")
}

func (s *Spec) callbacks() *engine.Callbacks {
	return &engine.Callbacks{Files: s.Files, Terminals: s.Terminals, Auth: s.OnAuth, Hooks: s.Hooks, Transport: s.Transport, ResolveMCP: s.ResolveMCP}
}

func (s *Spec) request(verb place.Verb, id string) *place.OpenRequest {
	settings := slices.Clone(s.Settings)
	for i := range settings {
		settings[i].Required = settings[i].Required || s.StrictSettings
	}
	launch := s.Launch
	launch.Argv, launch.Args, launch.Env = slices.Clone(launch.Argv), slices.Clone(launch.Args), maps.Clone(launch.Env)
	request := &place.OpenRequest{
		Verb: verb, ID: id, AgentName: s.Agent, Settings: settings, Policy: s.Permissions, Tuning: ledger.Tuned{Delivery: s.Delivery, TTL: ledger.Nanos(s.TTL)},
		Observer: (verb == place.Find || verb == place.Get) && s.Permissions.IsZero() && s.OnPermission == nil,
		Want: state.Snapshot{
			Agent: launch, Dir: s.Dir, Name: s.Name, AgentSessionID: s.AgentSessionID, Env: maps.Clone(s.Env), MCPServers: slices.Clone(s.MCPServers),
			AllowedTools: slices.Clone(s.AllowedTools), MaxTurns: s.MaxTurns, NoFiles: s.NoFiles, NoTerminals: s.NoTerminals, Protocol: s.Protocol,
		},
		Callbacks: *s.callbacks(),
	}
	if s.SystemPrompt != nil && s.SystemPrompt.Text != "" {
		request.Want.SystemPrompt = new(*s.SystemPrompt)
	}
	return request
}
