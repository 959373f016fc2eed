// Package blockgroup owns one kind of KV: its blocks in both tiers, their
// names, their holds, their eviction order and each request's table of them.
//
// The cache is its only client, and calls it directly. A lookup is a hold, and
// only a block with no holds is ever evicted, so nothing that a request has found
// can be lost while room is made for the rest. A panic here ends the epoch,
// and the next group of this kind adopts the blocks that were published.
package blockgroup

import (
	"troupe/actors/internal/chain"
	"troupe/actors/internal/machine"
	"troupe/messages"
	"troupe/tracing"
)

const (
	begin tracing.Event = "begin"
	ready tracing.Event = "ready"
	halt  tracing.Event = "halt"
)

// Transitions has the transitions of a group, and then those of each of its blocks.
var Transitions = machine.NewTable(tracing.BlockGroup, []machine.Rule{
	{From: machine.From{tracing.New}, Event: begin, To: tracing.Adopting},
	{From: machine.From{tracing.Adopting}, Event: ready, To: tracing.Serving},
	{From: machine.From{tracing.Adopting, tracing.Serving}, Event: halt, To: tracing.Halted},

	{From: machine.From{tracing.Free}, Event: event(tracing.Adopt), To: tracing.Cached},
	{From: machine.From{tracing.Free}, Event: event(tracing.Lose), To: tracing.Free},
	{From: machine.From{tracing.Free}, Event: event(tracing.Allocate), To: tracing.Reserved},
	{From: machine.From{tracing.Free}, Event: event(tracing.Allocate), To: tracing.Filling},
	{From: machine.From{tracing.Free}, Event: event(tracing.Allocate), To: tracing.Loading},
	{From: machine.From{tracing.Free}, Event: event(tracing.Allocate), To: tracing.Storing},
	{From: machine.From{tracing.Reserved}, Event: event(tracing.Fill), To: tracing.Filling},
	{From: machine.From{tracing.Filling, tracing.Loading, tracing.Storing}, Event: event(tracing.Commit), To: tracing.Held},
	{From: machine.From{tracing.Held, tracing.Cached}, Event: event(tracing.Hold), To: tracing.Held},
	{From: machine.From{tracing.Loading}, Event: event(tracing.Hold), To: tracing.Loading},
	{From: machine.From{tracing.Filling}, Event: event(tracing.Hold), To: tracing.Filling},
	{From: machine.From{tracing.Held}, Event: event(tracing.Release), To: tracing.Held},
	{From: machine.From{tracing.Held}, Event: event(tracing.Release), To: tracing.Cached},
	{From: machine.From{tracing.Reserved}, Event: event(tracing.Release), To: tracing.Reserved},
	{From: machine.From{tracing.Filling}, Event: event(tracing.Release), To: tracing.Filling},
	{From: machine.From{tracing.Loading}, Event: event(tracing.Release), To: tracing.Loading},
	{From: machine.From{tracing.Storing}, Event: event(tracing.Release), To: tracing.Storing},
	{From: machine.From{tracing.Held}, Event: event(tracing.Publish), To: tracing.Held},
	{From: machine.From{tracing.Held}, Event: event(tracing.Rerank), To: tracing.Held},
	{From: machine.From{tracing.Cached}, Event: event(tracing.Rerank), To: tracing.Cached},
	{From: machine.From{tracing.Held}, Event: event(tracing.Withdraw), To: tracing.Held},
	{From: machine.From{tracing.Cached}, Event: event(tracing.Withdraw), To: tracing.Cached},
	{From: machine.From{tracing.Cached}, Event: event(tracing.Evict), To: tracing.Free},
	{
		From:  machine.From{tracing.Reserved, tracing.Filling, tracing.Loading, tracing.Storing, tracing.Cached},
		Event: event(tracing.Discard), To: tracing.Free,
	},
})

func event(action tracing.BlockAction) tracing.Event { return tracing.Event(action) }

// Config is what a group needs to know.
type Config struct {
	// Epoch is the one for which the group lives.
	Epoch uint64
	// Kind is the KV that the group has.
	Kind messages.Group
	// Policy says which blocks a request needs.
	Policy Policy
	// PagesPerBlock is the size of its blocks.
	PagesPerBlock int
	// Offload is set if there is a host tier.
	Offload bool
}

// Shared is what the cache has once for all its groups.
type Shared struct {
	// Out takes the records of the present transition.
	Out *machine.Out
	// Free has each tier's usable pages that no block has. The last is taken first.
	Free [messages.Tiers][]messages.Page
	// uses counts the uses of blocks, and so orders them across the groups.
	uses uint64
	// lastBlock is the newest block's number.
	lastBlock tracing.BlockID
}

// Group is one kind of KV.
type Group struct {
	Config
	// life is the group's own state. Each block has another.
	life machine.Life
	// shared has the free pages, and takes the records.
	shared *Shared
	// tiers has the group's blocks on the device, and then on the host.
	tiers [messages.Tiers]tier
	// holds counts the holds on all blocks.
	holds int
	// unstored queues blocks for the host tier. Some may no longer want a store.
	unstored []*block
	// unstoredBlocks counts those that do.
	unstoredBlocks int
}

// tier is a group's blocks in one tier.
type tier struct {
	// findable has the published blocks, by key. See [tier.find].
	findable map[chain.Key]*block
	// private has the committed blocks that are not published, by name.
	private map[messages.Hash][]*block
	// held has the blocks with a hold, in no order. See [block.heldAt].
	held []*block
	// idle has all the others.
	idle order
}

// New returns an empty group, which [Group.Start] makes ready.
func New(config Config, shared *Shared) *Group {
	g := &Group{Config: config, shared: shared}
	g.life = machine.Life{Table: Transitions, ID: uint64(config.Kind), Epoch: config.Epoch, State: tracing.New}
	for i := range g.tiers {
		g.tiers[i].findable = map[chain.Key]*block{}
		g.tiers[i].private = map[messages.Hash][]*block{}
	}
	return g
}

// Holds counts the holds on the group's blocks.
func (g *Group) Holds() int { return g.holds }

// Count returns how many blocks of a tier have a hold, and how many have none.
func (g *Group) Count(in messages.Tier) messages.GroupState {
	return messages.GroupState{HeldBlocks: len(g.tiers[in].held), CachedBlocks: g.tiers[in].idle.size}
}
