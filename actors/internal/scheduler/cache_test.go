package scheduler

import (
	"slices"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

func withPools(t *testing.T, device, host int) *rig {
	return newRig(t, [messages.Tiers]int{device, host})
}

// work counts the holds that requests take on cached blocks, and the copies.
type work struct{ lookups, copies int }

func (w *work) Observe(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Blocks:
		if detail.Action == tracing.Hold && detail.Owner.Actor == tracing.Request {
			w.lookups++
		}
	case *tracing.Ordered:
		w.copies++
	}
}

func (r *rig) cachedTokens() int { return r.hit.DeviceTokens + r.hit.HostTokens }

func (r *rig) advance(steps int) {
	for range steps {
		r.finishCopies()
		r.finishStep(false)
	}
}

// serve runs a prompt alone to the end of a reply, and returns its hit.
func (r *rig) serve(prompt []int32, replyTokens int) int {
	r.enqueue(prompt)
	for r.finishCopies(); !r.step.Rows[0].Sample; {
		r.advance(1)
	}
	r.advance(replyTokens - 1)
	r.finishStep(true)
	r.finishCopies()
	return r.cachedTokens()
}

// nextTurn departs from a prompt four tokens before its end, as Gemma 4's does.
func nextTurn(prompt []int32, tokens int) []int32 {
	return slices.Concat(prompt[:len(prompt)-4], words(tokens))
}

func (r *rig) expectResumed(prompt []int32, moreTokens int) []int32 {
	r.tb.Helper()
	next := nextTurn(prompt, moreTokens)
	if hit := r.serve(next, 40); hit < len(prompt)-2*messages.BlockTokens {
		r.tb.Errorf("%d tokens were cached after a prompt of %d", hit, len(prompt))
	}
	return next
}

// chunkPages is what a whole step of prompt takes until it ends.
const chunkPages = 4096 / messages.BlockTokens * 11

// keeps is what a conversation should leave in the cache.
func keeps(tokens int) int { return tokens/messages.BlockTokens + (64+4)*10 }

func TestConversationsResumeFromATierThatTheyNearlyFill(t *testing.T) {
	const conversations, turns, firstTokens, turnTokens = 8, 6, 3000, 500
	size := conversations * keeps(firstTokens+turns*turnTokens) * 5 / 4
	for name, r := range map[string]*rig{"device": withPools(t, size+chunkPages, 0), "host": withPools(t, 3*keeps(firstTokens), size)} {
		t.Run(name, func(t *testing.T) {
			r.tb = t
			prompts := make([][]int32, conversations)
			for i := range prompts {
				prompts[i] = words(firstTokens + i)
				r.serve(prompts[i], 40)
			}
			for range turns {
				for i := range prompts {
					prompts[i] = r.expectResumed(prompts[i], turnTokens)
				}
			}
		})
	}
}

func TestPromptThatPartsFromAnotherKeepsBothPoints(t *testing.T) {
	r, system := withPools(t, 3*chunkPages, 0), words(3000)
	first := slices.Concat(system, words(500))
	r.serve(first, 1)
	r.serve(slices.Concat(system, words(2000)), 1)
	// This evicts every block that is not before a resume point.
	r.serve(words(20000), 1)
	r.expectResumed(first, 100)
	r.expectResumed(system, 100)
}

func TestSharedPromptIsComputedAtMostTwice(t *testing.T) {
	r, system := withPools(t, 2*chunkPages, 0), words(3000)
	r.serve(slices.Concat(system, words(12000)), 1)
	if hit := r.serve(slices.Concat(system, words(12000)), 1); hit > 0 {
		t.Fatalf("the window at the branch was never evicted: %d tokens were cached", hit)
	}
	for range 8 {
		r.expectResumed(system, 1500)
	}
}

func TestStoresDoNotRepeatTheLookupOfAPromptThatCannotFit(t *testing.T) {
	r, long := withPools(t, 2000, 10000), words(16000)
	r.serve(long, 1)
	r.enqueue(words(2000))
	r.advance(2)
	r.enqueue(long)
	r.advance(2)
	var during work
	r.observer = &during
	r.advance(10 * messages.BlockTokens)
	if during.lookups > 0 || during.copies < 10 {
		t.Errorf("%d lookups during %d stores", during.lookups, during.copies)
	}
	if r.finishStep(true); r.cachedTokens() < len(long)-messages.BlockTokens {
		t.Errorf("once there was room, %d tokens were cached", r.cachedTokens())
	}
}

func TestRetriedRequestResumesFromTheCacheOnceItHasAdvanced(t *testing.T) {
	r := withPools(t, 2000, 0)
	job := r.job(words(2000))
	job.NoCacheReads = true
	r.send(mail.Enqueue{Job: job, Next: &mail.Next{}})
	r.advance(1)
	if r.machine.jobs[job.Request].NoCacheReads {
		t.Error("a preemption would make it compute its prompt again")
	}
}

func TestPreemptedRequestComesBackFromAHostTierFullOfOldPrompts(t *testing.T) {
	const host = 20000
	r := withPools(t, 3000, host)
	for range host/keeps(2000) + 2 {
		r.serve(words(2000), 1)
	}
	for i := range 4 {
		r.enqueue(words(900 + 4*i))
	}
	for r.advance(2); r.machine.waitingJobs == 0; {
		r.advance(1)
	}
	tokens := r.machine.queue[0].waiting[0].Tokens.Len()
	r.advance(300)
	if r.finishStep(true); r.cachedTokens() < tokens-messages.BlockTokens {
		t.Errorf("%d of its %d tokens were cached", r.cachedTokens(), tokens)
	}
}

func TestImageWithoutPagesDoesNotKeepTheBudgetFromOlderRequests(t *testing.T) {
	// Seven blocks: the older request grows into one that the image was promised.
	r := withPools(t, 77, 0)
	r.machine.cache.MaxStepTokens = 32
	r.enqueue(words(15))
	job := r.job(words(96))
	job.Images = []messages.Image{{Start: 64, Tokens: 32}}
	r.send(mail.Enqueue{Job: job, Next: &mail.Next{}})
	for range 8 {
		if r.advance(1); r.step == nil {
			t.Fatal("both requests wait for each other")
		}
	}
}

func TestSuspectRunsAloneEvenAfterAHitPastItsFurthestPosition(t *testing.T) {
	r := withPools(t, 1000, 0)
	prompt := words(100)
	r.serve(prompt, 1)
	r.enqueue(words(20))
	r.send(mail.Enqueue{Job: r.job(prompt), Next: &mail.Next{AloneUntil: 1}})
	for r.step.Rows[len(r.step.Rows)-1].Request != r.made {
		r.advance(1)
	}
	if r.cachedTokens() == 0 || len(r.step.Rows) != 1 {
		t.Errorf("after a hit of %d tokens, the suspect's step has %d rows", r.cachedTokens(), len(r.step.Rows))
	}
}
