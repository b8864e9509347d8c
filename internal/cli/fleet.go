package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fleet"
	"github.com/parley-acp/parley/permission"
)

// fleetFlags are the global flags, besides --host, that say how to reach a fleet.
type fleetFlags struct{ server fleet.Server }

func (f *fleetFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.server.URL, "nats-url", "", "the fleet's NATS server at `URL` (PARLEY_NATS_URL)")
	set.StringVar(&f.server.Creds, "nats-creds", "", "sign in to NATS with this credentials `FILE` (PARLEY_NATS_CREDS)")
	set.StringVar(&f.server.NKey, "nats-nkey", "", "sign in to NATS with the NKey seed in `FILE` (PARLEY_NATS_NKEY)")
	set.StringVar(&f.server.CA, "nats-ca", "", "verify NATS with the authority in `FILE` (PARLEY_NATS_CA)")
	set.StringVar(&f.server.Cert, "nats-cert", "", "show NATS the certificate in `FILE` (PARLEY_NATS_CERT)")
	set.StringVar(&f.server.Key, "nats-key", "", "that certificate's key is in `FILE` (PARLEY_NATS_KEY)")
}

// fleetCommands returns worker and hosts.
func (a *app) fleetCommands() []*cobra.Command {
	return []*cobra.Command{a.workerCommand(), command("hosts", "List the fleet's live workers and their load", a.listHosts)}
}

// placement connects to the machine that --host names. The runtime closes it.
func (a *app) placement(context.Context) (parley.Placement, error) {
	return fleet.Connect(fleet.Options{Server: a.fleet.server, Host: a.flags.host})
}

func (a *app) workerCommand() *cobra.Command {
	var options fleet.WorkerOptions
	var cmd *cobra.Command
	cmd = command("worker", "Serve this machine's sessions to a fleet", func(ctx context.Context, _ []string) error {
		for _, flag := range flagsUnder(cmd.Root(), flagsPermissions) {
			if flag.Changed {
				return usage("a worker takes no --%s: each client chooses its own turns' permissions", flag.Name).Fix("bound them with --ceiling")
			}
		}
		return a.runWorker(ctx, options)
	})
	cmd.Long = "Dials out to NATS and serves the sessions that are under its roots and use an allowed agent, until it is interrupted. " +
		"They are this machine's ordinary sessions, and go on without it."
	cmd.Example = "parley worker --name build1 --root ~/src --allow-agent claude --allow-agent codex\nparley --host build1 --cwd /home/me/src/app claude 'run the tests'"
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "", "this host's `NAME` in the fleet")
	flags.StringArrayVar(&options.Roots, "root", nil, "serve sessions in and under `DIR`; repeatable")
	flags.StringSliceVar(&options.Agents, "allow-agent", nil, "run the agent with this `NAME`; repeatable")
	flags.StringVar((*string)(&options.Ceiling), "ceiling", "", "the most that a remote turn is granted: `deny-all|approve-reads|approve-all` (default approve-reads)")
	flags.IntVar(&options.Replicas, "replicas", 0, "keep `N` copies of the stores that it creates in a NATS cluster (default 1)")
	return cmd
}

func (a *app) runWorker(ctx context.Context, options fleet.WorkerOptions) error {
	switch {
	case options.Name == "" || len(options.Roots) == 0 || len(options.Agents) == 0:
		return usage("a worker needs --name, --root and --allow-agent").Fix("see `parley worker --help`")
	case a.remote():
		return usage("a worker serves the machine that it runs on").Fix("name it with --name, not --host")
	}
	for i, root := range options.Roots {
		if root != "" {
			options.Roots[i] = a.localPath(root)
		}
	}
	// The address may hold a password, which agents must not inherit.
	options.Server = a.fleet.server
	options.Server.URL = cmp.Or(options.Server.URL, os.Getenv("PARLEY_NATS_URL"))
	_ = os.Unsetenv("PARLEY_NATS_URL")
	options.Local, options.Log = a.options(), slog.New(slog.NewTextHandler(os.Stderr, nil))
	worker, err := fleet.StartWorker(ctx, options)
	if err != nil {
		return err
	}
	options.Log.Info("serving", "host", options.Name, "roots", options.Roots, "agents", options.Agents, "ceiling", cmp.Or(options.Ceiling, permission.ModeApproveReads))
	<-ctx.Done()
	return worker.Close()
}

func (a *app) listHosts(ctx context.Context, _ []string) error {
	hosts, err := fleet.Hosts(ctx, a.fleet.server)
	if err != nil {
		return err
	}
	var text, names lines
	for _, host := range hosts {
		names.add(host.Name)
		text.add(host.Name, strconv.Itoa(host.Running), strconv.Itoa(host.Busy), strconv.Itoa(host.Sessions), string(host.Ceiling),
			strings.Join(host.Agents, ","), strings.Join(host.Roots, ","))
	}
	return a.print(hosts, text.table("No worker is running.", "HOST", "RUNNING", "BUSY", "SESSIONS", "CEILING", "AGENTS", "ROOTS"), names.String())
}
