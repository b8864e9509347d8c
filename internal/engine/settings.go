package engine

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/acp"
	"github.com/parley-acp/parley/internal/ledger"
	"github.com/parley-acp/parley/state"
)

func valueOf(settings []state.Setting, key string) string {
	if at := slices.IndexFunc(settings, func(s state.Setting) bool { return s.Key == key }); at >= 0 {
		return settings[at].Value
	}
	return ""
}

// inOrder puts mode, model and effort first, since each can change what the
// next offers.
func inOrder(settings []state.Setting) []state.Setting {
	rank := func(s state.Setting) int {
		return -slices.Index([]string{event.KeyEffort, event.KeyModel, event.KeyMode}, s.Key)
	}
	return slices.SortedStableFunc(slices.Values(settings), func(a, b state.Setting) int { return rank(a) - rank(b) })
}

// control is one thing that can be set, however the agent exposes it.
type control struct {
	// key is the common name if there is one, or else the option's id.
	key, current string
	choices      []event.Choice
	// option is nil for the older mode and model methods.
	option *event.Option
}

func (e *Engine) findControl(key string) (control, bool) {
	m := &e.meta
	if option := acp.FindOption(m.Options, key); option != nil {
		found := control{key: option.ID, current: option.Value, choices: option.Choices, option: option}
		for _, common := range []string{event.KeyEffort, event.KeyModel, event.KeyMode} {
			if acp.FindOption(m.Options, common) == option {
				found.key = common
			}
		}
		if option.Boolean {
			found.choices = []event.Choice{{Value: "true", Name: "on"}, {Value: "false", Name: "off"}}
		}
		return found, true
	}
	switch {
	case key == event.KeyMode && len(m.Modes) > 0:
		return control{key: key, current: m.Mode, choices: m.Modes}, true
	case key == event.KeyModel && len(m.Models) > 0:
		return control{key: key, current: m.Model, choices: m.Models}, true
	}
	return control{}, false
}

// resolve finds the agent's own name for a value.
func (e *Engine) resolve(c control, setting state.Setting) (string, error) {
	known := e.link.profile
	candidates := append([]string{setting.Value}, setting.Aliases...)
	if known.Aliases != nil {
		for _, candidate := range candidates {
			candidates = append(candidates, known.Aliases(c.key, candidate)...)
		}
	}
	shortName := func(choice event.Choice) string {
		if at := strings.LastIndexByte(choice.Value, '#'); at >= 0 {
			return choice.Value[at+1:]
		}
		return strings.ReplaceAll(choice.Name, " ", "-")
	}
	tests := []func(event.Choice, string) bool{
		func(choice event.Choice, name string) bool { return choice.Value == name },
		func(choice event.Choice, name string) bool { return choice.Name == name },
		func(choice event.Choice, name string) bool {
			return strings.EqualFold(choice.Value, name) || strings.EqualFold(choice.Name, name) || strings.EqualFold(shortName(choice), name)
		},
	}
	code := fault.Invalid
	if c.key == event.KeyModel {
		if code = fault.Model; known.ModelMatches != nil {
			tests = append(tests, func(choice event.Choice, name string) bool { return known.ModelMatches(choice.Value, name) })
		}
	}
	for _, candidate := range candidates {
		for _, test := range tests {
			matches := slices.DeleteFunc(slices.Clone(c.choices), func(choice event.Choice) bool { return !test(choice, candidate) })
			if len(matches) == 1 {
				return matches[0].Value, nil
			} else if len(matches) > 1 {
				return "", fault.New(code, "%q could mean more than one %s", candidate, c.key).Fix("choose one of: %s", listChoices(matches))
			}
		}
	}
	if setting.Value == c.current || c.key == event.KeyModel && known.OpenModels {
		return setting.Value, nil
	}
	return "", fault.New(code, "the agent has no %s %q", c.key, setting.Value).Fix("choose one of: %s", listChoices(c.choices))
}

func listChoices(choices []event.Choice) string {
	values := make([]string, len(choices))
	for i, choice := range choices {
		values[i] = choice.Value
	}
	return clip(strings.Join(values, ", "), 1000)
}

// apply puts one setting in force on the link.
func (e *Engine) apply(setting state.Setting) (result state.SettingResult, err error) {
	result = state.SettingResult{Key: setting.Key, Requested: setting.Value, Status: state.Skipped}
	l := e.link
	if l == nil {
		return result, fault.New(fault.AgentExited, "the agent exited")
	}
	c, found := e.findControl(setting.Key)
	if !found {
		var keys []event.Choice
		for _, option := range e.meta.Options {
			keys = append(keys, event.Choice{Value: option.ID})
		}
		return result, fault.New(fault.Unsupported, "the agent has no setting %q", setting.Key).Fix("its options are: %s", cmp.Or(listChoices(keys), "none"))
	}
	value, err := e.resolve(c, setting)
	if err != nil {
		return result, err
	}
	call := acp.SetMode(l.sessionID, value)
	if c.option != nil {
		call, result.OptionID = l.dialect.SetOption(l.sessionID, c.option, value), c.option.ID
	} else if c.key == event.KeyModel {
		call = acp.SetModel(l.sessionID, value)
	}
	result.Key, result.Status = c.key, state.AlreadySet
	if value != c.current {
		if c.key == event.KeyMode && l.profile.SetMode != nil {
			err = l.profile.SetMode(&l.launch, value)
			e.describe(&acp.Catalog{})
		} else {
			err = e.callInTime(call, func(answer []byte) error {
				catalog := acp.Decode[acp.Catalog](answer)
				e.meta = acp.WithValue(e.meta, c.key, value)
				e.describe(&catalog)
				return nil
			})
		}
		if result.Status = state.Applied; err != nil {
			result.Status = state.Rejected
			return result, err
		}
	}
	result.Applied = value
	return result, nil
}

// choose applies a setting and saves it for later connections.
func (e *Engine) choose(setting state.Setting) (state.SettingResult, error) {
	result, err := e.apply(setting)
	if err != nil {
		result.Reason = err.Error()
		return result, err
	}
	others := slices.DeleteFunc(slices.Clone(e.book.Settings), func(s state.Setting) bool { return s.Key == result.Key })
	e.saveSettings(append(others, state.Setting{Key: result.Key, Value: result.Applied}))
	e.publishMetadata()
	return result, nil
}

// saveSettings saves the chosen keys with the values that they have now. One
// choice can change or remove another, as a model does its effort levels.
func (e *Engine) saveSettings(chosen []state.Setting) {
	var current []state.Setting
	for _, setting := range inOrder(chosen) {
		if setting.Key == event.KeyMode && e.link != nil && setting.Value == e.link.profile.AskMode {
			current = append(current, setting) // only the user may end the asking
		} else if c, found := e.findControl(setting.Key); found {
			if e.canSetAgain(c) {
				setting.Value = c.current
			} else if setting.Value == "" {
				continue
			}
			current = append(current, state.Setting{Key: setting.Key, Value: setting.Value})
		}
	}
	if !slices.EqualFunc(current, e.book.Settings, func(a, b state.Setting) bool { return a.Key == b.Key && a.Value == b.Value }) {
		e.book.Commit("", ledger.Chosen{Settings: current})
		e.changed = true
	}
}

// canSetAgain reports whether a new link would take the control's present value.
func (e *Engine) canSetAgain(c control) bool {
	return c.key != event.KeyModel && c.key != event.KeyEffort || c.key == event.KeyModel && e.link != nil && e.link.profile.OpenModels ||
		slices.ContainsFunc(c.choices, func(choice event.Choice) bool { return choice.Value == c.current })
}

// followAgent saves what the agent has changed in a turn: a chosen setting, as when
// it leaves a planning mode, and the model or effort, as after a slash command.
func (e *Engine) followAgent(before event.Metadata) {
	chosen := slices.Clip(e.book.Settings)
	follow := func(key, was, is string) {
		if was != "" && is != was && valueOf(chosen, key) == "" {
			chosen = append(chosen, state.Setting{Key: key})
		}
	}
	follow(event.KeyModel, before.Model, e.meta.Model)
	follow(event.KeyEffort, before.Effort, e.meta.Effort)
	e.saveSettings(chosen)
}

// describe takes in what the agent says of the session.
func (e *Engine) describe(catalog *acp.Catalog) {
	e.meta = catalog.Onto(e.meta)
	if l := e.link; l != nil && l.profile.Modes != nil {
		e.meta.Mode, e.meta.Modes = l.launch.Mode, l.profile.Modes
	}
}

// relaunchForMode drops a link that was launched for another mode than the one
// now chosen, once its turn is over.
func (e *Engine) relaunchForMode() {
	l := e.link
	switch t := e.turn; {
	case l == nil || l.profile.Relaunch == nil || !l.profile.Relaunch(l.launch.Mode, valueOf(e.book.Settings, event.KeyMode)):
	case t != nil && t.outcome == nil:
		t.thenRetire = true
	default:
		e.retire(exitGrace, nil)
	}
}

func (e *Engine) publishMetadata() {
	if l := e.link; l == nil || !l.ready || reflect.DeepEqual(e.meta, e.published) {
		return
	}
	e.published, e.changed = e.meta, true
	e.book.Commit(e.updateTurn(), event.MetadataUpdated{Metadata: e.meta})
}

// restoreSettings applies the saved settings to a new link, but for those about
// to be replaced: that is how a user gets past one that the agent has dropped.
func (e *Engine) restoreSettings(replacements []state.Setting) error {
	for _, setting := range slices.Clone(e.book.Settings) {
		_, err := e.apply(setting)
		if err != nil && valueOf(replacements, setting.Key) == "" {
			return fault.Wrap(fault.Settings, err, "cannot set the saved %s %q again", setting.Key, setting.Value)
		}
		e.link.noteUnrestored(err)
	}
	return nil
}

// leftAskMode reports that the agent is in a mode where it may not ask, and
// that no user put it there.
func (e *Engine) leftAskMode() bool {
	mode := e.link.profile.AskMode
	return mode != "" && e.meta.Mode != mode && cmp.Or(valueOf(e.book.Settings, event.KeyMode), mode) == mode
}

func (e *Engine) enterAskMode() error {
	if e.link == nil || !e.leftAskMode() {
		return nil
	}
	mode := e.link.profile.AskMode
	_, err := e.apply(state.Setting{Key: event.KeyMode, Value: mode})
	if err == nil && e.meta.Mode != mode {
		err = errors.New("it stayed in mode " + e.meta.Mode)
	}
	if err != nil {
		return fault.Wrap(fault.Settings, err, "cannot put the agent in mode %q, where it asks before it acts", mode)
	}
	e.publishMetadata()
	return nil
}

// open connects and applies initial settings, each on its own.
func (e *Engine) open(r *Request) (reply Reply, err error) {
	if err := e.connect(opening{replay: r.Replay, settings: r.Settings, terms: r.Terms}); err != nil {
		return reply, err
	}
	var failed error
	for _, setting := range inOrder(r.Settings) {
		result, err := e.choose(setting)
		reply.Report = append(reply.Report, result)
		if err != nil && setting.Required && failed == nil {
			failed = fault.Wrap(fault.Settings, err, "cannot set %s to %q", setting.Key, setting.Value)
		}
	}
	e.dropIfUnrestored(!reply.Report.OK())
	if failed == nil {
		failed = e.enterAskMode()
	}
	e.relaunchForMode()
	return reply, failed
}

func (e *Engine) set(r *Request) (Reply, error) {
	if len(r.Settings) != 1 {
		return Reply{}, fault.New(fault.Invalid, "a control sets one value")
	}
	if err := e.connect(opening{settings: r.Settings, terms: r.Terms}); err != nil {
		return Reply{}, err
	}
	_, err := e.choose(r.Settings[0])
	if e.dropIfUnrestored(err != nil); err != nil {
		return Reply{}, err
	}
	e.relaunchForMode()
	return e.query(&Request{Op: OpInfo})
}

func (l *link) noteUnrestored(err error) {
	if l != nil && err != nil {
		l.unrestored = true
	}
}

// dropIfUnrestored keeps prompts off a link where a saved setting was passed
// over for a replacement that then failed.
func (e *Engine) dropIfUnrestored(replacementFailed bool) {
	if l := e.link; l != nil && l.unrestored {
		if l.unrestored = false; replacementFailed {
			e.disconnect(0)
		}
	}
}
