package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"troupe/messages"
)

// keptLoad is the size of the work whose cache must outlive faults.
type keptLoad struct {
	// conversations are restored from the host tier.
	conversations int
	// conversationTokens is the length of their first prompts.
	conversationTokens int
	// streams decode through the faults.
	streams int
	// streamTokens is the length of their prompts.
	streamTokens int
	// outputTokens is the length of their answers.
	outputTokens int
	// text returns new text of about so many tokens.
	text func(tokens int) string
}

// keptFigures are what a [keptLoad] measures.
type keptFigures struct {
	// pinnedShare is how much of the host tier a new keeper had pinned when the last
	// conversation had resumed.
	pinnedShare float64
	// longestPause is the longest that a stream waited for a token, over the engine faults.
	longestPause time.Duration
}

// BenchmarkKeptCache is BenchmarkKeptCache31B with the test model. Run it with -benchtime 1x.
func BenchmarkKeptCache(b *testing.B) {
	s := startForFaults(b, devicePages(1200), hostPages(1600))
	b.ReportMetric(0, "ns/op")
	seed := 0
	s.measureKeptCache(b, keptLoad{
		conversations: 24, conversationTokens: 300, streams: 4, streamTokens: 1500, outputTokens: 400,
		text: func(tokens int) string {
			seed++
			return notes(seed, tokens)
		},
	})
}

// measureKeptCache fails on a wrong answer or a lost cache. The conversations go first,
// so that the streams' faults find the tiers in use.
func (s *server) measureKeptCache(b *testing.B, load keptLoad) keptFigures {
	pinnedShare := s.measureRestores(b, load)
	return keptFigures{pinnedShare: pinnedShare, longestPause: s.measurePauses(b, load)}
}

// measureRestores loads the same second turns from the host tier before and after a keeper's death.
func (s *server) measureRestores(b *testing.B, load keptLoad) (pinnedShare float64) {
	var turns []body
	for range load.conversations {
		turns = append(turns, ask(load.text(load.conversationTokens)).with(body{"max_tokens": 8, "ignore_eos": true}).scored())
	}
	s.waitPinned()
	first := s.chatAll(turns)
	for i := range turns {
		turns[i] = nextTurn(turns[i], first[i])
	}
	restore := func(when string, began time.Time) []reply {
		_, hostBefore := s.hits()
		calls := s.openAll(turns)
		s.waitTokens(1, calls...)
		tier := s.state().Tiers[messages.Host]
		pinnedShare = float64(tier.ReadyPages) / float64(tier.Pages)
		b.ReportMetric(time.Since(began).Seconds(), "s_to_resume_"+when)
		replies := s.collect(calls...)
		_, host := s.hits()
		share := (host - hostBefore) / float64(promptTokens(first))
		b.ReportMetric(share, "share_from_host_"+when)
		if share < 0.95 {
			b.Errorf("%s the keeper's death, only %.3f of the first prompts came from the host tier", when, share)
		}
		s.waitIdle()
		return replies
	}

	// A device fault leaves the conversations in the host tier alone.
	s.waitIdle()
	s.suffer(deviceFault)
	want := restore("before", time.Now())

	before, killed := s.state(), time.Now()
	lastKeepersDeath.cause(s)
	s.await("the keeper's death is noticed", func() bool { return s.state().State != before.State || s.restartsSince(before) })
	for i, got := range restore("after", killed) {
		expectSame(b, fmt.Sprint("conversation ", i), got, want[i])
	}
	b.ReportMetric(pinnedShare, "share_pinned_by_then")
	s.waitPinned()
	b.ReportMetric(time.Since(killed).Seconds(), "s_until_pinned")
	return pinnedShare
}

func promptTokens(replies []reply) (tokens int) {
	for _, r := range replies {
		tokens += r.PromptTokens
	}
	return tokens
}

// measurePauses causes each engine fault under streams with long prompts.
func (s *server) measurePauses(b *testing.B, load keptLoad) (longest time.Duration) {
	var requests []body
	for range load.streams {
		requests = append(requests, ask(load.text(load.streamTokens)).with(body{"max_tokens": load.outputTokens, "ignore_eos": true}).scored())
	}
	calls := s.openAll(requests)
	s.waitTokens(2, calls...)
	b.ReportMetric(s.longestPause(load.outputTokens, calls, func() {}).Seconds(), "s_pause_no_fault")
	for _, fault := range engineFaults {
		before := s.state()
		pause := s.longestPause(load.outputTokens, calls, func() {
			fault.cause(s)
			s.await(fault.name+" is noticed", func() bool { return s.restartsSince(before) })
		})
		b.ReportMetric(pause.Seconds(), "s_pause_"+fault.name)
		longest = max(longest, pause)
	}
	got := s.collect(calls...)
	b.ReportMetric(float64(promptTokens(got)/len(got)), "prompt_tokens_a_stream")
	for i, want := range s.chatAll(requests) {
		expectSame(b, fmt.Sprint("stream ", i), got[i], want)
	}
	return longest
}

// longestPause returns the longest gap between two tokens of a stream, from just before
// disturb until each stream has had some more after it.
func (s *server) longestPause(outputTokens int, calls []*call, disturb func()) time.Duration {
	const tokensAfter = 8
	stop, result := make(chan struct{}), make(chan time.Duration, 1)
	go func() { result <- watchGaps(calls, stop) }()
	func() {
		defer close(stop)
		s.waitMoreTokens(2, outputTokens, calls)
		disturb()
		s.waitMoreTokens(tokensAfter, outputTokens, calls)
	}()
	return <-result
}

func (s *server) waitMoreTokens(more, outputTokens int, calls []*call) {
	var wanted []int
	for _, c := range calls {
		wanted = append(wanted, int(c.tokens.Load())+more)
	}
	if slices.Max(wanted) >= outputTokens {
		s.t.Fatal("a stream is too near its end to measure its pause")
	}
	for i, c := range calls {
		s.waitTokens(wanted[i], c)
	}
}

// watchGaps looks at the streams every millisecond until stop is closed.
func watchGaps(calls []*call, stop <-chan struct{}) (longest time.Duration) {
	counts := make([]int64, len(calls))
	changed := slices.Repeat([]time.Time{time.Now()}, len(calls))
	for tick := time.Tick(time.Millisecond); ; {
		select {
		case <-stop:
			return longest
		case <-tick:
		}
		for i, c := range calls {
			longest = max(longest, time.Since(changed[i]))
			if count := c.tokens.Load(); count != counts[i] {
				counts[i] = count
				changed[i] = time.Now()
			}
		}
	}
}
