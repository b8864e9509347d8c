//go:build interop

package interop

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/agent"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/fakemodel"
	"github.com/parley-acp/parley/permission"
	"github.com/parley-acp/parley/state"
)

func recoveryStory() story {
	return story{"recovery", []scenario{
		always("A never-prompted session resumes", (*trial).neverPrompted),
		{"Cost per turn, across a restart", (*trial).cost},
		always("The agent's inner process dies", (*trial).innerProcessDies),
		always("Loading history from the agent", (*trial).load),
		always("A lost conversation is an error", (*trial).lost),
		always("Owner killed: history, initial settings and added system prompt kept", (*trial).ownerKilled),
	}}
}

func (c *trial) neverPrompted(t *testing.T) {
	s := c.session(t)
	succeed(t, s.Stop(t.Context()))
	c.say(t, s, "First words.")
}

// cost makes the turn after the restart dearer than all before it, which hides a
// count that began again.
func (c *trial) cost(t *testing.T) bool {
	s := c.session(t)
	oneCall := c.say(t, s, "Priced.").Usage.Cost
	if oneCall == 0 {
		return false
	}
	calls := math.Ceil(c.info(t, s).Usage.Cost/oneCall) + 1
	succeed(t, s.Stop(t.Context()))
	result := must(c.try(t, s, permission.ApproveAll, strings.Repeat(fakemodel.Shell("true"), int(calls)-1)))(t)
	c.costs(t, result, calls, oneCall)
	return true
}

func (c *trial) costs(t *testing.T, result event.Result, calls, oneCall float64) {
	t.Helper()
	if math.Abs(result.Usage.Cost-calls*oneCall) > oneCall/100 {
		t.Errorf("a turn of %v model calls cost %v, and one call %v", calls, result.Usage.Cost, oneCall)
	}
}

// innerProcessDies leaves only the adapter, where there is one.
func (c *trial) innerProcessDies(t *testing.T) {
	s := c.session(t)
	oneCall := c.say(t, s, "Before it died.").Usage.Cost
	turn := c.begin(t, s, endless(), nil, event.TypeText)
	victims := c.processes()
	if len(victims) > 1 {
		delete(victims, c.info(t, s).AgentPID)
	}
	for pid, line := range victims {
		if !strings.Contains(line, "pi-launcher") {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone with an earlier one
		}
	}
	_, err := turn.Wait(t.Context())
	wantCode(t, err, fault.AgentExited)
	if c.costs(t, c.say(t, s, "After it died."), 1, oneCall); !c.model.Last().Has(fakemodel.Assistant, "Before it died.") {
		t.Error("the history is gone")
	}
}

// load is done by a host whose store has never seen the conversation.
func (c *trial) load(t *testing.T) {
	s := c.session(t)
	c.say(t, s, "Kept by the agent.")
	succeed(t, s.Stop(t.Context()))
	rt := c.runtime(t, parley.Options{NoStorage: true})
	loaded := must(rt.Load(t.Context(), c.info(t, s).AgentSessionID, c.spec()))(t)
	replayed := ""
	for _, entry := range must(loaded.DrainHistory(t.Context()))(t) {
		if text, ok := entry.Event.(event.Text); ok {
			replayed += text.Text
		}
	}
	if c.say(t, loaded, "Only this."); strings.Count(replayed, "Kept by the agent.") != 1 || !c.model.Last().Has(fakemodel.Assistant, "Kept by the agent.") {
		t.Errorf("the history is %q, or did not reach the model", replayed)
	}
	succeed(t, rt.Close())
}

// lost removes all that the agent has stored since it was set up.
func (c *trial) lost(t *testing.T) {
	s := c.session(t)
	c.say(t, s, "Soon forgotten.")
	conversation := c.info(t, s).AgentSessionID
	succeed(t, s.Stop(t.Context()))
	succeed(t, filepath.WalkDir(c.Home, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == c.store():
			return fs.SkipDir
		case err != nil || entry.IsDir() || c.IsSetup(path):
			return err
		}
		return os.Remove(path)
	}))
	before := len(c.model.Requests())
	_, err := c.try(t, s, permission.DenyAll, fakemodel.Say("In another conversation."))
	if wantCode(t, err, fault.Resume); len(c.model.Requests()) != before || c.info(t, s).AgentSessionID != conversation {
		t.Error("the prompt went to another conversation")
	}
}

func (c *trial) ownerKilled(t *testing.T) {
	const instructions = "Answer like a lighthouse keeper."
	spec := c.spec()
	spec.SystemPrompt = &agent.SystemPrompt{Text: instructions}
	spec.Settings = []state.Setting{{Key: event.KeyEffort, Value: "high"}, {Key: event.KeyModel, Value: c.OtherModel}, {Key: event.KeyMode, Value: "edit"}}
	s := c.open(t, spec)
	hasEffort := c.Name != "gemini"
	if report := s.SettingsReport(); len(report) != 3 || !report[:2].OK() || report[2].Key != event.KeyEffort || report.OK() != hasEffort {
		t.Fatalf("the initial settings came to %+v", report)
	}
	chosen := c.info(t, s)
	check := func(when string) {
		t.Helper()
		last, now := c.model.Last(), c.info(t, s)
		if !strings.Contains(last.Model, c.OtherModel) || hasEffort && last.Effort != "high" {
			t.Errorf("%s, the model is %q at effort %q; %+v", when, last.Model, last.Effort, s.SettingsReport())
		}
		if now.Metadata.Mode != chosen.Metadata.Mode || now.AgentSessionID != chosen.AgentSessionID {
			t.Errorf("%s, the mode is %q and the conversation %s", when, now.Metadata.Mode, now.AgentSessionID)
		}
		if !strings.Contains(string(last.Body), instructions) || len(last.System) < 1000 {
			t.Errorf("%s, the added instructions or the agent's own are missing from %.2000q", when, last.System)
		}
	}
	c.say(t, s, "Remember the walrus.")
	check("at first")

	turn := c.begin(t, s, endless(), nil, event.TypeText)
	orphans, calls := c.processes(), len(c.model.Requests())
	c.killOwner(t, s)
	if _, err := turn.Wait(t.Context()); !errors.Is(err, fault.OutcomeUnknown) {
		t.Errorf("the interrupted turn gave %v", err)
	}
	c.say(t, s, "Back again.")
	check("after the crash")
	if !c.model.Last().Has(fakemodel.Assistant, "Remember the walrus.") || len(c.model.Requests()) != calls+1 {
		t.Errorf("the model got %d calls, the last with %+v", len(c.model.Requests())-calls, c.model.Last().History)
	}
	for pid, line := range c.processes() {
		if orphans[pid] != "" {
			t.Errorf("the dead owner's %q is still running", line)
		}
	}
	if c.Name != "codex" { // whose other model has no plain tools
		must(c.try(t, s, permission.DenyAll, fakemodel.Write(c.path("free.txt"), "yes\n")))(t)
		c.holds(t, "free.txt", "yes\n")
	}
	answers := slices.DeleteFunc(must(s.State(t.Context()))(t).Thread.List(), func(entry state.ThreadEntry) bool {
		return entry.Kind != state.AssistantMessage || !strings.Contains(entry.Text, "walrus")
	})
	if len(answers) != 1 {
		t.Errorf("the first answer is in the history %d times", len(answers))
	}
}
