package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/internal/localterm"
	"github.com/parley-acp/parley/internal/proc"
	"github.com/parley-acp/parley/internal/profile"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// opening is what a connection is being made for.
type opening struct {
	replay bool
	// settings are about to be applied, so saved ones with their keys are not.
	settings []state.Setting
	// terms are those of the turn or the client that it is for.
	terms ledger.Terms
}

// probing opens no conversation, so its launch has no tool to withhold.
func probing() opening { return opening{terms: ledger.Terms{Policy: permission.ApproveAll}} }

// connect leaves the engine with a ready link, or with none.
func (e *Engine) connect(purpose opening) error {
	if e.link != nil && !e.link.ending {
		return nil
	}
	e.disconnect(0)
	code, verb := fault.Resume, "resume"
	if attached := e.book.Attached; attached.AgentSessionID == "" || attached.Unused {
		code, verb = fault.Create, "create"
	} else if purpose.replay {
		code, verb = fault.Load, "load"
	}
	err := e.withAgent(purpose, func() error { return e.attach(purpose) })
	if err == nil {
		err = e.restoreSettings(purpose.settings)
	}
	if err == nil && e.link != nil {
		e.link.ready = true
		e.publishMetadata()
		return nil
	}
	e.disconnect(0)
	e.meta = e.published
	switch failure := fault.From(cmp.Or(err, error(fault.New(fault.AgentExited, "the agent exited")))); {
	case e.stopping:
		return cmp.Or(e.broken, e.cleanupErr, ErrLeaving())
	case slices.Contains([]fault.Code{fault.Auth, fault.SystemPrompt, fault.Settings}, failure.Code):
		return failure
	default:
		if failure.Code == fault.AgentExited {
			failure.Remedy = "check that the agent's command starts an ACP agent"
		}
		wrapped := fault.Wrap(code, failure, "cannot %s the conversation with %s", verb, e.Record.Agent.Identity())
		if code != fault.Create {
			wrapped.Remedy = "Parley never swaps in another conversation; `parley sessions new` starts one"
		}
		return wrapped
	}
}

// withAgent launches the agent and runs use, signing in first if that is what it takes.
func (e *Engine) withAgent(purpose opening, use func() error) error {
	for asked := false; ; asked = true {
		err := e.greet(purpose)
		if err == nil && e.auth.wanted && e.Auth != nil {
			err = fault.New(fault.Auth, "the agent wants a sign-in")
		}
		if e.auth.wanted = false; err == nil {
			if err = e.authenticate(); err == nil {
				err = use()
			}
		}
		if err != nil {
			e.auth.automatic = ""
		}
		if !errors.Is(err, fault.Auth) {
			return err
		}
		if asked || e.Auth == nil && (e.RequireCredential || e.auth.evident() == "") {
			return e.authRequired(err)
		}
		if e.disconnect(exitGrace); e.Auth == nil {
			e.auth.automatic = e.auth.evident()
		} else if err := e.askForAuth(); err != nil {
			return err
		}
	}
}

// greet launches the agent and shakes hands. If the handshake shows that the
// launch lacked the agent's profile or a credential, it starts over.
func (e *Engine) greet(purpose opening) error {
	ref := e.Record.Agent
	known := profile.For(cmp.Or(ref.Type, e.book.Attached.Profile, ref.ID), ref.Argv)
	for {
		if err := e.launch(known, purpose); err != nil {
			return err
		}
		l := e.link
		client := acp.Client{Version: e.Version, Files: !e.Record.NoFiles && (e.Files != nil || !l.launch.OwnFiles), Terminals: !e.Record.NoTerminals, Meta: l.launch.ClientMeta}
		err := e.callInTime(l.dialect.Initialize(client), func(result []byte) error {
			l.greeting = acp.ParseGreeting(result, l.launch.Command)
			spoken := acp.Dialect(l.greeting.Protocol)
			if spoken < acp.V1 || spoken > l.dialect {
				return fault.New(fault.Protocol, "the agent speaks ACP version %d, and version %d was asked for", spoken, l.dialect).Fix("use a release of the agent that speaks it")
			}
			l.dialect = spoken
			l.greeting.Files, l.greeting.Terminals = client.Files && spoken == acp.V1, client.Terminals && spoken == acp.V1
			return nil
		})
		if err != nil {
			return err
		}
		recognised := profile.ByInfo(l.greeting.AgentName)
		l.greeting.Steering = l.greeting.Steering || l.steersByPrompt()
		if known.ID == "" && recognised != nil {
			known = recognised
		} else if !e.learnAuthMethods(l) {
			return nil
		}
		e.disconnect(exitGrace) // killed as it starts, an agent can leave a lock that stalls the next
	}
}

func (e *Engine) launch(known *profile.Profile, purpose opening) (err error) {
	if e.stopping {
		return ErrLeaving()
	}
	record := &e.Record
	l := &link{
		dialect: acp.Dialect(max(1, record.Protocol)), profile: known, gone: make(chan struct{}),
		pending: map[string]func([]byte, error){}, serving: map[string]func(){},
		terminals: map[string]*terminal{}, always: map[event.OperationKind]bool{},
		launch: profile.Launch{
			Dir: record.Dir, Scratch: e.Scratch, AllowedTools: record.AllowedTools, MaxTurns: record.MaxTurns, SystemPrompt: record.SystemPrompt,
			Policy: purpose.terms.Policy, Mode: cmp.Or(valueOf(purpose.settings, event.KeyMode), valueOf(e.book.Settings, event.KeyMode)),
		},
	}
	secrets := e.secretEnv()
	base := proc.MergeEnv(os.Environ(), record.Env)
	l.localTerminals = localterm.New(record.Dir, base, func(handle proc.Handle, alive bool) {
		e.locked(func() { e.trackProcess(handle, alive) })
	})
	e.outside(func() {
		if l.servers, err = e.mcpServers(); err != nil {
			return
		}
		var env []string
		if env, err = e.prepareLaunch(l, base, secrets); err == nil {
			l.process, err = e.spawn(e.life, l.launch.Command, env)
		}
	})
	if err != nil {
		return err
	}
	e.hideMCPSecrets(slices.Concat(l.servers, l.launch.MCPServers))
	l.life, l.endLife = context.WithCancel(context.Background())
	e.link = l
	if l.tree != nil {
		e.trackProcess(l.tree.Handle(), true)
		e.logf("started the agent as process %d", l.tree.Handle().PID)
	}
	go e.read(l)
	return nil
}

// prepareLaunch finds the command, lets the profile adapt it, and returns its
// whole environment. It runs without the lock.
func (e *Engine) prepareLaunch(l *link, base []string, secrets map[string]string) (env []string, err error) {
	launch := &l.launch
	if e.Transport == nil {
		if launch.Command, err = e.Command(e.life); err != nil {
			return nil, err
		}
	}
	own := map[string]string{}
	maps.Copy(own, launch.Command.Env)
	maps.Copy(own, e.Record.Env)
	launch.Command.Env = own
	before := proc.MergeEnv(base, own, secrets)
	launch.Getenv = func(name string) string { return proc.Getenv(before, name) }
	launch.MCPServers = l.servers
	if l.profile.Prepare != nil {
		err = l.profile.Prepare(launch)
	}
	return proc.MergeEnv(base, launch.Command.Env, secrets), err
}

func (e *Engine) mcpServers() (servers []agent.MCPServer, err error) {
	if e.ResolveMCP != nil {
		err = Safely(func() (err error) {
			servers, err = e.ResolveMCP(e.life)
			return err
		})
	}
	return slices.Concat(e.Record.MCPServers, servers), err
}

// checkHonoured refuses what the session asks for and this agent would ignore.
func (l *link) checkHonoured() error {
	unsupported := func(what string) error {
		return fault.New(fault.Unsupported, "the agent cannot honour %s", what).Fix("leave that option out, or use another agent")
	}
	switch prompt := l.launch.SystemPrompt; {
	case prompt != nil && prompt.Replace && !l.greeting.ReplacesSystemPrompt:
		return fault.New(fault.SystemPrompt, "the agent gives no way to replace its system prompt").Fix("append to it instead, or leave it out")
	case prompt != nil && !l.greeting.AppendsSystemPrompt:
		return fault.New(fault.SystemPrompt, "the agent gives no way to append to its system prompt").Fix("put the instructions in the first prompt")
	case l.launch.AllowedTools != nil:
		return unsupported("a list of allowed tools")
	case l.launch.MaxTurns != 0:
		return unsupported("a limit on turns")
	}
	for _, server := range l.launch.MCPServers {
		if server.Type == "http" && !l.greeting.MCPOverHTTP || server.Type == "sse" && !l.greeting.MCPOverSSE {
			return unsupported("MCP server " + strconv.Quote(server.Name) + ", which uses " + server.Type)
		}
	}
	return nil
}

// attach opens the saved conversation, or makes one if there is nothing to lose.
func (e *Engine) attach(purpose opening) error {
	l, saved := e.link, e.book.Attached
	if l == nil {
		return fault.New(fault.AgentExited, "the agent exited after the handshake")
	}
	if err := l.checkHonoured(); err != nil {
		return err
	}
	can := l.greeting
	var err error
	switch {
	case saved.ForkOf != "" && can.Fork:
		return e.openConversation(acp.Fork, saved.ForkOf, purpose)
	case saved.ForkOf != "":
		return fault.New(fault.Unsupported, "the agent cannot fork a conversation").Fix("start a new session instead")
	case saved.AgentSessionID == "":
		return e.openConversation(acp.New, "", purpose)
	case can.Load && (!can.Resume || purpose.replay && !e.book.HasHistory):
		err = e.openConversation(acp.Load, saved.AgentSessionID, purpose)
	case can.Resume:
		err = e.openConversation(acp.Resume, saved.AgentSessionID, purpose)
	default:
		err = fault.New(fault.Unsupported, "the agent can neither resume nor load a conversation")
	}
	if saved.Unused && (errors.Is(err, fault.Agent) || errors.Is(err, fault.Unsupported)) {
		return e.openConversation(acp.New, "", purpose)
	}
	return err
}

func (e *Engine) openConversation(how acp.Opening, sessionID string, purpose opening) error {
	l := e.link
	if l == nil {
		return fault.New(fault.AgentExited, "the agent exited before %s", how)
	}
	l.replaying, l.keepReplay = how != acp.New, how == acp.Load && !e.book.HasHistory
	e.meta = event.Metadata{Title: e.meta.Title, Commands: e.meta.Commands}
	setup := acp.Setup{
		SessionID: sessionID, Dir: e.Record.Dir, MCPServers: l.launch.MCPServers, SystemPrompt: l.launch.SystemPrompt,
		Meta: withTrace(l.launch.SessionMeta, purpose.terms.Trace),
	}
	expectsReplay := how == acp.Load && !e.book.Attached.Unused
	err := e.callInTime(l.dialect.Open(how, setup), func(result []byte) error {
		catalog := acp.Decode[acp.Catalog](result)
		if how == acp.New || how == acp.Fork {
			sessionID = catalog.SessionID
		}
		if sessionID == "" {
			return fault.New(fault.Protocol, "the agent's answer to %s has no session id", how)
		}
		quoted, _ := jsontext.AppendQuote(nil, sessionID)
		l.sessionID, l.quotedSessionID = sessionID, string(quoted)
		e.describe(&catalog)
		e.book.Commit("", ledger.Attached{
			AgentSessionID: sessionID, Capabilities: l.greeting.Capabilities, Profile: l.profile.ID, Unused: how == acp.New || e.book.Attached.Unused,
		})
		e.changed, expectsReplay = true, expectsReplay && l.replayed.IsZero()
		return nil
	})
	if err == nil && expectsReplay {
		e.awaitLateReplay(l)
	}
	return err
}

// awaitLateReplay keeps out of the next turn the history of an agent that,
// against the protocol, replays after its response.
func (e *Engine) awaitLateReplay(l *link) {
	l.replayed = time.Now()
	for deadline := l.replayed.Add(longestQuietWait); time.Since(l.replayed) < quietPeriod && time.Now().Before(deadline); {
		wait := quietPeriod - time.Since(l.replayed)
		e.outside(func() { time.Sleep(wait) })
	}
}

func withTrace(meta jsontext.Value, trace map[string]string) jsontext.Value {
	if len(trace) == 0 {
		return meta
	}
	members := map[string]jsontext.Value{}
	_ = codec.Unmarshal(meta, &members) // empty if the profile has none
	for name, value := range trace {
		members[name], _ = jsontext.AppendQuote(nil, value)
	}
	merged, _ := codec.Marshal(members)
	return merged
}

// list keeps the agent for the next page.
func (e *Engine) list(r *Request) (reply Reply, err error) {
	page := func() error {
		if e.link != nil && !e.link.greeting.List {
			return fault.New(fault.Unsupported, "the agent cannot list its sessions").Fix("list the local ones instead")
		}
		return e.callInTime(acp.List(r.Dir, r.ID), func(result []byte) error {
			reply.Sessions, reply.Text, reply.Meta = acp.ParseList(result)
			return nil
		})
	}
	if e.link != nil {
		err = page()
	} else {
		err = e.withAgent(probing(), page)
	}
	return reply, err
}
