package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"troupe/messages"
)

// BenchmarkDecodeStep is the front's work between one decode step of 64 requests
// and the next, with the 31B's layout. The pool is full, so each new block evicts.
func BenchmarkDecodeStep(b *testing.B) {
	for _, cached := range []int{20_000, 200_000} {
		b.Run(fmt.Sprintf("cached=%d", cached), func(b *testing.B) { benchmarkDecode(b, cached) })
	}
}

func benchmarkDecode(b *testing.B, cachedBlocks int) {
	const requests, promptTokens, replyTokens = rigRows, 1024, 512
	pages := cachedBlocks/2*11 + requests*layout.PeakPages(promptTokens+replyTokens, 1)
	r := newRig(b, [messages.Tiers]int{pages})
	for r.state().Tiers[messages.Device].FreePages > layout.PeakPages(promptTokens, 1) {
		r.enqueue(words(promptTokens))
		r.finishStep(true)
	}

	times := make([]time.Duration, 0, b.N)
	b.ResetTimer()
	for i := range b.N {
		if i%replyTokens == 0 {
			b.StopTimer()
			for r.step != nil {
				r.finishStep(true)
			}
			for j := range requests {
				r.enqueue(words(promptTokens - j))
			}
			for r.step.Tokens() != requests || len(r.step.Rows) != requests {
				r.finishStep(false)
			}
			b.StartTimer()
		}
		began := time.Now()
		timedStep(r)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
	groups := r.state().Tiers[messages.Device].Groups
	idle := groups[messages.Full].CachedBlocks + groups[messages.Window].CachedBlocks
	b.ReportMetric(float64(idle), "cached-blocks")
}

// timedStep has a name, so that a profile can leave the set-up out.
func timedStep(r *rig) { r.finishStep(false) }
