package blockgroup

import (
	"sync"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/chain"
	"troupe/actors/internal/machine"
	"troupe/messages"
	"troupe/tracing"
)

// Continue makes the numbers of new blocks, and their uses, follow a snapshot's.
func (s *Shared) Continue(snapshot *catalog.Snapshot) {
	s.lastBlock = snapshot.LastBlock
	s.uses = snapshot.Uses
}

// Start takes over what the group had in the last epoch, and tells the checker of
// each block, which may refuse one.
func (g *Group) Start(tiers [messages.Tiers]catalog.Blocks) {
	g.life.Move(g.shared.Out, begin, nil)
	for in, blocks := range tiers {
		g.recordAll(tracing.Lose, messages.Tier(in), blocks.Lost, tracing.Free)
		g.recordAll(tracing.Adopt, messages.Tier(in), blocks.Kept, tracing.Cached)
		g.adopt(messages.Tier(in), blocks)
	}
	// The last epoch's stores ended with it.
	if device := &g.tiers[messages.Device].idle; g.Offload {
		for b := range device.first(device.size) {
			g.considerStore(b)
		}
	}
	g.life.Move(g.shared.Out, ready, nil)
}

func (g *Group) recordAll(action tracing.BlockAction, in messages.Tier, blocks []tracing.Block, to tracing.State) {
	if len(blocks) > 0 {
		g.record(tracing.Free, to, &tracing.Blocks{Action: action, Group: g.Kind, Tier: in, Blocks: blocks})
	}
}

func (g *Group) adopt(in messages.Tier, from catalog.Blocks) {
	t := &g.tiers[in]
	// One allocation for all is faster, and is freed when the last of them goes.
	blocks := make([]block, len(from.Uses))

	// Filling the map takes as long as the loop below, so the two run side by side.
	// Nothing catches a panic in this goroutine, and nothing in it can cause one.
	var filing sync.WaitGroup
	defer filing.Wait()
	filing.Go(func() {
		t.findable = make(map[chain.Key]*block, len(blocks))
		for i, use := range from.Uses {
			t.findable[use.Key] = &blocks[i]
		}
	})

	for i := range blocks {
		b := &blocks[i]
		b.Block = from.Kept[i]
		b.tier = in
		b.state = tracing.Cached
		b.findable = true
		t.idle.add(b, from.Uses[i].At)
	}
}

// Halt ends the group's life. It touches no block, so it works after any panic.
func (g *Group) Halt(out *machine.Out) {
	if g.life.State == tracing.Adopting || g.life.State == tracing.Serving {
		g.life.Move(out, halt, nil)
	}
}
