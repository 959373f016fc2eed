package check

import (
	"cmp"

	"troupe/messages"
	"troupe/tracing"
)

// countPlaced follows how many choices of r's reply are placed.
func (c *Checker) countPlaced(r *request, change int) {
	c.placedChoices[r.reply] += change
	if c.placedChoices[r.reply] == 0 {
		delete(c.placedChoices, r.reply)
	}
}

// judgePreemption judges a preemption for a waiting request. Among equals, the
// loser's reply must be left with no fewer choices than the winner's will have.
// Otherwise it could take the slot straight back.
func (c *Checker) judgePreemption(loser *request, by uint64) *tracing.Violation {
	winner := c.requests[by]
	if winner == nil {
		return unknown(by)
	}
	if winner.priority < loser.priority {
		return nil
	}
	losing := c.placedChoices[loser.reply]
	winning := c.placedChoices[winner.reply]
	if winner.priority > loser.priority || losing-1 < winning+1 {
		return broken(preemptionIsFair, loser.number, nil,
			"request %d (priority %d, %d choices running) was preempted for request %d (priority %d, %d choices running)",
			loser.number, loser.priority, losing, winner.number, winner.priority, winning)
	}
	return nil
}

// judgeSibling judges what a new slot takes from another.
func (c *Checker) judgeSibling(p *proposal, r *request, row *messages.Row) *tracing.Violation {
	sibling := row.Start.Sibling
	if sibling == nil {
		return nil
	}
	other := c.requests[sibling.Request]
	switch {
	case other == nil || !c.inSlot(p, other, sibling.Slot):
		return broken(staleIsInert, r.number, nil, "request %d copies slot %d, where these workers do not have request %d",
			r.number, sibling.Slot, sibling.Request)
	case other.reply != r.reply:
		return broken(choicesShare, r.number, nil, "request %d takes the options of request %d, of another reply", r.number, other.number)
	case sibling.Tokens > 0 && other.prompt != r.prompt, sibling.Tokens > min(other.computed, r.promptTokens),
		sibling.Tokens+len(row.Start.History) != row.Position:
		return broken(choicesShare, r.number, nil, "request %d cannot take %d of its first %d tokens from request %d",
			r.number, sibling.Tokens, row.Position, other.number)
	}
	return nil
}

// judgeScoring lets one placed choice at a time score a prompt.
func (c *Checker) judgeScoring(p *proposal, r *request, row *messages.Row) *tracing.Violation {
	if len(row.Targets) == 0 {
		return nil
	}
	if scorer := cmp.Or(p.scorers[r.prompt], c.scorers[r.prompt]); scorer != nil && scorer != r {
		return broken(choicesShare, r.number, nil, "requests %d and %d both score their prompt", scorer.number, r.number)
	}
	if p.scorers == nil {
		p.scorers = map[uint64]*request{}
	}
	p.scorers[r.prompt] = r
	return nil
}
