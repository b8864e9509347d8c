package permission

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
)

// shellOperators start another command in a command line.
const shellOperators = ";&|()`\n\r"

// names returns what a rule may call op in order to grant it, and in order to
// restrict it. The two differ where a model could pass one thing off as another.
func names(op event.Operation) (granting, restricting []string) {
	kind := toolKind(op)
	granting = []string{op.Title}
	restricting = []string{"*", kind, op.ToolName, op.Title, firstWord(op.Title)}
	mayRun := op.Kind == event.ExecuteCommand || op.Kind == event.OtherOperation && op.ToolKind == ""
	if !mayRun || isOneCommand(op.Title) && isOneCommand(op.Target) {
		granting = append(granting, firstWord(op.Title))
	}
	// A name may come from the input, which the model writes, and so pose as a program's.
	if !mayRun || !bytes.Contains(op.Input, []byte(`"`+op.ToolName+`"`)) || op.Target == "" || namesShell(op.ToolName) {
		granting = append(granting, op.ToolName)
	}
	if mayRun {
		for command := range strings.FieldsFuncSeq(op.Title+"\n"+op.Target, func(c rune) bool { return strings.ContainsRune(shellOperators, c) }) {
			restricting = append(restricting, firstWord(command), program(command))
		}
	}
	if op.Kind == event.ExecuteCommand || op.Kind == event.WriteFile {
		granting = slices.DeleteFunc(granting, func(name string) bool { return isToolKind(strings.ToLower(name)) })
	}
	return append(granting, "*", kind), restricting
}

func namesShell(tool string) bool {
	return slices.ContainsFunc([]string{"bash", "shell", "exec", "terminal", "command"}, func(part string) bool { return strings.Contains(strings.ToLower(tool), part) })
}

func matches(rules, names []string) bool {
	return slices.ContainsFunc(rules, func(rule string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name != "" && strings.EqualFold(strings.TrimSpace(rule), name) })
	})
}

func firstWord(text string) string {
	for word := range strings.FieldsSeq(text) {
		return strings.TrimSuffix(word, ":")
	}
	return ""
}

// program is the word that names what one command runs.
func program(command string) string {
	keywords := []string{"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"}
	for word := range strings.FieldsSeq(command) {
		if !slices.Contains(keywords, word) && !strings.Contains(word, "=") {
			word = word[:strings.IndexAny(word+"<", "<>")]
			return path.Base(strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(word))
		}
	}
	return ""
}

// isOneCommand reports that a shell would run the line's first word and nothing
// else, and redirect to no file. When in doubt it says no.
func isOneCommand(line string) bool {
	for {
		at := strings.IndexAny(line, shellOperators+`<>$#\'"`)
		if at < 0 {
			return true
		}
		mark := line[at : at+1]
		if rest, merges := strings.CutPrefix(line[at:], ">&1"); merges && (rest == "" || rest[0] == ' ') {
			line = rest
			continue
		}
		quoted, rest, closed := strings.Cut(line[at+1:], mark)
		if !closed || mark != "'" && (mark != `"` || strings.ContainsAny(quoted, "$`\\")) {
			return false
		}
		line = rest
	}
}

func isToolKind(name string) bool {
	return slices.Contains([]string{"read", "search", "edit", "delete", "move", "execute", "fetch", "think"}, name)
}

// toolKind is the agent's kind for op or, if it gave none, the one that its title implies.
func toolKind(op event.Operation) string {
	if op.ToolKind != "" {
		return strings.ToLower(op.ToolKind)
	}
	switch word := strings.ToLower(firstWord(op.Title)); {
	case op.Kind == event.ExecuteCommand:
		return "execute"
	case isToolKind(word):
		return word
	case op.Kind != event.WriteFile:
		return ""
	case word == "remove":
		return "delete"
	case word == "rename":
		return "move"
	}
	return "edit"
}
