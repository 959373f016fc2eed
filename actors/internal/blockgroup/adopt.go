package blockgroup

import (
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

// Start tells the checker of each block that the group had in the last epoch, which
// may refuse one. [Group.Adopt] and [Group.Serve] must follow.
func (g *Group) Start(tiers [messages.Tiers]catalog.Blocks) {
	g.life.Move(g.shared.Out, begin, nil)
	for in, blocks := range tiers {
		g.recordAll(tracing.Lose, messages.Tier(in), blocks.Lost, tracing.Free)
		g.recordAll(tracing.Adopt, messages.Tier(in), blocks.Kept, tracing.Cached)
	}
}

// Adopt takes those blocks over. It records nothing and touches nothing that groups
// share, so it may run beside the checker and the other groups.
func (g *Group) Adopt(tiers [messages.Tiers]catalog.Blocks) {
	for in, blocks := range tiers {
		g.adopt(messages.Tier(in), blocks)
	}
}

// Serve ends the group's start.
func (g *Group) Serve() {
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
	blocks := make([]block, len(from.Kept))
	for i := range blocks {
		b := &blocks[i]
		b.Block = from.Kept[i]
		b.tier = in
		b.state = tracing.Cached
		b.findable = true
		t.idle.add(b, from.Uses[i].At)
	}
	t.findable = make(map[chain.Key]*block, len(blocks))
	for i := range blocks {
		t.findable[from.Uses[i].Key] = &blocks[i]
	}
}

// Halt ends the group's life. It touches no block, so it works after any panic.
func (g *Group) Halt(out *machine.Out) {
	if g.life.State == tracing.Adopting || g.life.State == tracing.Serving {
		g.life.Move(out, halt, nil)
	}
}
