package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// script is records in order. The engine has two ranks and one group, whose block
// n lies on page n, and block 1 of request 1 is the first of its sequence.
type script = []tracing.Record

var (
	first  = tracing.Owner{Actor: tracing.Request, ID: 1}
	second = tracing.Owner{Actor: tracing.Request, ID: 2}
	copier = tracing.Owner{Actor: tracing.Transfer, ID: 1}
)

const poolPages = 4

func noteIn(epoch uint64, detail tracing.Detail) script {
	return script{{Actor: tracing.Scheduler, Epoch: epoch, Detail: detail}}
}

func note(detail tracing.Detail) script { return noteIn(1, detail) }

func workersLost(detail tracing.Detail) script {
	return script{{Actor: tracing.Scheduler, Epoch: 1, Event: "workers-lost", To: tracing.Recovering, Detail: detail}}
}

func begin(epoch uint64) script {
	return noteIn(epoch, &tracing.Began{
		Layout: messages.Layout{PagesPerBlock: [messages.MaxGroups]int{1}}, Ranks: 2, Pages: [messages.Tiers]int{poolPages, poolPages},
		MaxStepTokens: 24, MaxStepRows: 2, DraftTokens: 4,
	})
}

func child(actor tracing.Actor, rank uint64, to tracing.State, detail tracing.Detail) script {
	return script{{Actor: actor, ID: rank, Epoch: 1, To: to, Detail: detail}}
}

func bothRanks(actor tracing.Actor, to tracing.State, detail tracing.Detail) script {
	return slices.Concat(child(actor, 0, to, detail), child(actor, 1, to, detail))
}

func byRequest(epoch uint64, from, to tracing.State, detail tracing.Detail) script {
	return script{{Actor: tracing.Request, ID: 1, Epoch: epoch, From: from, To: to, Detail: detail}}
}

// act is a transition of a block whose tokens are all zero.
func act(owner tracing.Owner, action tracing.BlockAction, id tracing.BlockID) script {
	return note(&tracing.Blocks{Action: action, Owner: owner, Blocks: []tracing.Block{{ID: id, Content: &tracing.Content{}}}})
}

func allocate(owner tracing.Owner, id tracing.BlockID, tier messages.Tier, page messages.Page) script {
	return note(&tracing.Blocks{
		Action: tracing.Allocate, Owner: owner, Tier: tier, Blocks: []tracing.Block{{ID: id, Pages: []messages.Page{page}}},
	})
}

// planned is request 1's first step, which fills block 1, after any changes.
func planned(changes ...func(*messages.Step, *messages.Row)) script {
	step := &messages.Step{ID: 1, Epoch: 1, Generation: 1, Rows: []messages.Row{{
		Request: 1, Start: &messages.Start{}, Tokens: make([]int32, messages.BlockTokens),
		Tables: [messages.MaxGroups]messages.Table{{Pages: []messages.Page{1}}},
	}}}
	for _, change := range changes {
		change(step, &step.Rows[0])
	}
	return note(&tracing.Planned{Step: step})
}

func ordered(source messages.Page) script {
	return note(&tracing.Ordered{Copy: &messages.Copy{
		ID: 1, Epoch: 1, To: messages.Host, Source: []messages.Page{source}, Destination: []messages.Page{2},
	}})
}

func kept(positions int) script { return note(&tracing.Stepped{Step: 1, Kept: []int{positions}}) }

// Each stage of a clean run follows from the one before.
var (
	queued = slices.Concat(
		bothRanks(tracing.Worker, tracing.Ready, &tracing.Process{Generation: 1}), begin(1),
		byRequest(1, tracing.New, tracing.Waiting, nil),
		note(&tracing.Enqueued{Request: 1, Tokens: 20}),
		note(&tracing.Enqueued{Request: 2, Tokens: 40, Images: []tracing.Span{{Start: 20, End: 36}}}))
	placed   = slices.Concat(queued, note(&tracing.Placed{Request: 1, Tokens: 20}), allocate(first, 1, messages.Device, 1))
	stepping = slices.Concat(placed, planned(), bothRanks(tracing.Worker, tracing.Busy, &tracing.Dispatched{Step: 1, Generation: 1}))
	reported = slices.Concat(stepping, bothRanks(tracing.Worker, tracing.Ready, &tracing.Returned{ID: 1}))
	findable = slices.Concat(reported, kept(16), act(first, tracing.Commit, 1), act(first, tracing.Publish, 1))
	paired   = slices.Concat(findable, act(copier, tracing.Hold, 1), allocate(copier, 2, messages.Host, 2))
	storing  = slices.Concat(paired, ordered(1))
	returned = slices.Concat(storing, bothRanks(tracing.Keeper, tracing.Ready, &tracing.Returned{ID: 1}))
	ended    = slices.Concat(findable, byRequest(1, tracing.Decoding, tracing.Draining, &tracing.Ended{}))
)
