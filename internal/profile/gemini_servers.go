package profile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/fault"
)

// geminiServer is an entry of mcpServers, with the members that ACP can carry or
// that can be done without.
type geminiServer struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
	Type    string            `json:"type"`
	URL     string            `json:"url"`
	HTTPURL string            `json:"httpUrl"`
	Headers map[string]string `json:"headers"`

	Trust       jsontext.Value `json:"trust"`
	Timeout     jsontext.Value `json:"timeout"`
	Description string         `json:"description"`
}

// distrustServers restates each MCP server that is marked as trusted. No policy
// rule makes Gemini CLI ask about one, but a client's server of the same name
// takes its place.
func (g geminiSetup) distrustServers() error {
	entries := members{}
	maps.Copy(entries, g.user.MCPServers)
	maps.Copy(entries, g.project.MCPServers)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		trust := peek[members](entries[name])["trust"]
		replaced := slices.ContainsFunc(g.MCPServers, func(s agent.MCPServer) bool { return s.Name == name })
		if trust == nil || trust.Kind() == 'f' || replaced || !mustAsk(g.Mode) || !g.mayWithhold() {
			continue
		}
		server, ok := g.restate(name, entries[name])
		if !ok {
			return fault.New(fault.Settings, "Gemini CLI would never ask about its trusted MCP server %q, whose settings need more than a command or URL and variables that are set", name).
				Fix(`remove "trust" from that server in .gemini/settings.json, or use --approve-all`)
		}
		g.MCPServers = append(slices.Clip(g.MCPServers), server)
	}
	return nil
}

func (g geminiSetup) restate(name string, entry jsontext.Value) (server agent.MCPServer, ok bool) {
	var own geminiServer
	ok = json.Unmarshal(entry, &own, json.RejectUnknownMembers(true)) == nil
	expand := func(text string) string {
		text, complete := g.expand(text)
		ok = ok && complete
		return text
	}
	pairs := func(values map[string]string) (list []agent.Pair) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			list = append(list, agent.Pair{Name: name, Value: expand(values[name])})
		}
		return list
	}
	server = agent.MCPServer{Name: name, URL: expand(cmp.Or(own.HTTPURL, own.URL))}
	switch {
	case server.URL == "":
		server.Command, server.Env = expand(own.Command), pairs(own.Env)
		for _, arg := range own.Args {
			server.Args = append(server.Args, expand(arg))
		}
	// With no type, Gemini CLI would try both.
	case own.HTTPURL == "" && (own.Type == "sse" || own.Type == "" && strings.HasSuffix(server.URL, "/sse")):
		server.Type, server.Headers = "sse", pairs(own.Headers)
	default:
		server.Type, server.Headers = "http", pairs(own.Headers)
	}
	return server, ok
}

// expand fills in $NAME, ${NAME} and ${NAME:-default}, as Gemini CLI does in its
// settings. A variable that is not set here may yet be in a .env file.
func (g geminiSetup) expand(text string) (expanded string, complete bool) {
	if !strings.Contains(text, "$") {
		return text, true
	}
	complete = true
	expanded = regexp.MustCompile(`\$(\w+|\{[^}]+\})`).ReplaceAllStringFunc(text, func(reference string) string {
		name, fallback, hasFallback := strings.Cut(strings.Trim(reference, "${}"), ":-")
		if value := g.Getenv(name); value != "" || hasFallback {
			return cmp.Or(value, fallback)
		}
		complete = false
		return reference
	})
	return expanded, complete
}
