// Package cache manages the KV of all requests. It owns the free pages of both
// tiers, the block groups with their page tables, what is kept, and the transfers.
//
// The scheduler is its only client, and calls it directly. Each call is complete:
// when it returns, no hold is left that a request, a step or a transfer does not need.
package cache

import (
	"troupe/actors/internal/blockgroup"
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// Config is what a cache needs to know.
type Config struct {
	Layout messages.Layout
	Ranks  int
	// Pages is the size of each tier. Host pages become usable with [mail.HostGrew].
	Pages [messages.Tiers]int
	// MaxStepTokens, MaxStepRows and DraftTokens are the limits of a step.
	MaxStepTokens, MaxStepRows, DraftTokens int
	// PrefixCaching is set if blocks are named, and so can be found.
	PrefixCaching bool
}

// Cache is one epoch's cache.
type Cache struct {
	Config
	// life is whose records the cache's notes are.
	life *machine.Life
	// shared has the free pages, and takes the records.
	shared blockgroup.Shared
	// groups is indexed by [messages.Group].
	groups []*blockgroup.Group
	// usablePages counts each tier's pages that have been made free so far.
	usablePages [messages.Tiers]int

	// sequences has the admitted requests, by number.
	sequences map[uint64]*sequence
	// refusal is the last admission, if it failed and nothing has come back since.
	refusal refusal

	// transfers has the copies that are under way, by number.
	transfers map[uint64]*transfer
	// lastTransfer is the newest transfer's number.
	lastTransfer uint64
	// storing is set while one of them is a store.
	storing bool
	// stepping is set while a step is in flight.
	stepping bool
	// overlapped has the stores that ended meanwhile, and may have copied what it spoiled.
	overlapped []*transfer
	// crashNextTransfer is an injected fault that waits for a transfer.
	crashNextTransfer bool
}

// New returns an empty cache.
func New(epoch uint64, config Config) *Cache {
	c := &Cache{Config: config, sequences: map[uint64]*sequence{}, transfers: map[uint64]*transfer{}}
	for kind, policy := range blockgroup.Policies(config.Layout) {
		group := blockgroup.Config{
			Epoch: epoch, Kind: messages.Group(kind), Policy: policy,
			PagesPerBlock: config.Layout.PagesPerBlock[kind], Offload: config.Pages[messages.Host] > 0,
		}
		c.groups = append(c.groups, blockgroup.New(group, &c.shared))
	}
	c.makeUsable(messages.Device, config.Pages[messages.Device])
	return c
}

// Use names the transition of which the next calls are a part.
func (c *Cache) Use(life *machine.Life, out *machine.Out) {
	c.life = life
	c.shared.Out = out
}

func (c *Cache) note(detail tracing.Detail) { c.life.Note(c.shared.Out, detail) }

// Began describes the epoch to the checker.
func (c *Cache) Began() *tracing.Began {
	return &tracing.Began{
		Layout: c.Layout, Ranks: c.Ranks, Pages: c.Pages,
		MaxStepTokens: c.MaxStepTokens, MaxStepRows: c.MaxStepRows, DraftTokens: c.DraftTokens,
	}
}

// Receive handles mail for the cache, which the scheduler's mailbox takes in. It
// returns the load that this has ended for a request, or nil.
func (c *Cache) Receive(message mail.ForCache) *Loaded {
	switch msg := message.(type) {
	case mail.TransferEnded:
		return c.endTransfer(msg)
	case mail.HostGrew:
		c.makeUsable(messages.Host, msg.Pages)
	case mail.ResetCache:
		c.reset()
		c.shared.Out.Do(mail.Acknowledge{Done: msg.Done})
	}
	return nil
}

// Count fills in the cache's part of a census.
func (c *Cache) Count(census *tracing.Census) {
	census.Transfers = len(c.transfers)
	for _, t := range c.transfers {
		if t.sequence != nil {
			census.Restoring++
		}
	}
	for tier := range messages.Tier(messages.Tiers) {
		census.FreePages[tier] = c.freePages(tier)
		census.IdlePages[tier] = c.idlePages(tier)
	}
}

// Describe fills in the cache's part of the engine's state.
func (c *Cache) Describe(state *messages.EngineState) {
	state.Transfers = len(c.transfers)
	state.Holds = 0
	for _, group := range c.groups {
		state.Holds += group.Holds()
	}
	for tier := range messages.Tier(messages.Tiers) {
		described := messages.TierState{Pages: c.Pages[tier], FreePages: c.freePages(tier), ReadyPages: c.usablePages[tier]}
		for kind, group := range c.groups {
			described.Groups[kind] = group.Count(tier)
		}
		state.Tiers[tier] = described
	}
}
