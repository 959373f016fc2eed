package runner

import (
	"slices"

	"troupe/messages"
)

// slot is what a worker remembers of one request.
type slot struct {
	request      uint64
	sampling     *messages.Sampling
	promptTokens int
	// tokens ends with the last row's, drafts included.
	tokens []int32
	tables [messages.MaxGroups][]messages.Page
	// options has the lists of the sampling, which sampling itself may lack.
	options *options
	ledger  ledger
	// sequel is how the last row goes on. It is nil if that row makes no pick.
	sequel *sequel
}

// start clears the slot for a request. sibling is the slot that start names, or nil.
func (s *slot) start(request uint64, start *messages.Start, sibling *slot, vocabulary int) {
	*s = slot{request: request, sampling: &start.Sampling, promptTokens: start.PromptTokens}
	if sibling == nil {
		s.options = newOptions(s.sampling, vocabulary)
	} else {
		s.options = sibling.options
		s.copyPrompt(sibling, start.Sibling.Tokens)
	}
	s.tokens = append(s.tokens, start.History...)
}

// copyPrompt takes the first tokens of another choice of the same prompt, with
// their counts, which would take far longer to work out again.
func (s *slot) copyPrompt(sibling *slot, tokens int) {
	if tokens == 0 {
		return
	}
	sibling.countUpTo(tokens)
	s.tokens = slices.Clone(sibling.tokens[:tokens])
	s.ledger = sibling.ledger.clone()
}

// replace puts tokens at position, and forgets whatever lay from there on.
func (s *slot) replace(position int, tokens []int32) {
	s.countUpTo(min(position, s.ledger.counted))
	s.tokens = append(s.tokens[:position], tokens...)
}

func (s *slot) setPages(group, first int, pages []messages.Page) {
	if len(pages) == 0 {
		return
	}
	if missing := first + len(pages) - len(s.tables[group]); missing > 0 {
		s.tables[group] = append(s.tables[group], make([]messages.Page, missing)...)
	}
	copy(s.tables[group][first:], pages)
}
