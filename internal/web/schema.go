package web

import (
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

// schema is a JSON Schema.
type schema struct {
	Ref        string             `json:"$ref,omitempty"`
	Type       string             `json:"type,omitempty"`
	Format     string             `json:"format,omitempty"`
	Enum       []string           `json:"enum,omitempty"`
	Items      *schema            `json:"items,omitzero"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Required   []string           `json:"required,omitempty"`
	// Others describes the members that Properties does not name.
	Others *schema   `json:"additionalProperties,omitzero"`
	OneOf  []*schema `json:"oneOf,omitempty"`
}

// schemas are the named ones, derived from the Go types that handlers take and return.
type schemas map[string]*schema

func (known schemas) of(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[jsontext.Value]():
		return &schema{}
	case reflect.TypeFor[event.Entry]():
		return known.named(schemaName(t), known.addEvents)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return known.of(t.Elem())
	case reflect.Slice:
		return &schema{Type: "array", Items: known.of(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", Others: known.of(t.Elem())}
	case reflect.Struct:
		return known.named(schemaName(t), func(s *schema) { known.addFields(s, t) })
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.String:
		return &schema{Type: "string", Enum: values(t)}
	case reflect.Float64:
		return &schema{Type: "number"}
	}
	return &schema{Type: "integer"}
}

func (known schemas) named(name string, fill func(*schema)) *schema {
	if known[name] == nil {
		known[name] = &schema{} // first, since a type may contain itself
		fill(known[name])
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

// schemaName gives such names as StateInfo, TurnRequest and StateTurnListing.
func schemaName(t reflect.Type) string {
	title := func(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
	if name, _, generic := strings.Cut(t.Name(), "["); generic {
		return schemaName(t.Field(0).Type.Elem()) + title(name)
	}
	return strings.TrimPrefix(title(path.Base(t.PkgPath())), "Web") + title(t.Name())
}

func (known schemas) addFields(s *schema, t reflect.Type) {
	if s.Type = "object"; s.Properties == nil {
		s.Properties = map[string]*schema{}
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous:
			known.addFields(s, field.Type)
		case options == "embed":
			s.Others = &schema{}
		case field.IsExported() && name != "-":
			s.Properties[name] = known.of(field.Type)
			if !strings.Contains(options, "omit") {
				s.Required = append(s.Required, name)
			}
		}
	}
}

func (known schemas) addEvents(s *schema) {
	for _, ev := range []event.Event{
		event.Queued{}, event.Held{}, event.Started{}, event.Text{}, event.Thinking{}, event.Content{}, event.UserMessage{},
		event.PlanUpdated{}, event.MetadataUpdated{}, event.UsageUpdated{}, event.OperationStarted{}, event.OperationUpdated{},
		event.OperationCompleted{}, event.OperationFailed{}, event.TerminalUpdated{}, event.PermissionRequested{},
		event.PermissionResolved{}, event.Notice{}, event.Completed{}, event.Cancelled{}, event.Failed{}, event.Withdrawn{},
		event.Coalesced{}, event.SessionEnded{},
	} {
		t := reflect.TypeOf(ev)
		s.OneOf = append(s.OneOf, known.named(schemaName(t), func(s *schema) {
			s.Required = []string{"type", "cursor"}
			s.Properties = map[string]*schema{
				"type": {Type: "string", Enum: texts(ev.Type())}, "cursor": {Type: "string"}, "turnId": {Type: "string"}, "time": known.of(reflect.TypeFor[time.Time]()),
			}
			known.addFields(s, t)
		}))
	}
}

// values lists a type's constants, where the set is closed.
func values(t reflect.Type) []string {
	switch t {
	case reflect.TypeFor[permission.Mode]():
		return texts(permission.ModeDenyAll, permission.ModeApproveReads, permission.ModeApproveAll)
	case reflect.TypeFor[permission.Fallback]():
		return texts(permission.FallbackDeny, permission.FallbackFail, permission.FallbackWait)
	case reflect.TypeFor[event.Verdict]():
		return texts(event.AllowOnce, event.AllowAlways, event.Deny, event.Dismissed, event.Expired)
	case reflect.TypeFor[event.Status]():
		return texts(event.StatusCompleted, event.StatusCancelled, event.StatusFailed, "") // empty until a turn ends
	case reflect.TypeFor[event.Phase]():
		return texts(event.PhaseProposed, event.PhaseAwaitingPermission, event.PhaseRunning, event.PhaseCompleted, event.PhaseFailed, event.PhaseCancelled)
	case reflect.TypeFor[state.Status]():
		return texts(state.Stopped, state.Idle, state.Busy, state.Waiting, state.Dead, state.Ended, state.Damaged)
	case reflect.TypeFor[state.Delivery]():
		return texts(state.Sequential, state.Coalesce)
	case reflect.TypeFor[state.EntryKind]():
		return texts(state.UserMessage, state.AssistantMessage, state.AssistantThought, state.Plan, state.ToolCall, noticeEntry)
	}
	return nil
}

func texts[T ~string](constants ...T) []string {
	list := make([]string, len(constants))
	for i, constant := range constants {
		list[i] = string(constant)
	}
	return list
}
