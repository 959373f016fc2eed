package tape

import (
	"strings"
	"testing"

	"troupe/actors/internal/chain"
)

// A tape outlives its requests, so whatever it keeps of them must count towards a segment.
func TestAJobCountsAllTheMemoryThatItKeeps(t *testing.T) {
	const keptBytes = 4096
	jobs := map[string]*job{
		"a long salt":              {root: chain.Root{Salt: strings.Repeat("s", keptBytes)}},
		"a prompt with spare room": {tokens: chain.Tokens{Prompt: make([]int32, 1, keptBytes/4)}},
	}
	for name, j := range jobs {
		if counted := j.units() * 64; counted < keptBytes {
			t.Errorf("%s counts as %d bytes, and keeps %d", name, counted, keptBytes)
		}
	}
}
