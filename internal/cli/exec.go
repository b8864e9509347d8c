package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func (a *app) execCommand() *cobra.Command {
	var source promptSource
	var options []string
	cmd := command("exec [TEXT...]", "Run one prompt in a new conversation, and keep nothing", func(ctx context.Context, words []string) error {
		spec, err := a.oneShotSpec()
		if err != nil {
			return err
		}
		if err := pairs("config-option", options, func(key, value string) {
			spec.Settings = append(spec.Settings, state.Setting{Key: key, Value: value})
		}); err != nil {
			return err
		}
		prompt, err := a.readPrompt(ctx, &source, words)
		if err != nil {
			return err
		}
		view := a.submitterView(ctx, spec.Permissions)
		defer view.close()
		var asking parley.TurnOptions
		view.offerToAsk(&asking)
		turn, err := a.oneShot(ctx, spec, prompt, &asking)
		if err != nil {
			return err
		}
		return view.follow(ctx, context.WithoutCancel(ctx), nil, turn)
	})
	cmd.Example = `parley codex exec 'summarize this repository'
parley claude exec --deny-all --format quiet -f question.md`
	source.register(cmd)
	cmd.Flags().StringArrayVar(&options, "config-option", nil, "set one of the agent's options, as `KEY=VALUE`; repeatable")
	return cmd
}

func (a *app) oneShotSpec() (parley.Spec, error) {
	a.isOneShot = true
	spec, err := a.spec()
	switch {
	case a.config.ExecDisabled():
		err = fault.New(acpxjson.ExecDisabled, "one-shot runs are turned off by disableExec in the config").Fix("send a prompt to a session instead")
	case a.flags.session != "":
		err = usage("a one-shot run has no session").Fix("leave out -s, or use `parley prompt`")
	case spec.Permissions.NonInteractive == permission.FallbackWait && a.flags.nonInteractive != "":
		err = usage("no other client can answer for a one-shot run").Fix("use deny or fail for --non-interactive-permissions, or use `parley prompt`")
	case spec.Permissions.NonInteractive == permission.FallbackWait:
		spec.Permissions.NonInteractive = permission.FallbackDeny
	}
	return a.forCreation(spec), err
}

func (a *app) oneShot(ctx context.Context, spec parley.Spec, prompt parley.Prompt, options *parley.TurnOptions) (*parley.Turn, error) {
	rt, err := a.runtime(ctx)
	if err != nil {
		return nil, err
	}
	return rt.OneShot(ctx, spec, prompt, options)
}
