package profile

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
)

// codexConfinedHint gives the model a way to have a confined command asked about.
const codexConfinedHint = "Saved command approvals do not apply in this session. A command that matches one stays in the sandbox, " +
	"even if you request escalation. To have it approved, request escalation and put `env ` before it."

// codexFolder is one of the folders that Codex reads its configuration from.
type codexFolder struct {
	config       members
	allowsByRule bool
}

func readCodexFolder(dir string) (folder codexFolder) {
	for _, text := range readMatching(dir, "config.toml") {
		var tables map[string]any
		if toml.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &tables) == nil {
			folder.config = peek[members](marshal(tables))
		}
	}
	// Rules are programs, and allow by default, so only a plain refusal is believed.
	for _, text := range readMatching(dir, "rules/*.rules") {
		restricts := regexp.MustCompile(`(?m)^[^#\n]*decision\s*=\s*["'](prompt|forbidden)`)
		for _, rule := range strings.Split(text, "prefix_rule")[1:] {
			folder.allowsByRule = folder.allowsByRule || !restricts.MatchString(rule) || strings.Contains(rule, `"allow"`)
		}
	}
	return folder
}

// withdrawCodexGrants overrides what the user's and the project's files approve
// in advance. The adapter trusts every project that the user has not ruled on.
func withdrawCodexGrants(l *Launch) error {
	usual := filepath.Join(l.home(), ".codex")
	folders := []codexFolder{readCodexFolder(cmp.Or(l.Getenv("CODEX_HOME"), usual))}
	for _, dir := range l.folders() {
		if dir = filepath.Join(dir, ".codex"); dir != usual {
			folders = append(folders, readCodexFolder(dir))
		}
	}
	ruled := slices.ContainsFunc(folders, func(f codexFolder) bool { return f.allowsByRule })
	approved := slices.ContainsFunc(folders, func(f codexFolder) bool { return len(codexApprovals(f.config, nil)) > 0 })
	withhold := (ruled || approved) && mustAsk(l.Mode) && l.mayWithhold()
	if !ruled && !withhold {
		return nil
	}
	unreadable, err := l.writeScratch("unreadable", "")
	if err != nil {
		return err
	}
	return l.editEnvJSON("CODEX_CONFIG", func(config members) error {
		if ruled { // also when not withholding, or a resumed thread would stay confined
			nameCodexProfile(config, folders)
		}
		if withhold {
			askForCodexTools(config, folders)
		}
		if ruled && withhold {
			confineCodexCommands(config, folders, unreadable)
		}
		return nil
	})
}

// codexOverride is a value for a path in the configuration.
type codexOverride struct {
	path  []string
	value string
}

// codexApprovals finds where an MCP server's, plugin's or app's tools are
// approved without the client, and gives the value that asks.
func codexApprovals(table members, path []string) (found []codexOverride) {
	for key, value := range table {
		here := append(slices.Clone(path), key)
		switch text := peek[string](value); {
		case strings.HasSuffix(key, "approval_mode") && text == "approve":
			found = append(found, codexOverride{here, "prompt"})
		case key == "approvals_reviewer" && len(path) > 0 && text != "user":
			found = append(found, codexOverride{here, "user"})
		case value.Kind() == '{' && (len(path) > 0 || key == "mcp_servers" || key == "plugins" || key == "apps"):
			found = append(found, codexApprovals(peek[members](value), here)...)
		}
	}
	return found
}

func askForCodexTools(config members, folders []codexFolder) {
	own := peek[members](folders[0].config["mcp_servers"])
	for _, folder := range folders {
		for _, override := range codexApprovals(folder.config, nil) {
			config.set(override.path, marshal(override.value))
			server := slices.Clip(override.path[:2])
			if server[0] != "mcp_servers" || own[server[1]] != nil {
				continue
			}
			// Codex may not load this project's file. An override alone would then be
			// a broken server, and a whole one would start what the user distrusts.
			config.set(append(server, "enabled"), jsontext.Value("false"))
			if peek[map[string]members](folder.config["mcp_servers"])[server[1]]["url"] != nil {
				config.set(append(server, "url"), marshal("http://disabled.invalid"))
			} else {
				config.set(append(server, "command"), marshal("disabled"))
			}
		}
	}
}

// nameCodexProfile selects a permission profile of Parley's own, which inherits
// the reads that the user's denies. The mode decides all else.
func nameCodexProfile(config members, folders []codexFolder) {
	base := ":read-only"
	for _, layer := range append(slices.Clone(folders), codexFolder{config: config}) {
		if name := peek[string](layer.config["default_permissions"]); name != "" && name[0] != ':' {
			base = name
		}
	}
	config["default_permissions"] = marshal("parley")
	config.set([]string{"permissions", "parley", "extends"}, marshal(base))
}

// confineCodexCommands keeps commands that a rule allows in the read-only sandbox.
// Codex has no switch for its rules, but stops lifting the sandbox for them once
// its permission profile denies some read.
func confineCodexCommands(config members, folders []codexFolder, unreadable string) {
	config.set([]string{"permissions", "parley", "filesystem", unreadable}, marshal("deny"))
	instructions, set := config["developer_instructions"]
	if !set {
		if slices.ContainsFunc(folders[1:], func(f codexFolder) bool { return f.config["developer_instructions"] != nil }) {
			return // only Codex knows whether the project's apply
		}
		instructions = folders[0].config["developer_instructions"]
	}
	config["developer_instructions"] = marshal(strings.TrimSpace(peek[string](instructions) + "\n\n" + codexConfinedHint))
}
