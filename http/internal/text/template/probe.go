package template

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/jinja"
)

// habits are the ways in which templates differ that their caller must know. They are
// found by rendering small chats, so that no template is known by name.
type habits struct {
	// takesParts means that a message's content may be a list.
	takesParts bool
	// putsTextAfterResults means that the text of a message with calls follows their results.
	putsTextAfterResults bool
	// showsReferences means that the prompt has what a $ref in a tool points to.
	showsReferences bool
}

// TakesParts reports whether a message's content may be a list of parts. If
// not, the caller must join the parts into a string.
func (t *Template) TakesParts() bool { return t.habits.takesParts }

// PutsTextAfterResults reports whether a message's text is taken for the answer to its
// calls' results. If so, the caller must put text that came before the calls into a
// message of its own.
func (t *Template) PutsTextAfterResults() bool { return t.habits.putsTextAfterResults }

// ShowsReferences reports whether the model gets to see what a $ref in a tool's
// parameters points to. If not, the caller should use [InlineReferences].
func (t *Template) ShowsReferences() bool { return t.habits.showsReferences }

// The chats that are tried. Each word that ends in "probe" is looked for in the prompt.
var (
	partsProbe = mustParse(`[{"role": "user", "content": [{"type": "text", "text": "content-probe"}]}]`)
	callProbe  = mustParse(`[
		{"role": "user", "content": "Go."},
		{"role": "assistant", "content": "text-probe",
			"tool_calls": [{"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {}}}]},
		{"role": "tool", "tool_call_id": "call00001", "content": "result-probe"}]`)
	plainProbe = mustParse(`[{"role": "user", "content": "question-probe"}]`)
	toolsProbe = mustParse(`[{"type": "function", "function": {"name": "f", "description": "A tool.", "parameters": {
		"type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}, "required": ["a"],
		"$defs": {"A": {"type": "object", "properties": {"field_probe": {"type": "string"}}}}}}}]`)
)

func mustParse(text string) jsonvalue.Value {
	value, err := jsonvalue.Parse([]byte(text))
	if err != nil {
		panic(err)
	}
	return value
}

// probe finds the template's habits. The error is ctx's or the budget's.
func (t *Template) probe(ctx context.Context) error {
	var stopped error
	// A template that reaches a limit on so small a chat would take as long on each of the others.
	runsAway := false
	// A chat that the template fails on gives an empty prompt.
	try := func(messages, tools jsonvalue.Value) string {
		if runsAway {
			return ""
		}
		prompt, err := t.Render(ctx, Chat{Messages: messages, Tools: tools, Tokens: map[string]string{"bos_token": "", "eos_token": ""}})
		if ctx.Err() != nil || errors.Is(err, budget.ErrBusy) {
			stopped = cmp.Or(ctx.Err(), err)
		}
		runsAway = errors.Is(err, jinja.ErrLimit)
		return prompt
	}

	// A template that wants a string fails on a list, drops it, or prints it with its keys.
	prompt := try(partsProbe, jsonvalue.Value{})
	printsKeys := strings.Contains(prompt, "content-probe'}") || strings.Contains(prompt, `content-probe"}`)
	t.habits.takesParts = strings.Contains(prompt, "content-probe") && !printsKeys

	_, afterResult, _ := strings.Cut(try(callProbe, jsonvalue.Value{}), "result-probe")
	t.habits.putsTextAfterResults = strings.Contains(afterResult, "text-probe")

	t.habits.showsReferences = strings.Contains(try(plainProbe, toolsProbe), "field_probe")
	return stopped
}

// Try renders a chat of one question, with the named tokens and the variables that a real
// one would have. It fails if the template does, or if the prompt lacks the question.
func (t *Template) Try(tokens map[string]string, variables jsonvalue.Value) error {
	prompt, err := t.Render(context.Background(), Chat{Messages: plainProbe, AddGenerationPrompt: true, Tokens: tokens, Variables: variables})
	if err == nil && !strings.Contains(prompt, "question-probe") {
		return errors.New("the prompt lacks the message's text")
	}
	return err
}
