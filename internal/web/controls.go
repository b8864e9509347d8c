package web

import (
	"errors"
	"slices"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

type settingRequest struct {
	Value string `json:"value"`
}

func setSetting(c *call, request settingRequest) (event.Metadata, error) {
	if err := c.checkSetting(state.Setting{Key: c.key(), Value: request.Value}); err != nil {
		return event.Metadata{}, err
	}
	metadata, err := c.session.Set(c.ctx, c.key(), request.Value, nil)
	if errors.Is(err, fault.Unavailable) { // the owner has left, as it does after its TTL
		if err = c.session.Wake(c.ctx); err == nil {
			return c.session.Set(c.ctx, c.key(), request.Value, nil)
		}
	}
	return metadata, err
}

type queue struct {
	ActiveTurn string             `json:"activeTurn,omitempty"`
	Delivery   state.Delivery     `json:"delivery"`
	Turns      []state.QueuedTurn `json:"turns"`
}

func getQueue(c *call, _ none) (queue, error) {
	info, err := c.session.Info(c.ctx)
	return queue{info.ActiveTurn, info.Delivery, info.Queue}, err
}

type deliveryRequest struct {
	Delivery state.Delivery `json:"delivery"`
}

func setDelivery(c *call, request deliveryRequest) (none, error) {
	return none{}, c.session.SetDelivery(c.ctx, request.Delivery)
}

type removal struct {
	Removed int `json:"removed"`
}

func clearQueue(c *call, _ none) (removal, error) {
	removed, err := c.session.ClearQueue(c.ctx)
	return removal{removed}, err
}

func removeQueued(c *call, _ none) (none, error) {
	removed, err := c.session.Withdraw(c.ctx, c.key())
	if err == nil && !removed {
		err = fault.New(fault.NotFound, "turn %.80q is not queued", c.key()).Fix("if it is running, cancel it")
	}
	return none{}, err
}

func sendNow(c *call, _ none) (none, error) { return none{}, c.session.SendNow(c.ctx, c.key()) }

type approvalList struct {
	Requests []event.Request `json:"requests"`
}

func listApprovals(c *call, _ none) (approvalList, error) {
	info, err := c.session.Info(c.ctx)
	return approvalList{info.Requests}, err
}

func answer(c *call, reply event.Answer) (none, error) {
	info, err := c.session.Info(c.ctx)
	if err != nil {
		return none{}, err
	}
	at := slices.IndexFunc(info.Requests, func(request event.Request) bool { return request.ID == c.key() })
	if at < 0 {
		return none{}, fault.New(fault.NotFound, "request %.80q is not open", c.key()).Fix("it was answered already, or its turn has ended")
	}
	if err := c.checkAnswer(&info.Requests[at], reply); err != nil {
		return none{}, err
	}
	return none{}, c.session.Answer(c.ctx, c.key(), reply)
}

func killTerminal(c *call, _ none) (state.Terminal, error) {
	return c.session.Terminal(c.ctx, c.key(), parley.KillTerminal)
}
