package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/archive"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/internal/terminal"
	"github.com/parley-acp/parley/state"
)

func (a *app) pruneCommand() *cobra.Command {
	var dryRun, withHistory bool
	var before time.Time
	cmd := command("prune", "Remove the agent's closed sessions", func(ctx context.Context, _ []string) error {
		if a.flags.session != "" {
			return usage("prune takes no session").Fix("remove one session with `parley sessions delete`")
		}
		return a.prune(ctx, before, dryRun, withHistory)
	})
	cmd.Long = "Each one's history is kept as a compressed archive in ~/.parley/pruned."
	keepFrom := func(limit time.Time) {
		if before.IsZero() || limit.Before(before) {
			before = limit
		}
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would go")
	cmd.Flags().Func("before", "only those closed before `DATE`, such as 2026-03-31", func(text string) error {
		date, err := parseDate(text)
		keepFrom(date)
		return err
	})
	cmd.Flags().Func("older-than", "only those closed more than `DAYS` ago", func(text string) error {
		var days config.Count
		err := days.UnmarshalText([]byte(strings.TrimSuffix(text, "d")))
		keepFrom(time.Now().AddDate(0, 0, -int(min(days, 1e5))))
		return err
	})
	cmd.Flags().BoolVar(&withHistory, "include-history", false, "delete their history too, and keep no archive")
	return cmd
}

// parseDate takes only spellings that have one reading. A date alone is UTC's,
// and a time with no zone is local.
func parseDate(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	for zone, layouts := range map[*time.Location][]string{
		time.UTC:   {"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"},
		time.Local: {time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04"},
	} {
		for _, layout := range layouts {
			if date, err := time.ParseInLocation(layout, strings.ReplaceAll(text, ",", ""), zone); err == nil && !date.IsZero() {
				return date, nil
			}
		}
	}
	return time.Time{}, errors.New("write a date that exists, with the year first, as in 2026-03-31 or 2026-03-31T12:00:00Z")
}

func (a *app) prune(ctx context.Context, before time.Time, dryRun, withHistory bool) error {
	page, err := a.list(ctx, true, &parley.ListOptions{})
	if err != nil {
		return err
	}
	result := acpxjson.Pruned{Action: "sessions_pruned", DryRun: dryRun}
	var text lines
	for _, info := range page.Sessions {
		if info.Status != state.Ended || !before.IsZero() && !info.EndedAt.Before(before) {
			continue
		}
		if !dryRun {
			freed, err := a.discard(ctx, &info, withHistory)
			if err != nil && !errors.Is(err, fault.NoSession) {
				return fault.Wrap(fault.From(err).Code, err, "stopped at session %s after pruning %d", info.ID, result.Count)
			}
			result.Bytes += freed
		}
		result.IDs, result.Count = append(result.IDs, info.ID), result.Count+1
		text.WriteString("  " + row(info.ID+strings.TrimSuffix(" ("+info.Name+")", " ()"), acpxjson.Timestamp(info.EndedAt)))
	}
	summary := fmt.Sprintf("Pruned %s, freed %.1f KB", terminal.Plural(result.Count, "session"), float64(result.Bytes)/1024)
	if result.Count == 0 {
		summary = "No sessions pruned"
	} else if !dryRun && !withHistory {
		a.notef("their history is kept in %s", a.prunedFolder())
	}
	if dryRun {
		result.Action, summary = "sessions_prune_dry_run", "[DRY RUN] Would prune "+terminal.Plural(result.Count, "session")
	}
	return a.print(result, summary+"\n"+text.String(), strings.Join(result.IDs, "\n"))
}

func (a *app) prunedFolder() string { return filepath.Join(a.config.Home, "pruned") }

// discard deletes a session once its history, unless that is to go too, is safe in an archive.
func (a *app) discard(ctx context.Context, info *state.Info, withHistory bool) (freed int64, _ error) {
	if withHistory {
		return info.Bytes, a.rt.Delete(ctx, info.ID)
	}
	session, err := a.rt.Get(ctx, info.ID, parley.Spec{})
	if err != nil {
		return 0, err
	}
	defer session.Close()
	path := filepath.Join(a.prunedFolder(), filepath.Base(info.ID)+".json.gz")
	if err := archive.Export(ctx, session, path); err != nil {
		return 0, fault.From(err).Fix("correct that, or delete the history too with --include-history")
	}
	kept, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return max(info.Bytes-kept.Size(), 0), a.rt.Delete(ctx, info.ID)
}
