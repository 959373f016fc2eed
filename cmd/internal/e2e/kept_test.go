package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"troupe/messages"
)

// cacheFault is a fault that must leave some of the cache.
type cacheFault struct {
	// name is the fault's target, or says what else happens.
	name string
	// keepsDevice is set if the device tier survives too. The host tier always does.
	keepsDevice bool
	// cause returns at once. Some faults then wait for the next step.
	cause func(*server)
}

func injected(target messages.FaultTarget, keepsDevice bool) cacheFault {
	return cacheFault{string(target), keepsDevice, func(s *server) { s.fault(messages.Fault{Target: target}) }}
}

var (
	// engineFaults spoil no KV.
	engineFaults = []cacheFault{
		injected(messages.FaultScheduler, true), injected(messages.FaultBlockGroup, true), injected(messages.FaultInvariant, true),
	}
	deviceFault = injected(messages.FaultDevice, false)
	// lastKeepersDeath leaves any other ranks their keepers.
	lastKeepersDeath = cacheFault{"a keeper's death", false, func(s *server) { s.keeperKiller(len(s.state().Keepers) - 1)() }}
	cacheFaults      = append(slices.Clone(engineFaults), deviceFault, lastKeepersDeath)
)

// startForFaults starts a server that takes faults and resets, and reports cached tokens.
func startForFaults(t testing.TB, flags ...string) *server {
	t.Helper()
	flags = append(flags, "--enable-fault-injection", "--enable-prompt-tokens-details")
	return startModel(t, miniModel, []string{"VLLM_SERVER_DEV_MODE=1"}, flags...).withHostTier()
}

// unrelated returns a short request that shares no block with any other.
func unrelated() body {
	return ask(filler(0, 20)).with(body{"max_tokens": 2, "ignore_eos": true, "cache_salt": fmt.Sprint(rand.Uint64())})
}

// restartsSince reports whether the engine or its workers have restarted since before.
func (s *server) restartsSince(before messages.EngineState) bool {
	now := s.state()
	return now.Epoch > before.Epoch || now.Generation > before.Generation
}

// suffer causes a fault in an idle server, and waits until it has recovered.
func (s *server) suffer(fault cacheFault) {
	s.t.Helper()
	before := s.state()
	fault.cause(s)
	s.chat(unrelated())
	s.await(fault.name+" is noticed", func() bool { return s.restartsSince(before) })
	s.waitReady()
	s.waitIdle()
}

func (s *server) resetCache() {
	s.t.Helper()
	if status, text := s.post("/reset_prefix_cache", ""); status != http.StatusOK {
		s.t.Fatalf("reset: status %d: %s", status, text)
	}
}

// nextTurn returns the request that follows an answer in its conversation.
func nextTurn(request body, answer reply) body {
	turns := append(slices.Clone(request["messages"].([]body)),
		body{"role": "assistant", "content": answer.Content}, body{"role": "user", "content": "Say it again."})
	return request.with(body{"messages": turns})
}

// reuse is what some second turns got.
type reuse struct {
	// replies has one for each conversation.
	replies []reply
	// deviceTokens counts the prompt tokens that were found on the device.
	deviceTokens float64
	// hostTokens counts those that were loaded from the host tier.
	hostTokens float64
}

// secondTurns begins conversations in an empty cache, runs between, and continues them.
// The newest goes first, since the others would evict it from the device.
func (s *server) secondTurns(conversations int, between func()) (got reuse) {
	s.t.Helper()
	s.resetCache()
	var next []body
	for seed := range conversations {
		request := recall(notes(seed, 160))
		next = append(next, nextTurn(request, s.chat(request)))
		s.waitIdle()
	}
	between()
	deviceBefore, hostBefore := s.hits()
	for _, request := range slices.Backward(next) {
		got.replies = append(got.replies, s.chat(request))
		s.waitIdle()
	}
	device, host := s.hits()
	got.deviceTokens = device - deviceBefore
	got.hostTokens = host - hostBefore
	return got
}

// expectTrueGauges compares the metrics, which follow the records, with the cache's own counts.
func (s *server) expectTrueGauges(after string) {
	s.t.Helper()
	for tier, counts := range s.state().Tiers {
		for group, blocks := range counts.Groups {
			labels := []string{fmt.Sprintf("tier=%q", messages.Tier(tier)), fmt.Sprintf("group=%q", messages.Group(group))}
			for state, want := range map[string]int{`state="held"`: blocks.HeldBlocks, `state="cached"`: blocks.CachedBlocks} {
				if got := s.metric("troupe_blocks", append(labels, state)...); int(got) != want {
					s.t.Errorf("after %s, troupe_blocks%v with %s is %v, want %d", after, labels, state, got, want)
				}
			}
		}
	}
}

func TestConversationsKeepTheirCacheThroughAFault(t *testing.T) {
	const conversations, pool, share = 3, 48, 0.95
	for _, flags := range [][]string{{ranks(1)}, {ranks(2), speculation(4)}} {
		t.Run(flags[0], func(t *testing.T) {
			s := startForFaults(t, append(flags, devicePages(pool), hostPages(400))...)
			want := s.secondTurns(conversations, func() { s.chat(unrelated()) })
			if want.deviceTokens == 0 || want.hostTokens == 0 {
				t.Fatalf("with no fault, %v tokens came from the device and %v from the host", want.deviceTokens, want.hostTokens)
			}
			for _, fault := range cacheFaults {
				got := s.secondTurns(conversations, func() { s.suffer(fault) })
				s.expectTrueGauges(fault.name)
				for i, r := range got.replies {
					name := fmt.Sprintf("after %s, conversation %d", fault.name, i)
					expectSame(t, name, r, want.replies[i])
					if float64(r.CachedTokens) < share*float64(want.replies[i].CachedTokens) {
						t.Errorf("%s had %d tokens cached, and %d with no fault", name, r.CachedTokens, want.replies[i].CachedTokens)
					}
				}
				if fault.keepsDevice && got.deviceTokens < share*want.deviceTokens || !fault.keepsDevice && got.deviceTokens > 0 {
					t.Errorf("after %s, %v tokens came from the device, and %v with no fault", fault.name, got.deviceTokens, want.deviceTokens)
				}
			}
		})
	}
}

// computedTokens counts the positions of all steps so far.
func (s *server) computedTokens() int { return int(s.metric("vllm:iteration_tokens_total_sum")) }

// interrupt causes a fault in the middle of some streams, and waits until it is noticed.
func (s *server) interrupt(fault cacheFault, outputTokens int, calls ...*call) {
	s.t.Helper()
	// A stopped worker keeps the streams from ending before the fault.
	before := s.state()
	s.kill(before.Workers[0], syscall.SIGSTOP)
	if slices.ContainsFunc(calls, func(c *call) bool { return int(c.tokens.Load()) >= outputTokens }) {
		s.t.Fatalf("a stream ended before %s", fault.name)
	}
	fault.cause(s)
	_ = syscall.Kill(before.Workers[0].PID, syscall.SIGCONT) // It has ended if its keeper has.
	s.await(fault.name+" is noticed", func() bool { return s.restartsSince(before) })
}

// Each fault comes when the streams are more than a window past their prompts' ends, so
// they have nothing to resume from but their own blocks.
func TestRunningStreamsResumeFromTheirOwnWindow(t *testing.T) {
	const windowTokens, lostBlocks = 128, 2
	outputTokens := 400
	if onGPU {
		outputTokens *= 10
	}
	s := startForFaults(t, devicePages(1000))
	requests := []body{story(1, outputTokens).scored(), story(2, outputTokens).scored()}
	want := s.chatAll(requests)
	undisturbed := s.computedTokens()
	s.resetCache()

	calls := s.openAll(requests)
	for i, fault := range engineFaults {
		s.waitTokens(windowTokens+(i+2)*messages.BlockTokens, calls...)
		s.interrupt(fault, outputTokens, calls...)
	}
	for i, got := range s.collect(calls...) {
		expectSame(t, fmt.Sprint("stream ", i), got, want[i])
	}
	s.waitIdle()
	again := s.computedTokens() - 2*undisturbed
	if most := len(engineFaults) * len(calls) * lostBlocks * messages.BlockTokens; again > most {
		t.Errorf("%d positions were computed again, want at most %d", again, most)
	}
}

func TestAFaultDoesNotUndoAReset(t *testing.T) {
	s := startForFaults(t, hostPages(100))
	request := recall(notes(0, 100))
	expectForgotten := func(what string, forget func()) {
		t.Helper()
		s.chat(request)
		s.waitIdle()
		if s.chat(request).CachedTokens == 0 {
			t.Fatalf("nothing was cached before %s", what)
		}
		forget()
		if cached := s.chat(request).CachedTokens; cached > 0 {
			t.Errorf("after %s, %d tokens were cached", what, cached)
		}
	}
	for _, fault := range cacheFaults {
		expectForgotten("a reset and then "+fault.name, func() {
			s.resetCache()
			s.suffer(fault)
		})
		// This reset may reach an engine that is about to go.
		expectForgotten("a reset during "+fault.name, func() {
			s.suffer(cacheFault{name: fault.name, cause: func(s *server) {
				fault.cause(s)
				s.resetCache()
			}})
		})
	}
}

func TestLostBlocksAreCountedWhenNoneIsKept(t *testing.T) {
	s := startModel(t, miniModel, nil)
	s.chat(recall(notes(0, 100)))
	s.waitIdle()
	cached := s.state().Tiers[messages.Device].Groups[messages.Full].CachedBlocks
	s.suffer(lastKeepersDeath)
	if lost := s.metric("troupe_blocks_lost_total", `tier="device"`, `group="full"`); cached == 0 || int(lost) < cached {
		t.Errorf("%v of %d blocks were counted as lost", lost, cached)
	}
}
