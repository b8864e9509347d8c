package config

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

// File is one config file. A zero field is not set.
type File struct {
	DefaultAgent              string            `json:"defaultAgent,omitzero"`
	DefaultPermissions        Mode              `json:"defaultPermissions,omitzero"`
	NonInteractivePermissions Fallback          `json:"nonInteractivePermissions,omitzero"`
	AuthPolicy                AuthPolicy        `json:"authPolicy,omitzero"`
	TTL                       *Seconds          `json:"ttl,omitzero"`
	Timeout                   *Seconds          `json:"timeout,omitzero"`
	IdleTimeout               *Seconds          `json:"idleTimeout,omitzero"`
	QueueMaxDepth             Count             `json:"queueMaxDepth,omitzero"`
	Format                    Format            `json:"format,omitzero"`
	Protocol                  Protocol          `json:"protocol,omitzero"`
	DisableExec               *bool             `json:"disableExec,omitzero"`
	Agents                    map[string]Agent  `json:"agents,omitzero"`
	Auth                      map[string]string `json:"auth,omitzero"`
	MCPServers                []MCPServer       `json:"mcpServers,omitzero"`
}

// Agent defines an agent by Argv or Command, or else adjusts a registry agent.
type Agent struct {
	Argv []string `json:"argv,omitzero"`
	// Command is a command line or, if there are Args, a program.
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitzero"`
	ID      string            `json:"id,omitzero"`
	Version string            `json:"version,omitzero"`
	Type    string            `json:"type,omitzero"`
	Env     map[string]string `json:"env,omitzero"`
}

// Ref gives the agent as the registry takes it.
func (a Agent) Ref() (ref agent.Ref, err error) {
	ref = agent.Ref{ID: a.ID, Version: a.Version, Type: a.Type, Env: a.Env}
	switch {
	case a.Argv == nil && a.Command == "":
		ref.Args = a.Args
		return ref, nil
	case a.Argv != nil && a.Command != "", a.ID != "", a.Version != "":
		return ref, errors.New("give only one of argv, command, and id with its version")
	case a.Argv != nil:
		ref.Argv = slices.Concat(a.Argv, a.Args)
	case a.Args != nil:
		ref.Argv = append([]string{a.Command}, a.Args...)
	default:
		ref.Argv, err = agent.SplitCommand(a.Command)
	}
	if err == nil && (len(ref.Argv) == 0 || ref.Argv[0] == "") {
		err = errors.New("name a program")
	}
	return ref, err
}

// MCPServer is a tool server in ACP's form.
type MCPServer struct {
	Type    string         `json:"type,omitzero"`
	Name    string         `json:"name"`
	Command string         `json:"command,omitzero"`
	Args    []string       `json:"args,omitzero"`
	Env     []agent.Pair   `json:"env,omitzero"`
	URL     string         `json:"url,omitzero"`
	Headers []agent.Pair   `json:"headers,omitzero"`
	Meta    jsontext.Value `json:"_meta,omitzero"`
}

func (s MCPServer) check() error {
	local := (s.Type == "" || s.Type == "stdio") && s.Command != "" && s.URL == ""
	remote := (s.Type == "http" || s.Type == "sse") && s.URL != "" && s.Command == ""
	if s.Name == "" || !local && !remote {
		return errors.New(`give it a name, and either a command or a type ("http" or "sse") with a url`)
	}
	return nil
}

// Servers gives MCP servers as a session takes them.
func Servers(listed []MCPServer) (servers []agent.MCPServer) {
	for _, s := range listed {
		servers = append(servers, agent.MCPServer{
			Type: strings.TrimPrefix(s.Type, "stdio"), Name: s.Name, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL, Headers: s.Headers,
		})
	}
	return servers
}

// ReadFile reads a config file, and also returns its text. The error for a
// missing one matches fs.ErrNotExist.
func ReadFile(path string) (file File, text []byte, err error) {
	if text, err = ReadTextFile(path, largestFile); err != nil || len(bytes.TrimSpace(text)) == 0 {
		return file, text, err
	}
	if err := DecodeJSON(path, text, &file); err != nil {
		return File{}, text, err
	}
	return file, text, file.Check(path, text)
}

// Check finds the faults that involve more than one key, in a file decoded from text.
func (f *File) Check(path string, text []byte) error {
	for name, defined := range f.Agents {
		if _, err := defined.Ref(); err != nil {
			return fault.New(fault.Invalid, "%s: bad agent %q", position(path, text, offsetOf(text, "agents", name)), name).Fix("%v", err)
		}
	}
	return checkServers(path, text, f.MCPServers)
}

// WriteFile saves a config file that only its user can read, whole or not at all.
func WriteFile(path string, file File) error {
	text, err := json.Marshal(&file, jsontext.WithIndent("  "), json.Deterministic(true))
	if err != nil {
		return err
	}
	return save(path, append(text, '\n'))
}

// ReadMCP reads a file that has the key mcpServers alone.
func ReadMCP(path string) ([]MCPServer, error) {
	text, err := ReadTextFile(path, largestFile)
	var file struct {
		MCPServers []MCPServer `json:"mcpServers"`
	}
	if err == nil {
		err = DecodeJSON(path, text, &file)
	}
	if err != nil {
		return nil, err
	}
	return file.MCPServers, checkServers(path, text, file.MCPServers)
}

// ReadPolicy reads per-tool rules from JSON or, if source does not start with a
// brace, from the file that it names relative to dir.
func ReadPolicy(source, dir string) (policy permission.Policy, err error) {
	name, text := "--policy", []byte(source)
	if !strings.HasPrefix(strings.TrimSpace(source), "{") {
		name = Resolve(dir, source)
		if text, err = ReadTextFile(name, largestFile); err != nil {
			return policy, err
		}
	}
	var rules struct {
		AutoDeny    []string `json:"autoDeny"`
		AutoApprove []string `json:"autoApprove"`
		Escalate    []string `json:"escalate"`
		Default     action   `json:"defaultAction"`
	}
	err = DecodeJSON(name, text, &rules)
	return permission.Policy{AutoDeny: rules.AutoDeny, AutoApprove: rules.AutoApprove, Escalate: rules.Escalate, Default: permission.Action(rules.Default)}, err
}

func checkServers(path string, text []byte, servers []MCPServer) error {
	for i, server := range servers {
		if err := server.check(); err != nil {
			return fault.New(fault.Invalid, "%s: bad MCP server", position(path, text, offsetOf(text, "mcpServers", strconv.Itoa(i)))).Fix("%v", err)
		}
	}
	return nil
}

// offsetOf finds where a member of a top-level key starts.
func offsetOf(text []byte, key, member string) int {
	wanted := jsontext.Pointer("").AppendToken(key).AppendToken(member)
	for decoder := jsontext.NewDecoder(bytes.NewReader(text)); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return 0
		}
		if token.Kind() == '{' && decoder.StackPointer() == wanted {
			return int(decoder.InputOffset()) - 1
		}
	}
}
