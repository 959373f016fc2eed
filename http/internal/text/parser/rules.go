package parser

import (
	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// CallPolicy says what becomes of the tool calls in an output.
type CallPolicy uint8

// The policies.
const (
	// CallsAsText gives the call markers no meaning.
	CallsAsText CallPolicy = iota
	DiscardCalls
	FirstCall
	AllCalls
)

// Options are one request's settings.
type Options struct {
	// Stops are not empty strings. They match in content only, and only once the
	// output is longer than MinTokens.
	Stops     []string
	MinTokens int
	// KeepStop leaves the matched stop string in the content, and KeepSpecial
	// the special tokens that are not markers.
	KeepStop, KeepSpecial bool

	// InReasoning means that the prompt has opened the reasoning.
	InReasoning bool
	// Constrained means that a grammar shapes the output, so that a first word
	// that reads like the reasoning's label is content.
	Constrained bool

	Calls CallPolicy
	// Parameters has each tool's JSON Schema, by which arguments get their types.
	Parameters map[string]jsonvalue.Value
}

// Rules are a dialect with one request's options. They never change, so the
// request's choices share them.
type Rules struct {
	dialect *Dialect
	options Options
	stops   *stopSet
	start   splitter
}

// Rules prepares to parse outputs under options.
func (d *Dialect) Rules(options Options) *Rules {
	r := &Rules{dialect: d, options: options, stops: newStopSet(options.Stops)}
	r.start = splitter{Rules: r, decoder: d.vocabulary.NewDecoder(false)}
	switch {
	case options.InReasoning:
		r.start.section, r.start.label = inReasoning, d.reasoning.label
	case d.reasoning.labelOpens && !options.Constrained:
		r.start.label = d.reasoning.label
	}
	return r
}

// StopRule returns the rule for the engine, or nil if there are no stops.
func (r *Rules) StopRule() messages.StopRule {
	if r.stops == nil {
		return nil
	}
	return r.start
}

func (r *Rules) heeds(m marker) bool {
	return r.options.Calls != CallsAsText || m == openReasoning || m == closeReasoning
}

func (r *Rules) skips(token int32) bool {
	vocabulary := r.dialect.vocabulary
	return vocabulary.IsSpecial(token) && !r.options.KeepSpecial && vocabulary.Bytes(token) != r.dialect.calls.quote
}
