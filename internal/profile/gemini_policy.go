package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/parley-acp/parley/fault"
)

// deliverPolicy gives Gemini CLI a copy of the user's policy in which every
// "allow" asks, if there is any, and which denies the tools outside a limit.
// Blanket rules would be simpler but would outrank the user's "deny" rules.
func (g geminiSetup) deliverPolicy() error {
	tools, err := g.takeTools(toolNames{"read_file", "write_file", "replace", "run_shell_command", "grep_search", "glob"})
	if err != nil {
		return err
	}
	added := geminiToolLimit(tools)
	if mustAsk(g.Mode) {
		approved := slices.Concat(g.user.Tools.Allowed, g.user.Tools.Core, g.project.Tools.Allowed, g.project.Tools.Core)
		for _, server := range slices.Concat(g.user.MCP.Allowed, g.project.MCP.Allowed) {
			approved = append(approved, strings.Replace("mcp_"+server+"_*", "*_*", "*", 1))
		}
		added += geminiAskRules(approved)
	}
	paths := slices.Concat(g.user.PolicyPaths, g.project.PolicyPaths)
	if len(paths) == 0 {
		paths = []string{filepath.Join(g.configDir, "policies")}
	}
	if err := g.displacePolicy("policy", paths, added); err != nil {
		return err
	}
	// Anyone's settings can name "admin" policies, which outrank all of the above.
	return g.displacePolicy("admin-policy", slices.Concat(g.user.AdminPolicyPaths, g.project.AdminPolicyPaths), "")
}

// displacePolicy passes a flag that takes the place of the policy files at paths,
// unless it would change nothing.
func (g geminiSetup) displacePolicy(flag string, paths []string, added string) error {
	own := g.policyFiles(paths)
	files := slices.Clone(own)
	if len(files) > 0 && mustAsk(g.Mode) {
		allows := regexp.MustCompile(`(\bdecision["']?\s*=\s*)["']+allow["']+`)
		for i := range files {
			files[i] = allows.ReplaceAllString(files[i], `${1}"ask_user"`)
		}
	}
	if added == "" && slices.Equal(files, own) {
		return nil
	}
	for i, text := range append(files, added) {
		file, err := g.writeScratch(fmt.Sprintf("%s-%d.toml", flag, i), text)
		if err != nil {
			return err
		}
		if strings.Contains(file, ",") {
			return fault.New(fault.Settings, "Gemini CLI cannot read a policy from %s, since it splits the path at commas", file).
				Fix("set PARLEY_HOME and TMPDIR to paths with no comma")
		}
		g.addArgs("--" + flag + "=" + file)
	}
	return nil
}

// policyFiles returns the text of the files at paths, which may be folders.
func (g geminiSetup) policyFiles(paths []string) (texts []string) {
	for _, path := range paths {
		path, _ = g.expand(path)
		if rest, ok := strings.CutPrefix(path, "~"); ok {
			path = filepath.Join(filepath.Dir(g.configDir), rest)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(g.Dir, path)
		}
		if data, err := os.ReadFile(path); err == nil && filepath.Ext(path) == ".toml" {
			texts = append(texts, string(data))
		}
		texts = append(texts, readMatching(path, "*.toml")...)
	}
	return texts
}

// geminiAskRules outranks the settings' approvals, whose priority is 300.
func geminiAskRules(approved []string) string {
	var rules strings.Builder
	for _, entry := range approved {
		tool, prefix, _ := strings.Cut(strings.TrimSuffix(entry, ")"), "(")
		if tool == "ShellTool" {
			tool = "run_shell_command"
		}
		if !slices.Contains([]string{"write_file", "replace", "run_shell_command", "web_fetch", "*"}, tool) && !hasAnyPrefix(tool, "mcp_", "discovered_tool_") {
			continue
		}
		fmt.Fprintf(&rules, "[[rule]]\ntoolName = %s\ndecision = \"ask_user\"\npriority = 301\nmodes = [\"default\", \"plan\"]\n", marshal(tool))
		if tool == "run_shell_command" && prefix != "" {
			fmt.Fprintf(&rules, "commandPrefix = %s\n", marshal(prefix))
		}
	}
	return rules.String()
}

// geminiToolLimit denies the other tools by name: an exception to a rule for
// all tools would have to approve.
func geminiToolLimit(allowed []string) string {
	if allowed == nil {
		return ""
	}
	denied := strings.Fields(`read_file read_many_files list_directory glob grep_search write_file replace run_shell_command
		list_background_processes read_background_output web_fetch google_web_search write_todos update_topic activate_skill
		invoke_agent enter_plan_mode exit_plan_mode get_internal_docs read_mcp_resource list_mcp_resources`)
	denied = slices.DeleteFunc(denied, func(name string) bool { return slices.Contains(allowed, name) })
	if !slices.ContainsFunc(allowed, func(name string) bool { return strings.HasPrefix(name, "mcp_") }) {
		denied = append(denied, "mcp_*")
	}
	if len(allowed) == 0 {
		denied = []string{"*"}
	}
	return fmt.Sprintf("[[rule]]\ntoolName = %s\ndecision = \"deny\"\npriority = 999\n", marshal(denied))
}
