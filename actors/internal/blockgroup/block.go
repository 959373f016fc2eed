package blockgroup

import (
	"fmt"
	"slices"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// block is 16 positions of one group's KV in one tier. Only the functions in
// this file change its state, pages, holds or name, and each records that.
type block struct {
	tracing.Block
	// state changes only by a row of [Transitions].
	state tracing.State
	// holds has each owner that keeps the block from being evicted.
	holds []tracing.Owner
	// heldAt is the block's index in [tier.held], while it has a hold.
	heldAt int

	// tier has the block's pages.
	tier messages.Tier
	// findable is set while the block is in [tier.findable].
	findable bool
	// private is set while the block is in [tier.private].
	private bool
	// forgotten blocks never become findable, and nor do copies of them.
	forgotten bool
	// wantsStore is set while the block waits for the host tier.
	wantsStore bool
	// queued is set while it is in [Group.unstored], which may be for longer.
	queued bool

	// idle is set while the block is in its tier's eviction order.
	idle bool
	// usedAt is [Shared.uses] at the block's last use.
	usedAt uint64
	// older and newer are its neighbors in that order.
	older, newer *block
}

// move records a transition of b. If the last record is of the same transition,
// b is added to that one.
func (g *Group) move(b *block, action tracing.BlockAction, owner tracing.Owner, to tracing.State) {
	detail := g.openRecord(b, action, owner, to)
	if detail == nil {
		// Most records have one block, which then needs no allocation of its own.
		made := &struct {
			tracing.Blocks
			first [1]tracing.Block
		}{}
		detail = &made.Blocks
		*detail = tracing.Blocks{Action: action, Group: g.Kind, Tier: b.tier, Owner: owner, Blocks: made.first[:0]}
		g.record(b.state, to, detail)
	}
	detail.Blocks = append(detail.Blocks, b.Block)
	b.state = to
}

func (g *Group) record(from, to tracing.State, detail *tracing.Blocks) {
	row := tracing.Transition{From: from, Event: event(detail.Action), To: to}
	Transitions.Require(row)
	g.shared.Out.Record(tracing.Record{
		Epoch: g.Epoch, Actor: tracing.BlockGroup, ID: uint64(g.Kind), From: from, Event: row.Event, To: to, Detail: detail,
	})
}

// openRecord returns the detail of the last record, if that has not been checked
// yet and is of this transition. Otherwise it returns nil.
func (g *Group) openRecord(b *block, action tracing.BlockAction, owner tracing.Owner, to tracing.State) *tracing.Blocks {
	last := g.shared.Out.Unchecked()
	if last == nil || last.From != b.state || last.To != to {
		return nil
	}
	detail, ok := last.Detail.(*tracing.Blocks)
	if !ok || detail.Action != action || detail.Group != g.Kind || detail.Tier != b.tier || detail.Owner != owner {
		return nil
	}
	return detail
}

// allocate makes a held block on free pages, of which there must be enough.
func (g *Group) allocate(in messages.Tier, index int, owner tracing.Owner, state tracing.State) *block {
	free := g.shared.Free[in]
	left := len(free) - g.PagesPerBlock
	pages := slices.Clone(free[left:])
	slices.Reverse(pages)
	g.shared.Free[in] = free[:left]

	g.shared.lastBlock++
	b := &block{Block: tracing.Block{ID: g.shared.lastBlock, Index: index, Pages: pages}, tier: in, state: tracing.Free}
	g.addHold(b, owner)
	g.move(b, tracing.Allocate, owner, state)
	return b
}

func (g *Group) hold(b *block, owner tracing.Owner) {
	to := b.state
	if b.idle {
		g.tiers[b.tier].idle.remove(b)
		to = tracing.Held
	}
	g.addHold(b, owner)
	g.move(b, tracing.Hold, owner, to)
}

func (g *Group) addHold(b *block, owner tracing.Owner) {
	if t := &g.tiers[b.tier]; len(b.holds) == 0 {
		b.heldAt = len(t.held)
		t.held = append(t.held, b)
	}
	b.holds = append(b.holds, owner)
	g.holds++
}

func (g *Group) removeHold(b *block, owner tracing.Owner) {
	at := slices.Index(b.holds, owner)
	if at < 0 {
		panic(fmt.Sprintf("%s %d has no hold on block %d", owner.Actor, owner.ID, b.ID))
	}
	b.holds = slices.Delete(b.holds, at, at+1)
	g.holds--
	if t := &g.tiers[b.tier]; len(b.holds) == 0 {
		last := len(t.held) - 1
		t.held[b.heldAt] = t.held[last]
		t.held[b.heldAt].heldAt = b.heldAt
		t.held = slices.Delete(t.held, last, last+1)
	}
}

// release ends owner's holds. The last block goes first, so that a prefix is
// evicted from its end.
func (g *Group) release(blocks []*block, owner tracing.Owner) {
	for _, b := range slices.Backward(blocks) {
		g.removeHold(b, owner)
		to := b.state
		if to == tracing.Held && len(b.holds) == 0 {
			to = tracing.Cached
		}
		g.move(b, tracing.Release, owner, to)
	}
	for _, b := range slices.Backward(blocks) {
		if len(b.holds) == 0 {
			g.cacheOrFree(b)
		}
	}
}

// cacheOrFree puts a block that nothing holds in the eviction order, or frees it
// if no lookup could find it.
func (g *Group) cacheOrFree(b *block) {
	if b.findable {
		g.addIdle(b)
	} else {
		g.free(b, tracing.Discard)
	}
}

func (g *Group) addIdle(b *block) {
	g.shared.uses++
	g.tiers[b.tier].idle.add(b, g.shared.uses)
}

func (g *Group) commit(b *block, content *tracing.Content, owner tracing.Owner) {
	b.Content = content
	g.move(b, tracing.Commit, owner, tracing.Held)
}

// publish makes a block findable, unless another with its key already is.
func (g *Group) publish(b *block, owner tracing.Owner) {
	findable := g.tiers[b.tier].findable
	if b.forgotten || findable[chain.KeyOf(b.Content)] != nil {
		g.addPrivate(b)
		return
	}
	g.removePrivate(b)
	findable[chain.KeyOf(b.Content)] = b
	b.findable = true
	g.move(b, tracing.Publish, owner, b.state)
	g.considerStore(b)
}

func (g *Group) withdraw(b *block) {
	if !b.findable {
		return
	}
	delete(g.tiers[b.tier].findable, chain.KeyOf(b.Content))
	b.findable = false
	g.dropStore(b)
	g.move(b, tracing.Withdraw, tracing.Owner{}, b.state)
}

func (g *Group) free(b *block, action tracing.BlockAction) {
	if b.idle {
		g.tiers[b.tier].idle.remove(b)
	}
	g.removePrivate(b)
	g.shared.Free[b.tier] = append(g.shared.Free[b.tier], b.Pages...)
	g.move(b, action, tracing.Owner{}, tracing.Free)
}
