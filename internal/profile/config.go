package profile

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/fault"
)

// members is a JSON object that Parley changes in part and otherwise passes on.
type members map[string]jsontext.Value

// editEnvJSON changes the JSON object in an environment variable, keeping what
// the user put there.
func (l *Launch) editEnvJSON(name string, edit func(members) error) error {
	config := members{}
	var err error
	if text := l.Getenv(name); strings.TrimSpace(text) != "" {
		err = unmarshalLoose([]byte(text), &config)
	}
	if config == nil {
		config = members{}
	}
	if err == nil {
		err = edit(config)
	}
	if err != nil {
		// The decoder's own message could quote a secret.
		return fault.New(fault.Invalid, "%s does not hold a valid JSON configuration", name).Fix("correct or unset it")
	}
	l.Command.Env[name] = string(marshal(config))
	return nil
}

// appendTo adds an item to the list under a key.
func (m members) appendTo(key, item string) error {
	var list []jsontext.Value
	if value, ok := m[key]; ok {
		if err := json.Unmarshal(value, &list); err != nil {
			return err
		}
	}
	m[key] = marshal(append(list, marshal(item)))
	return nil
}

// set puts a value at a path of nested objects, keeping their other members.
func (m members) set(path []string, value jsontext.Value) {
	if len(path) > 1 {
		inner := members{}
		maps.Copy(inner, peek[members](m[path[0]]))
		inner.set(path[1:], value)
		value = marshal(inner)
	}
	m[path[0]] = value
}

// marshal encodes values that have no way to fail, mending invalid UTF-8.
func marshal[T any](value T) jsontext.Value {
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return data
}

// peek reads the parts of an agent's JSON that T names. What is absent or
// malformed stays zero.
func peek[T any](data jsontext.Value) T {
	var value T
	_ = json.Unmarshal(data, &value, jsontext.AllowInvalidUTF8(true))
	return value
}

// readSettings reads one of an agent's own settings files. A missing or broken
// one, which the agent cannot use either, gives zero values.
func readSettings[T any](path ...string) T {
	var settings T
	if data, err := os.ReadFile(filepath.Join(path...)); err == nil {
		_ = unmarshalLoose(data, &settings)
	}
	return settings
}

// readMatching returns the text of each file below dir that a pattern matches.
func readMatching(dir string, patterns ...string) (texts []string) {
	root := os.DirFS(dir)
	for _, pattern := range patterns {
		names, _ := fs.Glob(root, pattern)
		for _, name := range names {
			if data, err := fs.ReadFile(root, name); err == nil {
				texts = append(texts, string(data))
			}
		}
	}
	return texts
}

// unmarshalLoose decodes JSON as the agents accept it from people: with a
// byte-order mark, comments, trailing commas and repeated keys.
func unmarshalLoose[T any](data []byte, value *T) error {
	text := strings.TrimPrefix(string(data), "\ufeff")
	var plain []byte
	for text != "" {
		n := 1
		switch c := text[0]; {
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(text, "\n")
			continue
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
			continue
		case c == '"':
			for ; n < len(text) && text[n] != '"'; n++ {
				if text[n] == '\\' {
					n++
				}
			}
			n = min(n+1, len(text))
		case c == '}' || c == ']':
			plain = bytes.TrimSuffix(bytes.TrimSpace(plain), []byte(","))
		}
		plain, text = append(plain, text[:n]...), text[n:]
	}
	return json.Unmarshal(plain, value, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}
