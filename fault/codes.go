package fault

// Code names a kind of failure. Codes never change, and each is an error to
// pass to errors.Is.
type Code string

// Error returns the code itself.
func (c Code) Error() string { return string(c) }

// Requests that were refused.
const (
	Invalid     Code = "ACP_INVALID_RUNTIME_OPTION"      // a bad argument or option
	Unsupported Code = "ACP_BACKEND_UNSUPPORTED_CONTROL" // the agent or placement cannot do that
	Model       Code = "ACP_MODEL_UNSUPPORTED"           // a model that the agent does not list
	Content     Code = "UNSUPPORTED_PROMPT_CONTENT"      // a part that the agent cannot take
	TooLarge    Code = "ACP_MESSAGE_TOO_LARGE"           // a frame or prompt past its limit
	NoSession   Code = "NO_SESSION"                      // no such session
	NotFound    Code = "NOT_FOUND"                       // no such turn, approval or terminal
	Closed      Code = "SESSION_CLOSED"                  // the session, handle or runtime is closed
	Busy        Code = "SESSION_BUSY"                    // another process holds the session
	Conflict    Code = "SESSION_CONFIG_CONFLICT"         // differs from what was fixed at creation
	Forbidden   Code = "FORBIDDEN"                       // beyond what a server or worker allows
	Duplicate   Code = "QUEUE_REQUEST_DUPLICATE"         // that id is queued or active
	QueueFull   Code = "QUEUE_OWNER_OVERLOADED"          // the queue is at its limit
)

// Opening a session. Create, Load and Resume carry the reason as their cause.
const (
	Create       Code = "ACP_SESSION_INIT_FAILED" // a new session or fork could not be made
	Load         Code = "SESSION_LOAD_FAILED"     // an existing session could not be loaded
	Resume       Code = "SESSION_RESUME_REQUIRED" // the saved conversation could not be resumed
	Settings     Code = "SESSION_SETTINGS_FAILED" // a required or saved mode, model or option was not applied
	SystemPrompt Code = "SYSTEM_PROMPT_FAILED"    // the system prompt cannot reach the model
	Auth         Code = "AUTH_REQUIRED"           // the agent wants a sign-in
)

// The agent.
const (
	AgentMissing Code = "AGENT_SPAWN_ENOENT"   // unknown, not installed or not executable
	AgentStartup Code = "AGENT_STARTUP_FAILED" // no handshake in time
	AgentExited  Code = "AGENT_DISCONNECTED"   // the process ended; see Error.Exit
	Agent        Code = "AGENT_ERROR"          // it reported an error; see Error.RPC
	Protocol     Code = "ACP_PROTOCOL_ERROR"   // it broke the protocol
)

// How a turn ends badly.
const (
	Cancelled        Code = "TURN_CANCELLED"                       // cancelled or withdrawn
	Timeout          Code = "TIMEOUT"                              // the timeout or idle timeout passed
	PermissionDenied Code = "PERMISSION_DENIED"                    // a request was denied, or the agent acted unasked
	RanUnasked       Code = "AGENT_RAN_UNASKED"                    // the cause of PermissionDenied if the agent did not ask
	NobodyToAsk      Code = "PERMISSION_PROMPT_UNAVAILABLE"        // a request needed a person and the policy says fail
	OutcomeUnknown   Code = "QUEUE_SUBMISSION_OUTCOME_UNKNOWN"     // the owner died after dispatch; never sent again
	Detached         Code = "QUEUE_DISCONNECTED_BEFORE_COMPLETION" // this client left; the turn may go on
	Held             Code = "TURN_HELD"                            // stale after a crash; send it now or remove it
)

// Owners and storage.
const (
	NoExecutable Code = "ACP_BACKEND_MISSING"              // no binary to run an owner or the simulator
	Unavailable  Code = "ACP_BACKEND_UNAVAILABLE"          // no owner or host is serving the session
	OlderOwner   Code = "QUEUE_SHARED_RUNTIME_UNSUPPORTED" // the running owner lacks a needed feature
	Storage      Code = "SESSION_JOURNAL_WRITE_FAILED"     // the store cannot be read or written
	Corrupt      Code = "WATCH_JOURNAL_CORRUPT"            // stored data is damaged
	NewerFormat  Code = "UNSUPPORTED_FORMAT_VERSION"       // written by a later Parley
	Archive      Code = "INVALID_ARCHIVE"                  // not a readable archive
	Internal     Code = "RUNTIME"                          // anything else
)

// Watch cursors.
const (
	CursorInvalid Code = "WATCH_CURSOR_INVALID" // not a cursor
	CursorForeign Code = "WATCH_CURSOR_FOREIGN" // another session's
	CursorFuture  Code = "WATCH_CURSOR_FUTURE"  // past the end of the history
)
