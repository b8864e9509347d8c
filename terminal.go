package parley

import (
	"context"

	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/state"
)

// TerminalAction is something to do to a terminal that Parley runs for the agent.
type TerminalAction string

// The terminal actions.
const (
	RefreshTerminal TerminalAction = "refresh" // read its latest output
	WaitTerminal    TerminalAction = "wait"    // wait for its command to exit
	KillTerminal    TerminalAction = "kill"    // end its command, keeping the output
	ReleaseTerminal TerminalAction = "release" // end its command and free it
)

// Terminal acts on a terminal and returns it as it then is. One that was released,
// or that the agent runs itself, gives fault.NotFound.
func (s *Session) Terminal(ctx context.Context, id string, action TerminalAction) (state.Terminal, error) {
	op, known := map[TerminalAction]engine.Op{
		RefreshTerminal: engine.OpRefreshTerminal, WaitTerminal: engine.OpWaitTerminal, KillTerminal: engine.OpKillTerminal, ReleaseTerminal: engine.OpReleaseTerminal,
	}[action]
	if !known {
		return state.Terminal{}, invalid("unknown terminal action %q", action)
	}
	if err := s.command(ctx, &engine.Request{Op: op, ID: id}); err != nil {
		return state.Terminal{}, err
	}
	err := s.view.Refresh(ctx)
	terminal, _ := s.view.Terminals.Get(id)
	return terminal, err
}
