package scheduler

import (
	"fmt"
	"slices"
	"testing"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// resubmit enqueues a job of the last epoch again, and returns its hit.
func (r *rig) resubmit(j *job) int {
	r.hit = tracing.Admitted{}
	r.send(mail.Enqueue{Job: j.Job, Next: &mail.Next{}})
	for r.hit.Tokens == 0 {
		r.advance(1)
	}
	return r.cachedTokens()
}

func (r *rig) distrust(what tracing.Distrust) {
	r.note(tracing.Supervisor, &tracing.Distrusted{Distrust: what, Number: 1})
}

func TestRestartChangesNoLaterHit(t *testing.T) {
	const conversations = 12
	var prompts, turns [][]int32
	for i := range conversations {
		prompts = append(prompts, words(2000+i))
		turns = append(turns, nextTurn(prompts[i], 100))
	}
	hits := func(restarts int) (hits [][2]int) {
		r := withPools(t, 4*keeps(2000)+chunkPages/2, 8*keeps(2000))
		for _, prompt := range prompts {
			r.serve(prompt, 40)
		}
		// The order of use is no longer that of publication.
		r.serve(prompts[5], 1)
		for range restarts {
			r.restart()
		}
		for _, turn := range slices.Backward(turns) {
			r.serve(turn, 1)
			hits = append(hits, [2]int{r.hit.DeviceTokens, r.hit.HostTokens})
		}
		return hits
	}
	want := hits(0)
	has := func(tier int) bool {
		return slices.ContainsFunc(want, func(hit [2]int) bool { return hit[tier] > 1900 })
	}
	if !has(0) || !has(1) || !slices.Contains(want, [2]int{}) {
		t.Fatalf("the hits %v are not from the device, from the host and from neither", want)
	}
	if got := hits(2); !slices.Equal(got, want) {
		t.Errorf("the hits were\n%v\nand without restarts\n%v", got, want)
	}
}

func TestRunningRequestKeepsItsWindowUntilItComesBack(t *testing.T) {
	// The long output leaves the window far from the prompt's end, and ends a block's last position.
	const promptTokens, outputTokens = 2000, 1504
	r := withPools(t, 2*chunkPages, 0)
	r.enqueue(words(promptTokens))
	r.advance(outputTokens)
	running := r.machine.jobs[1]
	r.restart()
	r.restart()
	// These would evict every block that nothing holds.
	for range 8 {
		r.serve(words(4000), 1)
	}
	if hit := r.resubmit(running); hit != promptTokens+outputTokens-messages.BlockTokens {
		t.Errorf("it resumed at %d of %d tokens", hit, running.Tokens.Len())
	}
}

func TestRequestThatHasEndedIsUnparked(t *testing.T) {
	r := withPools(t, chunkPages, 0)
	r.enqueue(words(100))
	r.advance(2)
	r.restart()
	parked := r.state().Holds
	r.send(mail.Unpark{Request: 1})
	if left := r.state().Holds; parked == 0 || left != 0 {
		t.Errorf("%d holds were parked, and %d are left", parked, left)
	}
}

func TestLongRequestGoesOnFromTheHostAfterLosingTheDevice(t *testing.T) {
	r := withPools(t, 3*chunkPages, 8*keeps(2000))
	// The host tier is full of other conversations, as it is in service.
	for range 10 {
		r.serve(words(2000), 1)
	}
	r.enqueue(words(30000))
	r.advance(6)
	r.finishCopies()
	running := r.machine.jobs[r.made]
	r.distrust(tracing.Distrust{Scope: tracing.DistrustDevice})
	r.restart()
	// The last point's store overlapped the step that never reported.
	if hit := r.resubmit(running); hit != 5*4096 || r.hit.DeviceTokens != 0 {
		t.Errorf("it resumed at %d, with %d tokens from the device", hit, r.hit.DeviceTokens)
	}
}

func TestNonFiniteLogitsThatNoSchedulerHeardOfAreForgotten(t *testing.T) {
	r := withPools(t, 2*chunkPages, 2*chunkPages)
	spoiled, sound := words(500), words(500)
	r.serve(sound, 1)
	r.enqueue(spoiled)
	r.advance(4)
	r.distrust(tracing.Distrust{Scope: tracing.DistrustRequest, Request: r.made, Step: r.step.ID})
	r.restart()
	if hit := r.serve(spoiled, 1); hit != 0 {
		t.Errorf("%d spoiled tokens were found", hit)
	}
	r.expectResumed(sound, 20)
	// What was computed afresh is trusted again.
	r.restart()
	r.expectResumed(spoiled, 20)
}

func TestNonFiniteLogitsCoverARequestThatLeftUnderItsStep(t *testing.T) {
	r := withPools(t, 2*chunkPages, 2*chunkPages)
	spoiled := words(500)
	r.enqueue(spoiled)
	r.advance(4)
	r.send(mail.Leave{Request: r.made})
	r.distrust(tracing.Distrust{Scope: tracing.DistrustRequest, Request: r.made, Step: r.step.ID})
	r.restart()
	if hit := r.serve(spoiled, 1); hit != 0 {
		t.Errorf("%d spoiled tokens were found", hit)
	}
}

// interruption is a recorder that lets another actor in before the cache's first record.
type interruption struct {
	*tracing.Recorder
	// act runs once.
	act func()
}

func (i *interruption) Commit(records []tracing.Record) *tracing.Violation {
	if act := i.act; act != nil {
		i.act = nil
		act()
	}
	return i.Recorder.Commit(records)
}

// The supervisor replaces such a cache before it serves, so it has broken no invariant.
func TestDistrustThatComesAfterACacheHasReadTheCatalogIsLeftToTheNext(t *testing.T) {
	r := withPools(t, chunkPages, 0)
	prompt := words(500)
	r.serve(prompt, 1)
	r.out = machine.NewOut(&interruption{r.recorder, func() { r.distrust(tracing.Distrust{Scope: tracing.DistrustDevice}) }})
	r.restart()
	r.restart()
	if hit := r.serve(prompt, 1); hit != 0 {
		t.Errorf("%d spoiled tokens were found", hit)
	}
}

func TestRunningRequestKeepsItsSlotAndRoomFromOneThatComesBackSooner(t *testing.T) {
	for name, c := range map[string]struct {
		slots, pages, promptTokens int
		keepsNothing               bool
	}{
		"slot":                    {slots: 1, pages: chunkPages, promptTokens: 100},
		"slot, with no block":     {slots: 1, pages: chunkPages, promptTokens: 100, keepsNothing: true},
		"room for a whole prompt": {slots: 2, pages: 3000, promptTokens: 20000},
	} {
		t.Run(name, func(t *testing.T) {
			r := withPools(t, c.pages, 0)
			r.config.MaxStepRows = c.slots
			r.config.PrefixCaching = !c.keepsNothing
			r.restart()
			r.enqueue(words(c.promptTokens))
			r.advance(1)
			running := r.machine.jobs[1]
			r.restart()
			r.enqueue(words(c.promptTokens / 2))
			if r.step != nil {
				t.Fatal("a later request has taken the running one's place")
			}
			r.send(mail.Enqueue{Job: running.Job, Next: &mail.Next{}})
			if r.step == nil || r.step.Rows[0].Request != running.Request {
				t.Errorf("the running request did not go on: the step is %+v", r.step)
			}
		})
	}
}

func TestStoresEvictNothingWhileANewKeeperPinsTheFreeHostPagesAgain(t *testing.T) {
	r := withPools(t, 2*chunkPages, 8*keeps(2000))
	prompt := words(2000)
	r.serve(prompt, 1)
	r.distrust(tracing.Distrust{Scope: tracing.DistrustDevice})
	r.unpinned = true
	r.config.ResidentHostPages = r.config.Pages[messages.Host]
	r.restart()
	r.serve(words(2000), 1)
	r.expectResumed(prompt, 20)
}

func TestResumePointOnTheHostServesAgainAfterARequestHasResumedFromIt(t *testing.T) {
	r := withPools(t, 3*chunkPages, 8*keeps(2000))
	for range 10 {
		r.serve(words(2000), 1)
	}
	r.enqueue(words(3000))
	r.advance(1500)
	running := r.machine.jobs[r.made]
	for round := range 2 {
		r.distrust(tracing.Distrust{Scope: tracing.DistrustDevice})
		r.restart()
		if hit := r.resubmit(running); hit != 4096 {
			t.Fatalf("after loss %d it resumed at %d", round+1, hit)
		}
		// Another conversation needs room on the host.
		r.enqueue(words(2000))
		r.advance(4)
		r.send(mail.Leave{Request: r.made})
	}
}

// BenchmarkRebuild is a new cache's start, with the checker, from a full pool in
// which the blocks were last used in another order than they were made in.
func BenchmarkRebuild(b *testing.B) {
	for _, cached := range []int{20_000, 200_000} {
		b.Run(fmt.Sprintf("cached=%d", cached), func(b *testing.B) {
			const promptTokens = 1024
			r := newRig(b, [messages.Tiers]int{cached/2*11 + layout.PeakPages(promptTokens, 1)})
			prompts := map[int][]int32{}
			for r.state().Tiers[messages.Device].FreePages > layout.PeakPages(promptTokens, 1) {
				prompts[len(prompts)] = words(promptTokens)
				r.serve(prompts[len(prompts)-1], 1)
			}
			for _, prompt := range prompts {
				r.serve(prompt, 1)
			}
			for b.Loop() {
				r.restart()
			}
			groups := r.state().Tiers[messages.Device].Groups
			b.ReportMetric(float64(groups[messages.Full].CachedBlocks+groups[messages.Window].CachedBlocks), "cached-blocks")
		})
	}
}

// No step is in flight here, but the new workers' canaries run beside the store and may fault.
func TestStoreThatOverlapsAStartOfWorkersIsMadeAgain(t *testing.T) {
	for _, deviceFault := range []bool{false, true} {
		r := withPools(t, 2*chunkPages, 2*chunkPages)
		prompt := words(100)
		r.enqueue(prompt)
		r.finishStep(true)
		if len(r.copies) != 1 || r.step != nil {
			t.Fatalf("there are %d stores and the step %v, want one store alone", len(r.copies), r.step)
		}
		r.send(mail.WorkersLost{})
		r.finishCopies()
		if deviceFault {
			r.distrust(tracing.Distrust{Scope: tracing.DistrustDevice})
			r.send(mail.WorkersLost{DeviceFault: true, Distrust: 1})
		}
		r.send(mail.WorkersReady{Generation: 2})
		r.serve(words(1), 1)
		stored := r.state().Tiers[messages.Host].Groups[messages.Full].CachedBlocks
		want := len(prompt) / messages.BlockTokens
		if deviceFault {
			want = 0
		}
		if stored != want {
			t.Errorf("with a device fault %v, the host has %d blocks, want %d", deviceFault, stored, want)
		}
	}
}
