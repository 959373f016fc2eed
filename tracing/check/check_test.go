package check

import (
	"slices"
	"testing"

	"troupe/messages"
	"troupe/tracing"
)

func TestCleanRunBreaksNothing(t *testing.T) {
	c := New()
	for i, record := range slices.Concat(
		returned, note(&tracing.Copied{Transfer: 1, OK: true}), act(copier, tracing.Commit, 2), act(copier, tracing.Publish, 2),
		act(copier, tracing.Release, 2), act(copier, tracing.Release, 1),
		act(second, tracing.Hold, 1), note(&tracing.Placed{Request: 2, HitTokens: 16, Tokens: 40}),
		act(first, tracing.Release, 1), note(&tracing.Displaced{Request: 1, Gone: true}),
		note(&tracing.Census{FreePages: [messages.Tiers]int{3, 3}, IdlePages: [messages.Tiers]int{0, 1}}),
		begin(2),
	) {
		if violation := c.Check(&record); violation != nil {
			t.Fatalf("record %d: %+v", i, violation)
		}
	}
}

// fault is records of which only the last breaks a rule.
type fault struct {
	name   string
	rule   invariant
	script script
}

func breaks(rule invariant, name string, parts ...script) fault {
	return fault{name, rule, slices.Concat(parts...)}
}

func census(freeDevicePages, freeHostPages int) script {
	return note(&tracing.Census{FreePages: [messages.Tiers]int{freeDevicePages, freeHostPages}})
}

func advanced(epoch uint64, before int) script {
	return byRequest(epoch, tracing.Decoding, tracing.Decoding, &tracing.Advanced{Before: before, Delivered: 1})
}

func canary(tokens int) script {
	return note(&tracing.Planned{Step: &messages.Step{ID: 1, Epoch: 1, Generation: 1, CanaryTokens: tokens}})
}

var (
	canaryPassed = slices.Concat(bothRanks(tracing.Worker, tracing.Ready, &tracing.Returned{ID: 1}), note(&tracing.Stepped{Step: 1}))
	convicted    = byRequest(1, tracing.Recovering, tracing.Draining, &tracing.Ended{Culprit: true})
)

var faults = []fault{
	breaks(pagesAddUp, "a page has two blocks", placed, allocate(first, 2, messages.Device, 1)),
	breaks(pagesAddUp, "a page is outside the pool", placed, allocate(first, 2, messages.Device, poolPages)),
	breaks(pagesAddUp, "a free page is lost", placed, census(2, 4)),

	breaks(heldBlocksStay, "a held block is evicted", placed, act(tracing.Owner{}, tracing.Evict, 1)),
	breaks(heldBlocksStay, "a block is released under its step", stepping, act(first, tracing.Release, 1)),
	breaks(heldBlocksStay, "an epoch begins under a step", stepping, begin(2)),
	breaks(heldBlocksStay, "an epoch begins under a killed keeper's copy",
		storing, child(tracing.Keeper, 1, tracing.Busy, nil), child(tracing.Keeper, 1, tracing.Suspect, nil), begin(2)),

	breaks(holdsHaveOwners, "an unknown request holds", findable, act(tracing.Owner{Actor: tracing.Request, ID: 9}, tracing.Hold, 1)),
	breaks(holdsHaveOwners, "another's hold is released", findable, act(second, tracing.Release, 1)),
	breaks(holdsHaveOwners, "a request goes with its hold", placed, note(&tracing.Displaced{Request: 1, Gone: true})),
	breaks(holdsHaveOwners, "a transfer keeps its holds", returned, note(&tracing.Copied{Transfer: 1}), census(3, 3)),

	breaks(findableIsFinal, "a block is findable before its commit", placed, act(first, tracing.Publish, 1)),
	breaks(findableIsFinal, "a block is committed before its step ends", reported, act(first, tracing.Commit, 1)),
	breaks(findableIsFinal, "a block is committed twice", findable, act(first, tracing.Commit, 1)),
	breaks(findableIsFinal, "a failed copy is committed", returned, note(&tracing.Copied{Transfer: 1}), act(copier, tracing.Commit, 2)),
	breaks(findableIsFinal, "a freed block stays findable", findable, act(first, tracing.Release, 1), act(tracing.Owner{}, tracing.Evict, 1)),

	breaks(readsAreHeld, "a table points at a free page", placed, planned(func(_ *messages.Step, row *messages.Row) { row.Tables[0].Pages[0] = 3 })),
	breaks(readsAreHeld, "a row outruns its table", placed, planned(func(_ *messages.Step, row *messages.Row) { row.Tokens = make([]int32, 17) })),
	breaks(readsAreHeld, "a row skips positions", placed, planned(func(_ *messages.Step, row *messages.Row) { row.Position = 1 })),

	breaks(hitsAreValid, "a found block is evicted before it is held",
		findable, act(first, tracing.Release, 1), act(tracing.Owner{}, tracing.Withdraw, 1), act(tracing.Owner{}, tracing.Evict, 1),
		act(second, tracing.Hold, 1)),
	breaks(hitsAreValid, "a private block is found", placed, act(second, tracing.Hold, 1)),
	breaks(hitsAreValid, "a hit lacks a block", findable, note(&tracing.Placed{Request: 2, HitTokens: 16, Tokens: 40})),
	breaks(hitsAreValid, "a hit is not aligned", findable, act(second, tracing.Hold, 1), note(&tracing.Placed{Request: 2, HitTokens: 17, Tokens: 40})),
	breaks(hitsAreValid, "a hit is the whole prompt", findable, act(second, tracing.Hold, 1), note(&tracing.Placed{Request: 2, HitTokens: 16, Tokens: 16})),
	breaks(hitsAreValid, "a hit ends inside an image",
		findable, note(&tracing.Displaced{Request: 2, Gone: true}),
		note(&tracing.Enqueued{Request: 2, Tokens: 40, Images: []tracing.Span{{Start: 8, End: 24}}}),
		act(second, tracing.Hold, 1), note(&tracing.Placed{Request: 2, HitTokens: 16, Tokens: 40})),

	breaks(writesArePrivate, "a step writes a block that a transfer holds", placed, act(copier, tracing.Hold, 1), planned()),
	breaks(writesArePrivate, "a rejected draft is committed", reported, kept(15), act(first, tracing.Commit, 1)),

	breaks(transfersHold, "a copy reads a page that it does not hold", paired, ordered(0)),
	breaks(transfersHold, "a running copy releases its source", storing, act(copier, tracing.Release, 1)),
	breaks(transfersHold, "a copy ends with one rank",
		storing, child(tracing.Keeper, 0, tracing.Ready, &tracing.Returned{ID: 1}), note(&tracing.Copied{Transfer: 1})),

	breaks(staleIsInert, "an old scheduler acts", queued, begin(2), note(&tracing.Enqueued{Request: 3})),
	breaks(staleIsInert, "a worker takes another generation's step",
		placed, planned(), child(tracing.Worker, 0, tracing.Busy, &tracing.Dispatched{Step: 1, Generation: 2})),
	breaks(staleIsInert, "a row relies on a slot that was never started", placed, planned(func(_ *messages.Step, row *messages.Row) { row.Start = nil })),
	breaks(staleIsInert, "a request takes an old epoch's result", queued, advanced(2, 0), advanced(1, 1)),

	breaks(tokensOnce, "a token is repeated", queued, advanced(1, 0), advanced(1, 0)),
	breaks(tokensOnce, "a token is skipped", queued, advanced(1, 1)),
	breaks(tokensOnce, "a token follows the ending", ended, advanced(1, 0)),
	breaks(tokensOnce, "a request ends twice", ended, byRequest(1, tracing.Draining, tracing.Draining, &tracing.Ended{})),
	breaks(tokensOnce, "a request goes with no ending", queued, byRequest(1, tracing.Draining, tracing.Finished, nil)),

	breaks(stepsAreBounded, "a step is over budget", placed, planned(func(_ *messages.Step, row *messages.Row) { row.Tokens = make([]int32, 25) })),
	breaks(stepsAreBounded, "a row has too many drafts", placed, planned(func(_ *messages.Step, row *messages.Row) { row.Drafts = 5 })),
	breaks(stepsAreBounded, "a chunk ends inside an image",
		queued, note(&tracing.Placed{Request: 2, Tokens: 40}),
		planned(func(_ *messages.Step, row *messages.Row) { row.Request, row.Tokens = 2, make([]int32, 24) })),
	breaks(stepsAreBounded, "two steps are in flight", stepping, planned(func(step *messages.Step, _ *messages.Row) { step.ID = 2 })),
	breaks(stepsAreBounded, "a step ends with one rank", stepping, child(tracing.Worker, 0, tracing.Ready, &tracing.Returned{ID: 1}), kept(16)),
	breaks(stepsAreBounded, "a step is lost before its worker is reaped", stepping, note(&tracing.Stepped{Step: 1, Lost: true})),

	breaks(waitingHoldsNothing, "a refused request keeps its pin", findable, act(second, tracing.Hold, 1), census(3, 4)),
	breaks(waitingHoldsNothing, "a preempted request keeps its block", placed, note(&tracing.Displaced{Request: 1})),
	breaks(waitingHoldsNothing, "a request can never fit", queued, note(&tracing.Enqueued{Request: 3, Tokens: poolPages*16 + 1})),

	breaks(blameIsProven, "a culprit fails with no canary", queued, convicted),
	breaks(blameIsProven, "the canary was lost", queued, canary(24), note(&tracing.Stepped{Step: 1, Lost: true}), convicted),
	breaks(blameIsProven, "the canary was short", queued, canary(2), canaryPassed, convicted),
	breaks(blameIsProven, "the canary came before the last try", queued, canary(24), canaryPassed,
		note(&tracing.Displaced{Request: 1, Gone: true}), note(&tracing.Enqueued{Request: 1, Tokens: 20}), convicted),

	breaks(preemptionIsFair, "an only choice makes way for its equal", twoChoices(tracing.Enqueued{Reply: 4}),
		note(&tracing.Displaced{Request: 4, By: 2})),
	breaks(preemptionIsFair, "a choice makes way for a lower priority", twoChoices(tracing.Enqueued{Reply: 3}),
		note(&tracing.Enqueued{Request: 5, Reply: 5, Priority: 1}), note(&tracing.Displaced{Request: 4, By: 5})),

	breaks(choicesShare, "options come from another reply", twoChoices(tracing.Enqueued{Reply: 4}),
		bothChoices(func(row *messages.Row) { row.Start.Sibling = &messages.Sibling{Request: 3} })),
	breaks(choicesShare, "tokens come from a choice that lacks them", twoChoices(tracing.Enqueued{Reply: 3, Prompt: 3}),
		bothChoices(func(row *messages.Row) { row.Start.Sibling = &messages.Sibling{Request: 3, Tokens: 1} })),
	breaks(choicesShare, "two choices score one prompt", twoChoices(tracing.Enqueued{Reply: 3, Prompt: 3}),
		bothChoices(func(row *messages.Row) { row.Targets = []int32{0} })),
	breaks(staleIsInert, "options come from a slot that was never started", twoChoices(tracing.Enqueued{Reply: 3}),
		bothChoices(func(row *messages.Row) { row.Start.Sibling = &messages.Sibling{Request: 1} })),
}

// twoChoices places request 3, which begins a reply, and then request 4.
func twoChoices(fourth tracing.Enqueued) (s script) {
	fourth.Request = 4
	for _, enqueued := range []tracing.Enqueued{{Request: 3, Reply: 3, Prompt: 3}, fourth} {
		enqueued.Tokens, enqueued.PromptTokens = 20, 20
		number := enqueued.Request
		s = slices.Concat(s, note(&enqueued), note(&tracing.Placed{Request: number, Tokens: 20}),
			allocate(tracing.Owner{Actor: tracing.Request, ID: number}, tracing.BlockID(number), messages.Device, messages.Page(number-3)))
	}
	return slices.Concat(queued, s)
}

// bothChoices is a step in which request 3 scores its prompt, beside a row of request 4.
func bothChoices(change func(fourth *messages.Row)) script {
	return planned(func(step *messages.Step, _ *messages.Row) {
		step.Rows = make([]messages.Row, 2)
		for i := range step.Rows {
			step.Rows[i] = messages.Row{Request: uint64(3 + i), Slot: i, Start: &messages.Start{}, Tokens: []int32{0}}
			step.Rows[i].Tables[messages.Full].Pages = []messages.Page{messages.Page(i)}
		}
		step.Rows[0].Targets = []int32{0}
		change(&step.Rows[1])
	})
}

func TestEachFaultIsNamedAtItsOwnRecordAndChangesNothing(t *testing.T) {
	all := slices.Concat(faults, halfGoodRecords, contentFaults, adoptionFaults, nonFiniteFaults)
	for _, f := range all {
		t.Run(f.name, func(t *testing.T) {
			c, last := New(), len(f.script)-1
			for i, record := range f.script[:last] {
				if violation := c.Check(&record); violation != nil {
					t.Fatalf("too early, at record %d: %+v", i, violation)
				}
			}
			before := dump(c)
			if violation := c.Check(&f.script[last]); violation == nil || violation.Invariant != int(f.rule) {
				t.Errorf("got %+v, want invariant %d", violation, f.rule)
			}
			if dump(c) != before {
				t.Error("the refused record changed the model")
			}
		})
	}
	for rule, name := range names {
		if !slices.ContainsFunc(all, func(f fault) bool { return f.rule == rule }) {
			t.Errorf("no fault breaks %q", name)
		}
	}
}
