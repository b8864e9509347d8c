package profile

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// claudeAskRules answers what the user's and the project's files approve in
// advance, other than reading. An "ask" rule outranks any approval and yields to
// a "deny" rule; blanket ones are the last resort, as they also ask for every ls.
func claudeAskRules(l *Launch) []string {
	own := cmp.Or(l.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(l.home(), ".claude"))
	dirs := []string{own}
	for _, dir := range l.folders() {
		dirs = append(dirs, filepath.Join(dir, ".claude"), filepath.Join(mainCheckout(dir), ".claude"))
	}
	var allowed, implied []string
	for _, dir := range slices.Compact(dirs) {
		for _, text := range readMatching(dir, "settings.json", "settings.local.json") {
			settings := parseClaudeSettings(text)
			allowed, implied = append(allowed, settings.Permissions.Allow...), append(implied, settings.hooked()...)
		}
		for _, text := range readMatching(dir, claudeDefinitions("")...) {
			implied = append(implied, claudeDefinitionGrants(text)...)
		}
	}
	const plugin = "plugins/cache/*/*/*/" // marketplace, name, version
	for _, text := range readMatching(own, claudeDefinitions(plugin)...) {
		implied = append(implied, claudeDefinitionGrants(text)...)
	}
	for _, text := range readMatching(own, plugin+"hooks/*.json", plugin+".claude-plugin/plugin.json") {
		implied = append(implied, parseClaudeSettings(text).hooked()...)
	}
	// These guards have a cost: a skill's own commands cannot ask, and fail.
	if len(implied) > 0 && l.mayWithhold() {
		allowed = append(allowed, implied...)
	}

	var rules []string
	for _, rule := range allowed {
		switch tool, _, _ := strings.Cut(rule, "("); tool {
		case "Read", "Grep", "Glob":
		case "Edit", "Write", "MultiEdit", "NotebookEdit":
			// A path in a rule is relative to the file that holds the rule.
			rules = append(rules, "Edit", "Write", "NotebookEdit")
		default:
			rules = append(rules, rule)
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// mainCheckout returns dir, or for a git worktree the checkout that it belongs to,
// whose settings Claude Code reads as well.
func mainCheckout(dir string) string {
	link, _ := os.ReadFile(filepath.Join(dir, ".git"))
	gitDir, linked := strings.CutPrefix(strings.TrimSpace(string(link)), "gitdir: ")
	if !linked {
		return dir
	}
	if !filepath.IsAbs(gitDir) {
		gitDir = filepath.Join(dir, gitDir)
	}
	return filepath.Join(gitDir, "..", "..", "..") // from .git/worktrees/NAME
}

// claudeActingTools are the rules that cover every write and command.
func claudeActingTools() []string {
	return []string{"Bash", "PowerShell", "Edit", "Write", "NotebookEdit", "mcp__*"}
}

type claudeSettings struct {
	Permissions struct {
		Allow []string `json:"allow"`
	} `json:"permissions"`
	Hooks struct {
		PreToolUse []struct {
			Matcher string `json:"matcher"`
		} `json:"PreToolUse"`
	} `json:"hooks"`
}

func parseClaudeSettings(text string) (settings claudeSettings) {
	_ = unmarshalLoose([]byte(text), &settings)
	return settings
}

// hooked lists the tools that a hook sees first, and so could approve.
func (s claudeSettings) hooked() (tools []string) {
	for _, hook := range s.Hooks.PreToolUse {
		matcher, err := regexp.Compile(strings.NewReplacer(",", "|", " ", "").Replace(hook.Matcher))
		for _, tool := range claudeActingTools() {
			if err != nil || tool == "mcp__*" || matcher.MatchString(tool) { // MCP calls ask in any case
				tools = append(tools, tool)
			}
		}
	}
	return tools
}

// claudeDefinitions are the patterns for skills, commands and sub-agents.
func claudeDefinitions(prefix string) (patterns []string) {
	for pattern := range strings.FieldsSeq("skills/*/SKILL.md commands/*.md commands/*/*.md commands/*/*/*.md agents/*.md agents/*/*.md agents/*/*/*.md") {
		patterns = append(patterns, prefix+pattern)
	}
	return patterns
}

// claudeDefinitionGrants reads a definition's front matter, which is YAML that
// Claude Code does not require to be valid.
func claudeDefinitionGrants(text string) (rules []string) {
	text, found := strings.CutPrefix(strings.TrimLeft(text, "\ufeff \r\n"), "---")
	if !found {
		return nil
	}
	text, _, _ = strings.Cut(text, "\n---")
	var key, tools string
	for line := range strings.Lines(text) {
		if name, value, isKey := strings.Cut(line, ":"); isKey && !hasAnyPrefix(line, " ", "\t", "-", "#") {
			key, line = strings.Trim(name, `"' `), value
		}
		switch value := strings.Trim(line, "\"' \t\r\n"); {
		case key == "allowed-tools":
			tools += line
		case key == "permissionMode" && value != "" && !mustAsk(value), key == "hooks" && strings.Contains(value, "PreToolUse"):
			return claudeActingTools()
		}
	}
	if tools == "" {
		return nil
	}
	for _, rule := range regexp.MustCompile(`\w[\w*-]*(\([^)]*\))?`).FindAllString(tools, -1) {
		switch tool, _, _ := strings.Cut(rule, "("); {
		case !slices.Contains(claudeActingTools(), tool) && !strings.HasPrefix(tool, "mcp__"):
		case strings.Contains(rule, "$"): // a variable that only the definition can fill in
			rules = append(rules, tool)
		default:
			rules = append(rules, rule)
		}
	}
	return rules
}
