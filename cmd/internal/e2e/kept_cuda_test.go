//go:build cuda

package e2e

import (
	"fmt"
	"testing"
	"time"
)

// BenchmarkKeptCache31B measures what faults cost at a deployment's size.
func BenchmarkKeptCache31B(b *testing.B) {
	const allowedPause = 150 * time.Millisecond
	s := start31B(b, nil, "--deterministic", "--enable-fault-injection", "--enable-prompt-tokens-details",
		fmt.Sprint("--kv-offloading-size=", largeOffloadGiB(b)))
	figures := s.measureKeptCache(b, keptLoad{
		conversations: 24, conversationTokens: 6000, streams: 4, streamTokens: 30_000, outputTokens: 200, text: s.numberText,
	})
	b.Logf("%+v", figures)
	if figures.pinnedShare == 1 {
		b.Error("the conversations had not all resumed before the pinning ended")
	}
	if figures.longestPause > allowedPause {
		b.Errorf("a stream paused for %v, over the %v that are allowed", figures.longestPause, allowedPause)
	}
}
