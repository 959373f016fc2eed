package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// block is one group's KV for a run of positions, in one tier.
type block struct {
	id    tracing.BlockID
	group messages.Group
	tier  messages.Tier
	// findable is set from its Publish to its Withdraw.
	findable bool
	// inherited is set while a block of the last epoch is neither adopted nor lost.
	inherited bool
	// accused is set once a violation has named it.
	accused bool
	// index is the block's place in its sequence.
	index int
	pages []messages.Page
	// holds counts its owners.
	holds int

	// content is nil until the block is committed.
	content *tracing.Content
	// prefix stands for all that its KV was computed from. It is 0 until the block
	// is committed, and if the request that computed it never gave its prompt.
	prefix digest
	// written has the tokens that steps computed in it.
	written [messages.BlockTokens]int32
	// source is the block that is being copied to it, or nil.
	source *block
	// storedUnder is the last step that was planned before its store ended.
	storedUnder uint64
	// interruptions is [epoch.interruptions] from when its store was ordered.
	interruptions int
}

// changeBlocks judges every block of a record, and only then changes any.
func (c *Checker) changeBlocks(detail *tracing.Blocks) *tracing.Violation {
	if detail.Action == tracing.Adopt || detail.Action == tracing.Lose {
		return c.decide(detail)
	}
	if violation := judgeRepeats(detail); violation != nil {
		return violation
	}
	if detail.Action == tracing.Allocate {
		return c.allocate(detail)
	}
	// Most records have a block or two, and then this stays on the stack.
	blocks := make([]*block, 0, 8)
	for i := range detail.Blocks {
		entry := &detail.Blocks[i]
		b := c.find(detail.Tier, entry)
		if violation := c.judgeChange(detail, entry, b); violation != nil {
			return violation
		}
		blocks = append(blocks, b)
	}
	if detail.Action == tracing.Commit {
		return c.commit(detail, blocks)
	}
	for _, b := range blocks {
		c.change(detail, b)
	}
	return nil
}

// onlyOnce has the actions that cannot happen to a block twice in a row, with the
// rule that the second would break.
var onlyOnce = map[tracing.BlockAction]invariant{
	tracing.Allocate: pagesAddUp,
	tracing.Hold:     holdsHaveOwners,
	tracing.Release:  holdsHaveOwners,
	tracing.Commit:   findableIsFinal,
	tracing.Evict:    pagesAddUp,
	tracing.Discard:  pagesAddUp,
}

// judgeRepeats refuses a record that names a block twice. The blocks of any other
// can each be judged against the model as it was before the record.
func judgeRepeats(detail *tracing.Blocks) *tracing.Violation {
	if len(detail.Blocks) < 2 || onlyOnce[detail.Action] == 0 {
		return nil
	}
	ids := make([]tracing.BlockID, len(detail.Blocks))
	for i := range detail.Blocks {
		ids[i] = detail.Blocks[i].ID
	}
	if id, found := repeated(ids); found {
		return broken(onlyOnce[detail.Action], requestOf(detail.Owner), &block{id: id}, "%s of block %d twice in one record", detail.Action, id)
	}
	return nil
}

// judgeChange judges one entry of a record. Its block b is nil if it is free.
func (c *Checker) judgeChange(detail *tracing.Blocks, entry *tracing.Block, b *block) *tracing.Violation {
	owner := detail.Owner
	if b == nil && detail.Action == tracing.Hold {
		return broken(hitsAreValid, requestOf(owner), &block{id: entry.ID},
			"%s %d counted on block %d, which was evicted before it was held", owner.Actor, owner.ID, entry.ID)
	}
	if b == nil || b.inherited {
		return broken(pagesAddUp, requestOf(owner), &block{id: entry.ID}, "%s of block %d, which is free", detail.Action, entry.ID)
	}
	switch detail.Action {
	case tracing.Hold:
		if r := c.requests[requestOf(owner)]; r != nil && !b.findable {
			return broken(hitsAreValid, r.number, b, "request %d found block %d, which is not findable", r.number, b.id)
		}
		return c.judgeHold(owner, b)
	case tracing.Release:
		return c.judgeRelease(owner, b)
	case tracing.Commit:
		return c.judgeCommit(owner, b, entry.Content)
	case tracing.Publish:
		if b.content == nil {
			return broken(findableIsFinal, requestOf(owner), b, "block %d became findable before it was committed", b.id)
		}
		return c.judgeStore(b)
	case tracing.Evict, tracing.Discard:
		if b.holds > 0 {
			return broken(heldBlocksStay, 0, b, "block %d was freed with %d holds", b.id, b.holds)
		}
		if b.findable {
			return broken(findableIsFinal, 0, b, "block %d was freed while findable", b.id)
		}
	}
	return nil
}

func (c *Checker) change(detail *tracing.Blocks, b *block) {
	switch detail.Action {
	case tracing.Hold:
		c.hold(detail.Owner, b)
	case tracing.Release:
		c.release(detail.Owner, b)
	case tracing.Publish:
		b.findable = true
	case tracing.Withdraw:
		b.findable = false
	case tracing.Evict, tracing.Discard:
		c.free(b)
	}
}

func (c *Checker) allocate(detail *tracing.Blocks) *tracing.Violation {
	blocks := make([]*block, 0, 8)
	for i := range detail.Blocks {
		entry := &detail.Blocks[i]
		blocks = append(blocks, &block{id: entry.ID, group: detail.Group, tier: detail.Tier, index: entry.Index, pages: entry.Pages})
	}
	if violation := c.judgeNewBlocks(blocks, requestOf(detail.Owner)); violation != nil {
		return violation
	}
	for _, b := range blocks {
		if violation := c.judgeHold(detail.Owner, b); violation != nil {
			return violation
		}
	}
	for _, b := range blocks {
		c.add(b)
		c.hold(detail.Owner, b)
	}
	return nil
}

// judgeNewBlocks checks that blocks of one tier have new numbers, and free pages
// that are all different. The request is only for the report.
func (c *Checker) judgeNewBlocks(blocks []*block, request uint64) *tracing.Violation {
	pages := make([]messages.Page, 0, 32)
	for _, b := range blocks {
		if c.blocks[b.id] != nil || len(b.pages) != c.Layout.PagesPerBlock[b.group] {
			return broken(pagesAddUp, request, b, "block %d was made twice, or with %d pages", b.id, len(b.pages))
		}
		pool := c.pages[b.tier]
		for _, page := range b.pages {
			if page < 0 || int(page) >= len(pool) {
				return broken(pagesAddUp, request, b, "%s page %d is outside the pool of %d", b.tier, page, len(pool))
			}
			if other := pool[page]; other != nil {
				return broken(pagesAddUp, request, other, "%s page %d was given to block %d while block %d has it", b.tier, page, b.id, other.id)
			}
		}
		pages = append(pages, b.pages...)
	}
	if page, found := repeated(pages); found {
		b := blocks[slices.IndexFunc(blocks, func(b *block) bool { return slices.Contains(b.pages, page) })]
		return broken(pagesAddUp, request, b, "%s page %d was given out twice in one record", b.tier, page)
	}
	return nil
}

// add gives a new block its pages. Nothing holds it yet.
func (c *Checker) add(b *block) {
	for _, page := range b.pages {
		c.pages[b.tier][page] = b
	}
	c.usedPages[b.tier] += len(b.pages)
	c.idlePages[b.tier] += len(b.pages)
	c.blocks[b.id] = b
}

func (c *Checker) free(b *block) {
	c.usedPages[b.tier] -= len(b.pages)
	c.idlePages[b.tier] -= len(b.pages)
	c.remove(b)
}

// remove takes a block off its pages, and changes no count.
func (e *epoch) remove(b *block) {
	for _, page := range b.pages {
		e.pages[b.tier][page] = nil
	}
	delete(e.blocks, b.id)
}

// judgeCommit checks that the owner has really filled b with this content.
func (c *Checker) judgeCommit(owner tracing.Owner, b *block, content *tracing.Content) *tracing.Violation {
	if !c.holds(owner, b) || owner.Actor == tracing.Step || b.content != nil || content == nil {
		return broken(findableIsFinal, requestOf(owner), b, "%s %d may not commit block %d", owner.Actor, owner.ID, b.id)
	}
	if owner.Actor == tracing.Transfer {
		if !c.transfers[owner.ID].copied || b.source == nil || b.source.content.Hash != content.Hash {
			return broken(findableIsFinal, 0, b, "block %d was committed with content that transfer %d has not put there", b.id, owner.ID)
		}
		return nil
	}
	r := c.requests[owner.ID]
	if b.index*messages.BlockTokens >= r.reached {
		return broken(findableIsFinal, r.number, b, "block %d was committed before a step reported it", b.id)
	}
	if (b.index+1)*messages.BlockTokens > r.computed || b.written != content.Tokens {
		return broken(writesArePrivate, r.number, b, "block %d was committed with positions that no accepted token computed", b.id)
	}
	return nil
}

// commit names blocks that have each passed [Checker.judgeCommit].
func (c *Checker) commit(detail *tracing.Blocks, blocks []*block) *tracing.Violation {
	r := c.requests[requestOf(detail.Owner)]
	if r != nil && r.sequence != nil {
		chain, violation := r.judgeNames(detail, blocks)
		if violation != nil {
			return violation
		}
		r.chain = chain
		c.extendDistrust(r)
	}
	for i, b := range blocks {
		switch {
		case r == nil:
			b.prefix = b.source.prefix
			b.storedUnder = c.transfers[detail.Owner.ID].endedUnder
		case r.sequence != nil:
			b.prefix = r.chain[b.index].prefix
		}
		b.content = detail.Blocks[i].Content
		b.source = nil
	}
	return nil
}

// find returns the block with an entry's number, or nil. Its page is the quicker way.
func (c *Checker) find(tier messages.Tier, entry *tracing.Block) *block {
	if len(entry.Pages) > 0 {
		if b := c.at(tier, entry.Pages[0]); b != nil && b.id == entry.ID {
			return b
		}
	}
	return c.blocks[entry.ID]
}

// at returns the block that has a page, or nil.
func (c *Checker) at(tier messages.Tier, page messages.Page) *block {
	if page < 0 || int(page) >= len(c.pages[tier]) {
		return nil
	}
	return c.pages[tier][page]
}

// leading returns the block whose pages begin pages, or nil.
func (c *Checker) leading(tier messages.Tier, pages []messages.Page) *block {
	b := c.at(tier, pages[0])
	if b == nil || len(pages) < len(b.pages) || !slices.Equal(pages[:len(b.pages)], b.pages) {
		return nil
	}
	return b
}
