package blockgroup

import (
	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// find returns the published block with this content, or nil.
func (t *tier) find(content *tracing.Content) *block {
	b := t.findable[chain.KeyOf(content)]
	if b == nil || b.Content.Hash != content.Hash {
		return nil
	}
	return b
}

// find returns the block with this content, from the device if it is there.
func (g *Group) find(content *tracing.Content) *block {
	if b := g.tiers[messages.Device].find(content); b != nil {
		return b
	}
	return g.tiers[messages.Host].find(content)
}

// take adds a found block to the table, held. It queues no store: the admission
// may yet fail, and a store's holds could then make the next attempt fail too,
// without end.
func (t *Table) take(b *block) {
	t.group.hold(b, t.owner)
	t.blocks = append(t.blocks, b)
}

// PromptEnd returns where the prompt ends of the request that computed the
// table's last block, or 0 if the table is empty.
func (t *Table) PromptEnd() int {
	if len(t.blocks) == 0 {
		return 0
	}
	return t.blocks[len(t.blocks)-1].PromptEnd
}

// LookUp fills an empty table with what the furthest resume point in contents
// needs, from either tier. The table then ends at that point.
func (t *Table) LookUp(contents []*tracing.Content, images []messages.Image) {
	g := t.group
	point := g.Policy.ResumePoint(len(contents), images, func(block int) bool { return g.find(contents[block]) != nil })
	t.first = g.Policy.FirstBlock(point * messages.BlockTokens)
	for _, content := range contents[t.first:point] {
		t.take(g.find(content))
	}
}
