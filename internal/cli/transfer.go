package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/archive"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
)

// transferCommands returns import-acpx, and the export and import commands of sessions.
func (a *app) transferCommands() (top, ofSessions []*cobra.Command) {
	var output, name string
	var dropLimits bool
	export := a.aboutSession("export [NAME]", "Save a session and its history in an archive", func(ctx context.Context, name string) error {
		return a.exportSession(ctx, name, output)
	})
	export.Flags().StringVar(&output, "output", "", "write the archive to `FILE`")
	export.Example = "parley claude sessions export api --output api.json"

	load := command("import FILE", "Make a session from an archive, Parley's or acpx's", func(ctx context.Context, args []string) error {
		return a.importSession(ctx, args[0], name, dropLimits)
	})
	load.Flags().StringVar(&name, "name", "", "call the session `NAME`, not what the archive calls it")
	load.Example = "parley claude sessions import api.json --cwd ~/src/api"
	load.ValidArgsFunction = nil

	migrate := command("import-acpx [FOLDER]", "Bring over acpx's config and sessions", func(ctx context.Context, args []string) error {
		return a.importAcpx(ctx, optional(args), dropLimits)
	})
	migrate.Long = "FOLDER is ~/.acpx by default. It changes nothing there, and can be repeated."
	for _, cmd := range []*cobra.Command{load, migrate} {
		cmd.Flags().BoolVar(&dropLimits, "drop-limits", false, "import an acpx session even if its tool or turn limits cannot be kept")
	}
	migrate.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	return []*cobra.Command{migrate}, []*cobra.Command{export, load}
}

func (a *app) exportSession(ctx context.Context, name, output string) error {
	if output == "" || output == "-" {
		return usage("an archive needs a file").Fix("name one, as in --output session.json")
	}
	session, _, err := a.findInfo(ctx, name, evenClosed)
	if errors.Is(err, fault.NoSession) {
		return acpxjson.Usage("not-found", err)
	} else if err != nil {
		return err
	}
	if err := archive.Export(ctx, session, output); err != nil {
		return err
	}
	return a.print(struct {
		Action string `json:"action"`
		Output string `json:"output"`
	}{"session_exported", output}, "exported session to "+output, output)
}

func (a *app) importSession(ctx context.Context, path, name string, dropLimits bool) error {
	rt, err := a.localRuntime(ctx)
	if err != nil {
		return err
	}
	spec, err := a.spec()
	if err != nil {
		return err
	}
	if spec.Name = cmp.Or(name, spec.Name); spec.Agent != "" {
		if spec.Launch, err = a.registry.Lookup(ctx, spec.Agent); err != nil {
			return err
		}
		spec.Agent = ""
	}
	session, leftOut, err := archive.Import(ctx, rt, path, archive.Destination{Spec: spec, DirChosen: a.flags.cwd != "", DropLimits: dropLimits})
	if err != nil {
		return err
	}
	if len(leftOut) > 0 {
		a.warnf("not taken from the archive: %s", terminal.CleanLine(strings.Join(leftOut, ", ")))
	}
	return a.print(struct {
		Action string `json:"action"`
		ID     string `json:"record_id"`
		Dir    string `json:"cwd"`
	}{"session_imported", session.ID(), a.dir}, "imported session "+session.ID()+" at "+a.dir, session.ID())
}

// localRuntime is runtime for a command that cannot work through --host.
func (a *app) localRuntime(ctx context.Context) (*parley.Runtime, error) {
	if a.remote() {
		return nil, usage("an import goes into this machine's store").Fix("run it on %s, without --host", a.flags.host)
	}
	return a.runtime(ctx)
}

func (a *app) importAcpx(ctx context.Context, folder string, dropLimits bool) error {
	rt, err := a.localRuntime(ctx)
	if err != nil {
		return err
	}
	if folder == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return usage("cannot find ~/.acpx: %v", err).Fix("name acpx's folder")
		}
		folder = filepath.Join(home, ".acpx")
	}
	report, err := archive.ImportStore(ctx, rt, folder, a.config.Global.Path, dropLimits)
	if err != nil {
		return err
	}
	var rows, notes, ids strings.Builder
	counts := map[archive.Outcome]int{}
	for _, s := range report.Sessions {
		counts[s.Outcome]++
		id := cmp.Or(s.ID, s.AcpxID)
		if s.Outcome == archive.Imported {
			ids.WriteString(id + "\n")
		}
		for _, note := range s.Notes {
			notes.WriteString(terminal.CleanLine(id+": "+note) + "\n")
		}
		if s.Closed {
			id += " [closed]"
		}
		rows.WriteString(row(string(s.Outcome), id, s.Agent, s.Name, s.Dir))
	}
	text := describeMerge(report.Config) + aligned(rows.String()) + notes.String() + fmt.Sprintf("%s imported, %d already here, %d skipped, %d failed",
		terminal.Plural(counts[archive.Imported], "session"), counts[archive.Present], counts[archive.Skipped], counts[archive.Failed])
	err = a.print(struct {
		Action string `json:"action"`
		archive.Report
	}{"acpx_imported", report}, text, ids.String())
	if counts[archive.Skipped] > 0 && a.format == config.Quiet {
		a.warnf("%s skipped; repeat without --format quiet to see why", terminal.Plural(counts[archive.Skipped], "session"))
	}
	if err == nil && counts[archive.Failed] > 0 {
		a.warnf("%s could not be imported", terminal.Plural(counts[archive.Failed], "session"))
		return exitFailed
	}
	return err
}

func describeMerge(report archive.ConfigReport) (text string) {
	if len(report.Added) > 0 {
		text += "config: added " + strings.Join(report.Added, ", ") + " to " + report.Path + "\n"
	}
	if len(report.Kept) > 0 {
		text += "config: kept Parley's own " + strings.Join(report.Kept, ", ") + "\n"
	}
	for _, note := range report.Notes {
		text += "config: " + note + "\n"
	}
	return text
}
