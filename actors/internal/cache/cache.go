// Package cache manages the KV of all requests. It owns the free pages of both
// tiers, the block groups with their page tables, what is kept, and the transfers.
//
// The scheduler is its only client, and calls it directly. Each call is complete:
// when it returns, no hold is left that a request, a step or a transfer does not need.
// A panic on either side may leave a call half done, so it ends the epoch of both.
// The next cache trusts nothing of this one, and starts from the catalog.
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
	// Layout says how the model's KV is cut into pages.
	Layout messages.Layout
	// Ranks counts the tensor-parallel devices.
	Ranks int
	// Pages is the size of each tier. Host pages become usable with [mail.HostGrew].
	Pages [messages.Tiers]int
	// ResidentHostPages counts those that some keeper of each rank has pinned. Their memory
	// outlives it, and a copy pins what it needs, so they are usable at once.
	ResidentHostPages int
	// MaxStepTokens, MaxStepRows and DraftTokens are the limits of a step.
	MaxStepTokens, MaxStepRows, DraftTokens int
	// Overlap is set if the workers take a step while another runs, and chained rows.
	Overlap bool
	// PrefixCaching is set if blocks are named, and so can be found.
	PrefixCaching bool
	// ProgressTokens, if positive, is how often a running request stores a resume point
	// on the host. It is a multiple of the block size.
	ProgressTokens int
}

// Cache is one epoch's cache.
type Cache struct {
	Config
	// epoch is the one for which it lives.
	epoch uint64
	// shared has the free pages, and takes the records.
	shared blockgroup.Shared
	// groups is indexed by [messages.Group].
	groups []*blockgroup.Group
	// usablePages counts each tier's pages that have been made free so far.
	usablePages [messages.Tiers]int
	// pinnedPages counts the host pages that the present keepers have pinned.
	pinnedPages int

	// sequences has the admitted requests, by number.
	sequences map[uint64]*Sequence
	// parked has the requests from the last epoch that have not come back yet.
	parked map[uint64]parked
	// steps has those in flight, oldest first.
	steps []*step
	// refusal is the last admission, if it failed and nothing has come back since.
	refusal refusal

	// transfers has the copies that are under way, by number.
	transfers map[uint64]*transfer
	// lastTransfer is the newest transfer's number.
	lastTransfer uint64
	// store is the one of them that is a store, or nil.
	store *transfer
	// crashNextTransfer is an injected fault that waits for a transfer.
	crashNextTransfer bool
}

func newCache(epoch uint64, config Config) *Cache {
	c := &Cache{
		Config: config, epoch: epoch,
		sequences: map[uint64]*Sequence{}, parked: map[uint64]parked{}, transfers: map[uint64]*transfer{},
	}
	for kind, policy := range blockgroup.Policies(config.Layout) {
		group := blockgroup.Config{
			Epoch: epoch, Kind: messages.Group(kind), Policy: policy,
			PagesPerBlock: config.Layout.PagesPerBlock[kind], Offload: config.Pages[messages.Host] > 0,
		}
		c.groups = append(c.groups, blockgroup.New(group, &c.shared))
	}
	return c
}

// Use names the transition of which the next calls are a part.
func (c *Cache) Use(out *machine.Out) { c.shared.Out = out }

func (c *Cache) note(detail tracing.Detail) {
	c.shared.Out.Record(tracing.Record{Epoch: c.epoch, Actor: tracing.Cache, From: tracing.Serving, To: tracing.Serving, Detail: detail})
}

// Receive handles mail for the cache, which the scheduler's mailbox takes in. It
// returns the load that this has ended for a request, or nil.
func (c *Cache) Receive(message mail.ForCache) *Loaded {
	switch msg := message.(type) {
	case mail.TransferEnded:
		return c.endTransfer(msg)
	case mail.HostGrew:
		c.makeUsable(messages.Host, msg.Pages)
		c.pinnedPages = min(msg.Pages, c.Pages[messages.Host])
	case mail.Unpark:
		c.Unpark(msg.Request)
	case mail.ForgetAll:
		c.distrustAll(msg.Distrust)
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
		described := messages.TierState{Pages: c.Pages[tier], FreePages: c.freePages(tier), ReadyPages: c.Pages[tier]}
		for kind, group := range c.groups {
			described.Groups[kind] = group.Count(tier)
		}
		state.Tiers[tier] = described
	}
	state.Tiers[messages.Host].ReadyPages = c.pinnedPages
}
