package blockgroup

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// Copy is one group's part of a transfer, which holds both ends of it.
type Copy struct {
	// group has the blocks.
	group *Group
	// owner holds the destinations. It holds the sources too, until [Copy.Arrive].
	owner tracing.Owner
	// sources[i] is copied to destinations[i].
	sources, destinations []*block
}

func (g *Group) newCopy(transfer uint64) *Copy {
	return &Copy{group: g, owner: tracing.Owner{Actor: tracing.Transfer, ID: transfer}}
}

// AddTo appends the copy's pages to a frame.
func (c *Copy) AddTo(frame *messages.Copy) {
	for i, source := range c.sources {
		frame.Source = append(frame.Source, source.Pages...)
		frame.Destination = append(frame.Destination, c.destinations[i].Pages...)
	}
}

// considerStore queues a device block that is worth keeping and that the host
// tier lacks. The queue holds nothing: a block evicted first is never stored.
func (g *Group) considerStore(b *block) {
	if !g.Offload || b.tier != messages.Device || b.wantsStore || b.Rank == Spare || beingCopied(b) {
		return
	}
	if host := &g.tiers[messages.Host]; host.find(b.Content) == nil && host.private[b.Content.Hash] == nil {
		g.queueStore(b)
	}
}

func (g *Group) queueStore(b *block) {
	b.wantsStore = true
	g.unstoredBlocks++
	if b.queued {
		return
	}
	// Stores empty the queue, but none starts while the host tier has no room.
	if len(g.unstored) > 2*g.unstoredBlocks {
		g.pruneStores()
	}
	b.queued = true
	g.unstored = append(g.unstored, b)
}

// pruneStores takes the blocks that no longer want a store out of the queue.
func (g *Group) pruneStores() {
	for _, b := range g.unstored {
		b.queued = b.wantsStore
	}
	g.unstored = slices.DeleteFunc(g.unstored, func(b *block) bool { return !b.queued })
}

func beingCopied(b *block) bool {
	return slices.ContainsFunc(b.holds, func(owner tracing.Owner) bool { return owner.Actor == tracing.Transfer })
}

func (g *Group) dropStore(b *block) {
	if b.wantsStore {
		b.wantsStore = false
		g.unstoredBlocks--
	}
}

// Unstored counts the blocks that wait for the host tier.
func (g *Group) Unstored() int { return g.unstoredBlocks }

// Store gives host blocks to so many of those that have waited longest. Their
// pages must be free.
func (g *Group) Store(transfer uint64, blocks int) *Copy {
	c := g.newCopy(transfer)
	for len(c.sources) < blocks {
		b := g.unstored[0]
		g.unstored[0] = nil
		g.unstored = g.unstored[1:]
		b.queued = false
		if b.wantsStore {
			g.dropStore(b)
			g.hold(b, c.owner)
			c.sources = append(c.sources, b)
		}
	}
	for _, source := range c.sources {
		c.destinations = append(c.destinations, g.allocate(messages.Host, source.Index, c.owner, tracing.Storing))
	}
	return c
}

// Load swaps each host block of the table for a device block. Their pages must be free.
func (t *Table) Load(transfer uint64) *Copy {
	g := t.group
	c := g.newCopy(transfer)
	for i, b := range t.blocks {
		if b.tier == messages.Host {
			t.blocks[i] = g.allocate(messages.Device, b.Index, t.owner, tracing.Loading)
			c.sources = append(c.sources, b)
			c.destinations = append(c.destinations, t.blocks[i])
		}
	}
	for _, b := range slices.Concat(c.destinations, c.sources) {
		g.hold(b, c.owner)
	}
	g.release(c.sources, t.owner)
	return c
}

// Arrive names the destinations, which every rank has copied, and releases the sources.
// [Copy.Publish] or [Copy.Retry] must follow.
func (c *Copy) Arrive() {
	g := c.group
	for i, source := range c.sources {
		b := c.destinations[i]
		b.Rank = source.Rank
		b.PromptEnd = source.PromptEnd
		b.forgotten = b.forgotten || source.forgotten
		g.commit(b, source.Content, c.owner)
		g.addPrivate(b)
	}
	g.release(c.sources, c.owner)
}

// PassTo gives the holds on the destinations that have arrived to another owner.
func (c *Copy) PassTo(owner tracing.Owner) {
	for _, b := range c.destinations {
		c.group.hold(b, owner)
	}
	c.group.release(c.destinations, c.owner)
	c.owner = owner
}

// Publish makes the destinations findable, and releases them.
func (c *Copy) Publish() {
	for i, b := range c.destinations {
		// The source may have been reranked while the copy waited.
		b.Rank = c.sources[i].Rank
		c.group.publish(b, c.owner)
	}
	c.group.release(c.destinations, c.owner)
}

// Retry drops the destinations of a store, and queues again what the device still has.
func (c *Copy) Retry() {
	c.group.release(c.destinations, c.owner)
	for _, source := range c.sources {
		if source.findable {
			c.group.considerStore(source)
		}
	}
}

// Abandon releases both ends of a copy that has not arrived.
func (c *Copy) Abandon() {
	c.group.release(c.destinations, c.owner)
	c.group.release(c.sources, c.owner)
}

// ForgetSources follows a load that some rank could not copy. The request would
// otherwise find them and fail the same way again.
func (c *Copy) ForgetSources() { c.group.forget(c.sources) }
