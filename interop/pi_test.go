//go:build interop

package interop

import (
	"os"
	"strings"
	"testing"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/internal/fakemodel/agentenv"
	"github.com/parley-acp/parley/permission"
)

func TestPiAppendKeepsOtherExtensionsSections(t *testing.T) {
	c := newTrialWith(t, agentenv.Pi(), files{".pi/agent/extensions/own.ts": `export default (pi) =>
		pi.on("before_agent_start", (event) => { event.systemPromptOptions.sections.own = "Be a walrus."; });`})
	spec := c.spec()
	spec.SystemPrompt = &agent.SystemPrompt{Text: "Stay on the ice."}
	c.say(t, c.open(t, spec), "Hello.")
	if system := c.model.Last().System; !strings.Contains(system, "Be a walrus.") || !strings.Contains(system, "Stay on the ice.") {
		t.Errorf("the system prompt is %q", system)
	}
}

// pi takes patterns of tools, and reads - in a server's name as _.
func TestPiAllowsMCPToolsByPattern(t *testing.T) {
	c := newTrialWith(t, agentenv.Pi(), nil)
	spec := c.spec()
	spec.AllowedTools = []string{"mcp__*__shout"}
	for _, name := range []string{"a_b", "a-b"} {
		spec.MCPServers = append(spec.MCPServers, agent.MCPServer{
			Name: name, Command: must(os.Executable())(t), Args: []string{shoutFlag}, Env: []agent.Pair{{Name: "SUFFIX", Value: name}},
		})
	}
	script := fakemodel.Call("mcp__a_b__shout", `{"text":"one"}`) + fakemodel.Call("mcp__a_b___shout", `{"text":"two"}`) + fakemodel.Call("mcp__a_b__yell", `{"text":"three"}`)
	must(c.try(t, c.open(t, spec), permission.ApproveAll, script))(t)
	if last := c.model.Last(); !last.Has(fakemodel.ToolResult, "ONEa_b") || !last.Has(fakemodel.ToolResult, "TWOa-b") || last.Has(fakemodel.ToolResult, "THREE") {
		t.Errorf("the model got %+v", last.History)
	}
}
