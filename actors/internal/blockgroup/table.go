package blockgroup

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// Table is a run of one group's blocks that a request holds. It is the request's
// only page table: frames are written from it.
type Table struct {
	// group has the blocks.
	group *Group
	// owner has a hold on each of the blocks.
	owner tracing.Owner
	// first is the index of blocks[0] in its sequence.
	first int
	// blocks are in the order of their positions.
	blocks []*block
}

// NewTable returns a request's empty table.
func (g *Group) NewTable(request uint64) *Table {
	return &Table{group: g, owner: tracing.Owner{Actor: tracing.Request, ID: request}}
}

// Len counts the table's blocks.
func (t *Table) Len() int { return len(t.blocks) }

// End returns the index after its last block.
func (t *Table) End() int { return t.first + len(t.blocks) }

// Count returns how many of its blocks are in each tier, and the index of the
// first that is on the host, or End if none is.
func (t *Table) Count() (blocks [messages.Tiers]int, firstOnHost int) {
	firstOnHost = t.End()
	for _, b := range t.blocks {
		blocks[b.tier]++
		if b.tier == messages.Host {
			firstOnHost = min(firstOnHost, b.Index)
		}
	}
	return blocks, firstOnHost
}

// Pages returns the table from block first on, as a frame has it.
func (t *Table) Pages(first int) messages.Table {
	first = max(first, t.first)
	if first >= t.End() {
		return messages.Table{}
	}
	blocks := t.blocks[first-t.first:]
	pages := make([]messages.Page, 0, len(blocks)*t.group.PagesPerBlock)
	for _, b := range blocks {
		pages = append(pages, b.Pages...)
	}
	return messages.Table{FirstBlock: first, Pages: pages}
}

// Extend appends new blocks up to index end, in the state Filling or Reserved.
// Their pages must be free. Reserved blocks wait for [Table.Fill].
func (t *Table) Extend(end int, state tracing.State) {
	for t.End() < end {
		t.blocks = append(t.blocks, t.group.allocate(messages.Device, t.End(), t.owner, state))
	}
}

// Fill opens the reserved blocks to steps.
func (t *Table) Fill() {
	for _, b := range t.blocks {
		if b.state == tracing.Reserved {
			t.group.move(b, tracing.Fill, t.owner, tracing.Filling)
		}
	}
}

// Commit names and publishes the blocks from index first on, whose KV a step has
// reported complete.
func (t *Table) Commit(first int, contents []*tracing.Content, points Points) {
	blocks := t.blocks[first-t.first:][:len(contents)]
	for i, b := range blocks {
		b.Rank = t.group.Policy.Worth(b.Index, points)
		b.PromptEnd = points.PromptEnd
		t.group.commit(b, contents[i], t.owner)
	}
	for _, b := range blocks {
		t.group.publish(b, t.owner)
	}
	t.group.otherCopies(blocks, func(b, other *block) { t.group.raise(other, b.Rank) })
}

// Slide releases the blocks before index first.
func (t *Table) Slide(first int) {
	if first <= t.first {
		return
	}
	behind := t.blocks[:first-t.first]
	t.release(behind)
	t.first = first
	t.blocks = t.blocks[len(behind):]
	clear(behind)
}

// Trim releases the blocks from index end on.
func (t *Table) Trim(end int) {
	t.release(t.blocks[end-t.first:])
	t.blocks = t.blocks[:end-t.first]
}

func (t *Table) release(blocks []*block) {
	// The use counts for every copy of the content, or the host tier would lose what is most used.
	t.group.otherCopies(blocks, func(_, other *block) { t.group.rerank(other, other.Rank) })
	t.group.release(blocks, t.owner)
}

// PassTo empties the table, once another owner holds all its blocks. It returns the
// holds that the owner did not have already.
func (t *Table) PassTo(owner tracing.Owner) Holds {
	passed := Holds{group: t.group, owner: owner}
	for _, b := range t.blocks {
		if !slices.Contains(b.holds, owner) {
			t.group.hold(b, owner)
			passed.blocks = append(passed.blocks, b)
		}
	}
	t.Release()
	return passed
}

// Holds are those that an owner has taken over from a table.
type Holds struct {
	// group has the blocks.
	group *Group
	// owner has a hold on each of the blocks.
	owner tracing.Owner
	// blocks are in the order of their positions.
	blocks []*block
}

// Release ends them.
func (h Holds) Release() { h.group.release(h.blocks, h.owner) }

// Release releases every block.
func (t *Table) Release() { t.Trim(t.first) }

// Forget makes every block of the table unfindable for good, published or not.
func (t *Table) Forget() { t.group.forget(t.blocks) }
