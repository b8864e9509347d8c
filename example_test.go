package parley_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A shared session is the one that `parley sim -s reviewer` reaches.
func Example() {
	ctx := context.Background()
	rt, err := parley.New(nil)
	check(err)
	defer rt.Close()

	s, err := rt.Ensure(ctx, parley.Spec{Agent: "sim", Name: "reviewer", Permissions: permission.DenyAll})
	check(err)
	turn, err := s.Start(ctx, parley.Text("/count 3"), nil)
	check(err)
	for ev, err := range turn.Events(ctx) {
		check(err)
		if text, ok := ev.(event.Text); ok {
			fmt.Print(text.Text)
		}
	}
	result, err := turn.Wait(ctx)
	check(err)
	fmt.Println(result.Status)
	check(s.End(ctx, ""))
	// Output: 1 2 3 completed
}

func ExampleRuntime_OneShot() {
	ctx := context.Background()
	rt, err := parley.New(nil)
	check(err)
	defer rt.Close()

	turn, err := rt.OneShot(ctx, parley.Spec{Agent: "sim"}, parley.Text("/say Looking.\n/tools 1\n/say All is well."), nil)
	check(err)
	result, err := turn.Wait(ctx)
	check(err)
	fmt.Println(result.FinalAnswer)
	// Output: All is well.
}

func ExampleRuntime_Resume() {
	ctx := context.Background()
	rt, err := parley.New(&parley.Options{InProcess: true})
	check(err)
	defer rt.Close()

	s, err := rt.Start(ctx, parley.Spec{Agent: "sim", Settings: []state.Setting{{Key: event.KeyModel, Value: "sim-large"}}})
	check(err)
	_, err = s.Run(ctx, parley.Text("Remember this"), nil)
	check(err)
	check(s.Close())

	s, err = rt.Resume(ctx, s.ID(), parley.Spec{})
	check(err)
	info, err := s.Info(ctx)
	check(err)
	fmt.Println(info.Metadata.Model, info.Turns)
	// Output: sim-large 1
}

// The policy decides what it can, and the handler gets the rest.
func ExampleSpec_permissions() {
	ctx := context.Background()
	rt, err := parley.New(&parley.Options{NoStorage: true})
	check(err)
	defer rt.Close()

	s, err := rt.Start(ctx, parley.Spec{
		Agent:       "sim",
		Permissions: permission.ApproveReads,
		OnPermission: func(_ context.Context, request event.Request) (event.Answer, error) {
			fmt.Println("asked to", request.Operation.Kind)
			return event.Answer{Verdict: event.Deny}, nil
		},
	})
	check(err)
	_, err = s.Run(ctx, parley.Text("/ask read\n/write notes.txt hello"), nil)
	fmt.Println(errors.Is(err, fault.PermissionDenied))
	// Output:
	// asked to write_file
	// true
}

// Any client can attach to a turn by its id, during it or long after.
func ExampleSession_Turn() {
	ctx := context.Background()
	rt, err := parley.New(&parley.Options{NoStorage: true})
	check(err)
	defer rt.Close()

	s, err := rt.Start(ctx, parley.Spec{Agent: "sim"})
	check(err)
	_, err = s.Start(ctx, parley.Text("/say done"), &parley.TurnOptions{ID: "nightly-42"})
	check(err)

	turn, err := s.Turn(ctx, "nightly-42")
	check(err)
	result, err := turn.Wait(ctx)
	check(err)
	fmt.Println(result.Text)
	// Output: done
}

func ExampleSession_Watch() {
	ctx := context.Background()
	rt, err := parley.New(&parley.Options{NoStorage: true})
	check(err)
	defer rt.Close()

	s, err := rt.Start(ctx, parley.Spec{Agent: "sim"})
	check(err)
	_, err = s.Run(ctx, parley.Text("/say old"), nil)
	check(err)
	info, err := s.Info(ctx)
	check(err)
	_, err = s.Start(ctx, parley.Text("/say new"), nil)
	check(err)

	for entry, err := range s.Watch(ctx, &parley.WatchOptions{After: info.Cursor}) {
		check(err)
		if text, ok := entry.Event.(event.Text); ok {
			fmt.Println(text.Text)
			break
		}
	}
	// Output: new
}

func ExampleSession_State() {
	ctx := context.Background()
	rt, err := parley.New(&parley.Options{NoStorage: true})
	check(err)
	defer rt.Close()

	s, err := rt.Start(ctx, parley.Spec{Agent: "sim", Permissions: permission.ApproveAll})
	check(err)
	_, err = s.Run(ctx, parley.Text("/demo"), nil)
	check(err)

	view, err := s.State(ctx)
	check(err)
	for _, bundle := range view.Bundles.List() {
		fmt.Println(bundle.Operation.Kind, bundle.Operation.Phase, len(bundle.Diffs), "diffs")
	}
	// Output:
	// read_file completed 0 diffs
	// write_file completed 1 diffs
	// execute_command completed 0 diffs
}
