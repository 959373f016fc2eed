package sim

import "troupe/messages"

// The simulated model. A position's KV is a tag: a hash of everything that real
// KV depends on. The next token is a function of the last tag and the seed.
const (
	vocabulary = 64
	stopToken  = 0
	// stopWord ends a request that has a stop rule.
	stopWord   = 1
	imageToken = vocabulary - 1
)

type tag uint64

// The tags that no position has.
const (
	garbage tag = iota
	notANumber
	// reportedNaN is a NaN that a step has read, and of which the engine has heard.
	reportedNaN
)

// tagAfter returns the tag of token at the position after tags.
func tagAfter(r *messages.Request, tags []tag, token int32) tag {
	if len(tags) == 0 {
		return tagAt(r, 0, garbage, token)
	}
	return tagAt(r, len(tags), tags[len(tags)-1], token)
}

// tagAt returns the tag of token at a position, given the one before it.
func tagAt(r *messages.Request, position int, before tag, token int32) tag {
	state := uint64(before)
	if position == 0 {
		state = uint64(len(r.CacheSalt))
	}
	for _, image := range r.Images {
		if image.Start <= position && position < image.End() {
			state = mix(state, uint64(image.Hash[0])+1)
		}
	}
	return tag(mix(state+1, uint64(token)) | 4)
}

func pick(last tag, seed uint64, mask messages.Mask) int32 {
	token := int32(mix(uint64(last), seed) >> 8 % imageToken)
	for !mask.Allows(token) {
		token = (token + 1) % imageToken
	}
	return token
}

// reference returns a request's output with no engine at all.
func reference(r *messages.Request) (output []int32, reason messages.Reason) {
	var tags []tag
	for _, token := range r.Prompt {
		tags = append(tags, tagAfter(r, tags, token))
	}
	for len(output) < r.MaxTokens {
		var mask messages.Mask
		if r.Constraint != nil {
			mask = parity(len(output)).Mask()
		}
		token := pick(tags[len(tags)-1], r.Sampling.Seed, mask)
		output, tags = append(output, token), append(tags, tagAfter(r, tags, token))
		if token == stopToken && len(r.Sampling.StopTokens) > 0 || token == stopWord && r.Stop != nil {
			return output, messages.ReasonStop
		}
	}
	return output, messages.ReasonLength
}

// parity is a grammar: even and odd tokens take turns.
type parity int

func (p parity) Next(token int32) (messages.Constraint, bool) { return p + 1, p.Mask().Allows(token) }

func (p parity) Mask() messages.Mask {
	mask := make(messages.Mask, vocabulary/8)
	for i := range mask {
		mask[i] = 0x55 << (p % 2)
	}
	return mask
}

type stopRule struct{}

func (s stopRule) Next(token int32) (messages.StopRule, string) {
	if token == stopWord {
		return s, "word"
	}
	return s, ""
}
