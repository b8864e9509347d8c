package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

// authState is what the engine has learned about signing in. It lives in memory only.
type authState struct {
	methods []agent.AuthMethod
	// chosen is the handler's answer.
	chosen agent.AuthChoice
	// wanted says that the handler must be asked before the agent is used.
	wanted bool
	// automatic is the method that Parley took, with no handler, when the agent insisted.
	automatic string
}

// evident names the agent's only method, if that needs nothing from a person.
func (a *authState) evident() string {
	if len(a.methods) != 1 || a.methods[0].Type != agent.AuthByAgent || len(a.methods[0].Vars) > 0 {
		return ""
	}
	return a.methods[0].ID
}

// variableFor is the environment variable that carries a method's credential
// when the method names none.
func variableFor(methodID string) string {
	return strings.Map(func(c rune) rune {
		if c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' {
			return c
		}
		return '_'
	}, strings.ToUpper(methodID))
}

func (e *Engine) credentialFor(method agent.AuthMethod) (string, bool) {
	for id, secret := range e.Credentials {
		if variableFor(id) == variableFor(method.ID) {
			return secret, true
		}
	}
	return "", false
}

// secretEnv gives the agent the credentials of the methods that it advertised,
// and so never another agent's.
func (e *Engine) secretEnv() map[string]string {
	env := map[string]string{}
	for _, method := range e.auth.methods {
		if secret, ok := e.credentialFor(method); ok {
			env[variableFor(method.ID)] = secret
			if len(method.Vars) > 0 {
				env[method.Vars[0]] = secret
			}
		}
	}
	maps.Copy(env, e.auth.chosen.Env)
	return env
}

// learnAuthMethods reports whether the agent must be launched again to get a credential.
func (e *Engine) learnAuthMethods(l *link) bool {
	if correct := l.profile.AuthMethods; correct != nil {
		l.greeting.AuthMethods = correct(l.greeting.AuthMethods, agent.Command{Argv: l.launch.Command.Argv})
	}
	given := len(e.secretEnv())
	e.auth.methods = l.greeting.AuthMethods
	return len(e.secretEnv()) > given
}

// authenticate signs in only with a method that the user configured or chose, or
// that the agent left no way around. A key that merely sits in the environment is
// the agent's own business.
func (e *Engine) authenticate() error {
	at := slices.IndexFunc(e.auth.methods, func(method agent.AuthMethod) bool {
		_, configured := e.credentialFor(method)
		return method.ID == cmp.Or(e.auth.chosen.MethodID, e.auth.automatic) || configured && e.auth.chosen.MethodID == ""
	})
	switch {
	case at < 0 && e.RequireCredential && len(e.auth.methods) > 0:
		return fault.New(fault.Auth, "no credential is configured for any of the agent's sign-in methods")
	case at < 0 || e.link == nil || e.auth.methods[at].Type != agent.AuthByAgent:
		return nil
	}
	call := e.link.dialect.Authenticate(e.auth.methods[at].ID)
	var err error
	if e.auth.chosen.MethodID != "" {
		err = e.call(e.life, call, nil) // a person may be in a browser
	} else {
		err = e.callInTime(call, nil)
	}
	if failure := fault.From(err); failure != nil && failure.Code == fault.Agent {
		if strings.Contains(strings.ToLower(failure.RPC.Message+string(failure.RPC.Data)), "not implemented") {
			return nil
		}
		return fault.Wrap(fault.Auth, err, "signing in with %q failed", e.auth.methods[at].ID)
	} else if failure != nil && failure.Code == fault.AgentStartup && e.auth.automatic != "" {
		return fault.New(fault.Auth, "signing in with %q did not finish unattended", e.auth.automatic)
	}
	return err
}

func (e *Engine) askForAuth() error {
	methods, err := detached(e.auth.methods, nil)
	var choice agent.AuthChoice
	if err == nil {
		e.outside(func() {
			err = Safely(func() (err error) {
				choice, err = e.Auth(e.life, *methods)
				return err
			})
		})
	}
	if err != nil {
		return fault.Wrap(fault.Auth, err, "signing in failed")
	}
	if !slices.ContainsFunc(e.auth.methods, func(method agent.AuthMethod) bool { return method.ID == choice.MethodID }) {
		return e.authRequired(fault.New(fault.Auth, "the agent has no sign-in method %q", choice.MethodID))
	}
	e.auth.chosen = choice
	for _, secret := range choice.Env {
		e.book.Hide(secret)
	}
	return nil
}

// authRequired gives every agent's way of asking for a sign-in the same error.
func (e *Engine) authRequired(cause error) *fault.Error {
	name := e.Record.Agent.ID
	if name == "" {
		name = "--agent COMMAND"
	}
	err := fault.Wrap(fault.Auth, cause, "%s needs you to sign in", e.Record.Agent.Identity()).
		Fix("run `parley %s login`, or set the agent's API key and run `parley %[1]s sessions stop`", name)
	var ids []string
	for _, method := range e.auth.methods {
		ids = append(ids, method.ID)
	}
	if ids != nil {
		err.Remedy += " (sign-in methods: " + strings.Join(ids, ", ") + ")"
	}
	return err
}

func (e *Engine) login(*Request) (Reply, error) {
	defer e.disconnect(exitGrace)
	e.auth.wanted = true
	return Reply{}, e.withAgent(probing(), func() error { return nil })
}
