package cli

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// namedAgent reports whether the command line names an agent, as against leaving it to the config.
func (a *app) namedAgent() bool { return a.agentWord != "" || a.flags.agent != "" }

func shellWord(word string) string {
	if word != "" && !strings.ContainsAny(word, " \t\n\"'`$&|;<>()*?[]{}#~!") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// scope is a spec with the agent, directory and session name alone.
func (a *app) scope() (spec parley.Spec, err error) {
	spec = parley.Spec{Dir: a.dir, Name: a.flags.session}
	switch {
	case a.flags.agent != "":
		spec.Launch.Argv, err = a.commandLine(a.flags.agent)
	case a.agentWord != "":
		err = a.setAgent(&spec, a.agentWord)
	default:
		spec.Agent = a.config.DefaultAgent // never a path: a project's file can set it
	}
	return spec, err
}

// setAgent takes a word for a registry agent or, only if it is a path, for a program.
func (a *app) setAgent(spec *parley.Spec, word string) (err error) {
	if spec.Agent, spec.Launch = word, (agent.Ref{}); !isPath(word) || a.registry.Known(word) {
		return nil
	}
	if _, err := exec.LookPath(a.localPath(word)); err == nil && !a.remote() {
		word = agent.Ref{Argv: []string{word}}.Identity() // a path with spaces is one word
	}
	spec.Agent = ""
	spec.Launch.Argv, err = a.commandLine(word)
	return err
}

// commandLine splits an agent's command. A relative program is made absolute, so
// that it means the same agent from any folder of the repository.
func (a *app) commandLine(line string) ([]string, error) {
	argv, err := agent.SplitCommand(line)
	if err == nil && len(argv) > 0 && !a.remote() && filepath.Base(argv[0]) != argv[0] {
		argv[0] = a.localPath(argv[0])
	}
	return argv, err
}

// policy is what the flags and the config say of permissions.
func (a *app) policy() (policy permission.Policy, err error) {
	if a.flags.policy != "" {
		policy, err = config.ReadPolicy(a.flags.policy, a.localPath("."))
	}
	policy.Mode = append(a.flags.permissionModes(), permission.Mode(a.config.DefaultPermissions))[0]
	policy.NonInteractive = permission.Fallback(cmp.Or(a.flags.nonInteractive, a.config.NonInteractivePermissions))
	return policy, err
}

// spec is all that the flags and the config say of a session. Its TTL is set only
// by the flag, since it overrides what other clients chose; see forCreation.
func (a *app) spec() (parley.Spec, error) {
	g := &a.flags
	spec, err := a.scope()
	if err != nil {
		return spec, err
	}
	if spec.Permissions, err = a.policy(); err != nil {
		return spec, err
	}
	servers := a.config.MCPServers
	if g.mcpConfig != "" {
		if servers, err = config.ReadMCP(a.localPath(g.mcpConfig)); err != nil {
			return spec, err
		}
	}
	spec.MCPServers, spec.MaxTurns, spec.NoFiles, spec.NoTerminals = config.Servers(servers), int(g.maxTurns), g.noFiles, g.noTerminals
	spec.Timeout, spec.IdleTimeout = cmp.Or(g.timeout, a.config.Timeout).Duration(), cmp.Or(g.idleTimeout, a.config.IdleTimeout).Duration()
	spec.Retries, spec.Protocol, spec.StrictSettings = int(g.retries), int(g.protocol), true
	if g.ttl != nil {
		spec.TTL = cmp.Or(g.ttl.Duration(), parley.Forever)
	}
	if text := cmp.Or(g.systemPrompt, g.appendPrompt); text != "" {
		spec.SystemPrompt = &agent.SystemPrompt{Text: text, Replace: g.systemPrompt != ""}
	}
	if g.limitsTools {
		spec.AllowedTools = []string{}
		for tool := range strings.SplitSeq(g.allowedTools, ",") {
			if tool = strings.TrimSpace(tool); tool != "" {
				spec.AllowedTools = append(spec.AllowedTools, tool)
			}
		}
	}
	for _, setting := range []state.Setting{{Key: event.KeyMode, Value: g.mode}, {Key: event.KeyModel, Value: g.model}, {Key: event.KeyEffort, Value: g.effort}} {
		if setting.Value != "" {
			spec.Settings = append(spec.Settings, setting)
		}
	}
	if len(g.env) > 0 {
		spec.Env = map[string]string{}
	}
	return spec, pairs("env", g.env, func(name, value string) { spec.Env[name] = value })
}

// forCreation adds the config's defaults that apply only to a new session.
func (a *app) forCreation(spec parley.Spec) parley.Spec {
	spec.TTL = cmp.Or(spec.TTL, a.config.TTL.Duration(), parley.Forever)
	spec.Protocol = cmp.Or(spec.Protocol, int(a.config.Protocol))
	return spec
}
