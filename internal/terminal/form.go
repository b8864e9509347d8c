package terminal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
)

// field is one property of a question's schema, which ACP keeps flat.
type field struct {
	name     string
	required bool
	// numbered says that the options were shown in a numbered list.
	numbered bool

	Type        string         `json:"type"`
	Title       string         `json:"title"`
	Description string         `json:"description"`
	Default     jsontext.Value `json:"default"`
	Enum        []string       `json:"enum"`
	OneOf       []option       `json:"oneOf"`
	AnyOf       []option       `json:"anyOf"`
	Items       *field         `json:"items"`
	Minimum     *float64       `json:"minimum"`
	Maximum     *float64       `json:"maximum"`
	MinLength   int            `json:"minLength"`
	MaxLength   int            `json:"maxLength"`
	MinItems    int            `json:"minItems"`
	MaxItems    int            `json:"maxItems"`
}

type option struct {
	Value       string `json:"const"`
	Title       string `json:"title"`
	Description string `json:"description"`
}

// parseForm returns a schema's fields in the agent's order.
func parseForm(schema jsontext.Value) (fields []field, err error) {
	defer func() {
		if err != nil {
			err = fault.Wrap(fault.Protocol, err, "the agent's form cannot be read")
		}
	}()
	var form struct {
		Properties jsontext.Value `json:"properties"`
		Required   []string       `json:"required"`
	}
	if len(schema) == 0 {
		return nil, nil
	}
	if err := codec.Unmarshal(schema, &form); err != nil || form.Properties.Kind() != '{' {
		return nil, err
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(form.Properties))
	for _, err = decoder.ReadToken(); err == nil && decoder.PeekKind() != '}'; {
		var name jsontext.Token
		if name, err = decoder.ReadToken(); err != nil {
			break
		}
		f := field{name: name.String(), required: slices.Contains(form.Required, name.String())}
		var value jsontext.Value
		if value, err = decoder.ReadValue(); err == nil {
			err = codec.Unmarshal(value, &f)
		}
		fields = append(fields, f)
	}
	return fields, err
}

func (f *field) options() []option {
	if f.Items != nil {
		return f.Items.options()
	}
	options := slices.Concat(f.OneOf, f.AnyOf)
	for _, value := range f.Enum {
		options = append(options, option{Value: value})
	}
	return options
}

// parse turns what was typed into the field's value, which is nil if the field
// is left out.
func (f *field) parse(typed string) (jsontext.Value, error) {
	typed = strings.TrimSpace(typed)
	switch {
	case typed == "" && len(f.Default) > 0 && f.Default.Kind() != 'n':
		return f.Default, nil
	case typed == "" && f.required:
		return nil, errors.New("an answer is required")
	case typed == "":
		return nil, nil
	case f.Type == "boolean":
		for word, value := range map[string]bool{"yes": true, "true": true, "no": false, "false": false} {
			if strings.HasPrefix(word, strings.ToLower(typed)) {
				return codec.Marshal(value)
			}
		}
		return nil, errors.New("type y or n")
	case f.Type == "number" || f.Type == "integer":
		return f.parseNumber(typed)
	case f.Type == "array":
		var items, values []string
		if codec.Unmarshal([]byte(typed), &items) != nil {
			items = strings.Split(typed, ",")
		}
		for _, item := range items {
			value, err := f.pick(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
		if err := within(len(values), f.MinItems, f.MaxItems, "item"); err != nil {
			return nil, err
		}
		return codec.Marshal(values)
	}
	value, err := f.pick(typed)
	if err = cmp.Or(err, within(utf8.RuneCountInString(value), f.MinLength, f.MaxLength, "character")); err != nil {
		return nil, err
	}
	return codec.Marshal(value)
}

func within(n, least, most int, noun string) error {
	switch {
	case n < least:
		return errors.New("give at least " + Plural(least, noun))
	case most > 0 && n > most:
		return errors.New("give at most " + Plural(most, noun))
	}
	return nil
}

func (f *field) parseNumber(typed string) (jsontext.Value, error) {
	number, err := strconv.ParseFloat(typed, 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return nil, errors.New("type a number")
	case f.Type == "integer" && number != math.Trunc(number):
		return nil, errors.New("type a whole number")
	case f.Minimum != nil && number < *f.Minimum:
		return nil, fmt.Errorf("the least is %v", *f.Minimum)
	case f.Maximum != nil && number > *f.Maximum:
		return nil, fmt.Errorf("the most is %v", *f.Maximum)
	}
	if whole, err := strconv.ParseInt(typed, 10, 64); err == nil {
		return codec.Marshal(whole)
	}
	return codec.Marshal(number)
}

// pick takes an option by its number in the list, its value or its title.
func (f *field) pick(typed string) (string, error) {
	options := f.options()
	if len(options) == 0 {
		return typed, nil
	}
	if n, err := strconv.Atoi(typed); f.numbered && err == nil && n >= 1 && n <= len(options) {
		return options[n-1].Value, nil
	}
	values := make([]string, len(options))
	for i, o := range options {
		if values[i] = o.Value; typed != "" && (strings.EqualFold(typed, o.Value) || strings.EqualFold(typed, o.Title)) {
			return o.Value, nil
		}
	}
	if !f.numbered {
		return "", errors.New("use one of " + strings.Join(values, ", "))
	}
	return "", fmt.Errorf("type a number from 1 to %d", len(options))
}

func (f *field) label() string {
	label := cmp.Or(f.Title, f.name)
	switch f.Type {
	case "boolean":
		label += " (y/n)"
	case "array":
		label += " (comma-separated)"
	}
	if preset := rawText(f.Default); preset != "" {
		label += " [" + preset + "]"
	} else if !f.required {
		label += " (optional)"
	}
	return CleanLine(label) + ":"
}

// FillIn answers a question with a text for each field, read as one typed into its form is.
func FillIn(request *event.Request, given map[string]string) (event.Answer, error) {
	fields, err := parseForm(request.Schema)
	if err != nil {
		return event.Answer{}, err
	}
	for name := range given {
		if !slices.ContainsFunc(fields, func(f field) bool { return f.name == name }) {
			return event.Answer{}, fault.New(fault.Invalid, "the question has no field %q", name).Fix("`parley approvals` shows its form")
		}
	}
	return accept(request, fields, func(f *field) (jsontext.Value, error) {
		value, err := f.parse(given[f.name])
		if err != nil {
			return nil, fault.New(fault.Invalid, "bad value for the field %q", f.name).Fix("%v", err)
		}
		return value, nil
	})
}

// accept makes the answer from each field's value.
func accept(request *event.Request, fields []field, valueOf func(*field) (jsontext.Value, error)) (_ event.Answer, err error) {
	content := map[string]jsontext.Value{}
	for _, f := range fields {
		value, err := valueOf(&f)
		if err != nil {
			return event.Answer{}, err
		}
		if value != nil {
			content[f.name] = value
		}
	}
	answer := event.Answer{Verdict: event.AllowOnce}
	if request.URL == "" {
		answer.Content, err = json.Marshal(content, codec.Options(), json.Deterministic(true))
	}
	return answer, err
}
