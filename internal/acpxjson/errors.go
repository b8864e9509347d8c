// Package acpxjson holds the JSON shapes and error codes that scripts written for
// acpx expect, and fills them from Parley's own types.
package acpxjson

import (
	"cmp"
	"errors"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
)

// ExecDisabled is the code for a one-shot run that the config forbids.
const ExecDisabled fault.Code = "EXEC_DISABLED"

// Refused is the code for a value that the agent does not offer, in set and set-mode.
const Refused fault.Code = "SETTING_REFUSED"

// Class is an error in acpx's terms.
type Class struct {
	// Code is the broad kind, and Detail the precise one, if it says more.
	Code, Detail string
	RPC, Exit    int
}

// Classify sorts an error by its code or, failing that, by its causes'.
func Classify(err error) Class {
	if marked, ok := errors.AsType[*detailed](err); ok {
		return Class{Code: "USAGE", Detail: marked.code, RPC: -32602, Exit: 2}
	}
	failure := fault.From(err)
	for link := failure; link != nil; link = link.Cause {
		if class, ok := classOf(link.Code); ok {
			if link != failure {
				class.Detail = string(failure.Code)
			}
			return class
		}
		if link.Code != fault.Create && link.Code != fault.Settings {
			break // what lies deeper, such as a timeout in start-up, is not what the user asked about
		}
	}
	return Class{Code: "RUNTIME", Detail: detail(failure), RPC: -32603, Exit: 1}
}

func classOf(code fault.Code) (Class, bool) {
	switch code {
	case fault.Invalid:
		return Class{Code: "USAGE", RPC: -32602, Exit: 2}, true
	case fault.Content, fault.Archive, fault.CursorInvalid, fault.CursorForeign, fault.CursorFuture:
		return Class{Code: "USAGE", Detail: string(code), RPC: -32602, Exit: 2}, true
	case fault.Timeout:
		return Class{Code: "TIMEOUT", RPC: -32070, Exit: 3}, true
	case fault.NoSession:
		return Class{Code: "NO_SESSION", RPC: -32002, Exit: 4}, true
	case fault.PermissionDenied:
		return Class{Code: "PERMISSION_DENIED", RPC: -32071, Exit: 5}, true
	case fault.NobodyToAsk:
		return Class{Code: "PERMISSION_PROMPT_UNAVAILABLE", RPC: -32072, Exit: 5}, true
	case Refused:
		return Class{Code: "RUNTIME", Detail: string(code), RPC: -32602, Exit: 1}, true
	case ExecDisabled:
		return Class{Code: string(code), RPC: -32603, Exit: 1}, true
	}
	return Class{}, false
}

// detail prefers the causes that scripts act on to the step that they failed.
func detail(failure *fault.Error) string {
	for _, code := range []fault.Code{fault.Auth, fault.AgentMissing, fault.AgentStartup} {
		if errors.Is(failure, code) {
			return string(code)
		}
	}
	switch {
	case failure.Code == fault.Create && errors.Is(failure, fault.AgentExited):
		return string(fault.AgentStartup)
	case failure.Code == fault.Create && failure.Cause != nil:
		return detail(failure.Cause)
	case failure.Code == fault.Internal:
		return ""
	}
	return string(failure.Code)
}

// Usage marks err as the user's mistake, exit 2, with a detail code of its own such
// as "session-scope-exists".
func Usage(detailCode string, err error) error { return &detailed{fault.From(err), detailCode} }

type detailed struct {
	error
	code string
}

func (d *detailed) Unwrap() error { return d.error }

// Error is a failure as a JSON-RPC response.
type Error struct {
	Version string    `json:"jsonrpc"`
	ID      *int      `json:"id"`
	Error   errorBody `json:"error"`
}

type errorBody struct {
	Code    int       `json:"code"`
	Message string    `json:"message"`
	Data    errorData `json:"data"`
}

type errorData struct {
	Code      string     `json:"acpxCode"`
	Detail    string     `json:"detailCode,omitempty"`
	Origin    string     `json:"origin"`
	Retryable bool       `json:"retryable,omitzero"`
	SessionID string     `json:"sessionId"`
	Agent     *fault.RPC `json:"acp,omitempty"`
}

// NewError describes err, which befell a one-shot run or the session with that id, if any.
func NewError(err error, sessionID string, oneShot bool) Error {
	failure, class := fault.From(err), Classify(err)
	data := errorData{Code: class.Code, Detail: class.Detail, Origin: "runtime", SessionID: cmp.Or(sessionID, "unknown"), Agent: failure.RPC}
	switch code := failure.Code; {
	case failure.RPC != nil, code == fault.AgentExited:
		data.Origin = "acp"
	case code == fault.CursorInvalid, code == fault.CursorForeign, code == fault.CursorFuture:
	case class.Exit == 2, class.Exit == 4, oneShot:
		data.Origin = "cli"
	case code == fault.QueueFull, code == fault.Unavailable, code == fault.Busy:
		data.Origin, data.Retryable = "queue", true
	case code == fault.Duplicate, code == fault.OutcomeUnknown, code == fault.Detached, code == fault.OlderOwner:
		data.Origin = "queue"
	}
	return Error{Version: "2.0", Error: errorBody{class.RPC, err.Error(), data}}
}

// Details gives the data of an agent's error as text.
func Details(rpc *fault.RPC) string {
	var details string
	if members := parse(rpc.Data); len(members) == 1 && codec.Unmarshal(members["details"], &details) == nil {
		return details
	}
	return string(rpc.Data)
}
