package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// distrust is the latest note of one [tracing.Distrust].
type distrust struct {
	number uint64
	// request is the one whose row had non-finite logits, or nil.
	request *request
	// epoch is that of the first note since this was last forgotten.
	epoch uint64
	// names has those of a distrusted request's blocks.
	names map[messages.Hash]bool
}

// followDistrust takes a worker's or the supervisor's note of spoiled KV.
func (c *Checker) followDistrust(epoch uint64, note *tracing.Distrusted) {
	d := &distrust{number: note.Number, epoch: epoch, names: map[messages.Hash]bool{}}
	if earlier := c.distrust[note.Distrust]; earlier != nil {
		d.epoch = earlier.epoch
	}
	c.distrust[note.Distrust] = d
	s := c.inFlight(note.Step)
	if s == nil {
		return
	}
	for _, r := range s.requests {
		if r.number == note.Request {
			d.request = r
			d.add(r.chain)
			d.add(s.departed[r])
		}
	}
}

func (d *distrust) add(chain []link) {
	for _, link := range chain {
		d.names[link.content.Hash] = true
	}
}

// extendDistrust follows a commit by r. A row has read the blocks of the step before
// it, even if those are committed only after it has reported.
func (c *Checker) extendDistrust(r *request) {
	for _, d := range c.distrust {
		if d.request == r {
			d.add(r.chain)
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
	e.undecided = last.undecided
	for _, pages := range e.pages {
		for _, b := range pages {
			switch {
			case b == nil:
			case b.findable:
				b.inherited = true
				b.findable = false
				b.holds = 0
				e.undecided++
			case !b.inherited:
				e.remove(b)
			}
		}
	}
}

// onFirstPages returns the block that lies on each entry's first page, or nil. These
// reads miss the processor's cache, and only a loop this short lets them overlap.
func (c *Checker) onFirstPages(detail *tracing.Blocks) []*block {
	blocks := make([]*block, len(detail.Blocks))
	for i := range detail.Blocks {
		if pages := detail.Blocks[i].Pages; len(pages) > 0 {
			blocks[i] = c.at(detail.Tier, pages[0])
		}
	}
	return blocks
}

// isInherited reports whether b is a block of the last epoch that entry describes in every detail.
func isInherited(b *block, group messages.Group, entry *tracing.Block) bool {
	return b != nil && b.inherited && b.id == entry.ID && b.group == group && b.index == entry.Index &&
		entry.Content != nil && sameName(b.content, entry.Content) && slices.Equal(b.pages, entry.Pages)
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
	found := c.onFirstPages(detail)
	blocks := found[:0]
	seen := make([]bool, len(c.pages[detail.Tier]))
	for i, b := range found {
		entry := &detail.Blocks[i]
		inherited := isInherited(b, detail.Group, entry)
		switch {
		case !inherited && detail.Action == tracing.Lose:
			// The list may lose a block that it should never have had.
			continue
		case !inherited || seen[b.pages[0]]:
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
	if len(c.distrust) == 0 {
		return nil
	}
	for what, d := range c.distrust {
		// A note of this epoch may have come after the cache read the catalog. The
		// supervisor then replaces that cache before it serves.
		if d.epoch < c.number && d.covers(what.Scope, b) {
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
// store has reported. A new worker's short canary is a step that never does.
func (c *Checker) judgeStore(b *block) *tracing.Violation {
	waits := len(c.steps) > 0 && c.steps[0].ID <= b.storedUnder
	if b.tier == messages.Host && (waits || b.interruptions != c.interruptions) {
		return broken(keptIsTrusted, 0, b, "block %d was published, but a step or a canary that overlapped its store has not reported", b.id)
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
