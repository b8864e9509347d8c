package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
)

// verbs times each command and call on a small session.
func verbs() {
	t := newTool("parley")
	defer t.discard()
	t.run("--approve-all", "prompt", "--request-id", "first", "/demo")
	heading("Command", "Time")
	for _, line := range []string{
		"--version", "--help", "config show", "ps", "status", "logs", "approvals", "cancel", "wait first", "prompt --no-wait hello", "queue list", "queue clear",
		"set-mode ask", "set model sim-large", "sessions ensure", "sessions show", "sessions history", "sessions read", "sessions diff",
		"sessions list --local", "sessions list", "sessions prune --dry-run", "sessions export --output " + filepath.Join(t.home, "archive"),
		"sessions new", "sessions stop",
	} {
		shown, _, _ := strings.Cut(line, " --output")
		row("`"+shown+"`", ms(repeated(15, func() { t.run(strings.Fields(line)...) })))
	}

	rt := t.runtime(parley.Options{})
	defer rt.Close()
	spec := t.spec("")
	session := must(rt.Ensure(ctx, spec))
	first := must(session.Run(ctx, parley.Text("/demo"), nil)).TurnID
	models := []string{"sim-small", "sim-large"}
	fmt.Println()
	heading("Call, on a shared session", "Time")
	for _, call := range []struct {
		name string
		work func()
	}{
		{"`Ensure`, existing", func() { check(must(rt.Ensure(ctx, spec)).Close()) }},
		{"`Info`", func() { must(session.Info(ctx)) }},
		{"`List`", func() { must(rt.List(ctx, nil)) }},
		{"`Turn` and `Wait`, finished", func() { must(must(session.Turn(ctx, first)).Wait(ctx)) }},
		{"`Get` and `State`", func() {
			fresh := must(rt.Get(ctx, session.ID(), parley.Spec{}))
			must(fresh.State(ctx))
			check(fresh.Close())
		}},
		{"`Set`", func() {
			models[0], models[1] = models[1], models[0]
			must(session.Set(ctx, event.KeyModel, models[0], nil))
		}},
		{"`Start` and `End`", func() { check(must(rt.Start(ctx, spec)).End(ctx, "")) }},
		{"`Fork` and `Delete`", func() { check(rt.Delete(ctx, must(rt.Fork(ctx, session.ID(), spec)).ID())) }},
		{"`Stop`, then a turn", func() {
			check(session.Stop(ctx))
			say(session, "/say pong")
		}},
	} {
		row(call.name, ms(repeated(15, call.work)))
	}
}
