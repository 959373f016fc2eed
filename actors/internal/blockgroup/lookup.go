package blockgroup

import (
	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// find returns the block with this content, from the device if it is there.
func (g *Group) find(content *tracing.Content) *block {
	if b := g.tiers[messages.Device].findable[content.Hash]; b != nil {
		return b
	}
	return g.tiers[messages.Host].findable[content.Hash]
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
	return t.blocks[len(t.blocks)-1].promptEnd
}

// Pin holds the longest prefix of contents found in either tier.
func (t *Table) Pin(contents []*tracing.Content) {
	for _, content := range contents {
		b := t.group.find(content)
		if b == nil {
			return
		}
		t.take(b)
	}
}

// Resume holds the window of the furthest boundary in contents that is outside
// every image and whose whole window is in either tier.
func (t *Table) Resume(contents []*tracing.Content, images []messages.Image) {
	g := t.group
	end := g.resumePoint(contents, images)
	t.first = g.Layout.FirstBlock(g.Kind, end*messages.BlockTokens)
	for _, content := range contents[t.first:end] {
		t.take(g.find(content))
	}
}

// resumePoint walks back from the end, and looks at each block at most once.
func (g *Group) resumePoint(contents []*tracing.Content, images []messages.Image) int {
	end := len(contents)
	// Blocks [have, end) are known to be present.
	have := end
	for end > 0 {
		position := end * messages.BlockTokens
		if image, inside := chain.InsideImage(images, position); inside {
			end = image.Start / messages.BlockTokens
			have = min(have, end)
			continue
		}
		first := g.Layout.FirstBlock(g.Kind, position)
		for have > first && g.find(contents[have-1]) != nil {
			have--
		}
		if have <= first {
			break
		}
		have--
		end = have
	}
	return end
}
