// Package catalog keeps the list of published blocks, from which a new cache starts.
//
// A committed block never changes, and its pages are not reused until the checker
// has passed its eviction. The catalog takes only records that the checker has
// passed, one at a time. So it is true after each of them, wherever an actor then
// crashes, and it belongs to no actor and no epoch.
//
// It also keeps the distrust that a cache has yet to act on. Say that the scheduler
// panics, and the step that it had sent then faults on the device:
//
//  1. The supervisor notes Distrusted{device}. No scheduler is left to tell.
//  2. The next cache asks for a [Snapshot], in which every device block is lost.
//  3. It records their loss, and then Forgot{device}.
//
// If that cache crashes before step 3 is over, the next is told the same.
package catalog

import (
	"slices"
	"sync"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// Catalog is a [tracing.List]. It is safe for concurrent use.
type Catalog struct {
	// mu guards the fields below.
	mu sync.Mutex
	// tiers has the published blocks.
	tiers [messages.Tiers]tier
	// uses counts the uses of blocks.
	uses uint64
	// lastBlock is the highest number that a block has had.
	lastBlock tracing.BlockID
	// running has each request that is running or parked, by number.
	running map[uint64]Running
	// distrust has what has been distrusted and not yet forgotten.
	distrust map[tracing.Distrust]*distrust
	// newestStep is the number of the newest step in flight, or 0 if there is none.
	newestStep uint64
	// departures has the requests that left under a step that is still in flight.
	departures []departure
}

// New returns an empty catalog.
func New() *Catalog {
	return &Catalog{running: map[uint64]Running{}, distrust: map[tracing.Distrust]*distrust{}}
}

// Observe implements [tracing.List].
func (c *Catalog) Observe(record *tracing.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch detail := record.Detail.(type) {
	case *tracing.Blocks:
		c.changeBlocks(detail)
	case *tracing.Began:
		c.endStep(c.newestStep)
		if !detail.Adopts {
			c.empty(detail.Pages)
		}
	case *tracing.Placed:
		c.running[detail.Request] = Running{Request: detail.Request, Tokens: detail.Tokens}
	case *tracing.Found:
		request := c.running[detail.Request]
		request.Contents = slices.Clip(detail.Contents)
		c.running[detail.Request] = request
	case *tracing.Displaced:
		c.depart(detail.Request)
	case *tracing.Planned:
		c.newestStep = detail.Step.ID
	case *tracing.Stepped:
		c.endStep(detail.Step)
	case *tracing.Distrusted:
		c.noteDistrust(detail)
	case *tracing.Forgot:
		c.endDistrust(detail)
	}
}

// Refused implements [tracing.List]. No later cache gets the blocks that a violation names.
func (c *Catalog) Refused(violation *tracing.Violation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.tiers {
		for _, h := range c.tiers[i].groups {
			for at := range h.entries {
				if e := &h.entries[at]; slices.Contains(violation.Blocks, e.ID) {
					e.accused = true
				}
			}
		}
	}
}

func (c *Catalog) empty(pages [messages.Tiers]int) {
	for i := range c.tiers {
		c.tiers[i] = newTier(pages[i])
	}
	clear(c.running)
}

func (c *Catalog) changeBlocks(detail *tracing.Blocks) {
	t := &c.tiers[detail.Tier]
	for i := range detail.Blocks {
		b := &detail.Blocks[i]
		switch detail.Action {
		case tracing.Allocate:
			c.lastBlock = max(c.lastBlock, b.ID)
		case tracing.Commit:
			c.extendRunning(detail.Owner, b)
		case tracing.Publish:
			c.uses++
			t.add(detail.Group, entry{Block: *b, Use: Use{Key: chain.KeyOf(b.Content), At: c.uses}})
		case tracing.Release, tracing.Rerank:
			if e, published := t.remove(detail.Group, b); published {
				c.uses++
				e.At = c.uses
				e.Rank = b.Rank
				t.add(detail.Group, e)
			}
		case tracing.Withdraw, tracing.Lose:
			t.remove(detail.Group, b)
		case tracing.Adopt:
			// The list has these already.
			return
		}
	}
}

// extendRunning follows a commit. Every group commits the same names, so only the
// first to commit a block adds one.
func (c *Catalog) extendRunning(owner tracing.Owner, b *tracing.Block) {
	if request := c.running[owner.ID]; owner.Actor == tracing.Request && b.Index == len(request.Contents) {
		request.Contents = append(request.Contents, b.Content)
		c.running[owner.ID] = request
		c.extendDistrust(owner.ID, b.Content)
	}
}
