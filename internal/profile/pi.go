package profile

import (
	"bytes"
	"cmp"
	_ "embed" // the extension
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
)

//go:embed pi.ts
var piExtension string

// piCommandVar names the program that the adapter starts in place of pi.
const piCommandVar = "PI_ACP_PI_COMMAND"

func pi() *Profile {
	return &Profile{
		ID:        "pi-acp",
		Commands:  []string{"pi-acp"},
		InfoNames: []string{"pi-acp"},
		Prepare:   preparePi,
		AskMode:   "ask",
		// What the adapter calls modes are thinking levels.
		Modes: []event.Choice{
			{Value: "ask", Name: "Ask", Description: "Asks before it edits or runs a command."},
			{Value: "edit", Name: "Edit", Description: "Edits freely, and asks before it runs a command."},
			{Value: "plan", Name: "Plan", Description: "Only reads."},
			{Value: "full-access", Name: "Full access", Description: "Edits and runs commands without asking."},
		},
		SetMode:      setPiMode,
		Aliases:      modes{"ask", "edit", "plan", "full-access"}.aliases,
		ModelMatches: withoutProvider,
		IsNotice:     isPiNotice,
		Failure:      piFailure,
		Permission:   piPermission,
		AsksEarly:    true,
		Refused:      func(_, reason string) bool { return strings.Contains(reason, "denied in plan mode") },
	}
}

func setPiMode(l *Launch, mode string) error {
	_, err := l.writeScratch("mode", mode)
	if err == nil {
		l.Mode = mode
	}
	return err
}

// takePiServers hands MCP servers to the extension, since the adapter drops them.
// They go by the environment because they hold secrets. pi has no SSE.
func (l *Launch) takePiServers() {
	type config struct {
		Command  string            `json:"command,omitempty"`
		Args     []string          `json:"args,omitempty"`
		Env      map[string]string `json:"env,omitempty"`
		URL      string            `json:"url,omitempty"`
		Headers  map[string]string `json:"headers,omitempty"`
		Exposure string            `json:"exposure"`
	}
	// pi would expand $NAME and run !command.
	literal := func(pairs []agent.Pair) map[string]string {
		values := map[string]string{}
		for _, pair := range pairs {
			values[pair.Name] = strings.NewReplacer("$", "$$", "!", "$!").Replace(pair.Value)
		}
		return values
	}
	taken := map[string]config{}
	l.MCPServers = slices.DeleteFunc(slices.Clone(l.MCPServers), func(s agent.MCPServer) bool {
		if s.Type == "sse" {
			return false
		}
		name := strings.Map(func(c rune) rune {
			if c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) {
				return '_'
			}
			return c
		}, s.Name)
		for taken[name].Exposure != "" { // such as a-b after a_b
			name += "_"
		}
		taken[name] = config{s.Command, s.Args, literal(s.Env), s.URL, literal(s.Headers), "direct"}
		return true
	})
	l.Command.Env["PARLEY_PI_MCP"] = string(marshal(taken))
}

// preparePi wraps pi in a launcher, since the adapter passes on no arguments.
func preparePi(l *Launch) error {
	program := cmp.Or(l.Getenv(piCommandVar), piProgram)
	if !l.canFind(program) {
		return fault.New(fault.AgentMissing, "pi's ACP adapter needs the program %s, which is not installed", program).
			Fix("run `npm install -g @earendil-works/pi-coding-agent`, or set %s to its path", piCommandVar)
	}
	names := toolNames{"read", "write", "edit", "bash", "grep", "find"}
	argv := []string{program}
	if len(l.AllowedTools) > 0 {
		argv = append(argv, "--tools", strings.Join(names.translate(l.AllowedTools), ","))
	} else if l.AllowedTools != nil {
		argv = append(argv, "--no-tools")
	}
	script, err := l.takeScript(piExtension, names)
	if err != nil {
		return err
	}
	if err := setPiMode(l, "ask"); err != nil {
		return err
	}
	l.takePiServers()
	extension, err := l.writeScratch("parley.ts", script)
	if err != nil {
		return err
	}
	// The launcher restores the variable, or a Parley run by pi would wrap it again.
	launcher, err := l.writeScratch(piLauncherName, piLauncher(append(argv, "--extension", extension)))
	if err != nil {
		return err
	}
	l.Command.Env[piCommandVar] = launcher
	return os.Chmod(launcher, 0o700)
}

// canFind looks for a program on the agent's PATH, which need not be Parley's.
func (l *Launch) canFind(program string) bool {
	dirs := filepath.SplitList(l.Getenv("PATH"))
	if filepath.Base(program) != program {
		dirs = []string{""}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		path := filepath.Join(dir, program)
		if !filepath.IsAbs(path) {
			path = filepath.Join(l.Dir, path)
		}
		_, err := exec.LookPath(path)
		return err == nil
	})
}

func isPiNotice(text string, update jsontext.Value, turn *Ending) bool {
	switch {
	case strings.HasPrefix(text, "pi v") && strings.Contains(text, "\n---"),
		// The banner has no heading when pi is not on PATH.
		turn == nil && hasAnyPrefix(text, "## Context\n- ", "## Skills\n- ", "## Prompts\n- ", "## Extensions\n- "),
		hasAnyPrefix(text, "New version available: v", "Queued message (position ", "Starting queued message. (",
			"Cleared queued prompts.", "Retrying (attempt ", "Retry finished, resuming.",
			"Context nearing limit, running automatic compaction", "Automatic compaction finished; context",
			"Pi input UI request is not", "Pi editor UI request is not"):
		return true
	}
	return bytes.Contains(update, []byte(`"piAcp"`)) && peek[struct {
		Meta struct {
			Pi struct {
				Notify *struct{} `json:"notify"`
			} `json:"piAcp"`
		} `json:"_meta"`
	}](update).Meta.Pi.Notify != nil
}

// piFailure reads the extension's report. Without one, the only sign of a
// failure is a turn in which nothing happened.
func piFailure(end Ending) *fault.Error {
	if end.StopReason != "end_turn" {
		return nil
	}
	for _, notice := range end.Notices {
		if strings.HasPrefix(notice, "Stopped at the limit of ") {
			return fault.New(fault.Agent, "s%s", notice[1:]).Fix("raise the limit on turns")
		}
		if reason, ok := strings.CutPrefix(notice, "Model error: "); ok {
			failure := providerFailure(reason)
			if strings.HasPrefix(reason, "401") {
				failure.Code = fault.Auth
				failure.Remedy = "correct the provider's API key, or run `parley login pi`"
			}
			return failure
		}
	}
	if !end.Active && !strings.HasPrefix(end.Prompt, "/") { // a command may have nothing to say
		return providerFailure("pi ended the turn without an answer")
	}
	return nil
}

// piPermission turns the extension's dialog back into the call that it is about.
func piPermission(tool *Tool) {
	dialog := peek[struct {
		Title   string `json:"title"`
		Message string `json:"message"`
	}](tool.RawInput)
	call := peek[struct {
		ID    string         `json:"id"`
		Name  string         `json:"name"`
		Input jsontext.Value `json:"input"`
	}](jsontext.Value(dialog.Message))
	if dialog.Title != "parley:permission" || call.ID == "" {
		return
	}
	input := peek[struct {
		Command string `json:"command"`
		Path    string `json:"path"`
	}](call.Input)
	*tool = Tool{ID: call.ID, Name: call.Name, Title: call.Name, Kind: "other", RawInput: call.Input}
	switch call.Name {
	case "write", "edit":
		tool.Kind, tool.Title = "edit", call.Name+" "+input.Path
	case "bash", "powershell":
		tool.Kind, tool.Title = "execute", input.Command
	}
}
