package mcpserver

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/guest"
	"github.com/parley-acp/parley/state"
)

const (
	defaultWaitSeconds = "600"
	longestWait        = 24 * time.Hour
	// cancelWait covers the time that an agent has to answer a cancel.
	cancelWait   = 15 * time.Second
	mostSessions = 100
)

type promptInput struct {
	Agent      string `json:"agent" jsonschema:"The agent's name, such as claude or codex"`
	Session    string `json:"session" jsonschema:"A short name for the conversation, such as review. Use it again to follow up"`
	Prompt     string `json:"prompt" jsonschema:"The task or question, with all the context that the agent needs"`
	Directory  string `json:"directory,omitempty" jsonschema:"Where the agent works, under the project's root, which is the default. Each directory has its own sessions"`
	Background bool   `json:"background,omitempty" jsonschema:"Return as soon as the prompt is queued"`
	waiting
}

type waiting struct {
	WaitSeconds float64 `json:"wait_seconds,omitempty" jsonschema:"The longest to wait, or 0 not to. The turn goes on afterwards"`
}

type turnRef struct {
	SessionID string `json:"session_id" jsonschema:"The session's id, from prompt or sessions"`
	TurnID    string `json:"turn_id" jsonschema:"The turn's id, from prompt or sessions"`
}

type resultInput struct {
	turnRef
	waiting
	Full   bool `json:"full,omitempty" jsonschema:"Return all that the agent said, not just its final answer"`
	Offset int  `json:"offset,omitempty" jsonschema:"The next_offset of an answer that was cut short"`
}

func (w waiting) limit() time.Duration { return time.Duration(w.WaitSeconds * float64(time.Second)) }

// waitingSchema adds the default and the bounds, which the SDK then applies.
func waitingSchema[Input any]() *jsonschema.Schema {
	schema, err := jsonschema.For[Input](nil)
	if err != nil {
		panic(err) // as mcp.AddTool does for a type that has no schema
	}
	wait := schema.Properties["wait_seconds"]
	wait.Default, wait.Minimum, wait.Maximum = []byte(defaultWaitSeconds), new(0.0), new(longestWait.Seconds())
	return schema
}

func (s *server) prompt(ctx context.Context, call *mcp.CallToolRequest, in promptInput) (*mcp.CallToolResult, report, error) {
	limit := in.limit()
	if in.Background {
		limit = 0
	}
	session, err := s.ensure(ctx, in)
	if err != nil {
		return nil, report{}, err
	}
	defer session.Close()
	turn, err := session.Start(context.WithoutCancel(ctx), parley.Text(in.Prompt), &parley.TurnOptions{ID: turnPrefix + codec.ID(12)})
	if err != nil {
		return nil, report{}, err
	}
	told, err := await(ctx, call, session, turn, limit)
	if ctx.Err() != nil && !in.Background {
		// The caller gave up without learning the turn's id, so it could not cancel it later.
		_, _ = turn.Cancel(context.WithoutCancel(ctx))
	}
	if err != nil {
		return nil, report{}, fault.Wrap(fault.From(err).Code, err, "turn %s of session %s was accepted, but cannot be followed", turn.ID(), session.ID())
	}
	return told.page(false, 0)
}

func (s *server) ensure(ctx context.Context, in promptInput) (session *parley.Session, err error) {
	spec := s.Spec
	if spec.Name = strings.TrimSpace(in.Session); spec.Name == "" || strings.TrimSpace(in.Prompt) == "" {
		return nil, fault.New(fault.Invalid, "session and prompt must not be empty")
	}
	if spec.Launch, err = guest.Agent(ctx, s.Registry, in.Agent); err != nil {
		return nil, err
	}
	if spec.Dir, err = s.directory(in.Directory); err != nil {
		return nil, err
	}
	if err := s.checkPrompt(&spec, parley.Text(in.Prompt)); err != nil {
		return nil, err
	}
	// Finding it first leaves a session that may be refused as it is.
	existing := spec
	existing.Settings, existing.Delivery = nil, ""
	if session, err = s.Runtime.Find(ctx, existing); errors.Is(err, fault.NoSession) {
		if s.ForCreation != nil {
			spec = s.ForCreation(spec)
		}
		session, err = s.Runtime.Ensure(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	if err := s.vet(ctx, session, spec.Launch); err != nil {
		_ = session.Close()
		return nil, err
	}
	return session, nil
}

// withTurn lends a turn of a session that callers may know of.
func (s *server) withTurn(ctx context.Context, ref turnRef, use func(*parley.Session, *parley.Turn) error) error {
	unknown := fault.New(fault.NoSession, "this project has no session with the id %q", ref.SessionID).Fix("use an id from prompt or sessions")
	session, err := s.Runtime.Get(ctx, ref.SessionID, parley.Spec{})
	if errors.Is(err, fault.NoSession) {
		return unknown
	} else if err != nil {
		return err
	}
	defer session.Close()
	info, err := session.Info(ctx)
	if err != nil {
		return err
	}
	if !s.visible(ctx, &info) {
		return unknown
	}
	turn, err := session.Turn(ctx, ref.TurnID)
	if err != nil {
		return err
	}
	return use(session, turn)
}

func (s *server) result(ctx context.Context, call *mcp.CallToolRequest, in resultInput) (*mcp.CallToolResult, report, error) {
	var told standing
	err := s.withTurn(ctx, in.turnRef, func(session *parley.Session, turn *parley.Turn) (err error) {
		told, err = await(ctx, call, session, turn, in.limit())
		return err
	})
	if err != nil {
		return nil, report{}, err
	}
	return told.page(in.Full, in.Offset)
}

func (s *server) cancel(ctx context.Context, call *mcp.CallToolRequest, in turnRef) (*mcp.CallToolResult, report, error) {
	var told standing
	err := s.withTurn(ctx, in, func(session *parley.Session, turn *parley.Turn) error {
		if !strings.HasPrefix(in.TurnID, turnPrefix) {
			return fault.New(fault.Forbidden, "turn %q was not started with the prompt tool", in.TurnID).Fix("leave it to whoever started it")
		}
		_, err := turn.Cancel(ctx)
		if err == nil {
			told, err = await(ctx, call, session, turn, cancelWait)
		}
		return err
	})
	if err != nil {
		return nil, report{}, err
	}
	return told.page(false, 0)
}

type listing struct {
	Sessions []listed `json:"sessions"`
	Omitted  int      `json:"omitted,omitempty" jsonschema:"How many older sessions were left out"`
}

type listed struct {
	SessionID   string       `json:"session_id"`
	Agent       string       `json:"agent"`
	Session     string       `json:"session"`
	Directory   string       `json:"directory"`
	Title       string       `json:"title,omitempty"`
	Status      state.Status `json:"status" jsonschema:"idle, busy, waiting for a person, or stopped or dead, which the next prompt resumes"`
	Turns       int          `json:"turns"`
	RunningTurn string       `json:"running_turn,omitempty"`
	QueuedTurns []string     `json:"queued_turns,omitempty"`
}

func (s *server) sessions(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, listing, error) {
	page, err := s.Runtime.List(ctx, nil)
	all := listing{Sessions: []listed{}}
	for _, info := range page.Sessions {
		switch {
		case info.Status == state.Ended || !s.visible(ctx, &info):
		case len(all.Sessions) == mostSessions:
			all.Omitted++
		default:
			dir, _ := s.relative(info.Dir)
			row := listed{
				SessionID: info.ID, Agent: s.nameOf(ctx, info.Agent), Session: info.Name, Directory: dir, Title: info.Metadata.Title,
				Status: info.Status, Turns: info.Turns, RunningTurn: info.ActiveTurn,
			}
			for _, queued := range info.Queue {
				row.QueuedTurns = append(row.QueuedTurns, queued.ID)
			}
			all.Sessions = append(all.Sessions, row)
		}
	}
	return nil, all, err
}
