package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
)

// exitStatus, as an error, ends the run with nothing more to say.
type exitStatus int

const (
	exitFailed       exitStatus = 1
	exitTimeout      exitStatus = 3
	exitDenied       exitStatus = 5
	exitStoppedShort exitStatus = 6
	exitInterrupted  exitStatus = 130
	exitClosedPipe   exitStatus = 141
	exitTerminated   exitStatus = 143
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// usage is an error in what the user asked for. It exits 2.
func usage(format string, args ...any) *fault.Error { return fault.New(fault.Invalid, format, args...) }

// fail reports err, once and in the chosen format, and gives the exit status.
func (a *app) fail(ctx context.Context, err error) int {
	status, silent := errors.AsType[exitStatus](context.Cause(ctx))
	if !silent {
		status, silent = errors.AsType[exitStatus](err)
	}
	if write, ok := errors.AsType[*os.PathError](err); ok && !silent && write.Path == os.Stdout.Name() && errors.Is(err, syscall.EPIPE) {
		status, silent = exitClosedPipe, true
	}
	defer a.out.Flush()
	if silent {
		return int(status)
	}
	a.aimRemedies(fault.From(err))
	class := acpxjson.Classify(err)
	switch {
	case a.wantsJSON() && a.out.Flush() != nil, a.format == config.Text:
		fmt.Fprintln(os.Stderr, "[parley] error:", terminal.Clean(describe(err)))
	case a.format == config.JSON:
		_ = a.printJSON(acpxjson.NewError(err, a.sessionID, a.isOneShot))
	case a.format == config.Events:
		_ = a.printJSON(struct {
			Type  string       `json:"type"`
			Error *fault.Error `json:"error"`
		}{"error", fault.From(err)})
	default:
		fmt.Fprintln(os.Stderr, "[parley] error:", strings.TrimSpace(class.Code+" "+class.Detail), terminal.CleanLine(err.Error()))
	}
	return class.Exit
}

// aimRemedies puts this run's agent, directory and session into the commands that
// remedies suggest, so that they can be pasted.
func (a *app) aimRemedies(failure *fault.Error) {
	aim := "`parley "
	for _, flag := range [][2]string{{"--host ", a.flags.host}, {"--cwd ", a.flags.cwd}, {"--agent ", a.flags.agent}, {"", a.agentWord}} {
		if flag[1] != "" {
			aim += flag[0] + shellWord(flag[1]) + " "
		}
	}
	session := ""
	if a.flags.session != "" {
		session = "-s " + shellWord(a.flags.session) + " "
	}
	replacements := []string{"`parley --agent COMMAND ", aim}
	for _, verb := range []string{"logs", "queue", "cancel", "sessions", "status", "set", "wait"} {
		replacements = append(replacements, "`parley "+verb, aim+session+verb)
	}
	for link := failure; link != nil; link = link.Cause {
		link.Remedy = strings.NewReplacer(replacements...).Replace(link.Remedy)
	}
}

// describe adds the details of an agent's own error, if the message lacks them.
func describe(err error) string {
	text := err.Error()
	if rpc := fault.From(err).RPC; rpc != nil && len(rpc.Data) > 0 && !strings.Contains(text, acpxjson.Details(rpc)) {
		text += "\nagent's details: " + acpxjson.Details(rpc)
	}
	return text
}

// misuse makes a usage error of what cobra refused. Parsing stopped there, so the
// flags that choose the error's format are looked for again.
func (a *app) misuse(cmd *cobra.Command, args []string, err error) error {
	for i, arg := range args {
		value, joined := strings.CutPrefix(arg, "--format=")
		if arg == "--format" && i+1 < len(args) {
			value, joined = args[i+1], true
		}
		if joined {
			_ = a.flags.format.UnmarshalText([]byte(value)) // a bad one leaves the default
		}
	}
	a.load()
	if _, known := errors.AsType[*fault.Error](err); known {
		return err
	}
	help := cmd.CommandPath() + " --help"
	if a.implicit {
		help = "parley --help"
	}
	failure := usage("%v", err).Fix("see `%s`", help)
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		failure = usage("bad value %q for --%s", bad.GetValue(), bad.GetFlag().Name).Fix("%v", bad.Unwrap())
		if strings.HasPrefix(failure.Remedy, "strconv.") {
			failure.Remedy = "see `" + help + "`"
		}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if near := similar(unknown.GetSpecifiedName(), names); len(near) > 0 && unknown.GetSpecifiedShortnames() == "" {
			failure.Remedy = "did you mean --" + strings.Join(near, " or --") + "?"
		}
	}
	return failure
}
