package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/config"
	"github.com/parley-acp/parley/state"
)

func (a *app) sessionCommands(transfers []*cobra.Command) []*cobra.Command {
	sessions := a.sessionsCommand()
	sessions.AddCommand(transfers...)
	return []*cobra.Command{
		a.psCommand(),
		command("status", "Show what a session is doing", a.status),
		sessions,
		a.aboutSession("logs [NAME]", "Print the owner's log and the agent's stderr", a.logs),
	}
}

func (a *app) status(ctx context.Context, _ []string) error {
	spec, err := a.scope()
	if err != nil {
		return err
	}
	info := state.Info{Agent: cmp.Or(spec.Agent, spec.Launch.Identity())}
	session, err := a.locate(ctx, spec, upToRoot)
	if err == nil {
		info, err = session.Info(ctx)
	}
	if err != nil && !errors.Is(err, fault.NoSession) {
		return err
	}
	if err != nil && spec.Name != "" && a.format == config.Text {
		missing := a.missing(ctx, spec, evenClosed)
		a.aimRemedies(missing)
		a.notef("%v", missing)
	}
	s := acpxjson.NewStatus(&info)
	word := strings.Replace(s.Status, "alive", "running", 1)
	text := fields("session", info.ID, "agent", info.Agent, "pid", number(s.PID), "status", word, "model", s.Model, "mode", s.Mode,
		"uptime", s.Uptime, "lastPromptTime", s.LastPrompt)
	if session != nil {
		text += fields("state", string(info.Status), "activeRequest", s.ActiveTurn, "queued", fmt.Sprint(s.Queued))
	}
	for _, request := range info.Requests {
		text += fields("waitingFor", request.ID+" "+request.Title)
	}
	if s.ExitCode != nil {
		text += fields("exitCode", fmt.Sprint(*s.ExitCode), "signal", s.Signal)
	}
	return a.print(s, text, word)
}

func (a *app) psCommand() *cobra.Command {
	var all bool
	cmd := command("ps", "List the sessions of all agents, with state, queue and cost", func(ctx context.Context, _ []string) error {
		sessions, err := a.selected(ctx)
		if err != nil {
			return err
		}
		sessions = slices.DeleteFunc(sessions, func(info state.Info) bool { return !all && info.Status == state.Ended })
		sortByLastUse(sessions)
		var text, ids lines
		for _, info := range sessions {
			cost := ""
			if info.Usage.Cost > 0 {
				cost = strings.TrimSpace(fmt.Sprintf("%.3f %s", info.Usage.Cost, info.Usage.Currency))
			}
			ids.add(info.ID)
			text.add(info.ID, clip(info.Agent, 24), info.Name, string(info.Status), number(len(info.Queue)), number(info.Turns), cost, ago(lastUse(&info)), hostAndDir(&info))
		}
		return a.print(sessions, text.table("No sessions", "ID", "AGENT", "NAME", "STATE", "QUEUE", "TURNS", "COST", "USED", "DIRECTORY"), ids.String())
	})
	cmd.Long = "Name an agent to see only its sessions. Any command takes a listed id in place of a session's name."
	cmd.SuggestFor = []string{"list"}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include closed sessions")
	return cmd
}

func sortByLastUse(sessions []state.Info) {
	slices.SortStableFunc(sessions, func(a, b state.Info) int { return lastUse(&b).Compare(lastUse(&a)) })
}

func lastUse(info *state.Info) time.Time { return cmp.Or(info.UpdatedAt, info.CreatedAt) }

func hostAndDir(info *state.Info) string {
	if info.Host == "" {
		return info.Dir
	}
	return info.Host + ":" + info.Dir
}

func ago(then time.Time) string {
	switch since := max(0, time.Since(then)); {
	case then.IsZero():
		return ""
	case since < time.Minute:
		return fmt.Sprintf("%ds ago", since/time.Second)
	case since < time.Hour:
		return fmt.Sprintf("%dm ago", since/time.Minute)
	case since < 48*time.Hour:
		return fmt.Sprintf("%dh ago", since/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", since/(24*time.Hour))
	}
}

// clip shortens text to at most limit characters.
func clip(text string, limit int) string {
	if start := []rune(text[:min(len(text), 4*limit+4)]); len(start) > limit {
		return string(start[:limit-1]) + "…"
	}
	return text
}

func (a *app) logs(ctx context.Context, name string) error {
	session, err := a.find(ctx, name, evenClosed)
	if err != nil {
		return err
	}
	log, err := session.Logs(ctx)
	if err != nil {
		return err
	}
	return a.print(struct {
		acpxjson.About
		Log string `json:"log"`
	}{acpxjson.About{Action: "session_log", RecordID: session.ID()}, log}, log, log)
}
