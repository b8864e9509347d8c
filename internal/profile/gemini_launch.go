package profile

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/fault"
)

type geminiSettings struct {
	Tools struct {
		Allowed []string `json:"allowed"`
		Core    []string `json:"core"`
	} `json:"tools"`
	MCP struct {
		Allowed []string `json:"allowed"`
	} `json:"mcp"`
	MCPServers       map[string]jsontext.Value `json:"mcpServers"`
	PolicyPaths      []string                  `json:"policyPaths"`
	AdminPolicyPaths []string                  `json:"adminPolicyPaths"`
	Security         struct {
		FolderTrust struct {
			Enabled *bool `json:"enabled"`
		} `json:"folderTrust"`
	} `json:"security"`
}

// geminiSetup is Gemini CLI's configuration for one launch.
type geminiSetup struct {
	*Launch
	configDir     string
	trusted       bool
	user, project geminiSettings
}

func prepareGemini(l *Launch) error {
	g := geminiSetup{Launch: l, configDir: filepath.Join(cmp.Or(l.Getenv("GEMINI_CLI_HOME"), l.home()), ".gemini")}
	g.user = readSettings[geminiSettings](g.configDir, "settings.json")
	if g.trusted = g.trustsFolder(); g.trusted {
		g.project = readSettings[geminiSettings](l.Dir, ".gemini", "settings.json")
	}
	// Parley's file access would ask for what the chosen mode grants.
	l.OwnFiles = !mustAsk(l.Mode)
	if err := g.deliverSystemPrompt(); err != nil {
		return err
	}
	if err := g.distrustServers(); err != nil {
		return err
	}
	return g.deliverPolicy()
}

// trustsFolder follows Gemini CLI's own rules, in which the longest path wins.
func (g geminiSetup) trustsFolder() bool {
	verdict, enabled := g.Getenv("GEMINI_CLI_TRUST_WORKSPACE"), g.user.Security.FolderTrust.Enabled
	if verdict == "false" || g.Getenv("GEMINI_RESTRICTED_MODE") == "true" {
		return false
	}
	if verdict == "true" || slices.Contains(g.Command.Argv, "--skip-trust") || enabled != nil && !*enabled {
		return true
	}
	file := cmp.Or(g.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(g.configDir, "trustedFolders.json"))
	trusted, longest := false, -1
	for rule, level := range readSettings[map[string]string](file) {
		folder := rule
		if level == "TRUST_PARENT" {
			folder = filepath.Dir(rule)
		}
		if resolved, err := filepath.EvalSymlinks(folder); err == nil {
			folder = resolved
		}
		if below, err := filepath.Rel(folder, g.Dir); err == nil && filepath.IsLocal(below) && len(rule) > longest {
			trusted, longest = level != "DO_NOT_TRUST", len(rule)
		}
	}
	return trusted
}

// deliverSystemPrompt appends by way of a context file in an extra workspace
// folder, as Gemini CLI's own variable can only replace.
func (g geminiSetup) deliverSystemPrompt() error {
	prompt := g.SystemPrompt
	if prompt == nil {
		return nil
	}
	g.SystemPrompt = nil
	if prompt.Replace {
		file, err := g.writeScratch("system.md", prompt.Text)
		g.Command.Env["GEMINI_SYSTEM_MD"] = file
		return err
	}
	if !g.trusted {
		return fault.New(fault.SystemPrompt, "Gemini CLI takes added instructions only in a folder that it trusts, and %s is not one", g.Dir).
			Fix("trust the folder in Gemini CLI, or replace the system prompt instead")
	}
	file, err := g.writeScratch("instructions/GEMINI.md", prompt.Text)
	g.addArgs("--include-directories=" + filepath.Dir(file))
	return err
}
