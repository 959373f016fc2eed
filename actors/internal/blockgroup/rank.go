package blockgroup

import (
	"slices"

	"troupe/tracing"
)

// copies visits the findable blocks with these contents, those of the device first.
// So a run of like changes makes one record.
func (g *Group) copies(contents []*tracing.Content, visit func(*block)) {
	for i := range g.tiers {
		for _, content := range contents {
			if b := g.tiers[i].find(content); b != nil {
				visit(b)
			}
		}
	}
}

// rerank gives a findable block a rank. For a cached one it also counts as a use.
func (g *Group) rerank(b *block, rank Rank) {
	switch {
	case b.idle:
		g.tiers[b.tier].idle.remove(b)
		b.Rank = rank
		g.addIdle(b)
	case b.Rank == rank:
		return
	default:
		b.Rank = rank
	}
	g.move(b, tracing.Rerank, tracing.Owner{}, b.state)
	if rank == Spare {
		g.dropStore(b)
	}
}

// otherCopies visits the findable blocks that have the content of one of blocks, but
// are not that block. The last comes first, so that a prefix is evicted from its end.
func (g *Group) otherCopies(blocks []*block, visit func(b, other *block)) {
	for i := range g.tiers {
		for _, b := range slices.Backward(blocks) {
			if b.Content == nil || b.findable && int(b.tier) == i {
				continue
			}
			if other := g.tiers[i].find(b.Content); other != nil {
				visit(b, other)
			}
		}
	}
}

func (g *Group) raise(b *block, rank Rank) {
	g.rerank(b, max(b.Rank, rank))
	g.considerStore(b)
}

// Keep raises the blocks named by contents to a rank.
func (g *Group) Keep(contents []*tracing.Content, rank Rank) {
	g.copies(contents, func(b *block) { g.raise(b, rank) })
}

// Supersede demotes the blocks of a point that a request with other points has gone
// on from, where they are worth nothing to it. It leaves those of a branch, and those
// that a running request relies on. This one relies on those before its point of progress.
func (g *Group) Supersede(contents []*tracing.Content, point, progress int, points Points) {
	first := g.Policy.Kept(point).First
	for first < point && g.Policy.Worth(first, points) != Spare {
		first++
	}
	g.copies(contents[first:point], func(b *block) {
		switch {
		case b.Rank == Branch, b.Rank == Progress, g.Policy.Worth(b.Index, points) != Spare:
		case b.Index < progress:
			g.rerank(b, Progress)
		default:
			g.rerank(b, Spare)
		}
	})
}

// DropProgress gives the named blocks of rank Progress what they are worth otherwise.
func (g *Group) DropProgress(contents []*tracing.Content, points Points) {
	g.copies(contents, func(b *block) {
		if b.Rank == Progress {
			g.rerank(b, g.Policy.Worth(b.Index, points))
		}
	})
}
