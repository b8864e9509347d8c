package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
)

func (a *app) steerCommands() []*cobra.Command {
	return slices.Concat([]*cobra.Command{a.cancelCommand(), a.setCommand(), a.setModeCommand(), a.queueCommand()}, a.approvalCommands())
}

func (a *app) cancelCommand() *cobra.Command {
	var requestID string
	cmd := command("cancel", "Cancel the running turn", func(ctx context.Context, _ []string) error {
		result := acpxjson.Done{Action: "cancel_result", RecordID: "unknown", RequestID: requestID, Cancelled: new(false)}
		session, err := a.find(ctx, "", upToRoot)
		if err == nil {
			result.RecordID = session.ID()
			*result.Cancelled, err = cancelTurn(ctx, session, requestID)
		}
		if err != nil && (requestID != "" || !errors.Is(err, fault.NoSession)) {
			return err
		}
		text := "nothing to cancel"
		if *result.Cancelled {
			text = "cancel requested"
		}
		return a.print(result, text, text)
	})
	cmd.Flags().StringVar(&requestID, "request-id", "", "cancel only the turn with this `ID`, queued or running")
	return cmd
}

func cancelTurn(ctx context.Context, session *parley.Session, id string) (bool, error) {
	if id == "" {
		return session.Cancel(ctx)
	}
	turn, err := session.Turn(ctx, id)
	if err != nil {
		return false, err
	}
	return turn.Cancel(ctx)
}

// set changes a setting, and starts the result. A stopped session stays stopped.
func (a *app) set(ctx context.Context, action, key, value string) (result acpxjson.Setting, _ event.Metadata, _ error) {
	session, info, err := a.findInfo(ctx, "", upToRoot)
	if err != nil {
		return result, event.Metadata{}, err
	}
	metadata, err := session.Set(ctx, key, value, &parley.SetOptions{Temporary: true})
	if errors.Is(err, fault.Invalid) {
		refused := *fault.From(err)
		refused.Code, err = acpxjson.Refused, &refused
	}
	return acpxjson.Setting{About: acpxjson.NewAbout(action, &info), Resumed: info.PID == 0}, metadata, err
}

func (a *app) setCommand() *cobra.Command {
	cmd := command("set KEY VALUE", "Change the model, the effort or another of the agent's options", func(ctx context.Context, args []string) error {
		key, value := args[0], args[1]
		result, metadata, err := a.set(ctx, "config_set", key, value)
		if err != nil {
			return err
		}
		if key == event.KeyModel {
			result.Action, result.Model = "model_set", value
			return a.print(result, "model set: "+value, value)
		}
		result.Key, result.Value, result.Options = key, value, acpxjson.Options(metadata.Options)
		return a.print(result, fmt.Sprintf("config set: %s=%s (%d options)", key, value, len(result.Options)), value)
	})
	cmd.Example = "parley claude set model opus\nparley codex set effort high"
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		return a.completeSetting(cmd.Context(), args)
	}
	return cmd
}

func (a *app) setModeCommand() *cobra.Command {
	cmd := command("set-mode MODE", "Change the agent's mode", func(ctx context.Context, args []string) error {
		result, _, err := a.set(ctx, "mode_set", event.KeyMode, args[0])
		if err != nil {
			return err
		}
		result.Mode = args[0]
		return a.print(result, "mode set: "+args[0], args[0])
	})
	cmd.ValidArgsFunction = a.completeValues(event.KeyMode)
	return cmd
}
