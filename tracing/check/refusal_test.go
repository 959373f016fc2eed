package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// actOn is one record of several blocks, each on the page of its number.
func actOn(owner tracing.Owner, action tracing.BlockAction, ids ...tracing.BlockID) script {
	detail := &tracing.Blocks{Action: action, Owner: owner}
	for _, id := range ids {
		detail.Blocks = append(detail.Blocks, tracing.Block{ID: id, Pages: []messages.Page{messages.Page(id)}, Content: &tracing.Content{}})
	}
	return note(detail)
}

var unheld = slices.Concat(placed, act(first, tracing.Release, 1))

// halfGoodRecords begin with a block, page or row that would pass alone.
var halfGoodRecords = []fault{
	breaks(pagesAddUp, "a second new block is outside the pool", placed, actOn(first, tracing.Allocate, 2, poolPages)),
	breaks(pagesAddUp, "a block is made twice in a record", placed, actOn(first, tracing.Allocate, 2, 2)),
	breaks(pagesAddUp, "a page is given twice in a record", placed, note(&tracing.Blocks{
		Action: tracing.Allocate, Owner: first, Blocks: []tracing.Block{{ID: 2, Pages: []messages.Page{3}}, {ID: 3, Pages: []messages.Page{3}}},
	})),
	breaks(pagesAddUp, "a new transfer is given a page that is taken", placed, actOn(copier, tracing.Allocate, 2, 1)),
	breaks(hitsAreValid, "a new transfer holds a free block", findable, actOn(copier, tracing.Hold, 1, 2)),
	breaks(holdsHaveOwners, "an unknown transfer releases", findable, act(copier, tracing.Release, 1)),
	breaks(holdsHaveOwners, "a block is held twice in a record", findable, actOn(second, tracing.Hold, 1, 1)),
	breaks(holdsHaveOwners, "a block is released twice in a record", findable, actOn(first, tracing.Release, 1, 1)),
	breaks(findableIsFinal, "a block is committed twice in a record", reported, kept(16), actOn(first, tracing.Commit, 1, 1)),
	breaks(pagesAddUp, "a block is freed twice in a record", unheld, actOn(tracing.Owner{}, tracing.Discard, 1, 1)),
	breaks(heldBlocksStay, "a held block is freed after an idle one",
		unheld, allocate(first, 2, messages.Device, 2), actOn(tracing.Owner{}, tracing.Discard, 1, 2)),
	breaks(findableIsFinal, "an unwritten block is published after a written one",
		reported, kept(16), act(first, tracing.Commit, 1), allocate(first, 2, messages.Device, 2), actOn(first, tracing.Publish, 1, 2)),
	breaks(findableIsFinal, "a copy has a destination twice", paired, note(&tracing.Ordered{Copy: &messages.Copy{
		ID: 1, Epoch: 1, To: messages.Host, Source: []messages.Page{1, 1}, Destination: []messages.Page{2, 2},
	}})),
	breaks(stepsAreBounded, "a request has two rows", twoChoices(tracing.Enqueued{Reply: 3}),
		bothChoices(func(row *messages.Row) { row.Request = 3 })),
	breaks(stepsAreBounded, "two rows start one slot", twoChoices(tracing.Enqueued{Reply: 3}),
		bothChoices(func(row *messages.Row) { row.Slot = 0 })),
	breaks(stepsAreBounded, "a row has no result", reported, note(&tracing.Stepped{Step: 1})),
}
