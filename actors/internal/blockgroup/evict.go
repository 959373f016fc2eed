package blockgroup

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// Victim is a block's place in the eviction order.
type Victim struct {
	// rank is the block's [block.evictionRank].
	rank Rank
	// usedAt is as in [block].
	usedAt uint64
}

// Before reports whether v should be evicted before other.
func (v Victim) Before(other Victim) bool {
	if v.rank != other.rank {
		return v.rank < other.rank
	}
	return v.usedAt < other.usedAt
}

// Victims lists, in eviction order, enough idle blocks to cover some pages, or
// all if there are too few.
func (g *Group) Victims(in messages.Tier, pages int) (victims []Victim) {
	size := g.PagesPerBlock
	for b := range g.tiers[in].idle.first((pages + size - 1) / size) {
		victims = append(victims, Victim{rank: b.evictionRank(), usedAt: b.usedAt})
	}
	return victims
}

// Evict frees the first blocks of that order.
func (g *Group) Evict(in messages.Tier, blocks int) {
	victims := slices.Collect(g.tiers[in].idle.first(blocks))
	for _, b := range victims {
		g.withdraw(b)
	}
	for _, b := range victims {
		g.free(b, tracing.Evict)
	}
	if in == messages.Device {
		for _, b := range victims {
			g.standIn(b)
		}
	}
}

// forget frees the blocks that are idle, and the rest once they are released.
func (g *Group) forget(blocks []*block) {
	for _, b := range blocks {
		b.forgotten = true
		g.withdraw(b)
	}
	for _, b := range blocks {
		if b.idle {
			g.free(b, tracing.Discard)
		}
	}
}

// Forget makes the named blocks of a tier unfindable for good, published or not.
func (g *Group) Forget(in messages.Tier, contents []*tracing.Content) {
	var blocks []*block
	for _, content := range contents {
		if b := g.tiers[in].find(content); b != nil {
			blocks = append(blocks, b)
		}
		blocks = append(blocks, g.tiers[in].private[content.Hash]...)
	}
	g.forget(blocks)
}

// ForgetAll does that to every block of a tier.
func (g *Group) ForgetAll(in messages.Tier) {
	t := &g.tiers[in]
	g.forget(slices.AppendSeq(slices.Clone(t.held), t.idle.first(t.idle.size)))
}
