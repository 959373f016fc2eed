package parser

import "troupe/messages"

// BoundThinking returns a constraint that closes the reasoning once it has taken
// budgetTokens, as [Parser.ReasoningTokens] counts them. The opening marker and the
// label are always completed, so that the model sees a well-formed thought.
//
// Inner is the output's other constraint, or nil. It must allow the closing marker
// anywhere in reasoning. The dialect must have [Dialect.ReasoningTokens].
func (r *Rules) BoundThinking(inner messages.Constraint, budgetTokens, vocabularySize int) messages.Constraint {
	_, closing, _ := r.dialect.ReasoningTokens()
	onlyClose := make(messages.Mask, (vocabularySize+7)/8)
	onlyClose[closing/8] = 1 << (closing % 8)
	start := r.start
	// A prompt that has opened the reasoning may have the label too.
	if r.options.InReasoning {
		start.label = ""
	}
	return boundedThinking{splitter: start, inner: inner, leftTokens: budgetTokens, onlyClose: onlyClose}
}

// boundedThinking is a [messages.Constraint].
type boundedThinking struct {
	// splitter says whether the output is in reasoning.
	splitter splitter
	// inner is the state of the other constraint, or nil.
	inner messages.Constraint
	// leftTokens is what remains of the budget, which all the output's thoughts share.
	leftTokens int
	// onlyClose allows nothing but the marker that ends reasoning.
	onlyClose messages.Mask
}

func (b boundedThinking) mustClose() bool {
	return b.leftTokens <= 0 && b.splitter.section == inReasoning && b.splitter.label == ""
}

func (b boundedThinking) Mask() messages.Mask {
	switch {
	case b.mustClose():
		return b.onlyClose
	case b.inner != nil:
		return b.inner.Mask()
	}
	return nil
}

func (b boundedThinking) Next(token int32) (messages.Constraint, bool) {
	if b.mustClose() && !b.onlyClose.Allows(token) {
		return nil, false
	}
	if b.inner != nil {
		var ok bool
		if b.inner, ok = b.inner.Next(token); !ok {
			return b.inner, false
		}
	}
	b.splitter.push(token, discard)
	if b.splitter.section == inReasoning {
		b.leftTokens--
	}
	return b, true
}
