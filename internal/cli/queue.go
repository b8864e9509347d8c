package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/terminal"
	"github.com/parley-acp/parley/state"
)

func (a *app) queueCommand() *cobra.Command {
	queue := command("queue", "List and edit the turns that wait", a.listQueue)
	edit := func(use, short, action string, apply func(context.Context, *parley.Session, string, *acpxjson.Done) (string, error)) {
		queue.AddCommand(command(use, short, func(ctx context.Context, args []string) error {
			session, err := a.find(ctx, "", upToRoot)
			if err != nil {
				return err
			}
			result := acpxjson.Done{Action: action, RecordID: session.ID()}
			text, err := apply(ctx, session, optional(args), &result)
			if err != nil {
				return err
			}
			return a.print(result, text, "")
		}))
	}
	queue.AddCommand(command("list", "List the queued turns, next first", a.listQueue))
	edit("remove ID", "Withdraw a queued turn", "queue_removed", removeQueued)
	edit("send-now ID", "Run a queued or held turn now, cancelling the running one", "queue_sent", sendNow)
	edit("clear", "Withdraw all queued turns", "queue_cleared", clearQueue)
	edit("policy sequential|coalesce", "Send queued turns one by one, or merged into one prompt", "queue_policy_set", setDelivery)
	verbNamed(queue, "remove").ValidArgsFunction, verbNamed(queue, "send-now").ValidArgsFunction = a.completeTurns, a.completeTurns
	return queue
}

func (a *app) listQueue(ctx context.Context, _ []string) error {
	_, info, err := a.findInfo(ctx, "", upToRoot)
	if err != nil {
		return err
	}
	var text, ids lines
	for _, turn := range info.Queue {
		text.add(turn.ID, string(turn.Status), acpxjson.Timestamp(turn.QueuedAt), turn.Preview)
		ids.add(turn.ID)
	}
	return a.print(struct {
		acpxjson.About
		Policy state.Delivery     `json:"policy"`
		Active string             `json:"activeRequestId,omitempty"`
		Queue  []state.QueuedTurn `json:"queue"`
	}{acpxjson.NewAbout("queue_list", &info), info.Delivery, info.ActiveTurn, info.Queue}, text.or("The queue is empty"), ids.String())
}

func removeQueued(ctx context.Context, session *parley.Session, id string, result *acpxjson.Done) (string, error) {
	removed, err := session.Withdraw(ctx, id)
	if err == nil && !removed {
		err = fault.New(fault.NotFound, "turn %q is not in the queue", id).Fix("see `parley queue list`; a running turn takes `parley cancel`")
	}
	result.RequestID = id
	return "removed " + id, err
}

func sendNow(ctx context.Context, session *parley.Session, id string, result *acpxjson.Done) (string, error) {
	result.RequestID = id
	return "sending " + id, session.SendNow(ctx, id)
}

func clearQueue(ctx context.Context, session *parley.Session, _ string, result *acpxjson.Done) (string, error) {
	count, err := session.ClearQueue(ctx)
	result.Count = &count
	return "removed " + terminal.Plural(count, "turn"), err
}

func setDelivery(ctx context.Context, session *parley.Session, policy string, result *acpxjson.Done) (string, error) {
	result.Value = policy
	return "queue policy: " + policy, session.SetDelivery(ctx, state.Delivery(policy))
}
