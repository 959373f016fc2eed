package grammar

import "troupe/messages"

// Reasoning describes a model's thought channel.
type Reasoning struct {
	// Open and Close are the tokens around a thought.
	Open, Close int32
	// Opened says that the prompt ends inside the channel. If it does not, the
	// model may open the channel first, or answer at once.
	Opened bool
}

// AfterReasoning lets the model think freely before answer applies. A thought
// is ordinary text and ends only with r.Close, so the output cannot stop in it.
func (c *Compiler) AfterReasoning(answer messages.Constraint, r Reasoning) messages.Constraint {
	v := c.vocabulary()
	thought := &inThought{answer, r.Close, v.With(v.Text(), r.Close)}
	if r.Opened {
		return thought
	}
	return &beforeThought{thought, r.Open, v.With}
}

type inThought struct {
	answer messages.Constraint
	close  int32
	mask   messages.Mask
}

func (t *inThought) Mask() messages.Mask { return t.mask }

func (t *inThought) Next(token int32) (messages.Constraint, bool) {
	switch {
	case token == t.close:
		return t.answer, true
	case token >= 0 && int(token) < 8*len(t.mask) && t.mask.Allows(token):
		return t, true
	default:
		return nil, false
	}
}

type beforeThought struct {
	thought *inThought
	open    int32
	with    func(messages.Mask, int32) messages.Mask
}

func (b *beforeThought) Mask() messages.Mask { return b.with(b.thought.answer.Mask(), b.open) }

func (b *beforeThought) Next(token int32) (messages.Constraint, bool) {
	if token == b.open {
		return b.thought, true
	}
	return b.thought.answer.Next(token)
}
