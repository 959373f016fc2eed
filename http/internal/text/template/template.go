// Package template turns a conversation into a prompt with the model's own chat
// template, as transformers' apply_chat_template does. A Template is safe for
// concurrent use.
package template

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/jinja"
)

// Template is a model's chat template.
type Template struct {
	// withTools serves requests that have tools. It is usually plain.
	plain, withTools *jinja.Template
	// habits are what probing has shown of the two.
	habits habits
	// source and toolsSource are the Jinja of plain and, if that is another, of withTools.
	// Both are empty for a template that came with a request.
	source, toolsSource string
}

// Chat is what a template renders.
type Chat struct {
	// Messages is an array. Tools is an array, or null.
	Messages, Tools jsonvalue.Value
	// AddGenerationPrompt opens the model's turn. ContinueFinalMessage instead
	// ends the prompt inside the last message.
	AddGenerationPrompt, ContinueFinalMessage bool
	// Tokens has the tokenizer's named tokens, such as bos_token.
	Tokens map[string]string
	// Variables is an object of further names, or null. It overrides Tokens.
	Variables jsonvalue.Value
}

// Parse reads the Jinja source of a template that the operator chose.
func Parse(source string) (*Template, error) {
	parsed, err := jinja.Parse(strings.TrimPrefix(source, "\ufeff"))
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	t, err := newTemplate(context.Background(), parsed)
	if err != nil {
		return nil, err
	}
	t.source = strings.TrimPrefix(source, "\ufeff")
	return t, nil
}

// Source returns the Jinja that renders a chat with no tools.
func (t *Template) Source() string { return t.source }

// Mentions reports whether the template spells out text, or uses one of the named tokens
// that stands for it.
func (t *Template) Mentions(text string, tokens map[string]string) bool {
	sources := t.source + t.toolsSource
	for name, token := range tokens {
		if token == text && strings.Contains(sources, name) {
			return true
		}
	}
	return strings.Contains(sources, text)
}

// ParseUntrusted reads a source that came with a request. Its work and memory count
// against the budget in ctx. An error is as for [Template.Render].
func ParseUntrusted(ctx context.Context, source string) (*Template, error) {
	parsed, err := jinja.ParseUntrusted(ctx, strings.TrimPrefix(source, "\ufeff"))
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	return newTemplate(ctx, parsed)
}

func newTemplate(ctx context.Context, parsed *jinja.Template) (t *Template, err error) {
	t = &Template{plain: parsed, withTools: parsed}
	if err = t.probe(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Render returns the prompt. An error is the template's own complaint about the
// chat or a limit that was passed, or it wraps ctx's or the budget's.
func (t *Template) Render(ctx context.Context, chat Chat) (string, error) {
	if !chat.ContinueFinalMessage {
		return t.render(ctx, chat)
	}
	if chat.AddGenerationPrompt {
		return "", errors.New("continue_final_message and add_generation_prompt cannot both be true; set add_generation_prompt to false")
	}
	return t.renderContinued(ctx, chat)
}

func (t *Template) render(ctx context.Context, chat Chat) (string, error) {
	chosen := t.plain
	if !chat.Tools.IsNull() {
		chosen = t.withTools
	}
	prompt, err := chosen.Render(ctx, chat.variables())
	if err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	return prompt, nil
}

func (c Chat) variables() jsonvalue.Value {
	all := []jsonvalue.Member{{Key: "documents"}}
	for name, token := range c.Tokens {
		all = append(all, jsonvalue.Member{Key: name, Value: jsonvalue.NewString(token)})
	}
	return jsonvalue.NewObject(append(append(all, c.Variables.Members()...),
		jsonvalue.Member{Key: "messages", Value: c.Messages},
		jsonvalue.Member{Key: "tools", Value: c.Tools},
		jsonvalue.Member{Key: "add_generation_prompt", Value: jsonvalue.NewBool(c.AddGenerationPrompt)})...)
}
