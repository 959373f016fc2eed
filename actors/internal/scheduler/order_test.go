package scheduler

import (
	"slices"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

const roomyPages = 200_000

// submit enqueues a reply with one prompt, and returns its first choice's number.
func (r *rig) submit(prompt []int32, choices, priority int, sampling messages.Sampling) uint64 {
	first := r.job(prompt)
	first.Priority = priority
	first.Sampling = sampling
	for i := range uint64(choices) {
		job := first
		job.Request += i
		r.made = job.Request
		r.send(mail.Enqueue{Job: job, Next: &mail.Next{}})
	}
	return first.Request
}

func (r *rig) submitOne(prompt []int32, priority int) uint64 {
	return r.submit(prompt, 1, priority, messages.Sampling{})
}

// tokensOf returns how many positions a request has in the step in flight.
func (r *rig) tokensOf(request uint64) int {
	for _, row := range r.step.Rows {
		if row.Request == request {
			return len(row.Tokens)
		}
	}
	return 0
}

func (r *rig) expectTokens(want map[uint64]int) {
	r.tb.Helper()
	for request, tokens := range want {
		if got := r.tokensOf(request); got != tokens {
			r.tb.Errorf("request %d has %d tokens in step %d, not %d", request, got, r.step.ID, tokens)
		}
	}
}

func TestLonePromptHasTheWholeBudget(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	r.machine.StallTokens = 512
	long := r.submitOne(words(3*4096), 0)
	for range 3 {
		r.expectTokens(map[uint64]int{long: 4096})
		r.advance(1)
	}
}

func TestHigherPriorityGetsTheBudgetFirst(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	low := r.submitOne(words(20000), 1)
	high := r.submitOne(words(20000), 0)
	lowAndShort := r.submitOne(words(10), 1)
	r.advance(1)
	r.expectTokens(map[uint64]int{high: 4095, low: 1, lowAndShort: 0})
}

func TestHigherPriorityTakesASlotFromTheLastRequest(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	for range rigRows {
		r.submitOne(words(20), 1)
	}
	r.advance(2)
	equal := r.submitOne(words(20), 1)
	high := r.submitOne(words(20), 0)
	r.advance(1)
	r.expectTokens(map[uint64]int{high: 20, 1: 1, rigRows - 1: 1, rigRows: 0, equal: 0})
	// The request that made way is the next to run.
	r.send(mail.Leave{Request: high})
	r.advance(1)
	if r.tokensOf(rigRows) == 0 || r.tokensOf(equal) > 0 {
		t.Error("a newer request took the slot")
	}
}

func TestHigherPriorityTakesNoMorePagesThanItNeeds(t *testing.T) {
	// Four prompts of seven blocks fill the pool.
	r := withPools(t, 4*7*11, 0)
	for range 4 {
		r.submitOne(words(100), 1)
	}
	r.advance(2)
	high := r.submitOne(words(200), 0)
	r.advance(1)
	r.expectTokens(map[uint64]int{high: 200, 1: 1, 2: 1, 3: 0, 4: 0})
}

func TestShortPromptRunsBesideALongOneAndPassesAnother(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	long, second := r.submitOne(words(40000), 0), r.submitOne(words(40000), 0)
	short := r.submitOne(words(100), 0)
	r.advance(1)
	r.expectTokens(map[uint64]int{short: 100, long: 4096 - 100, second: 0})
}

func TestNextTurnOfALongConversationIsShort(t *testing.T) {
	r, conversation := withPools(t, roomyPages, 0), words(30000)
	r.serve(conversation, 1)
	r.submitOne(words(40000), 0)
	next := r.submitOne(slices.Concat(conversation, words(50)), 0)
	r.advance(1)
	r.expectTokens(map[uint64]int{next: 50})
}

func TestShortPromptsStarveNeitherALongOneNorTheNext(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	long, second := r.submitOne(words(20000), 0), r.submitOne(words(20000), 0)
	// With half of each step, both take twenty steps.
	for range 22 {
		for range 8 {
			r.submitOne(words(600), 0)
		}
		r.finishStep(true)
	}
	if r.machine.jobs[long] != nil || r.machine.jobs[second] != nil {
		t.Error("a long prompt got less than half of the budget")
	}
}

func TestLongPromptsWithOnePrefixComputeItOnce(t *testing.T) {
	r, prefix, computed := withPools(t, roomyPages, 0), words(20000), 0
	for range 8 {
		r.submitOne(slices.Concat(prefix, words(20)), 0)
	}
	for r.step != nil {
		computed += r.step.Tokens()
		r.finishStep(true)
	}
	// One more prompt is admitted beside the last chunk of the first.
	if computed > len(prefix)+2*4096 {
		t.Errorf("%d tokens were computed", computed)
	}
}

func TestRepliesEndUpWithEqualSharesOfTheSlots(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	r.submit(words(10), 128, 0, messages.Sampling{})
	r.advance(2)
	second := r.submit(words(10), 128, 0, messages.Sampling{})
	hello := r.submitOne(words(10), 0)
	r.advance(1)
	r.expectTokens(map[uint64]int{hello: 10})
	for range 3 {
		r.advance(1)
		if running := len(r.machine.replies[second].running); running != rigRows/2-1 || r.step.Tokens() != rigRows {
			t.Errorf("the second reply has %d slots, in a step of %d tokens", running, r.step.Tokens())
		}
	}
}

func TestRepliesTakeTurnsAtOneSlot(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	r.machine.freeSlots = []int{0}
	r.submit(words(10), 4, 0, messages.Sampling{})
	r.submit(words(10), 2, 0, messages.Sampling{})
	r.submitOne(words(10), 0)
	var served []uint64
	for r.step != nil {
		served = append(served, r.step.Rows[0].Request)
		r.finishStep(true)
	}
	if want := []uint64{1, 2, 5, 7, 3, 6, 4}; !slices.Equal(served, want) {
		t.Errorf("the choices ran in the order %v, not %v", served, want)
	}
}

func TestChoicesComputeScoreAndSendTheirPromptOnce(t *testing.T) {
	const choices, promptTokens = 32, 10001
	r := withPools(t, roomyPages, 0)
	r.submit(words(promptTokens), choices, 0, messages.Sampling{BadWords: [][]int32{{1}}, PromptLogprobs: messages.Scoring{Wanted: true}})
	var sent, scored, options int
	for range 6 {
		for _, row := range r.step.Rows {
			sent += len(row.Tokens)
			scored += len(row.Targets)
			if row.Start != nil {
				sent += len(row.Start.History)
				options += len(row.Start.Sampling.BadWords)
			}
		}
		r.advance(1)
	}
	if len(r.step.Rows) != choices || sent > promptTokens+3*choices || scored != promptTokens-1 || options != 1 {
		t.Errorf("%d choices run; %d tokens were sent and %d scored, and the options went %d times", len(r.step.Rows), sent, scored, options)
	}
}

func TestOneStepBringsOnlySoManyOptions(t *testing.T) {
	r := withPools(t, roomyPages, 0)
	r.submitOne(words(10), 0)
	for range 4 {
		r.submit(words(10), 2, 0, messages.Sampling{Allowed: make([]int32, maxOptionBytes/4)})
	}
	var rows []int
	for range 5 {
		r.advance(1)
		rows = append(rows, len(r.step.Rows))
	}
	if want := []int{2, 3, 4, 5, 9}; !slices.Equal(rows, want) {
		t.Errorf("the steps had %v rows, not %v", rows, want)
	}
}

func TestStreamGetsTheBudgetOfAnImageThatWasPreempted(t *testing.T) {
	const pages = 2 * chunkPages
	r := withPools(t, pages, 0)
	stream := r.submitOne(words(100), 0)
	image := r.job(words(9000))
	image.Priority = 1
	image.Images = []messages.Image{{Start: 4095, Tokens: 4096}}
	r.send(mail.Enqueue{Job: image, Next: &mail.Next{}})
	r.advance(1)
	// The next step is the image's alone. This preempts it, and still does not fit.
	r.submitOne(words(layout.CapacityTokens(pages, 1)), 0)
	r.advance(1)
	if r.step == nil {
		t.Fatal("the scheduler rests, though a stream could run")
	}
	r.expectTokens(map[uint64]int{stream: 1, image.Request: 0})
}
