package terminal

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/parley-acp/parley/event"
)

// fillIn asks for each field of a question, or for consent if it has none.
func (p *Printer) fillIn(ctx context.Context, request event.Request) (event.Answer, error) {
	fields, err := parseForm(request.Schema)
	if err != nil {
		p.remark(red, "The agent's form cannot be read, so it is declined.")
		return event.Answer{}, err
	}
	if len(fields) == 0 {
		label := "Accept?"
		if request.URL != "" {
			label = "Will you open this page?"
		}
		if picked, err := p.choose(ctx, label, choice{'y', "yes"}, choice{'n', "no"}); picked != 'y' {
			return event.Answer{Verdict: event.Deny}, err
		}
	}
	return accept(&request, fields, func(f *field) (jsontext.Value, error) { return p.askField(ctx, f) })
}

func (p *Printer) askField(ctx context.Context, f *field) (jsontext.Value, error) {
	if f.numbered = true; f.Description != "" {
		p.remark(faint, f.Description)
	}
	for i, o := range f.options() {
		p.remark("", strings.TrimSuffix(fmt.Sprintf("%d. %s: %s", i+1, cmp.Or(o.Title, o.Value), o.Description), ": "))
	}
	for {
		typed, err := p.readLine(ctx, f.label())
		if err != nil {
			return nil, err
		}
		value, problem := f.parse(typed)
		if problem == nil {
			return value, nil
		}
		p.remark(red, problem.Error()+" (Esc declines)")
	}
}

func (p *Printer) remark(style style, text string) {
	p.update(func() {
		for _, row := range p.screen.hanging("", " ", style, Clean(text)) {
			p.screen.commit(row)
		}
	})
}
