package mcpserver

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

const (
	// pageSize keeps an answer within what clients let into a model's context.
	pageSize = 48 << 10
	// Progress is sent at most every progressPace, and at least every heartbeat,
	// since clients time out on silence.
	progressPace = 250 * time.Millisecond
	heartbeat    = 10 * time.Second
)

// report is a turn as callers see it.
type report struct {
	turnRef
	Status     string `json:"status" jsonschema:"completed, cancelled or failed; or if unfinished, queued, running or waiting for a person"`
	Answer     string `json:"answer" jsonschema:"What the agent said after its last tool call, or all that it has said if the turn did not complete"`
	NextOffset int    `json:"next_offset,omitempty" jsonschema:"Set if the answer was cut short. Pass it to result as offset"`
	StopReason string `json:"stop_reason,omitempty" jsonschema:"end_turn, or why the agent stopped early"`
	WaitingFor string `json:"waiting_for,omitempty" jsonschema:"The request that a person has to answer"`
	Error      string `json:"error,omitempty"`
}

// standing is where a turn has got to.
type standing struct {
	report
	text, finalAnswer string
}

// await follows a turn for at most limit.
func await(ctx context.Context, call *mcp.CallToolRequest, session *parley.Session, turn *parley.Turn, limit time.Duration) (standing, error) {
	waited, stop := context.WithTimeout(ctx, limit)
	var narrator sync.WaitGroup
	if call.Params.GetProgressToken() != nil && limit > 0 {
		narrator.Go(func() { narrate(waited, call, turn) })
	}
	result, err := turn.Wait(waited)
	timedOut := waited.Err() != nil
	stop()
	narrator.Wait()
	switch {
	case !result.EndedAt.IsZero():
		return finished(session, turn, result), nil
	case !timedOut || ctx.Err() != nil:
		return standing{}, err
	}
	return current(ctx, session, turn)
}

func finished(session *parley.Session, turn *parley.Turn, result event.Result) standing {
	s := standing{report{turnRef: turnRef{session.ID(), turn.ID()}, Status: string(result.Status), StopReason: result.StopReason}, result.Text, ""}
	if result.Status == event.StatusCompleted {
		s.finalAnswer = result.FinalAnswer
	}
	if result.Err != nil {
		s.Error = result.Err.Error()
	}
	return s
}

// current reads a turn without waiting.
func current(ctx context.Context, session *parley.Session, turn *parley.Turn) (standing, error) {
	s := standing{report: report{turnRef: turnRef{session.ID(), turn.ID()}, Status: string(state.TurnQueued)}}
	var said []event.Text
	var open []event.Request
	for entry, err := range turn.Watch(ctx, &parley.WatchOptions{NoFollow: true}) {
		if err != nil {
			return s, err
		}
		switch ev := entry.Event.(type) {
		case event.Started:
			s.Status = "running"
		case event.Text:
			if ev.Replace {
				said = slices.DeleteFunc(said, func(piece event.Text) bool { return piece.MessageID == ev.MessageID })
			}
			said = append(said, ev)
		case event.PermissionRequested:
			open = append(open, ev.Request)
		case event.PermissionResolved:
			open = slices.DeleteFunc(open, func(r event.Request) bool { return r.ID == ev.RequestID })
		case event.Coalesced:
			survivor, err := session.Turn(ctx, ev.IntoTurnID)
			if err == nil {
				s, err = current(ctx, session, survivor)
			}
			s.TurnID = turn.ID()
			return s, err
		}
		if _, ends := event.Ending(entry.Event); ends {
			result, _ := turn.Wait(ctx) // it has all been read, and the error is in the result
			return finished(session, turn, result), nil
		}
	}
	var text strings.Builder
	for _, piece := range said {
		text.WriteString(piece.Text)
	}
	if s.text = text.String(); len(open) > 0 && open[0].Audience != "" {
		s.Status, s.WaitingFor = string(state.Waiting), open[0].Title
	}
	return s, nil
}

// page is a tool's result with a part of the answer.
func (s standing) page(full bool, offset int) (*mcp.CallToolResult, report, error) {
	text := s.finalAnswer
	if full || strings.TrimSpace(text) == "" {
		text = s.text
	}
	if offset < 0 || offset > len(text) || offset < len(text) && !utf8.RuneStart(text[offset]) {
		return nil, report{}, fault.New(fault.Invalid, "%d is no place in this answer of %d bytes", offset, len(text)).Fix("pass a next_offset, with the same value of full")
	}
	if s.Answer = text[offset:]; len(s.Answer) > pageSize {
		end := pageSize
		for end > pageSize-utf8.UTFMax && !utf8.RuneStart(s.Answer[end]) {
			end--
		}
		s.Answer, s.NextOffset = s.Answer[:end], offset+end
	}
	return &mcp.CallToolResult{IsError: s.Error != ""}, s.report, nil
}

// narrate sends progress until ctx ends.
func narrate(ctx context.Context, call *mcp.CallToolRequest, turn *parley.Turn) {
	var latest atomic.Pointer[string]
	latest.Store(new("Queued"))
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() {
		for ev := range turn.Events(ctx) {
			if activity := activityOf(ev); activity != "" {
				latest.Store(&activity)
			}
		}
	})
	ticker := time.NewTicker(progressPace)
	defer ticker.Stop()
	sent, sentAt, count := "", time.Now(), 0.0
	for ctx.Err() == nil {
		if activity := *latest.Load(); activity != sent || time.Since(sentAt) >= heartbeat {
			sent, sentAt, count = activity, time.Now(), count+1
			// A lost notification costs nothing, and a lost connection ends the call.
			_ = call.Session.NotifyProgress(context.WithoutCancel(ctx), &mcp.ProgressNotificationParams{
				ProgressToken: call.Params.GetProgressToken(), Progress: count, Message: activity,
			})
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func activityOf(ev event.Event) string {
	switch ev := ev.(type) {
	case event.Started, event.PermissionResolved:
		return "Working"
	case event.Thinking:
		return "Thinking"
	case event.Text:
		return "Answering"
	case event.OperationStarted:
		return fmt.Sprintf("Using a tool: %.200q", ev.Operation.Title)
	case event.PermissionRequested:
		if ev.Request.Audience != "" {
			return fmt.Sprintf("Waiting for a person to answer %.200q", ev.Request.Title)
		}
	}
	return ""
}
