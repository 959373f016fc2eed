package grammar

import (
	"cmp"
	"context"
	"slices"

	"troupe/messages"
)

// This file has the constraints for a model that may call a tool but need not.

// CompileOptionalCalls returns the constraint for free text in which each call is to
// one of tools. It is otherwise like [Compiler.Compile].
//
// If the call markers are tokens, as in any model that was trained to call, the text
// between calls has no mask at all. Otherwise a grammar must watch for their spelling.
func (c *Compiler) CompileOptionalCalls(ctx context.Context, syntax CallSyntax, tools []Tool) (messages.Constraint, error) {
	openText, closeText := syntax.markers()
	open, hasOpen := c.vocabulary().Marker(openText)
	closing, hasClose := c.vocabulary().Marker(closeText)
	if !hasOpen || !hasClose {
		return c.Compile(ctx, textWithCalls(syntax, tools))
	}
	call, err := c.Compile(ctx, ToolCalls(syntax, tools, false))
	if err != nil {
		return nil, err
	}
	return &betweenCalls{call: call, open: open, close: closing}, nil
}

// betweenCalls allows any token, until one opens a call.
type betweenCalls struct {
	// call is the constraint of one call, before its opening token.
	call messages.Constraint
	// open and close are the tokens around a call.
	open, close int32
}

func (b *betweenCalls) Mask() messages.Mask { return nil }

func (b *betweenCalls) Next(token int32) (messages.Constraint, bool) {
	if token != b.open {
		return b, true
	}
	return inCall{call: b.call, after: b}.Next(token)
}

// inCall follows a call up to its closing token.
type inCall struct {
	// call is the state of its grammar.
	call messages.Constraint
	// after applies once it has closed.
	after *betweenCalls
}

func (c inCall) Mask() messages.Mask { return c.call.Mask() }

func (c inCall) Next(token int32) (messages.Constraint, bool) {
	next, ok := c.call.Next(token)
	switch {
	case !ok:
		return next, false
	case token == c.after.close:
		return c.after, true
	}
	return inCall{call: next, after: c.after}, true
}

// Either allows the outputs of both constraints, which come from [Compiler.Compile].
func Either(first, second messages.Constraint) messages.Constraint { return either{first, second} }

// either follows two constraints until a token fits only one.
type either struct{ first, second messages.Constraint }

func (e either) Mask() messages.Mask {
	mask := slices.Clone(e.first.Mask())
	for i, bits := range e.second.Mask() {
		mask[i] |= bits
	}
	return mask
}

func (e either) Next(token int32) (messages.Constraint, bool) {
	first, firstFits := e.first.Next(token)
	second, secondFits := e.second.Next(token)
	switch {
	case firstFits && secondFits:
		return either{first, second}, true
	case firstFits:
		return first, true
	case secondFits:
		return second, true
	}
	// One that has ended can say why.
	return cmp.Or(first, second), false
}
