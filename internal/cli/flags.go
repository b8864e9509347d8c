package cli

import (
	"encoding"
	"strings"

	"github.com/spf13/pflag"

	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/permission"
)

// globalFlags are taken by every command, before or after the verb. A zero value
// means that the flag was not given.
type globalFlags struct {
	agent, cwd, session, host string

	approveAll, approveReads, denyAll bool
	nonInteractive                    config.Fallback
	policy                            string
	authPolicy                        config.AuthPolicy
	noFiles, noTerminals              bool

	model, mode, effort        string
	systemPrompt, appendPrompt string
	allowedTools               string
	// limitsTools tells an empty list of tools from none.
	limitsTools bool
	maxTurns    config.Count
	env         []string
	mcpConfig   string
	protocol    config.Protocol

	timeout, idleTimeout, ttl *config.Seconds
	retries                   uint16

	format                             config.Format
	jsonStrict, suppressReads, verbose bool
}

// The headings under which help lists the global flags.
const (
	flagsSession     = "Which session"
	flagsPermissions = "Permissions"
	flagsAgent       = "Agent set-up"
	flagsTime        = "Time"
	flagsOutput      = "Output"
	flagsFleet       = "Other machines"
)

// heading is the annotation that holds a global flag's heading.
const heading = "heading"

func (a *app) registerFlags(set *pflag.FlagSet) {
	g := &a.flags
	set.SortFlags = false
	under := func(title string) {
		set.VisitAll(func(flag *pflag.Flag) {
			if flag.Annotations == nil {
				flag.Annotations = map[string][]string{heading: {title}}
			}
		})
	}

	set.StringVarP(&g.session, "session", "s", "", "the session's `NAME` or id")
	set.StringVar(&g.cwd, "cwd", "", "work in `DIR`")
	set.StringVar(&g.agent, "agent", "", "run the `COMMAND` line as the agent")
	under(flagsSession)

	set.BoolVar(&g.approveReads, "approve-reads", false, "grant reads and searches, and ask about the rest (the default)")
	set.BoolVar(&g.approveAll, "approve-all", false, "grant every request")
	set.BoolVar(&g.denyAll, "deny-all", false, "deny every request")
	set.StringVar(&g.policy, "policy", "", "per-tool rules, as `JSON` or a file")
	set.StringVar(&g.policy, "permission-policy", "", "the same as --policy `JSON`")
	textVar(set, &g.nonInteractive, "non-interactive-permissions", "the `ACTION` with no terminal to ask: deny (the default), fail or wait")
	set.BoolVar(&g.noFiles, "no-fs", false, "do not serve files to the agent")
	set.BoolVar(&g.noTerminals, "no-terminal", false, "do not run commands for the agent")
	under(flagsPermissions)

	set.StringVar(&g.model, "model", "", "use the model with this `ID`")
	set.StringVar(&g.mode, "mode", "", "put the agent in this `MODE`")
	set.StringVar(&g.effort, "effort", "", "reason at this `LEVEL`")
	set.StringVar(&g.systemPrompt, "system-prompt", "", "replace the system prompt with `TEXT`")
	set.StringVar(&g.appendPrompt, "append-system-prompt", "", "add `TEXT` to the system prompt")
	set.StringVar(&g.allowedTools, "allowed-tools", "", "the only tools to use, as a comma-separated `LIST`")
	textVar(set, &g.maxTurns, "max-turns", "at most `N` model calls in a turn")
	set.StringArrayVar(&g.env, "env", nil, "set `NAME=VALUE` for the agent; repeatable")
	set.StringVar(&g.mcpConfig, "mcp-config", "", "take MCP servers from `FILE`")
	textVar(set, &g.authPolicy, "auth-policy", "the `ACTION` with no credential for the agent: skip (the default) or fail")
	textVar(set, &g.protocol, "protocol", "ask for this `VERSION` of ACP: 1 (the default) or the draft 2")
	under(flagsAgent)

	secondsVar(set, &g.timeout, "timeout", "fail a turn `SECONDS` after it reaches the agent")
	secondsVar(set, &g.idleTimeout, "idle-timeout", "fail a turn after `SECONDS` of silence")
	secondsVar(set, &g.ttl, "ttl", "keep an idle agent for `SECONDS`; 0 is for ever")
	set.Uint16Var(&g.retries, "prompt-retries", 0, "resend up to `N` times after an error that had no effect")
	under(flagsTime)

	textVar(set, &g.format, "format", "print in `FORMAT`: text (the default), json, quiet or events")
	set.BoolVar(&g.jsonStrict, "json-strict", false, "with --format json, print nothing on stderr")
	set.BoolVar(&g.suppressReads, "suppress-reads", false, "hide the content of files that the agent reads")
	set.BoolVar(&g.verbose, "verbose", false, "show the turn's ACP messages on stderr")
	under(flagsOutput)

	set.StringVar(&g.host, "host", "", "use the sessions of the fleet's machine `NAME`")
	a.fleet.register(set)
	under(flagsFleet)
}

func textVar(set *pflag.FlagSet, target encoding.TextUnmarshaler, name, help string) {
	set.Func(name, help, func(text string) error { return target.UnmarshalText([]byte(text)) })
}

func secondsVar(set *pflag.FlagSet, target **config.Seconds, name, help string) {
	set.Func(name, help, func(text string) error {
		*target = new(config.Seconds)
		return (*target).UnmarshalText([]byte(text))
	})
}

// permissionModes are the modes that flags chose.
func (g *globalFlags) permissionModes() (modes []permission.Mode) {
	if g.approveAll {
		modes = append(modes, permission.ModeApproveAll)
	}
	if g.approveReads {
		modes = append(modes, permission.ModeApproveReads)
	}
	if g.denyAll {
		modes = append(modes, permission.ModeDenyAll)
	}
	return modes
}

func (g *globalFlags) check(format config.Format) error {
	switch modes := g.permissionModes(); {
	case len(modes) > 1:
		return conflicting(string(modes[0]), string(modes[1]))
	case g.systemPrompt != "" && g.appendPrompt != "":
		return conflicting("system-prompt", "append-system-prompt")
	case g.jsonStrict && g.verbose:
		return conflicting("json-strict", "verbose")
	case g.jsonStrict && format != config.JSON && format != config.Events:
		return usage("--json-strict needs JSON output").Fix("add --format json")
	}
	return nil
}

func conflicting(first, second string) error {
	return usage("--%s and --%s exclude each other", first, second).Fix("keep one of them")
}

// pairs splits the values of a repeatable NAME=VALUE flag, in order. An error does
// not repeat the value, which may be a secret.
func pairs(flag string, values []string, each func(name, value string)) error {
	for i, pair := range values {
		name, value, found := strings.Cut(pair, "=")
		if !found || strings.TrimSpace(name) == "" {
			return usage("value %d of --%s is not NAME=VALUE", i+1, flag)
		}
		each(strings.TrimSpace(name), value)
	}
	return nil
}
