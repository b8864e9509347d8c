package contract

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/state"
)

func controlCases() []testCase {
	return []testCase{
		{"controls are validated, saved and applied again", 0, controls},
		{"controls work while a turn runs", 0, controlsWhileBusy},
		{"the older mode and model methods", 0, legacyControls},
		{"controls need an owner", Shared, controlsNeedOwner},
		{"authority is checked before the write", 0, authority},
		{"capabilities are snapshots", 0, capabilitySnapshots},
		{"initial settings", 0, initialSettings},
	}
}

func controls(c *check) {
	s := c.session()
	pid := c.say(s, "/pid")
	var group sync.WaitGroup
	for key, value := range map[string]string{"mode": "Read-Only", "model": "sim-large", "thought_level": "high", "fast": "true"} {
		group.Go(func() {
			if catalog, err := s.Set(c.ctx, key, value, nil); err != nil || len(catalog.Options) != 4 {
				c.Errorf("setting %s gave %d options and %v", key, len(catalog.Options), err)
			}
		})
	}
	group.Wait()
	equal(c, len(c.info(s).Settings), 4)
	equal(c, c.say(s, "/pid"), pid)

	_, err := s.Set(c.ctx, "model", "gpt-0", nil)
	_ = c.fails(err, fault.Model)
	_, err = s.Set(c.ctx, "effort", "heroic", nil)
	_ = c.fails(err, fault.Invalid)
	_, err = s.Set(c.ctx, "colour", "blue", nil)
	_ = c.fails(err, fault.Unsupported)

	c.ok(s.Stop(c.ctx))
	reported, known := c.agentState(s), c.info(s).Metadata
	equal(c, fmt.Sprintln(reported.Mode, reported.Model, reported.Effort, reported.Fast), "read-only sim-large high true\n")
	equal(c, fmt.Sprintln(known.Mode, known.Model, known.Effort), "read-only sim-large high\n")
}

func controlsWhileBusy(c *check) {
	s := c.session()
	turn, open := c.blocked(s)
	catalog, err := s.Set(c.ctx, "model", "sim-large", nil)
	c.ok(err)
	c.that(catalog.Model == "sim-large" && c.info(s).ActiveTurn == turn.ID(), "the control gave %+v", catalog)
	open()
	equal(c, c.agentState(s).Model, "sim-large")
}

func legacyControls(c *check) {
	s := c.session("--legacy")
	for key, value := range map[string]string{"mode": "read-only", "model": "sim-large"} {
		_, err := s.Set(c.ctx, key, value, nil)
		c.ok(err)
	}
	c.ok(s.Stop(c.ctx))
	reported := c.agentState(s)
	equal(c, reported.Mode+" "+reported.Model, "read-only sim-large")
}

func controlsNeedOwner(c *check) {
	s := c.session()
	c.say(s, "/say used")
	c.ok(s.Stop(c.ctx))
	_, err := s.Set(c.ctx, "model", "sim-large", nil)
	equal(c, c.fails(err, fault.Unavailable).Code, "ACP_BACKEND_UNAVAILABLE")
	_, err = s.Set(c.ctx, "model", "sim-large", &parley.SetOptions{Temporary: true})
	c.ok(err)
	equal(c, c.info(s).Status, state.Stopped)
	equal(c, c.agentState(s).Model, "sim-large")
}

func authority(c *check) {
	s := c.session()
	withdrawn := errors.New("withdrawn")
	allowing := func(times int) *parley.SetOptions {
		return &parley.SetOptions{Check: func() error {
			if times--; times < 0 {
				return withdrawn
			}
			return nil
		}}
	}
	for times := range 2 {
		_, err := s.Set(c.ctx, "model", "sim-large", allowing(times))
		c.that(errors.Is(err, withdrawn), "with %d checks passing, got %v", times, err)
	}
	equal(c, c.agentState(s).Model, "sim-small")
	_, err := s.Set(c.ctx, "model", "sim-large", allowing(2))
	c.ok(err)
}

func capabilitySnapshots(c *check) {
	s := c.session()
	first := c.info(s).Capabilities
	c.that(slices.Contains(first.ConfigKeys, "effort") && slices.Equal(first.Controls, c.rt.Capabilities().Controls), "capabilities are %+v", first)
	c.that(c.rt.Capabilities().ConfigKeys == nil, "the runtime has a session's keys")
	clear(first.ConfigKeys)
	clear(first.Controls)
	clear(c.rt.Capabilities().Controls)
	second := c.info(s).Capabilities
	c.that(second.ConfigKeys[0] != "" && second.Controls[0] != "" && c.rt.Capabilities().Controls[0] != "", "editing one result changed another")
}

func initialSettings(c *check) {
	spec := c.Spec()
	spec.Settings = []state.Setting{
		{Key: "colour", Value: "blue"}, {Key: "effort", Value: "xhigh", Aliases: []string{"HIGH"}}, {Key: "model", Value: "sim-small"},
	}
	s := c.ensure(spec)
	var report string
	for _, item := range s.SettingsReport() {
		report += fmt.Sprintf("%s=%s %s; ", item.Key, item.Applied, item.Status)
	}
	equal(c, report, "model=sim-small already-set; effort=high applied; colour= skipped; ")
	c.that(!s.SettingsReport().OK() && s.SettingsReport()[:2].OK() && c.agentState(s).Effort == "high", "the report is %+v", s.SettingsReport())

	spec.Name, spec.StrictSettings = "strict", true
	_, err := c.rt.Ensure(c.ctx, spec)
	_ = c.fails(err, fault.Settings)
	spec.StrictSettings, spec.Settings[0].Required = false, true
	_, err = c.rt.Ensure(c.ctx, spec)
	_ = c.fails(err, fault.Settings)
}
