package cli

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/internal/codec"
	"github.com/parley-acp/parley/internal/config"
)

// promptSource is where a prompt comes from, besides the arguments.
type promptSource struct {
	file        string
	attachments []string
}

func (s *promptSource) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.file, "file", "f", "", "read the prompt from `FILE`; - is stdin")
	cmd.Flags().StringArrayVar(&s.attachments, "attach", nil, "add an image, a sound or a link to another `FILE` (with --host, its text); repeatable")
}

// readPrompt takes the file and then the words, or with neither a piped stdin.
func (a *app) readPrompt(ctx context.Context, source *promptSource, words []string) (prompt parley.Prompt, err error) {
	var text []byte
	switch {
	case source.file == "-", source.file == "" && len(words) == 0 && !isTerminal(os.Stdin):
		text, err = readStdin(ctx, a.limits.Prompt)
	case source.file != "":
		text, err = config.ReadTextFile(a.localPath(source.file), a.limits.Prompt)
	default:
		a.ignoresStdin = true
	}
	if errors.Is(err, fault.TooLarge) {
		err = fault.From(err).Fix("shorten the prompt, or raise PARLEY_QUEUE_MAX_REQUEST_BYTES")
	}
	if err == nil {
		prompt, err = parsePrompt(bytes.TrimSpace(text))
	}
	if err != nil {
		return nil, err
	}
	if typed := strings.TrimSpace(strings.Join(words, " ")); typed != "" {
		prompt = append(prompt, parley.Text(typed)...)
	}
	for _, path := range source.attachments {
		attached, err := a.attachment(a.localPath(path))
		if err != nil {
			return nil, err
		}
		prompt = append(prompt, attached...)
	}
	if len(prompt) == 0 {
		return nil, usage("the prompt is empty").Fix("give it as arguments, with --file, or on stdin")
	}
	return prompt, nil
}

// attachment sends another machine a file's text, since a link would name its own file.
func (a *app) attachment(path string) (parley.Prompt, error) {
	attached, err := parley.File(path)
	if err != nil || !a.remote() || attached[0].Type != event.BlockLink {
		return attached, err
	}
	text, err := config.ReadTextFile(path, a.limits.Prompt)
	return parley.Resource("attachment:"+url.PathEscape(attached[0].Name), string(text)), err
}

// parsePrompt takes a JSON array for ACP content blocks, and anything else for text.
func parsePrompt(text []byte) (prompt parley.Prompt, err error) {
	switch {
	case len(text) == 0:
		return nil, nil
	case text[0] != '[' || !jsontext.Value(text).IsValid(codec.Options()):
		return parley.Text(string(text)), nil
	case codec.Unmarshal(text, &prompt) != nil:
		return nil, usage("the prompt is a JSON array, but not one of ACP content blocks").Fix(`write [{"type":"text","text":"..."}], or put a word before the array`)
	}
	return prompt, nil
}

// readStdin can be interrupted, which a plain read cannot.
func readStdin(ctx context.Context, limit int) ([]byte, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = config.ReadText(os.Stdin, "stdin", limit)
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
