package acpxjson_test

import (
	"testing"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/internal/acpxjson"
)

func TestHistoryHasOnlyTheRevisedText(t *testing.T) {
	history, err := acpxjson.ReadHistory(func(yield func(event.Entry, error) bool) {
		for _, ev := range []event.Event{
			event.Text{Text: "a dr", MessageID: "1"}, event.OperationStarted{Operation: event.Operation{Title: "ls"}},
			event.Text{Text: "aft", MessageID: "1"}, event.Text{Text: "kept", MessageID: "2"},
			event.Text{Text: "final", MessageID: "1", Replace: true},
		} {
			yield(event.Entry{Event: ev}, nil)
		}
	}, 1, 0)
	if want := "final\n[tool:ls]\nkept"; err != nil || len(history.Entries) != 1 || history.Entries[0].Text != want {
		t.Errorf("got %+v, %v, want %q", history.Entries, err, want)
	}
}
