package fleet

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/engine"
	"github.com/parley-acp/parley/internal/place"
	"github.com/parley-acp/parley/state"
)

// What the fleet keeps in JetStream.
const (
	journalStream  = "PARLEY_JOURNALS"
	hostsBucket    = "parley_hosts"    // HOST: a Host
	sessionsBucket = "parley_sessions" // HOST.ID.PLACE: a card
	scopesBucket   = "parley_scopes"   // SCOPE: a claim
)

// Only checked host names, checked session ids and digests go into subjects and keys.

const clientInbox = "parley.inbox.client"

func workerInbox(host string) string        { return "parley.inbox.worker." + host }
func callSubject(host string) string        { return "parley.call." + host }
func journalSubject(host, id string) string { return "parley.journal." + host + "." + id }
func cardKey(host, id, place string) string { return host + "." + id + "." + place }

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func checkHostName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	if name == "" || len(name) > 63 || strings.Trim(name, allowed) != "" || name == Any || name == all {
		return fault.New(fault.Invalid, "%.80q cannot name a host", name).Fix("use up to 63 letters, digits, - and _, other than %q and %q", Any, all)
	}
	return nil
}

// method is what a client asks of a worker.
type method string

const (
	methodPing   method = "ping"
	methodOffer  method = "offer" // could it serve Open, and has it that scope's session?
	methodOpen   method = "open"
	methodList   method = "list"
	methodDelete method = "delete"

	methodCall  method = "call"
	methodRead  method = "read"
	methodWait  method = "wait"
	methodClose method = "close"
)

// request names its session and handle each time, so that any life of a worker can serve it.
type request struct {
	Method  method `json:"method"`
	Session string `json:"session,omitempty"`
	// Client is empty for a closed handle.
	Client string `json:"client,omitempty"`

	Open   *place.OpenRequest `json:"open,omitempty"`
	Filter place.Filter       `json:"filter,omitzero"`
	Call   *engine.Request    `json:"call,omitempty"`
	// From and Size are the journal's bytes to send back.
	From   int64 `json:"from,omitzero"`
	Size   int64 `json:"size,omitzero"`
	Revive bool  `json:"revive,omitzero"`
}

type response struct {
	Err *fault.Error `json:"error,omitempty"`

	Opened *place.Opened `json:"opened,omitempty"`
	// Record is the opened session's, without its secrets.
	Record   *state.Snapshot `json:"record,omitempty"`
	Reply    engine.Reply    `json:"reply,omitzero"`
	Sessions []state.Info    `json:"sessions,omitempty"`
	// End is the journal's.
	End int64 `json:"end,omitzero"`
	// Has and Load answer an offer.
	Has  bool `json:"has,omitzero"`
	Load int  `json:"load,omitzero"`

	// data is a run of the journal.
	data []byte
}

// pack puts a journal's bytes behind a line of JSON, where they need no escaping.
func pack(message any, data []byte) ([]byte, error) {
	line, err := codec.Marshal(message)
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot encode the message: %w", err)
	}
	return append(append(line, '\n'), data...), nil
}

func unpack(body []byte, message any) (data []byte, err error) {
	line, data, _ := bytes.Cut(body, []byte{'\n'})
	if err := codec.Unmarshal(line, message); err != nil {
		return nil, fault.New(fault.Protocol, "cannot read the message: %w", err).Fix("run the same Parley on both machines")
	}
	return data, nil
}

// card describes a session for when its host is down.
type card struct {
	Info   state.Info     `json:"info"`
	Record state.Snapshot `json:"record"`
	// Agents are the names of its agent on that host, in lower case.
	Agents []string `json:"agents"`
}

func isQuery(op engine.Op) bool {
	return op == engine.OpInfo || op == engine.OpSnapshot || op == engine.OpFindTurn
}

func isTransient(verb place.Verb) bool { return verb == place.OneShot || verb == place.Probe }

func takesID(verb place.Verb) bool {
	return verb == place.Get || verb == place.Load || verb == place.Resume || verb == place.Fork
}

// agentName is the name in a request, which may be given as a bare Ref.
func agentName(open *place.OpenRequest) string {
	if open.AgentName != "" {
		return open.AgentName
	}
	return open.Want.Agent.ID
}

func forbidden(format string, args ...any) *fault.Error {
	return fault.New(fault.Forbidden, format, args...)
}

// checkRemote refuses what only the host's own user may supply. The client checks
// too, so that such secrets are not even sent.
func checkRemote(want *state.Snapshot) error {
	var what string
	switch ref := want.Agent; {
	case len(ref.Argv) > 0 || len(ref.Args) > 0 || ref.Version != "" || ref.Type != "":
		what = "an agent's command line, arguments, version or type"
	case len(ref.Env) > 0 || len(want.Env) > 0:
		what = "environment variables"
	case len(want.MCPServers) > 0:
		what = "MCP servers"
	default:
		return nil
	}
	return forbidden("a remote client cannot supply %s", what).Fix("name an agent that the worker allows, and configure it on that host")
}
