package check

import "troupe/tracing"

// holder is what one owner holds.
type holder struct {
	held map[*block]bool
}

// some returns the held block with the lowest number, to name in a report.
func (h *holder) some() (lowest *block) {
	for b := range h.held {
		if lowest == nil || b.id < lowest.id {
			lowest = b
		}
	}
	return lowest
}

// requestOf returns the number of an owner that is a request, and otherwise 0.
func requestOf(owner tracing.Owner) uint64 {
	if owner.Actor == tracing.Request {
		return owner.ID
	}
	return 0
}

// holder returns an owner's holds, and whether it is placed or ordered. It returns
// nil for an unknown request, and for a transfer before its first hold.
func (c *Checker) holder(owner tracing.Owner) (h *holder, settled bool) {
	if owner.Actor == tracing.Transfer {
		if t := c.transfers[owner.ID]; t != nil {
			return &t.holder, t.ordered
		}
	} else if r := c.requests[requestOf(owner)]; r != nil {
		return &r.holder, r.placed
	}
	return nil, false
}

func (c *Checker) holds(owner tracing.Owner, b *block) bool {
	h, _ := c.holder(owner)
	return h != nil && h.held[b]
}

func (c *Checker) judgeHold(owner tracing.Owner, b *block) *tracing.Violation {
	h, _ := c.holder(owner)
	if h == nil && owner.Actor != tracing.Transfer || h != nil && h.held[b] {
		return broken(holdsHaveOwners, requestOf(owner), b, "%s %d is unknown, or holds block %d twice", owner.Actor, owner.ID, b.id)
	}
	return nil
}

func (c *Checker) hold(owner tracing.Owner, b *block) {
	h, settled := c.holder(owner)
	if h == nil {
		// A transfer begins with its first hold.
		t := &transfer{holder: holder{held: map[*block]bool{}}}
		c.transfers[owner.ID] = t
		h = &t.holder
	}
	if !settled && len(h.held) == 0 {
		c.pinning[owner] = true
	}
	h.held[b] = true
	b.holds++
	if b.holds == 1 {
		c.idlePages[b.tier] -= len(b.pages)
	}
}

func (c *Checker) judgeRelease(owner tracing.Owner, b *block) *tracing.Violation {
	if !c.holds(owner, b) {
		return broken(holdsHaveOwners, requestOf(owner), b, "%s %d released block %d, which it does not hold", owner.Actor, owner.ID, b.id)
	}
	if owner.Actor == tracing.Transfer && !c.transfers[owner.ID].ended {
		return broken(transfersHold, 0, b, "transfer %d released block %d before it ended", owner.ID, b.id)
	}
	if owner.Actor == tracing.Request && c.requests[owner.ID].inStep {
		return broken(heldBlocksStay, owner.ID, b, "request %d released block %d while step %d may still use it", owner.ID, b.id, c.lastStep)
	}
	return nil
}

func (c *Checker) release(owner tracing.Owner, b *block) {
	h, _ := c.holder(owner)
	delete(h.held, b)
	b.holds--
	if b.holds == 0 {
		c.idlePages[b.tier] += len(b.pages)
	}
	if len(h.held) == 0 {
		delete(c.pinning, owner)
	}
	if owner.Actor == tracing.Request {
		c.requests[owner.ID].tables[b.group].forget(b)
	} else if len(h.held) == 0 {
		delete(c.transfers, owner.ID)
		delete(c.ended, owner)
	}
}
