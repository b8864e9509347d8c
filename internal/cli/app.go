// Package cli is the parley command. It uses Parley's public API like any other host.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
)

// app is one run of the command.
type app struct {
	flags globalFlags
	fleet fleetFlags
	// agentWord is the agent that was named before the verb, or "".
	agentWord string
	// implicit says that the verb prompt was left out, and bareText that no -- led the text either.
	implicit, bareText bool

	// These are set before a command runs.
	dir       string
	config    *config.Config
	configErr error
	format    config.Format
	registry  *agent.Registry
	limits    parley.Limits
	secrets   map[string]string

	out *bufio.Writer
	rt  *parley.Runtime
	// sessionID is the agent's id for the session in use, for JSON errors.
	sessionID string
	isOneShot bool
	// ignoresStdin says that the prompt was the arguments alone.
	ignoresStdin bool
	signals      chan os.Signal
	spinner      atomic.Pointer[terminal.Printer]
}

// Main runs the command line and returns its exit status.
func Main(args []string) int {
	a := &app{out: bufio.NewWriterSize(os.Stdout, 64<<10)}
	ctx := a.watchSignals()
	root := a.root()
	root.SetArgs(a.arrange(root, args))
	cmd, err := root.ExecuteContextC(ctx)
	a.stopSpinner()
	err = cmp.Or(err, a.out.Flush())
	if a.ignoresStdin && terminal.HasUnreadInput(os.Stdin) { // only by now has a slow writer had its time
		a.warnf("the input on stdin was not sent; add `-f -` to send it before the prompt")
	}
	if a.rt != nil {
		err = cmp.Or(err, a.rt.Close())
	}
	if err == nil {
		return 0
	}
	if a.config == nil {
		err = a.misuse(cmd, args, err)
	}
	return a.fail(ctx, err)
}

// watchSignals returns a context that ends at the first Ctrl+C or SIGTERM. A
// second one ends the process.
func (a *app) watchSignals() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	a.signals = make(chan os.Signal, 1)
	signal.Notify(a.signals, os.Interrupt, syscall.SIGTERM)
	// Caught, so that a closed pipe is a write error and agents are still cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		status := exitInterrupted
		if <-a.signals == syscall.SIGTERM {
			status = exitTerminated
		}
		signal.Stop(a.signals)
		cancel(status)
	}()
	return ctx
}

// survivesBadConfig marks, as an annotation, a command that runs whatever the config files hold.
const survivesBadConfig = "survives-bad-config"

// prepare runs between the parsing of flags and any command.
func (a *app) prepare(cmd *cobra.Command, _ []string) (err error) {
	a.load()
	if !cmd.HasParent() || cmd.Name() == "help" || cmd.Name() == cobra.ShellCompRequestCmd || cmd.Parent().Name() == "completion" {
		return nil
	}
	if a.configErr != nil && cmd.Annotations[survivesBadConfig] == "" {
		return a.configErr
	}
	if err := cmp.Or(a.flags.check(a.format), checkValues(cmd)); err != nil {
		return err
	}
	a.flags.limitsTools = cmd.Flags().Changed("allowed-tools")
	if a.agentWord != "" && a.flags.agent != "" {
		return usage("both %q and --agent name an agent", a.agentWord).Fix("keep one of them")
	}
	if len(a.config.Withheld) > 0 && cmd.Name() != "trust" {
		a.warnf("ignoring %s in %s, which is not trusted; read it, then run `parley config trust`", strings.Join(a.config.Withheld, ", "), a.config.Project.Path)
	}
	if !a.remote() && !a.config.Project.Loaded {
		// It may hold limits, such as deny-all, that the user believes to be in force.
		if _, err := os.Stat(filepath.Join(a.dir, config.AcpxProjectFile)); err == nil {
			a.warnf("%s is not read; save it as %s", config.AcpxProjectFile, config.ProjectFile)
		}
	}
	a.secrets = a.config.TakeCredentials()
	a.limits, err = a.config.Limits()
	return err
}

// load reads the config. With --host the directory is another machine's, so it is
// left as it was given.
func (a *app) load() {
	project := ""
	if a.dir = a.flags.cwd; !a.remote() {
		a.dir, _ = filepath.Abs(a.dir) // the library reports a directory that is gone
		a.dir = config.FollowLinks(a.dir)
		project = a.dir
	}
	a.config, a.configErr = config.Load(project)
	a.format = cmp.Or(a.flags.format, a.config.Format)
	a.registry = &agent.Registry{Overrides: a.config.Overrides(), Progress: func(line string) { a.notef("%s", line) }}
}

func (a *app) remote() bool { return a.flags.host != "" }

// localPath resolves a file that a flag names: relative to --cwd, unless that is on another machine.
func (a *app) localPath(path string) string {
	if a.remote() {
		return path
	}
	return config.Resolve(a.dir, path)
}

// options are those of a runtime on this machine.
func (a *app) options() *parley.Options {
	return &parley.Options{
		Registry: a.registry, Credentials: a.secrets, Limits: a.limits,
		RequireCredential: cmp.Or(a.flags.authPolicy, a.config.AuthPolicy) == config.AuthFail,
	}
}

// runtime returns the run's one runtime, which Main closes.
func (a *app) runtime(ctx context.Context) (_ *parley.Runtime, err error) {
	if a.rt != nil {
		return a.rt, nil
	}
	options := a.options()
	if a.remote() {
		if options.Placement, err = a.placement(ctx); err != nil {
			return nil, err
		}
	}
	a.rt, err = parley.New(options)
	return a.rt, err
}
