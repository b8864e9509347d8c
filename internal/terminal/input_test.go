package terminal

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

func typed(e *editor, keys string) {
	for in := []byte(keys); len(in) > 0; {
		s, size := decodeKey(in)
		if size == 0 {
			return
		}
		if in = in[size:]; s.key == keyEnter {
			e.take()
		} else {
			e.press(s)
		}
	}
}

func TestEditing(t *testing.T) {
	for keys, want := range map[string]string{
		"ac\x1b[Db":                          "ab|c",
		"a👩‍💻\x7f":                           "a|",
		"one two\x17":                        "one |",
		"one two\x1bb\x0b":                   "one |",
		"one two\x01\x1b[1;5C\x1b[3~":        "one|two",
		"one\x1b\rtwo\x15":                   "one\n|",
		"a\rb\rdraft\x1b[A\x1b[A\x1b[A":      "a|",
		"a\rdraft\x1bOA\x1bOB\x1bOB":         "draft|",
		"a\rdraft\x1b[A\r\x1b[A\x1b[A":       "a|",
		"\x1b[200~a\r\nb\x03\x1b[201~\x1b[Z": "a\nb\x03|",
	} {
		var e editor
		if typed(&e, keys); e.before+"|"+e.after != want {
			t.Errorf("%q gave %q, want %q", keys, e.before+"|"+e.after, want)
		}
	}
}

func FuzzEditorStaysInItsWindow(f *testing.F) {
	f.Add("日本語のテキストです\x1b[D\x1b[D\n\x1b[200~\t\x1b[2J\x1b[201~" + strings.Repeat("long ", 40) + "\x01\x1b[1;")
	f.Fuzz(func(t *testing.T, keys string) {
		e, s := editor{label: "> "}, &screen{width: 11, height: 8, out: bufio.NewWriter(io.Discard)}
		typed(&e, keys)
		rows, at := e.rows(s)
		if len(rows) > s.height || at.fromEnd < 0 || at.fromEnd >= len(rows) || at.column > s.width || strings.Contains(strings.Join(rows, ""), "\x1b") {
			t.Errorf("the cursor is at %+v in %q", at, rows)
		}
	})
}

func TestFormFields(t *testing.T) {
	fields, err := parseForm([]byte(`{"required":["size"],"properties":{
		"size":{"type":"integer","minimum":1},
		"colour":{"type":"string","oneOf":[{"const":"r","title":"Red"},{"const":"g","title":"Green"}],"default":"r"},
		"tags":{"type":"array","items":{"enum":["a","b","c"]},"maxItems":2},
		"sure":{"type":"boolean"}}}`))
	if err != nil || len(fields) != 4 {
		t.Fatal(fields, err)
	}
	for i, answers := range []map[string]string{
		{"3": "3", "": "an answer is required", "0": "the least is 1", "1.5": "type a whole number", "NaN": "type a number"},
		{"": `"r"`, "2": `"g"`, "GREEN": `"g"`, "3": "type a number from 1 to 2"},
		{"1, c": `["a","c"]`, "a,b,c": "give at most 2 items", "": ""},
		{"Y": "true", "no": "false", "maybe": "type y or n"},
	} {
		for answer, want := range answers {
			fields[i].numbered = true
			value, err := fields[i].parse(answer)
			if err != nil {
				value = []byte(err.Error())
			}
			if string(value) != want {
				t.Errorf("%s: %q gave %s, want %s", fields[i].name, answer, value, want)
			}
		}
	}
}
