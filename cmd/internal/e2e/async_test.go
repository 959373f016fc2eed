package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const noAsync = "--no-async-scheduling"

// A chained row is computed before anyone knows that its request has stopped.
func TestAsyncSchedulingCountsNothingAfterAStop(t *testing.T) {
	s := start(t, "--no-enable-prefix-caching")
	request := ask("Count from 1 to 30.").with(body{"stop": []string{"7"}}).scored()
	want := s.plain().chat(request)
	asked := 0
	s.await("a row has been computed after a stop", func() bool {
		got := s.chat(request)
		asked++
		expectSame(t, "the answer", got, want)
		if got.OutputTokens != want.OutputTokens {
			t.Errorf("the usage is %d tokens, want %d", got.OutputTokens, want.OutputTokens)
		}
		s.waitIdle()
		needed := asked * (want.PromptTokens + want.OutputTokens - 1)
		return s.metric("vllm:iteration_tokens_total_sum") > float64(needed)
	})
	if got := s.metric("vllm:generation_tokens_total"); got != float64(asked*want.OutputTokens) {
		t.Errorf("%d answers of %d tokens were counted as %v", asked, want.OutputTokens, got)
	}
}

// Each fault meets streams with drafts, penalties, stops and a grammar, in a pool that
// cannot hold them all. Signals go to the last rank. Hangs take a timeout each, so they
// are left to TestSameBits.
func TestAsyncSchedulingLeavesAnswersUnchanged(t *testing.T) {
	const tokens = 40
	s := resilient(t, devicePages(28))
	requests := []body{
		story(0, tokens).scored(),
		story(1, tokens).with(body{"frequency_penalty": 1.5, "repetition_penalty": 1.3}).scored(),
		story(2, tokens).with(body{"structured_outputs": body{"regex": "[a-z ]{200}"}}).scored(),
		story(3, tokens).with(body{"bad_words": []string{"the"}}).scored(),
		ask("Count from 1 to 30.").with(body{"stop": []string{"12"}}).scored(),
	}
	want := s.plain().chatAll(requests)
	for _, m := range mishaps() {
		if strings.Contains(m.name, "stopped") || strings.Contains(m.name, " 0 ") {
			continue
		}
		before := s.restarts()[m.scope]
		var calls []*call
		for _, request := range requests {
			// A new salt gives the host tier something to store.
			calls = append(calls, s.open(request.with(body{"cache_salt": m.name})))
		}
		s.waitTokens(1, calls[0])
		m.cause(s)
		for i, got := range s.collect(calls...) {
			expectSame(t, fmt.Sprintf("%s, stream %d", m.name, i), got, want[i])
		}
		// On a fast machine the streams may have ended before the fault.
		s.await(m.name+" is noticed", func() bool {
			expectSame(t, "after "+m.name, s.chat(requests[4]), want[4])
			return m.scope == "" || s.restarts()[m.scope] > before
		})
		s.waitReady()
	}
	// The streams above outgrow the pool only if all run at once. Any two of these do.
	long := []body{story(4, 3*tokens).scored(), story(5, 3*tokens).scored(), story(6, 3*tokens).scored()}
	want = s.plain().chatAll(long)
	preemptions := s.metric("vllm:num_preemptions_total")
	s.await("a stream is preempted", func() bool {
		for i, got := range s.chatAll(long) {
			expectSame(t, fmt.Sprint("long stream ", i), got, want[i])
		}
		return s.metric("vllm:num_preemptions_total") > preemptions
	})
	s.expectRan("vllm:spec_decode_num_accepted_tokens_total")
	if violations := s.state().Violations; violations != 1 {
		t.Errorf("%d violations, want the injected one", violations)
	}
}

// A chained row also computes drafts that follow a stop token or break the grammar.
func TestAsyncSchedulingCountsTheSameDrafts(t *testing.T) {
	async, plain := start(t, speculation(4)), start(t, speculation(4), noAsync)
	for _, request := range []body{
		ask("Count from 1 to 9."),
		ask("Count from 1 to 30.").with(body{"structured_outputs": body{"regex": "([0-9]; ){6}"}}),
	} {
		for _, s := range []*server{async, plain} {
			s.chat(request)
			s.waitIdle()
		}
		for _, counter := range []string{"drafts", "draft_tokens", "accepted_tokens"} {
			name := "vllm:spec_decode_num_" + counter + "_total"
			if got, want := async.metric(name), plain.metric(name); got != want || want == 0 {
				t.Errorf("after %s, %s is %v, and with %s it is %v", request, name, got, noAsync, want)
			}
		}
	}
}
