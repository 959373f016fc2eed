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

// holder returns an owner's holds, and whether it may keep them past the present
// transition. It returns nil for an unknown request, and for a transfer or a step
// before its first hold.
func (c *Checker) holder(owner tracing.Owner) (h *holder, settled bool) {
	switch owner.Actor {
	case tracing.Transfer:
		if t := c.transfers[owner.ID]; t != nil {
			return &t.holder, t.ordered
		}
	case tracing.Request:
		if r := c.requests[owner.ID]; r != nil {
			return &r.holder, r.placed || r.parked
		}
	case tracing.Step:
		return c.stepHolds[owner.ID], true
	}
	return nil, false
}

func (c *Checker) holds(owner tracing.Owner, b *block) bool {
	h, _ := c.holder(owner)
	return h != nil && h.held[b]
}

func (c *Checker) judgeHold(owner tracing.Owner, b *block) *tracing.Violation {
	h, _ := c.holder(owner)
	live := h != nil || owner.Actor == tracing.Transfer
	if owner.Actor == tracing.Step {
		live = c.inFlight(owner.ID) != nil
	}
	if !live || h != nil && h.held[b] {
		return broken(holdsHaveOwners, requestOf(owner), b, "%s %d is unknown, or holds block %d twice", owner.Actor, owner.ID, b.id)
	}
	return nil
}

func (c *Checker) hold(owner tracing.Owner, b *block) {
	h, settled := c.holder(owner)
	switch {
	case h != nil:
	case owner.Actor == tracing.Step:
		h = &holder{held: map[*block]bool{}}
		c.stepHolds[owner.ID] = h
	default:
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
	if owner.Actor == tracing.Step && c.inFlight(owner.ID) != nil {
		return broken(heldBlocksStay, 0, b, "step %d released block %d before it ended", owner.ID, b.id)
	}
	if r := c.requests[requestOf(owner)]; r != nil && c.stepNeeds(r, b) {
		return broken(heldBlocksStay, r.number, b, "request %d released block %d while step %d may still use it", r.number, b.id, r.step.ID)
	}
	return nil
}

// stepNeeds reports whether a row of r that is in flight may use b, which its step
// has not taken over. The oldest such row begins where r's KV ends.
func (c *Checker) stepNeeds(r *request, b *block) bool {
	return r.step != nil && b.index >= c.firstRead(b.group, r.computed) &&
		!c.holds(tracing.Owner{Actor: tracing.Step, ID: r.step.ID}, b)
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
	switch {
	case owner.Actor == tracing.Request:
		c.requests[owner.ID].tables[b.group].forget(b)
	case len(h.held) > 0:
	case owner.Actor == tracing.Step:
		delete(c.stepHolds, owner.ID)
	default:
		delete(c.transfers, owner.ID)
		delete(c.ended, owner)
	}
}
