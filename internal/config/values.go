package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parley-acp/parley/permission"
)

// The types here check their own text, so that a flag and a config key take the
// same values and a bad one in a file is reported with its position.

// Format is how a command prints.
type Format string

// The formats.
const (
	Text   Format = "text"
	JSON   Format = "json"
	Quiet  Format = "quiet"
	Events Format = "events"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error { return oneOf(f, text, Text, JSON, Quiet, Events) }

// Mode is a permission mode.
type Mode permission.Mode

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error {
	return oneOf((*permission.Mode)(m), text, modesByStrictness()...)
}

func modesByStrictness() []permission.Mode {
	return []permission.Mode{permission.ModeDenyAll, permission.ModeApproveReads, permission.ModeApproveAll}
}

func (m Mode) looserThan(other Mode) bool {
	modes := modesByStrictness()
	return slices.Index(modes, permission.Mode(m)) > slices.Index(modes, permission.Mode(other))
}

// Fallback is what becomes of a request that nobody can be asked about.
type Fallback permission.Fallback

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Fallback) UnmarshalText(text []byte) error {
	return oneOf((*permission.Fallback)(f), text, permission.FallbackDeny, permission.FallbackFail, permission.FallbackWait)
}

type action permission.Action

func (a *action) UnmarshalText(text []byte) error {
	return oneOf((*permission.Action)(a), text, permission.Approve, permission.Deny, permission.Escalate)
}

// AuthPolicy says what to do when an agent offers sign-in methods and none has a credential.
type AuthPolicy string

// The auth policies.
const (
	AuthSkip AuthPolicy = "skip"
	AuthFail AuthPolicy = "fail"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *AuthPolicy) UnmarshalText(text []byte) error { return oneOf(p, text, AuthSkip, AuthFail) }

func oneOf[T ~string](target *T, text []byte, allowed ...T) error {
	names := make([]string, len(allowed))
	for i, value := range allowed {
		if names[i] = string(value); strings.EqualFold(strings.TrimSpace(string(text)), names[i]) {
			*target = value
			return nil
		}
	}
	last := len(names) - 1
	return fmt.Errorf("use %s or %s", strings.Join(names[:last], ", "), names[last])
}

// Seconds is a span of time that is not negative. As text it may have a unit, as in 5m.
type Seconds float64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seconds) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	if span, notSpan := time.ParseDuration(string(text)); notSpan == nil {
		value, err = span.Seconds(), nil
	}
	if err != nil || !(value >= 0 && value < time.Duration(math.MaxInt64).Seconds()) {
		return errors.New("use a number of seconds, 0 or more")
	}
	*s = Seconds(value)
	return nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(number []byte) error { return s.UnmarshalText(number) }

// Duration converts s. Nil gives zero, and nothing else that is above zero does.
func (s *Seconds) Duration() time.Duration {
	if s == nil {
		return 0
	}
	return time.Duration(math.Ceil(float64(*s) * float64(time.Second)))
}

// Count is a whole number above zero.
type Count int

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Count) UnmarshalText(text []byte) error {
	value, err := strconv.Atoi(string(text))
	if err != nil || value < 1 {
		return errors.New("use a whole number, 1 or more")
	}
	*c = Count(value)
	return nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Count) UnmarshalJSON(number []byte) error {
	if string(number) == "null" {
		return nil
	}
	return c.UnmarshalText(number)
}

// Protocol is a version of ACP.
type Protocol int

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Protocol) UnmarshalText(text []byte) error {
	var version string
	err := oneOf(&version, text, "1", "2")
	if err == nil {
		*p = Protocol(version[0] - '0')
	}
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Protocol) UnmarshalJSON(number []byte) error { return p.UnmarshalText(number) }
