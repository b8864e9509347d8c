package profile

import (
	"cmp"
	_ "embed" // the plugin
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

//go:embed opencode.ts
var opencodePlugin string

func opencode() *Profile {
	return &Profile{
		ID:        "opencode",
		Commands:  []string{"opencode", "opencode-ai"},
		InfoNames: []string{"OpenCode"},
		Prepare:   prepareOpenCode,
		// The plugin adds this mode, so a launch on which it did not load fails.
		AskMode: "ask",
		// The plugin fixes at launch what its agents may do.
		Relaunch: func(launched, now string) bool {
			return askingDiffers(launched, now) || !mustAsk(now) && commonMode(launched) != commonMode(now)
		},
		Aliases:      modes{"ask", "edit", "plan", "full-access"}.aliases,
		ModelMatches: withoutProvider,
		AuthMethods:  opencodeAuth,
	}
}

// prepareOpenCode adds a plugin, which sees the configuration once it is
// merged. A permission block would lose to some of the user's "allow" rules and
// override their "deny" rules.
func prepareOpenCode(l *Launch) error {
	if pure := strings.ToLower(l.Getenv("OPENCODE_PURE")); slices.Contains([]string{"1", "true", "yes", "y", "on"}, pure) || slices.Contains(l.Command.Argv, "--pure") {
		return fault.New(fault.Settings, "OpenCode is set to load no plugins, and without Parley's it does not ask for permission").
			Fix("unset OPENCODE_PURE and drop --pure")
	}
	clearDeadOpenCodeLocks(l)
	// OpenCode has one switch for writing and editing.
	script, err := l.takeScript(opencodePlugin, toolNames{"read", "edit", "edit", "bash", "grep", "glob"})
	if err != nil {
		return err
	}
	file, err := l.writeScratch("parley.ts", script)
	if err = cmp.Or(err, l.publishPolicy(l.Policy)); err != nil {
		return err
	}
	plugin := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")}
	return l.editEnvJSON("OPENCODE_CONFIG_CONTENT", func(config members) error { return config.appendTo("plugin", plugin.String()) })
}

// clearDeadOpenCodeLocks removes what an OpenCode left that exited while it set
// itself up. With any plugin, the next one would wait a minute to do the same.
func clearDeadOpenCodeLocks(l *Launch) {
	dir := filepath.Join(cmp.Or(l.Getenv("XDG_STATE_HOME"), filepath.Join(l.home(), ".local", "state")), "opencode", "locks")
	locks, _ := os.ReadDir(dir)
	host, _ := os.Hostname()
	for _, lock := range locks {
		holder := readSettings[struct {
			PID  int    `json:"pid"`
			Host string `json:"hostname"`
		}](dir, lock.Name(), "meta.json")
		if holder.PID > 0 && holder.Host == host && hasExited(holder.PID) {
			_ = os.RemoveAll(filepath.Join(dir, lock.Name()))
		}
	}
}

func hasExited(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return !errors.Is(err, fs.ErrPermission)
	}
	defer func() { _ = process.Release() }()
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// opencodeAuth turns a method that only names a command into one that runs it.
func opencodeAuth(methods []agent.AuthMethod, launch agent.Command) []agent.AuthMethod {
	return editMethods(methods, func(m *agent.AuthMethod) {
		if verb := slices.Index(launch.Argv, "acp"); m.ID == "opencode-login" && m.Terminal == nil && verb > 0 {
			m.Type = agent.AuthInTerminal
			m.Terminal = &agent.Command{Argv: slices.Concat(launch.Argv[:verb], []string{"auth", "login"}), Env: launch.Env}
		}
	})
}
