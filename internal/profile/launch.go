package profile

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

// writeScratch puts a file in the scratch folder and returns its path.
func (l *Launch) writeScratch(name string, text string) (string, error) {
	dir, err := l.Scratch()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.FromSlash(name))
	if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		return "", fault.New(fault.Storage, "cannot write a file for the agent: %w", err)
	}
	return path, nil
}

// addArgs leaves the caller's slice alone.
func (l *Launch) addArgs(args ...string) {
	l.Command.Argv = slices.Concat(l.Command.Argv, args)
}

// home is the agent's home folder, which need not be Parley's.
func (l *Launch) home() string {
	if runtime.GOOS == "windows" {
		return l.Getenv("USERPROFILE")
	}
	own, _ := os.UserHomeDir()
	return cmp.Or(l.Getenv("HOME"), own)
}

// folders lists the session's directory and all above it, outermost first.
func (l *Launch) folders() []string {
	var dirs []string
	for dir, below := l.Dir, ""; dir != below; dir, below = filepath.Dir(dir), dir {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

// takeTools returns the allowed tools in the agent's spelling, nil if there is
// no limit, and marks them delivered.
func (l *Launch) takeTools(names toolNames) ([]string, error) {
	tools := l.AllowedTools
	if tools == nil {
		return nil, nil
	}
	if i := slices.IndexFunc(tools, func(name string) bool { return strings.ContainsAny(name, "(),") }); i >= 0 {
		return nil, fault.New(fault.Invalid, "allowed tool %q is not a tool's name", tools[i]).
			Fix("name whole tools, such as read or bash, and decide single calls with a permission policy")
	}
	l.AllowedTools = nil
	return names.translate(tools), nil
}

// takeScript fills in the settings of a script that runs inside the agent and
// delivers the system prompt and both limits.
func (l *Launch) takeScript(script string, names toolNames) (string, error) {
	tools, err := l.takeTools(names)
	if err != nil {
		return "", err
	}
	if l.reportFile, err = l.writeScratch("report.jsonl", ""); err != nil {
		return "", err
	}
	var servers []string
	for _, server := range l.MCPServers {
		servers = append(servers, server.Name)
	}
	settings := marshal(struct {
		SystemPrompt *agent.SystemPrompt `json:"systemPrompt,omitzero"`
		Tools        []string            `json:"tools,omitzero"`
		MaxTurns     int                 `json:"maxTurns,omitzero"`
		Mode         string              `json:"mode,omitzero"`
		MCPServers   []string            `json:"mcpServers,omitempty"`
		ReportFile   string              `json:"reportFile"`
	}{l.SystemPrompt, tools, l.MaxTurns, commonMode(l.Mode), servers, l.reportFile})
	l.SystemPrompt, l.MaxTurns = nil, 0
	return strings.Replace(script, "{/* settings */}", string(settings), 1), nil
}
