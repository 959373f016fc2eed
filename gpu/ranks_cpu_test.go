//go:build !cuda

package gpu_test

import (
	"testing"

	"troupe/gpu/testmodel"
)

// The window layers have four KV heads, so two ranks hold each. All eight hold the
// full layer's one.
func TestEightRanksMatchTransformers(t *testing.T) {
	j := job{Model: generated(t, testmodel.SmallA4B).Model, Tokens: randomTokens(1, 150), Positions: chunkEnds}
	j.addImage(110, 3, 4)
	matchCommitted(t, string(testmodel.SmallA4B), j, 8)
}

// The target's last layers make no KV, so the drafter reads earlier ones. It also
// has fewer query heads than the target.
func TestDrafterOverSharedKVMatchesTransformers(t *testing.T) {
	folders := generated(t, testmodel.SmallE2B)
	j := job{Model: folders.Model, Drafter: folders.Drafter, Drafts: 4, Tokens: randomTokens(1, 70), Positions: []int{40, 69}, onlyOnCPU: true}
	matchCommitted(t, "small-e2b-assistant", j, 1, 4)
}
