package parley

import (
	"cmp"
	"context"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/state"
)

// SetOptions adjust one call of [Session.Set].
type SetOptions struct {
	// Check is consulted on entry and again just before the request leaves this
	// process, and never after. An error stops the request and is returned.
	Check func() error
	// Temporary applies the setting over a connection of its own if the session
	// has no owner, and leaves none behind.
	Temporary bool
}

// Set changes event.KeyMode, event.KeyModel, event.KeyEffort or one of the
// agent's own options, on the live connection, idle or busy. The value is checked
// against the agent's catalog and saved before Set returns the whole catalog. A
// shared session with no owner gives fault.Unavailable; see [Session.Wake].
// options may be nil.
func (s *Session) Set(ctx context.Context, key, value string, options *SetOptions) (event.Metadata, error) {
	options = cmp.Or(options, &SetOptions{})
	request := &engine.Request{
		Op: engine.OpSet, Settings: []state.Setting{{Key: key, Value: value}}, Check: options.Check, Temporary: options.Temporary, Tuning: s.tuning(),
		Terms: ledger.Terms{Policy: s.spec.Permissions},
	}
	if err := request.Authorize(ctx); err != nil {
		return event.Metadata{}, err
	}
	select {
	case s.control <- struct{}{}:
		defer func() { <-s.control }()
	case <-ctx.Done():
		return event.Metadata{}, context.Cause(ctx)
	}
	reply, err := s.call(ctx, request)
	if err != nil {
		return event.Metadata{}, err
	}
	return reply.Info.Metadata, nil
}

func (s *Session) tuning() ledger.Tuned { return ledger.Tuned{TTL: ledger.Nanos(s.spec.TTL)} }

// Cancel cancels the running turn, whoever started it, and reports whether
// there was one. To cancel a given turn, see [Session.Turn].
func (s *Session) Cancel(ctx context.Context) (bool, error) {
	reply, err := s.call(ctx, &engine.Request{Op: engine.OpCancel})
	return reply.Count > 0, err
}

// Steer adds a prompt to the running turn. It fails with fault.Unsupported if the
// agent does not offer that, and with fault.NotFound if no turn is running.
func (s *Session) Steer(ctx context.Context, prompt Prompt) error {
	if err := s.checkPrompt(prompt); err != nil {
		return err
	}
	return s.command(ctx, &engine.Request{Op: engine.OpSteer, Prompt: prompt})
}

// Answer answers one of the open requests that [Session.Info] lists. The first
// answer wins, and a later one gets fault.NotFound.
func (s *Session) Answer(ctx context.Context, requestID string, answer event.Answer) error {
	return s.command(ctx, &engine.Request{Op: engine.OpAnswer, ID: requestID, Answer: answer})
}

// Withdraw takes back a turn that is still queued, and reports whether it was. The
// queue is listed in [Session.Info].
func (s *Session) Withdraw(ctx context.Context, turnID string) (bool, error) {
	reply, err := s.call(ctx, &engine.Request{Op: engine.OpRemove, ID: turnID})
	return reply.Count > 0, err
}

// ClearQueue withdraws all queued turns, and counts them.
func (s *Session) ClearQueue(ctx context.Context) (int, error) {
	reply, err := s.call(ctx, &engine.Request{Op: engine.OpClear})
	return reply.Count, err
}

// SendNow moves a queued or held turn to the front and cancels the running one.
func (s *Session) SendNow(ctx context.Context, turnID string) error {
	return s.command(ctx, &engine.Request{Op: engine.OpSendNow, ID: turnID})
}

// SetDelivery changes how the queue is drained from now on.
func (s *Session) SetDelivery(ctx context.Context, delivery state.Delivery) error {
	if err := checkDelivery(cmp.Or(delivery, "(none)")); err != nil {
		return err
	}
	return s.command(ctx, &engine.Request{Op: engine.OpTune, Tuning: ledger.Tuned{Delivery: delivery}})
}
