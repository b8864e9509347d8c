package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acpxjson"
	"github.com/parley-acp/parley/internal/terminal"
	"github.com/parley-acp/parley/state"
)

// openRequest is a request that any client may answer, with its session.
type openRequest struct {
	event.Request
	Session string `json:"acpxRecordId"`
	Agent   string `json:"agent"`
	Name    string `json:"name,omitempty"`
	Dir     string `json:"cwd"`
}

func (a *app) approvalCommands() []*cobra.Command {
	list := command("approvals", "List the requests that wait for an answer", a.listApprovals)
	list.Long = "Covers all sessions, or those of the agent or -s that you name. A request waits\nwhen its prompt had --non-interactive-permissions wait."

	var always bool
	approve := command("approve [ID]", "Grant a waiting request", func(ctx context.Context, args []string) error {
		return a.settle(ctx, optional(args), "approved", func(request *event.Request) (event.Answer, error) {
			switch {
			case request.Kind == event.RequestQuestion && request.URL == "":
				return event.Answer{}, usage("request %s is a question", request.ID).Fix("use `parley answer %s`", request.ID)
			case always && !request.CanAlways:
				return event.Answer{}, usage("the agent does not offer to remember this grant").Fix("leave out --always")
			case always:
				return event.Answer{Verdict: event.AllowAlways}, nil
			}
			return event.Answer{Verdict: event.AllowOnce}, nil
		})
	})
	approve.Long = "With no id, it means the only waiting request."
	approve.Flags().BoolVar(&always, "always", false, "have the agent remember the grant")

	deny := command("deny [ID]", "Refuse a waiting request or question", func(ctx context.Context, args []string) error {
		return a.settle(ctx, optional(args), "denied", func(*event.Request) (event.Answer, error) { return event.Answer{Verdict: event.Deny}, nil })
	})

	answer := command("answer ID [FIELD=VALUE...]", "Answer a waiting question", func(ctx context.Context, args []string) error {
		return a.settle(ctx, args[0], "answered", func(request *event.Request) (event.Answer, error) { return a.fillIn(ctx, request, args[1:]) })
	})
	answer.Long = "Give the fields, or one JSON object. With neither, a terminal shows the form."
	answer.Example = "parley answer 7k2m name=Ada\nparley answer 7k2m '{\"name\":\"Ada\"}'"

	for _, cmd := range []*cobra.Command{approve, deny, answer} {
		cmd.ValidArgsFunction = a.completeRequests
	}
	return []*cobra.Command{list, approve, deny, answer}
}

func (a *app) openRequests(ctx context.Context) (requests []openRequest, _ error) {
	sessions, err := a.selected(ctx)
	for _, info := range sessions {
		for _, request := range info.Requests {
			if request.Audience == event.Anyone {
				requests = append(requests, openRequest{request, info.ID, info.Agent, info.Name, info.Dir})
			}
		}
	}
	return requests, err
}

// selected describes the session of -s, or else the named agent's sessions, or else all.
func (a *app) selected(ctx context.Context) ([]state.Info, error) {
	if a.flags.session != "" {
		_, info, err := a.findInfo(ctx, "", upToRoot)
		return []state.Info{info}, err
	}
	page, err := a.list(ctx, a.namedAgent(), &parley.ListOptions{})
	return page.Sessions, err
}

func (a *app) listApprovals(ctx context.Context, _ []string) error {
	requests, err := a.openRequests(ctx)
	if err != nil {
		return err
	}
	var text, ids lines
	for _, request := range requests {
		ids.add(request.ID)
		text.add(request.ID, request.Agent, request.Name, request.Dir, string(request.Kind), request.Title)
		var detail strings.Builder
		for _, line := range []string{request.Operation.Target, request.URL, string(request.Schema)} {
			if line != "" && !strings.Contains(request.Title, line) {
				fmt.Fprintln(&detail, line)
			}
		}
		for _, content := range request.Operation.Content {
			if content.Diff != nil {
				_ = terminal.Diff(&detail, *content.Diff) // a Builder takes all
			}
		}
		for line := range strings.Lines(detail.String()) {
			text.WriteString("    " + line)
		}
	}
	return a.print(requests, text.or("No request is waiting"), ids.String())
}

// settle answers the waiting request with that id, or with none the only one.
func (a *app) settle(ctx context.Context, id, verb string, decide func(*event.Request) (event.Answer, error)) error {
	requests, err := a.openRequests(ctx)
	requests = slices.DeleteFunc(requests, func(request openRequest) bool { return id != "" && request.ID != id })
	switch {
	case err != nil:
		return err
	case len(requests) > 1:
		return usage("%d requests are waiting", len(requests)).Fix("pick one from `parley approvals` by its id, or its session with -s")
	case len(requests) == 0 && id == "":
		return fault.New(fault.NotFound, "no request is waiting").Fix("one waits only if its prompt had --non-interactive-permissions wait")
	case len(requests) == 0:
		return fault.New(fault.NotFound, "request %q is not waiting", id).Fix("it may have been answered; `parley approvals` lists the rest")
	}
	request := &requests[0]
	answer, err := decide(&request.Request)
	if err != nil {
		return err
	}
	session, err := a.rt.Get(ctx, request.Session, parley.Spec{})
	if err == nil {
		err = session.Answer(ctx, request.ID, answer)
	}
	if err != nil {
		return err
	}
	if !answer.Verdict.Allows() {
		verb = "denied"
	}
	result := acpxjson.Done{Action: "request_" + verb, RecordID: request.Session, RequestID: request.ID, Value: string(answer.Verdict)}
	return a.print(result, verb+" "+request.ID+": "+terminal.CleanLine(request.Title), "")
}

func (a *app) fillIn(ctx context.Context, request *event.Request, words []string) (answer event.Answer, err error) {
	if request.Kind != event.RequestQuestion {
		return answer, usage("request %s asks for permission", request.ID).Fix("use `parley approve %s` or `parley deny %[1]s`", request.ID)
	}
	if len(words) == 0 {
		view := a.newTurnView(ctx, false)
		defer view.close()
		if view.printer.Interactive() {
			return view.printer.Ask(ctx, *request)
		}
	}
	given := map[string]string{}
	if len(words) == 1 && strings.HasPrefix(words[0], "{") {
		var members map[string]jsontext.Value
		if err := json.Unmarshal([]byte(words[0]), &members); err != nil {
			return answer, usage("the answer is not a JSON object: %w", err)
		}
		for field, value := range members {
			given[field] = acpxjson.TextOf(value)
		}
		words = nil
	}
	for _, word := range words {
		field, value, found := strings.Cut(word, "=")
		if !found {
			return answer, usage("%q is not FIELD=VALUE", word)
		}
		given[field] = value
	}
	return terminal.FillIn(request, given)
}
