package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// distrust is the latest note of one [tracing.Distrust].
type distrust struct {
	number uint64
	// names has those of a distrusted request's blocks.
	names map[messages.Hash]bool
}

// followDistrust takes a worker's or the supervisor's note of spoiled KV.
func (c *Checker) followDistrust(note *tracing.Distrusted) {
	d := &distrust{number: note.Number, names: map[messages.Hash]bool{}}
	c.distrust[note.Distrust] = d
	if r := c.requests[note.Request]; r != nil {
		for _, link := range r.chain {
			d.names[link.content.Hash] = true
		}
	}
}

func (d *distrust) covers(scope tracing.DistrustScope, b *block) bool {
	return scope == tracing.DistrustAll || scope == tracing.DistrustDevice && b.tier == messages.Device || d.names[b.content.Hash]
}

// forget ends a distrust, unless a later note has renewed it. It is rare, and its
// cost is that of looking at every page.
func (c *Checker) forget(note *tracing.Forgot) *tracing.Violation {
	d := c.distrust[note.Distrust]
	if d == nil || note.Number < d.number {
		return nil
	}
	for _, pages := range c.pages {
		for _, b := range pages {
			if b != nil && (b.findable || b.inherited) && d.covers(note.Scope, b) {
				return broken(keptIsTrusted, note.Request, b, "block %d is distrusted (%s), but was not forgotten", b.id, note.Scope)
			}
		}
	}
	delete(c.distrust, note.Distrust)
	return nil
}

// inherit keeps the last epoch's findable blocks on their pages, until the new
// cache has adopted or lost each. It frees all the others.
func (e *epoch) inherit(last *epoch) {
	e.blocks = last.blocks
	e.pages = last.pages
	for _, pages := range e.pages {
		for page, b := range pages {
			if b == nil || int(b.pages[0]) != page {
				continue
			}
			if !b.findable && !b.inherited {
				e.remove(b)
				continue
			}
			b.inherited = true
			b.findable = false
			b.holds = 0
			e.undecided++
		}
	}
}

// described returns the inherited block that an entry describes in every detail, or nil.
func (c *Checker) described(detail *tracing.Blocks, entry *tracing.Block) *block {
	if len(entry.Pages) == 0 || entry.Content == nil {
		return nil
	}
	b := c.at(detail.Tier, entry.Pages[0])
	if b == nil || !b.inherited || b.id != entry.ID || b.group != detail.Group || b.index != entry.Index ||
		!slices.Equal(b.pages, entry.Pages) || !sameName(b.content, entry.Content) {
		return nil
	}
	return b
}

// decide takes a record of blocks that are adopted or lost.
func (c *Checker) decide(detail *tracing.Blocks) *tracing.Violation {
	blocks, violation := c.judgeDecision(detail)
	if violation != nil {
		return violation
	}
	c.undecided -= len(blocks)
	for _, b := range blocks {
		b.inherited = false
		if detail.Action == tracing.Lose {
			c.remove(b)
			continue
		}
		b.findable = true
		c.usedPages[b.tier] += len(b.pages)
		c.idlePages[b.tier] += len(b.pages)
	}
	return nil
}

func (c *Checker) judgeDecision(detail *tracing.Blocks) ([]*block, *tracing.Violation) {
	blocks := make([]*block, 0, len(detail.Blocks))
	seen := make([]bool, len(c.pages[detail.Tier]))
	for i := range detail.Blocks {
		entry := &detail.Blocks[i]
		b := c.described(detail, entry)
		switch {
		case b == nil && detail.Action == tracing.Lose:
			// The list may lose a block that it should never have had.
			continue
		case b == nil || seen[b.pages[0]]:
			return nil, broken(keptIsTrusted, 0, &block{id: entry.ID},
				"%s of block %d, which was not findable like that when the last epoch ended", detail.Action, entry.ID)
		case detail.Action == tracing.Adopt:
			if violation := c.judgeTrust(b); violation != nil {
				return nil, violation
			}
		}
		seen[b.pages[0]] = true
		blocks = append(blocks, b)
	}
	return blocks, nil
}

func (c *Checker) judgeTrust(b *block) *tracing.Violation {
	if b.accused {
		return broken(keptIsTrusted, 0, b, "block %d was adopted, though a violation had named it", b.id)
	}
	for what, d := range c.distrust {
		if d.covers(what.Scope, b) {
			return broken(keptIsTrusted, 0, b, "block %d was adopted, though it is distrusted", b.id)
		}
	}
	return nil
}

// accuse marks the blocks that a violation names. It is all that a refusal changes.
func (c *Checker) accuse(violation *tracing.Violation) {
	for _, id := range violation.Blocks {
		if b := c.blocks[id]; b != nil {
			b.accused = true
		}
	}
}

// judgeStore refuses to publish a host block until every step that overlapped its
// store has reported.
func (c *Checker) judgeStore(b *block) *tracing.Violation {
	waits := len(c.steps) > 0 && c.steps[0].ID <= b.storedUnder
	if b.tier == messages.Host && (waits || b.lostSteps != c.lostSteps) {
		return broken(keptIsTrusted, 0, b, "block %d was published, but a step that overlapped its store has not reported", b.id)
	}
	return nil
}

func (c *Checker) park(detail *tracing.Parked) *tracing.Violation {
	if c.requests[detail.Request] != nil {
		return broken(holdsHaveOwners, detail.Request, nil, "request %d was parked, but is known already", detail.Request)
	}
	c.requests[detail.Request] = &request{holder: holder{held: map[*block]bool{}}, number: detail.Request, parked: true}
	return nil
}
