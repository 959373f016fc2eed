package parser

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"troupe/http/internal/text/tokenizer"
)

// reasoningFormat says how a family of models marks its thinking.
type reasoningFormat struct {
	open, close string
	// label follows open and gap follows close. Neither is part of the reply.
	label, gap string
	// labelOpens means that an output may start with the label alone.
	labelOpens bool
	// byDefault is whether the model thinks when enable_thinking is not set.
	byDefault bool
}

// callFormat says how a family of models writes a tool call.
type callFormat struct {
	open, close string
	// quote surrounds a string that has no escapes. It may be empty.
	quote string
	// head returns the tool's name if text is all that precedes its arguments.
	head func(text string) (name string, ok bool)
	// tail stands between the arguments and close. It may be empty.
	tail string
	// whole reads complete calls that head did not find. It returns none for other text.
	whole func(text string) []wholeCall
}

var reasoningFormats = map[string]reasoningFormat{
	"gemma4": {open: "<|channel>", close: "<channel|>", label: "thought\n", labelOpens: true},
	"qwen3":  {open: "<think>", close: "</think>", label: "\n", gap: "\n\n", byDefault: true},
}

var callFormats = map[string]callFormat{
	"gemma4": {open: "<|tool_call>", close: "<tool_call|>", quote: `<|"|>`, head: gemmaHead, whole: gemmaWhole},
	"hermes": {open: "<tool_call>", close: "</tool_call>", head: hermesHead, tail: "}", whole: hermesWhole},
}

// marker is a boundary between sections.
type marker uint8

const (
	openReasoning marker = iota
	closeReasoning
	openCall
	closeCall
)

type spelling struct {
	text   string
	marker marker
}

// Dialect is a model's way of marking reasoning and calls. It never changes, so
// all requests share it.
type Dialect struct {
	vocabulary *tokenizer.Tokenizer
	reasoning  reasoningFormat
	calls      callFormat
	// A marker that has a token matches only that token, so a reply can spell it
	// out as text. The others match by spelling.
	byToken map[int32]marker
	spelled []spelling
}

// NewDialect returns the dialect of the named parsers. Either name may be empty.
func NewDialect(vocabulary *tokenizer.Tokenizer, reasoningParser, toolCallParser string) (*Dialect, error) {
	d := &Dialect{vocabulary: vocabulary, byToken: map[int32]marker{}}
	var err error
	if d.reasoning, err = lookUp(reasoningFormats, "--reasoning-parser", reasoningParser); err != nil {
		return nil, err
	}
	if d.calls, err = lookUp(callFormats, "--tool-call-parser", toolCallParser); err != nil {
		return nil, err
	}
	for _, s := range []spelling{
		{d.reasoning.open, openReasoning}, {d.reasoning.close, closeReasoning},
		{d.calls.open, openCall}, {d.calls.close, closeCall},
	} {
		if s.text == "" {
			continue
		}
		if token, ok := vocabulary.ID(s.text); ok {
			d.byToken[token] = s.marker
		} else {
			d.spelled = append(d.spelled, s)
		}
	}
	return d, nil
}

// Plain returns the dialect in which all output is content.
func Plain(vocabulary *tokenizer.Tokenizer) *Dialect {
	return &Dialect{vocabulary: vocabulary}
}

func lookUp[Format any](formats map[string]Format, flag, name string) (Format, error) {
	format, ok := formats[name]
	if !ok && name != "" {
		names := strings.Join(slices.Sorted(maps.Keys(formats)), " or ")
		return format, fmt.Errorf("%s %q is not supported; use %s", flag, name, names)
	}
	return format, nil
}

// ThinksByDefault reports whether the model thinks unless told not to.
func (d *Dialect) ThinksByDefault() bool { return d.reasoning.byDefault }

// ReasoningTokens returns the markers around reasoning, if both are tokens.
func (d *Dialect) ReasoningTokens() (open, closing int32, ok bool) {
	open, hasOpen := d.vocabulary.ID(d.reasoning.open)
	closing, hasClose := d.vocabulary.ID(d.reasoning.close)
	return open, closing, d.reasoning.open != "" && hasOpen && hasClose
}

// CallsAreTokens reports whether both markers around a call are tokens.
func (d *Dialect) CallsAreTokens() bool {
	return !slices.ContainsFunc(d.spelled, func(s spelling) bool { return s.marker == openCall || s.marker == closeCall })
}

// Reasoning reports whether prompt ends inside reasoning. Only the text after
// the last special token counts, so a marker in a message has no effect.
func (d *Dialect) Reasoning(prompt []int32) bool {
	if d.reasoning.open == "" {
		return false
	}
	start := len(prompt)
	for start > 0 && !d.separates(prompt[start-1]) {
		start--
	}
	s := d.Rules(Options{}).start
	for _, token := range prompt[start:] {
		s.push(token, discard)
	}
	return s.section == inReasoning
}

func (d *Dialect) separates(token int32) bool {
	_, isMarker := d.byToken[token]
	return !isMarker && d.vocabulary.IsSpecial(token)
}
