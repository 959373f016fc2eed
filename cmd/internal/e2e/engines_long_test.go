//go:build long

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"troupe/messages"
)

const (
	// enginesSoakPart is how many times fewer faults the soak of two engines has than [TestSoak].
	enginesSoakPart = 20
	// shortEnginesSoakFaults has one loss of an engine.
	shortEnginesSoakFaults = 10
	// losesEvery spaces the faults that make an engine give up, since it stays away for seconds.
	losesEvery = 10
)

// TestEnginesSoak is [TestSoak] over two engines. Each fault hits one of them, and some make
// its requests move to the other.
func TestEnginesSoak(t *testing.T) {
	faults := max(*soakFaults/enginesSoakPart, shortEnginesSoakFaults)
	if testing.Short() {
		faults = shortEnginesSoakFaults
	}
	s := startEngines(t, 1, slices.Concat(parserFlags, []string{
		speculation(4), devicePages(110), hostPages(400), "--max-num-batched-tokens=48", "--worker-timeout=2", "--max-restarts=3",
	})...)
	requests := soakRequests(t)
	plain := startModel(t, miniModel, nil, append(parserFlags, "--no-enable-prefix-caching", noAsync)...)
	k := &soak{server: s, requests: requests, want: plain.chatAll(requests)}
	s.chatAll(requests)
	idle := s.idleLevels()

	began := time.Now()
	k.hitEngines(faults)
	moves := s.metric("troupe_requests_moved_total", `direction="in"`)
	t.Logf("%d faults in %s, %d answers, %v moves, restarts %v", k.faults, time.Since(began).Round(time.Second), k.answers.Load(), moves, s.restarts())
	if moves == 0 {
		t.Error("no request moved")
	}
	s.await(fmt.Sprintf("the idle front is back to %+v", idle), func() bool {
		now := s.idleLevels()
		return now.goroutines <= idle.goroutines && now.descriptors <= idle.descriptors && now.children == idle.children
	})
	s.expectGaugesMatchState()
	expect(t, "requests that left an engine", s.metric("troupe_requests_moved_total", `direction="out"`), s.metric("troupe_requests_moved_total", `direction="in"`))
}

// hitEngines causes so many faults under traffic. Each comes once both engines serve again.
func (k *soak) hitEngines(total int) {
	defer k.startClients()()
	defer k.expectProbesPass()()
	for ; k.faults < total && !k.t.Failed(); k.faults++ {
		engine := rand.N(2)
		if k.faults%losesEvery == losesEvery/2 {
			k.loseEngine(engine)
		} else {
			k.hitEngine(engine)
		}
		k.waitEngines()
		k.awaitTokens()
		k.awaitAcquittals()
	}
}

// loseEngine makes an engine give up under a stream of its own, so that one request at least must move.
func (k *soak) loseEngine(engine int) {
	request := story(k.faults, 200)
	want := k.on(1 - engine).chat(request)
	c := k.on(engine).open(request)
	k.waitTokens(1, c)
	k.killUntilItGivesUp(engine)
	expectSame(k.t, "the stream of the lost engine", k.collect(c)[0], want)
}

// hitEngine causes one fault that an engine recovers from, and waits until it is noticed.
func (k *soak) hitEngine(engine int) {
	state := k.state()
	inject := func(target messages.FaultTarget) func() {
		return func() { k.fault(messages.Fault{Target: target, Engine: &engine}) }
	}
	causes := []func(){
		func() { k.kill(inEngine(engine, state.Workers)[0], syscall.SIGKILL) },
		func() { k.kill(inEngine(engine, state.Keepers)[0], syscall.SIGKILL) },
		inject(messages.FaultScheduler), inject(messages.FaultBlockGroup), inject(messages.FaultInvariant), inject(messages.FaultDevice),
	}
	causes[rand.N(len(causes))]()
	before := state.Engines[engine]
	k.await(fmt.Sprintf("fault %d is noticed in engine %d", k.faults, engine), func() bool {
		// Some faults wait for a step, and the traffic may be all in the other engine.
		k.on(engine).chat(oneWord)
		now := k.state().Engines[engine]
		return now.Epoch > before.Epoch || now.Generation > before.Generation
	})
}
