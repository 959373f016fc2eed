package cache

import (
	"maps"
	"slices"

	"github.com/sourcegraph/conc"

	"troupe/actors/internal/blockgroup"
	"troupe/actors/internal/catalog"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// adopt fills a new cache with the blocks that the last one left.
func (c *Cache) adopt(snapshot *catalog.Snapshot) {
	c.shared.Continue(snapshot)
	for kind, group := range c.groups {
		group.Start(snapshot.Groups[kind])
	}
	c.adoptWhileChecking(snapshot)
	for _, group := range c.groups {
		group.Serve()
	}
	for i := range snapshot.Distrust {
		c.note(&snapshot.Distrust[i])
	}
	for tier := range messages.Tier(messages.Tiers) {
		c.freeAround(tier, snapshot.Taken[tier])
	}
	c.makeUsable(messages.Device, c.Pages[messages.Device])
	c.makeUsable(messages.Host, c.ResidentHostPages)
	for _, running := range snapshot.Running {
		c.park(running)
	}
}

// adoptWhileChecking lets the groups file their blocks while the checker judges them.
// Each of these mostly waits for memory, and streams are paused until all are done.
func (c *Cache) adoptWhileChecking(snapshot *catalog.Snapshot) {
	var adopting conc.WaitGroup
	// This passes on a group's panic, and waits even if the checker refuses a block.
	defer adopting.Wait()
	for kind, group := range c.groups {
		adopting.Go(func() { group.Adopt(snapshot.Groups[kind]) })
	}
	c.shared.Out.Check()
}

// freeAround frees the pages that lie between a tier's adopted blocks. They were
// usable in the last epoch, so they are now, even if a new keeper has yet to pin them.
func (c *Cache) freeAround(tier messages.Tier, taken []bool) {
	end := len(taken)
	for end > 0 && !taken[end-1] {
		end--
	}
	for page := end - 1; page >= 0; page-- {
		if !taken[page] {
			c.shared.Free[tier] = append(c.shared.Free[tier], messages.Page(page))
		}
	}
	c.usablePages[tier] = end
}

// parked is the place of a request that was running when the last epoch ended.
type parked struct {
	// sequence holds its blocks.
	sequence *Sequence
	// promisedPages is what its admission will need besides.
	promisedPages int
}

// park holds what a request that was running needs to go on. Requests come back in
// any order, and one that was only waiting would otherwise evict its window and take its room.
func (c *Cache) park(running catalog.Running) {
	c.note(&tracing.Parked{Request: running.Request})
	s := c.newSequence(&mail.Job{Request: running.Request, Contents: running.Contents})
	s.hold(running.Contents)
	c.keep(s, s.committed, blockgroup.Point)
	s.admittedTokens = max(running.Tokens, len(running.Contents)*messages.BlockTokens+1)
	c.parked[running.Request] = parked{sequence: s, promisedPages: c.loadPages(s) + c.promisedPages(s)}
}

// Parked counts the requests from the last epoch that have neither come back nor ended.
func (c *Cache) Parked() int { return len(c.parked) }

func (c *Cache) parkedRequests() []uint64 { return slices.Sorted(maps.Keys(c.parked)) }

// Unpark ends the holds of a request from the last epoch that has come back or
// ended. Its blocks are then the last to be evicted, like a preempted request's.
// For any other request it does nothing.
func (c *Cache) Unpark(request uint64) {
	place, ok := c.parked[request]
	if !ok {
		return
	}
	place.sequence.release()
	delete(c.parked, request)
	c.refusal = refusal{}
	c.note(&tracing.Displaced{Request: request, Gone: true})
}
