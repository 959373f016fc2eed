// Package check holds the engine's invariants.
//
// A Checker builds its own small model of the engine from records alone, and
// shares no code with the machines that it judges. Each record costs time in
// proportion to what it changed. An actor's records pass here before any of its
// effects happen, so a bad step or copy never reaches a device.
//
// Each record is first judged and then applied. A function named judge changes
// nothing, and nothing after it can refuse. So a refused record leaves the model
// as it was, and the model stays true for the epoch that follows.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// invariant is a rule's number.
type invariant int

const (
	pagesAddUp invariant = iota + 1
	heldBlocksStay
	holdsHaveOwners
	findableIsFinal
	readsAreHeld
	hitsAreValid
	writesArePrivate
	transfersHold
	staleIsInert
	tokensOnce
	stepsAreBounded
	waitingHoldsNothing
	preemptionIsFair
	choicesShare
	blameIsProven
	keptIsTrusted
)

var names = map[invariant]string{
	pagesAddUp:          "every page is free or has one block",
	heldBlocksStay:      "a held block is never evicted, freed or reused",
	holdsHaveOwners:     "every hold names a live owner",
	findableIsFinal:     "a findable block is committed and never changes",
	readsAreHeld:        "a step reads only resident blocks that its request holds",
	hitsAreValid:        "a hit is valid in every group",
	writesArePrivate:    "a step writes only private blocks, and no rejected draft is kept",
	transfersHold:       "a transfer holds both its ends until it ends",
	staleIsInert:        "a stale message changes nothing",
	tokensOnce:          "each token is delivered once, and each request ends once",
	stepsAreBounded:     "a step is within its budgets, and the same on every rank",
	waitingHoldsNothing: "a waiting request holds nothing, and fits the pool",
	preemptionIsFair:    "a request makes way only for a higher priority, or a reply with fewer choices running",
	choicesShare:        "choices share only what they have in common, and one at a time scores their prompt",
	blameIsProven:       "a culprit failed with no cache reads, and then a full canary passed",
	keptIsTrusted:       "only a block that can be trusted is adopted, or published on the host",
}

// Checker judges the records of one engine. It is not safe for concurrent use.
// All but [epoch] outlives a restart of the engine.
type Checker struct {
	// streams has each request that has arrived and not gone.
	streams map[uint64]*stream
	// workers has the generation of each rank's live process.
	workers map[uint64]uint64
	// busy has the workers and keepers whose process has a step or a copy.
	busy map[tracing.Owner]bool
	// canaries counts the full canaries that have passed.
	canaries int
	// distrust has what has been distrusted and not yet forgotten.
	distrust map[tracing.Distrust]*distrust
	// scratch is memory that each [proposal] reuses. It is no part of the model.
	scratch struct {
		tables [][messages.MaxGroups]table
		slots  []*request
	}
	*epoch
}

// epoch is the model of one scheduler and its groups.
type epoch struct {
	// number is 0 until the first epoch begins.
	number uint64
	tracing.Began

	// blocks has every block that has pages.
	blocks map[tracing.BlockID]*block
	// pages has the block on each page, or nil.
	pages [messages.Tiers][]*block
	// usedPages have a block, and idlePages one with no hold.
	usedPages, idlePages [messages.Tiers]int
	// undecided counts the last epoch's blocks that are neither adopted nor lost yet.
	undecided int

	// requests has those that the scheduler knows.
	requests map[uint64]*request
	// transfers has those that hold a block.
	transfers map[uint64]*transfer
	// pinning are the requests and transfers that hold blocks but are not yet
	// placed or ordered, and ended the transfers that have ended but still hold.
	pinning, ended map[tracing.Owner]bool
	// slots has the request for which each slot was last started.
	slots []*request
	// steps has those in flight, oldest first.
	steps []*step
	// stepHolds has the blocks that each step has taken over, by the step's number.
	stepHolds map[uint64]*holder
	// interruptions counts the scheduler's moves to Recovering. A step that was lost, or a new
	// worker's short canary, may have spoiled KV without a word.
	interruptions int
	// lastStep is the number of the latest step that was planned.
	lastStep uint64
	// placedChoices counts the placed requests of each reply.
	placedChoices map[uint64]int
	// scorers has, for each prompt, the placed request that has scored some of it.
	scorers map[uint64]*request
}

// New returns a checker that has seen nothing.
func New() *Checker {
	return &Checker{
		streams: map[uint64]*stream{}, workers: map[uint64]uint64{}, busy: map[tracing.Owner]bool{},
		distrust: map[tracing.Distrust]*distrust{}, epoch: &epoch{},
	}
}

// Check returns the first invariant that record breaks, or nil. A record that
// breaks one changes nothing, but the blocks that it names can never be adopted.
func (c *Checker) Check(record *tracing.Record) *tracing.Violation {
	violation := c.check(record)
	if violation != nil {
		c.accuse(violation)
	}
	return violation
}

func (c *Checker) check(record *tracing.Record) *tracing.Violation {
	if note, ok := record.Detail.(*tracing.Distrusted); ok {
		c.followDistrust(record.Epoch, note)
	}
	switch record.Actor {
	case tracing.Request:
		return c.checkStream(record)
	case tracing.Worker:
		return c.checkWorker(record)
	case tracing.Keeper:
		c.followKeeper(record)
	case tracing.Scheduler, tracing.Cache, tracing.BlockGroup:
		return c.checkEngine(record)
	}
	return nil
}

func (c *Checker) checkEngine(record *tracing.Record) *tracing.Violation {
	if began, ok := record.Detail.(*tracing.Began); ok {
		return c.begin(record.Epoch, began)
	}
	if record.Epoch > c.number && record.To == tracing.Halted {
		// This actor crashed before its epoch began.
		return nil
	}
	if record.Epoch != c.number {
		return broken(staleIsInert, 0, nil, "the %s of epoch %d acted in epoch %d", record.Actor, record.Epoch, c.number)
	}
	if record.Actor == tracing.Scheduler && record.Event != "" && record.To == tracing.Recovering {
		c.interruptions++
	}
	switch detail := record.Detail.(type) {
	case *tracing.Blocks:
		return c.changeBlocks(detail)
	case *tracing.Enqueued:
		return c.enqueue(detail)
	case *tracing.Placed:
		return c.place(detail)
	case *tracing.Displaced:
		return c.displace(detail)
	case *tracing.Planned:
		return c.plan(detail.Step)
	case *tracing.Masked:
		return c.mask(detail.Masks)
	case *tracing.Stepped:
		return c.endStep(detail)
	case *tracing.Ordered:
		return c.order(detail)
	case *tracing.Copied:
		return c.endTransfer(detail)
	case *tracing.Parked:
		return c.park(detail)
	case *tracing.Forgot:
		return c.forget(detail)
	case *tracing.Census:
		return c.judgeCensus(detail)
	}
	return nil
}

func (c *Checker) begin(number uint64, began *tracing.Began) *tracing.Violation {
	if number <= c.number {
		return broken(staleIsInert, 0, nil, "epoch %d began after epoch %d", number, c.number)
	}
	if len(c.busy) > 0 {
		return broken(heldBlocksStay, 0, nil, "epoch %d began while a step or copy of the last was still running", number)
	}
	last := c.epoch
	if began.Adopts && (began.Layout != last.Layout || began.Pages != last.Pages || began.Ranks != last.Ranks) {
		return broken(keptIsTrusted, 0, nil, "epoch %d adopts blocks from pools of another shape", number)
	}
	c.epoch = &epoch{
		number: number, Began: *began, blocks: map[tracing.BlockID]*block{},
		requests: map[uint64]*request{}, transfers: map[uint64]*transfer{},
		pinning: map[tracing.Owner]bool{}, ended: map[tracing.Owner]bool{}, slots: make([]*request, began.MaxStepRows),
		placedChoices: map[uint64]int{}, scorers: map[uint64]*request{}, stepHolds: map[uint64]*holder{},
	}
	if began.Adopts {
		c.inherit(last)
		return nil
	}
	for tier, pages := range began.Pages {
		c.pages[tier] = make([]*block, pages)
	}
	return nil
}

// judgeCensus runs between admissions, when no change is half done.
func (c *Checker) judgeCensus(census *tracing.Census) *tracing.Violation {
	if c.undecided > 0 {
		return broken(keptIsTrusted, 0, nil, "%d blocks of the last epoch were neither adopted nor lost", c.undecided)
	}
	for tier := range messages.Tier(messages.Tiers) {
		if free := c.Pages[tier] - c.usedPages[tier]; census.FreePages[tier] != free {
			return broken(pagesAddUp, 0, nil, "the cache counts %d free %s pages, not %d", census.FreePages[tier], tier, free)
		}
		if idle := c.idlePages[tier]; census.IdlePages[tier] != idle {
			return broken(pagesAddUp, 0, nil, "the groups count %d idle %s pages, not %d", census.IdlePages[tier], tier, idle)
		}
	}
	if len(c.pinning) > 0 {
		owner := lowest(c.pinning)
		if owner.Actor == tracing.Request {
			return broken(waitingHoldsNothing, owner.ID, c.requests[owner.ID].some(), "request %d holds blocks in the queue", owner.ID)
		}
		return broken(holdsHaveOwners, 0, c.transfers[owner.ID].some(), "transfer %d holds blocks but was never ordered", owner.ID)
	}
	if len(c.ended) > 0 {
		owner := lowest(c.ended)
		return broken(holdsHaveOwners, 0, c.transfers[owner.ID].some(), "transfer %d has ended but still holds blocks", owner.ID)
	}
	for _, number := range slices.Sorted(maps.Keys(c.stepHolds)) {
		if c.inFlight(number) == nil {
			return broken(holdsHaveOwners, 0, c.stepHolds[number].some(), "step %d has ended but still holds blocks", number)
		}
	}
	return nil
}

// lowest picks the owner to name in a report, so that the same records always
// give the same report.
func lowest(owners map[tracing.Owner]bool) tracing.Owner {
	return slices.MinFunc(slices.Collect(maps.Keys(owners)), func(a, b tracing.Owner) int {
		return cmp.Or(cmp.Compare(a.Actor, b.Actor), cmp.Compare(a.ID, b.ID))
	})
}

// broken returns a violation of rule. The request may be 0, and b nil.
func broken(rule invariant, request uint64, b *block, format string, values ...any) *tracing.Violation {
	violation := &tracing.Violation{
		Invariant: int(rule), Name: names[rule], Problem: fmt.Sprintf(format, values...), Request: request,
	}
	if b != nil {
		violation.Blocks = []tracing.BlockID{b.id}
	}
	return violation
}

// repeated returns a value that occurs twice, if there is one. It sorts values.
func repeated[T cmp.Ordered](values []T) (value T, found bool) {
	slices.Sort(values)
	for i := 1; i < len(values); i++ {
		if values[i] == values[i-1] {
			return values[i], true
		}
	}
	return value, false
}
