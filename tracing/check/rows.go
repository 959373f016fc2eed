package check

import (
	"troupe/messages"
	"troupe/tracing"
)

// table mirrors a page table as the workers have it. Each of its blocks was
// checked against the frame's real page ids when sent, and is still held.
type table struct {
	// first is the index of blocks[0] in its sequence.
	first  int
	blocks []*block
}

func (t *table) end() int { return t.first + len(t.blocks) }

// at returns the block in which a position lies.
func (t *table) at(position int) *block { return t.blocks[blockOf(position)-t.first] }

// forget drops a released block, and those before it, which are no longer a run.
func (t *table) forget(b *block) {
	if at := b.index - t.first; at >= 0 && at < len(t.blocks) && t.blocks[at] == b {
		clear(t.blocks[:at+1])
		t.first = b.index + 1
		t.blocks = t.blocks[at+1:]
	}
}

// proposal is a step that is being judged. It has what the rows so far would
// change, since a later row may rely on that or clash with it.
type proposal struct {
	*messages.Step
	// requests has the request of each row so far.
	requests []*request
	// tables has each of those rows' page tables, with the pages that it sends.
	tables [][messages.MaxGroups]table
	// slots has the request of the row in each slot, or nil.
	slots []*request
	// scorers has, for each prompt, the request whose row scores it. It may be nil.
	scorers map[uint64]*request
}

// judgeRow judges the next row of p, and adds it to p.
func (c *Checker) judgeRow(p *proposal, row *messages.Row) *tracing.Violation {
	r := c.requests[row.Request]
	if r == nil {
		return unknown(row.Request)
	}
	end := row.End()
	switch {
	case row.Slot < 0 || row.Slot >= len(c.slots) || row.Drafts > c.DraftTokens || row.Drafts >= row.Count():
		return broken(stepsAreBounded, r.number, nil,
			"request %d has a bad slot (%d) or too many drafts (%d)", r.number, row.Slot, row.Drafts)
	case r.insideImage(end):
		return broken(stepsAreBounded, r.number, nil, "request %d's chunk ends at %d, inside an image", r.number, end)
	case !r.placed || r.step == nil && row.Position != r.computed:
		return broken(readsAreHeld, r.number, nil, "request %d goes on at %d with KV for %d positions", r.number, row.Position, r.computed)
	case !c.fits(r, end):
		return broken(waitingHoldsNothing, r.number, nil, "at %d tokens, request %d has outgrown the pool", end, r.number)
	}
	if violation := r.judgeFollowing(row); violation != nil {
		return violation
	}
	if violation := c.judgeSlot(p, r, row); violation != nil {
		return violation
	}
	if violation := c.judgeScoring(p, r, row); violation != nil {
		return violation
	}
	tables := &p.tables[len(p.requests)]
	if row.Start == nil {
		*tables = r.tables
	}
	for g := range c.groups() {
		if violation := c.judgeTable(r, row, g, &tables[g]); violation != nil {
			return violation
		}
	}
	p.requests = append(p.requests, r)
	p.slots[row.Slot] = r
	return nil
}

// judgeFollowing judges a row against r's row in the step before, if that is still in
// flight. Say that one computes position 10 and three drafts. It picks the token at
// 11, and the next after each draft that it accepts. So the chained row begins
// between 11 and 14, and with three drafts of its own it may write up to 17.
func (r *request) judgeFollowing(row *messages.Row) *tracing.Violation {
	if r.step == nil {
		if row.Chained || row.Spread != 0 || row.MasksFollow {
			return broken(stepsAreBounded, r.number, nil, "request %d has a chained row, but none in flight", r.number)
		}
		return nil
	}
	before := r.row
	earliest := r.computed + before.Count() - before.Drafts
	switch {
	case row.Chained != before.Sample || row.Start != nil || row.Chained && (!row.Sample || len(row.Tokens)+len(row.Masks) > 0):
		return broken(stepsAreBounded, r.number, nil, "request %d's row does not go on from its row in step %d", r.number, r.step.ID)
	case r.late:
		return broken(stepsAreBounded, r.number, nil, "request %d's row follows one whose masks were late", r.number)
	case row.MasksFollow != (row.Chained && (before.MasksFollow || len(before.Masks) > 0)):
		return broken(stepsAreBounded, r.number, nil, "only one of request %d's two rows in flight has masks", r.number)
	case row.Chained && row.Drafts > r.step.DraftTokens:
		return broken(stepsAreBounded, r.number, nil, "request %d verifies %d drafts, but step %d makes %d", r.number, row.Drafts, r.step.ID, r.step.DraftTokens)
	case row.Position != earliest || row.Spread != before.Drafts:
		return broken(readsAreHeld, r.number, nil, "request %d may go on between %d and %d, but its row names %d to %d",
			r.number, earliest, earliest+before.Drafts, row.Position, row.Position+row.Spread)
	}
	return nil
}

// inSlot reports whether the workers will have r in a slot once they have read
// the rows of p so far.
func (c *Checker) inSlot(p *proposal, r *request, slot int) bool {
	if slot < 0 || slot >= len(c.slots) {
		return false
	}
	if p.slots[slot] != nil {
		return p.slots[slot] == r
	}
	return c.slots[slot] == r && r.slot == slot && r.generation == p.Generation
}

func (c *Checker) judgeSlot(p *proposal, r *request, row *messages.Row) *tracing.Violation {
	if row.Start == nil {
		if !c.inSlot(p, r, row.Slot) {
			return broken(staleIsInert, r.number, nil, "request %d relies on slot %d, which these workers were never given for it", r.number, row.Slot)
		}
		return nil
	}
	if other := p.slots[row.Slot]; other != nil {
		return broken(stepsAreBounded, r.number, nil, "requests %d and %d share slot %d", r.number, other.number, row.Slot)
	}
	return c.judgeSibling(p, r, row)
}

// judgeTable extends t, a copy of r's table, by the page ids that row sends. Then
// t must have every block that row reads, and those that it writes must be private.
func (c *Checker) judgeTable(r *request, row *messages.Row, g messages.Group, t *table) *tracing.Violation {
	sent := &row.Tables[g]
	if len(sent.Pages) > 0 && sent.FirstBlock != t.end() {
		*t = table{first: sent.FirstBlock}
	}
	for pages := sent.Pages; len(pages) > 0; {
		b := c.leading(messages.Device, pages)
		if b == nil || b.group != g || b.index != t.end() || !r.held[b] || b.source != nil {
			return broken(readsAreHeld, r.number, b, "request %d's %s block %d points at page %d, which is not that block, held and resident",
				r.number, g, t.end(), pages[0])
		}
		t.blocks = append(t.blocks, b)
		pages = pages[len(b.pages):]
	}
	first := c.firstRead(g, row.Position)
	end := blocksBefore(row.End())
	if first < t.first || end > t.end() {
		// It names no block: those that are missing may be sound.
		return broken(readsAreHeld, r.number, nil, "request %d uses %s blocks %d to %d, but holds and has sent only %d to %d",
			r.number, g, first, end-1, t.first, t.end()-1)
	}
	for _, b := range t.blocks[blockOf(row.Position)-t.first : end-t.first] {
		if b.content != nil || b.holds != 1 {
			return broken(writesArePrivate, r.number, b, "request %d writes block %d, which is committed or has %d holds", r.number, b.id, b.holds)
		}
	}
	return nil
}

// applyRow puts r in the step, with row i of a proposal that has passed.
func (c *Checker) applyRow(p *proposal, s *step, i int) {
	r := p.requests[i]
	row := &p.Rows[i]
	r.step = s
	r.row = row
	r.tables = p.tables[i]
	if row.Start != nil {
		c.slots[row.Slot] = r
		r.slot = row.Slot
		r.generation = p.Generation
	}
	if len(row.Targets) > 0 {
		c.scorers[r.prompt] = r
	}
	if r.stream != nil {
		r.stream.canaries = c.canaries
	}
	for g := range c.groups() {
		r.tables[g].write(row.Position, row.Tokens)
	}
}

// write notes which tokens are computed in which blocks.
func (t *table) write(position int, tokens []int32) {
	for len(tokens) > 0 {
		written := copy(t.at(position).written[position%messages.BlockTokens:], tokens)
		position += written
		tokens = tokens[written:]
	}
}
