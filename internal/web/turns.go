package web

import (
	"context"
	"iter"
	"time"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

// longestTimeout keeps seconds from overflowing a time.Duration.
const longestTimeout = 1e9

type promptRequest struct {
	Prompt      string        `json:"prompt,omitempty"`
	Attachments []event.Block `json:"attachments,omitempty"`
}

func (r promptRequest) prompt() parley.Prompt {
	if r.Prompt == "" {
		return r.Attachments
	}
	return append(parley.Text(r.Prompt), r.Attachments...)
}

type turnRequest struct {
	promptRequest
	ID             string              `json:"id,omitempty"`
	Permissions    permission.Mode     `json:"permissions,omitempty"`
	NonInteractive permission.Fallback `json:"nonInteractive,omitempty"`
	Timeout        float64             `json:"timeoutSeconds,omitzero"`
	IdleTimeout    float64             `json:"idleTimeoutSeconds,omitzero"`
}

type acceptedTurn struct {
	ID string `json:"id"`
}

func startTurn(c *call, request turnRequest) (acceptedTurn, error) {
	policy, err := c.policy(request.Permissions, request.NonInteractive)
	if err == nil {
		err = c.checkTurn(request.prompt())
	}
	if err != nil {
		return acceptedTurn{}, err
	}
	if request.ID == "." || request.ID == ".." || request.ID == "/" {
		return acceptedTurn{}, fault.New(fault.Invalid, "the turn id %q cannot be part of a URL", request.ID).Fix("choose another")
	}
	seconds := func(n float64) time.Duration {
		return time.Duration(max(-1, min(n, longestTimeout)) * float64(time.Second))
	}
	turn, err := c.session.Start(context.WithoutCancel(c.ctx), request.prompt(), &parley.TurnOptions{
		ID: request.ID, Permissions: policy, Timeout: seconds(request.Timeout), IdleTimeout: seconds(request.IdleTimeout),
	})
	if err != nil {
		return acceptedTurn{}, err
	}
	return acceptedTurn{turn.ID()}, nil
}

// key is the turn, request, setting or object that the path names.
func (c *call) key() string { return c.request.PathValue("key") }

func waitTurn(c *call, _ none) (event.Result, error) {
	turn, err := c.session.Turn(c.ctx, c.key())
	if err != nil {
		return event.Result{}, err
	}
	result, err := turn.Wait(c.ctx)
	if result.EndedAt.IsZero() {
		return result, err
	}
	return result, nil // a turn that ended badly says so itself
}

type cancellation struct {
	Cancelled bool `json:"cancelled"`
}

func cancelTurn(c *call, _ none) (cancellation, error) {
	turn, err := c.session.Turn(c.ctx, c.key())
	if err != nil {
		return cancellation{}, err
	}
	cancelled, err := turn.Cancel(c.ctx)
	return cancellation{cancelled}, err
}

func cancelRunning(c *call, _ none) (cancellation, error) {
	cancelled, err := c.session.Cancel(c.ctx)
	return cancellation{cancelled}, err
}

func steer(c *call, request promptRequest) (none, error) {
	if c.limited() {
		return none{}, beyondLimit("steering, since the running turn may have a wider policy,")
	}
	return none{}, c.session.Steer(c.ctx, request.prompt())
}

func watchSession(c *call, out *sender[event.Entry]) error { return relay(c, out, c.session.Watch) }

func watchTurn(c *call, out *sender[event.Entry]) error {
	turn, err := c.session.Turn(c.ctx, c.key())
	if err != nil {
		return err
	}
	return relay(c, out, turn.Watch)
}

func relay(c *call, out *sender[event.Entry], watch func(context.Context, *parley.WatchOptions) iter.Seq2[event.Entry, error]) error {
	after, err := c.resumePoint()
	if err != nil {
		return err
	}
	out.open()
	for entry, err := range watch(c.ctx, &parley.WatchOptions{After: after}) {
		if err == nil {
			err = out.send(entry.Cursor, entry, entry.More)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
