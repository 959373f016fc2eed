package check

import (
	"slices"
	"testing"

	"troupe/messages"
	"troupe/tracing"
)

var stepOne = tracing.Owner{Actor: tracing.Step, ID: 1}

// adopting begins epoch 2 with the blocks of epoch 1.
func adopting() script {
	s := begin(2)
	s[0].Detail.(*tracing.Began).Adopts = true
	return s
}

// decided adopts or loses block 1, after any changes to its description.
func decided(action tracing.BlockAction, changes ...func(*tracing.Block)) script {
	b := tracing.Block{ID: 1, Pages: []messages.Page{1}, Content: &tracing.Content{}}
	for _, change := range changes {
		change(&b)
	}
	return noteIn(2, &tracing.Blocks{Action: action, Blocks: []tracing.Block{b}})
}

func distrusted(scope tracing.DistrustScope) script {
	return script{{Actor: tracing.Supervisor, Detail: &tracing.Distrusted{Distrust: tracing.Distrust{Scope: scope}, Number: 1}}}
}

// nextStep is request 1's second step, which begins block 3.
func nextStep() script {
	return slices.Concat(allocateAt(1, 3), planned(func(step *messages.Step, row *messages.Row) {
		step.ID = 2
		*row = messages.Row{Request: 1, Position: 16, Tokens: []int32{0}}
		row.Tables[messages.Full] = messages.Table{FirstBlock: 1, Pages: []messages.Page{3}}
	}))
}

// allocateAt gives request 1 a block at an index, on the page of its number.
func allocateAt(index int, id tracing.BlockID) script {
	b := tracing.Block{ID: id, Index: index, Pages: []messages.Page{messages.Page(id)}}
	return note(&tracing.Blocks{Action: tracing.Allocate, Owner: first, Blocks: []tracing.Block{b}})
}

var (
	storedUnderStep = slices.Concat(returned, nextStep(), note(&tracing.Copied{Transfer: 1, OK: true}), act(copier, tracing.Commit, 2))
	takenOver       = slices.Concat(stepping, act(stepOne, tracing.Hold, 1), act(first, tracing.Release, 1))
)

var adoptionFaults = []fault{
	breaks(keptIsTrusted, "a block is adopted that was being written", reported, adopting(), decided(tracing.Adopt)),
	breaks(keptIsTrusted, "a block is adopted that was withdrawn",
		findable, act(tracing.Owner{}, tracing.Withdraw, 1), adopting(), decided(tracing.Adopt)),
	breaks(keptIsTrusted, "a block is adopted on other pages",
		findable, adopting(), decided(tracing.Adopt, func(b *tracing.Block) { b.Pages = []messages.Page{2} })),
	breaks(keptIsTrusted, "a block is adopted under another name",
		findable, adopting(), decided(tracing.Adopt, func(b *tracing.Block) { b.Content.Hash[0] = 1 })),
	breaks(keptIsTrusted, "a block is adopted twice", findable, adopting(), decided(tracing.Adopt), decided(tracing.Adopt)),
	breaks(keptIsTrusted, "a block is adopted by an epoch that freed every page", findable, begin(2), decided(tracing.Adopt)),
	breaks(keptIsTrusted, "a distrusted block is adopted", findable, distrusted(tracing.DistrustDevice), adopting(), decided(tracing.Adopt)),
	breaks(keptIsTrusted, "a distrust ends with a block still findable", findable, distrusted(tracing.DistrustAll),
		note(&tracing.Forgot{Distrust: tracing.Distrust{Scope: tracing.DistrustAll}, Number: 1})),
	breaks(keptIsTrusted, "a block is neither adopted nor lost", findable, adopting(), noteIn(2, &tracing.Census{})),
	breaks(keptIsTrusted, "a store is published under a step", storedUnderStep, act(copier, tracing.Publish, 2)),
	breaks(keptIsTrusted, "a store is published after a lost step",
		storedUnderStep, workersLost(&tracing.Stepped{Step: 2, Lost: true}), act(copier, tracing.Publish, 2)),
	breaks(keptIsTrusted, "a store is published that overlapped a start of workers",
		returned, workersLost(nil), note(&tracing.Copied{Transfer: 1, OK: true}), act(copier, tracing.Commit, 2), act(copier, tracing.Publish, 2)),
	breaks(heldBlocksStay, "a step releases a block before it ends", takenOver, act(stepOne, tracing.Release, 1)),
	breaks(heldBlocksStay, "a block is freed that a step has taken over", takenOver, act(tracing.Owner{}, tracing.Discard, 1)),
	breaks(holdsHaveOwners, "a step that has ended takes a hold", findable, act(stepOne, tracing.Hold, 1)),
	breaks(holdsHaveOwners, "a step keeps a hold after its end",
		takenOver, bothRanks(tracing.Worker, tracing.Ready, &tracing.Returned{ID: 1}), kept(0), census(3, 4)),
}

// In these, request 1 of [story] has a second step, in which a worker finds non-finite logits.
var (
	secondStep = slices.Concat(
		note(&tracing.Blocks{Action: tracing.Allocate, Owner: first, Blocks: []tracing.Block{{ID: 5, Index: 2, Pages: []messages.Page{5}}}}),
		note(&tracing.Blocks{
			Action: tracing.Allocate, Owner: first, Group: messages.Window, Blocks: []tracing.Block{{ID: 6, Index: 2, Pages: []messages.Page{6}}},
		}),
		note(&tracing.Planned{Step: &messages.Step{ID: 2, Epoch: 1, Generation: 1, Rows: []messages.Row{{
			Request: 1, Position: 32, Tokens: []int32{32},
			Tables: [messages.MaxGroups]messages.Table{{FirstBlock: 2, Pages: []messages.Page{5}}, {FirstBlock: 2, Pages: []messages.Page{6}}},
		}}}}))
	leavesUnderSecondStep = slices.Concat(actOn(tracing.Owner{Actor: tracing.Step, ID: 2}, tracing.Hold, 1, 2, 3, 4, 5, 6),
		actOn(first, tracing.Release, 1, 2, 3, 4, 5, 6), note(&tracing.Displaced{Request: 1, Gone: true}))
	spoiledRow = tracing.Distrust{Scope: tracing.DistrustRequest, Request: 1, Step: 2}
	nonFinite  = child(tracing.Worker, 0, tracing.Ready, &tracing.Distrusted{Distrust: spoiledRow})
	rowForgot  = note(&tracing.Forgot{Distrust: spoiledRow})
)

var nonFiniteFaults = []fault{
	breaks(keptIsTrusted, "blocks that gave non-finite logits stay findable", cached, secondStep, nonFinite, rowForgot),
	breaks(keptIsTrusted, "so do those of a request that has left", cached, secondStep, leavesUnderSecondStep, nonFinite, rowForgot),
	breaks(keptIsTrusted, "so do those that are committed after the report",
		computed, secondStep, nonFinite, publishes(1, 1, namesOf(story())), rowForgot),
}

func TestTryThatNoSchedulerNotedHasReadNoCache(t *testing.T) {
	third := func(detail tracing.Detail) script {
		return script{{Actor: tracing.Request, ID: 3, From: tracing.Recovering, Detail: detail}}
	}
	passes := slices.Concat(note(&tracing.Planned{Step: &messages.Step{ID: 2, Epoch: 1, Generation: 1, CanaryTokens: 64}}),
		child(tracing.Worker, 0, tracing.Ready, &tracing.Returned{ID: 2}), note(&tracing.Stepped{Step: 2}))
	hit, culprit := slices.Concat(cached, hits(story(), 1, 2, 4)), third(&tracing.Ended{Culprit: true})
	if violations := play(hit, third(&tracing.Submitted{}), passes, culprit); len(violations) > 0 {
		t.Error(violations[0])
	}
	if violations := play(hit, passes, culprit); len(violations) != 1 || violations[0].Invariant != int(blameIsProven) {
		t.Errorf("with no new try, got %v", violations)
	}
}

// play returns the violations of some records.
func play(records ...script) (violations []*tracing.Violation) {
	c := New()
	for _, record := range slices.Concat(records...) {
		if violation := c.Check(&record); violation != nil {
			violations = append(violations, violation)
		}
	}
	return violations
}

func TestPublishedBlockIsAdoptedOrLost(t *testing.T) {
	adopted := noteIn(2, &tracing.Census{FreePages: [messages.Tiers]int{3, 4}, IdlePages: [messages.Tiers]int{1, 0}})
	lost := noteIn(2, &tracing.Census{FreePages: [messages.Tiers]int{4, 4}})
	violations := slices.Concat(
		play(findable, adopting(), decided(tracing.Adopt), adopted),
		play(findable, distrusted(tracing.DistrustDevice), adopting(), decided(tracing.Lose), lost))
	if len(violations) > 0 {
		t.Error(violations[0])
	}
}

func TestBlockThatAViolationNamedIsNeverAdopted(t *testing.T) {
	violations := play(findable, act(second, tracing.Release, 1), adopting(), decided(tracing.Adopt))
	if len(violations) != 2 || violations[1].Invariant != int(keptIsTrusted) {
		t.Errorf("got %v", violations)
	}
}
