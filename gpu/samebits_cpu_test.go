//go:build !cuda

package gpu_test

import (
	"testing"

	"troupe/gpu/testmodel"
	"troupe/messages"
)

// paths has the only code path.
var paths = []string{""}

// subjects is scaled down to what two cores do in seconds.
func subjects() []subject {
	full := scale{
		prompts: []int{3, 122}, outputTokens: 12, stepTokens: 512,
		chunks: []int{1, 9, 10, 33}, others: []int{1, maxOthers}, drafts: []int{1, maxDrafts},
	}
	brief := scale{
		prompts: []int{3, 42}, outputTokens: 10, stepTokens: 512,
		chunks: []int{13}, others: []int{8}, drafts: []int{3},
	}
	return []subject{
		{kind: testmodel.TenToOne, ranks: 1, scale: full},
		{kind: mini, ranks: 2, scale: brief},
		{kind: testmodel.SmallE2B, ranks: 1, scale: brief},
		{kind: testmodel.SmallA4B, ranks: 1, scale: brief},
		{kind: testmodel.SmallA4B, ranks: 2, stored: "int4", scale: brief},
		{kind: testmodel.Small12B, ranks: 1, stored: "nvfp4", scale: brief},
		{kind: testmodel.SmallLlama, ranks: 1, scale: brief},
		{kind: testmodel.SmallQwen3, ranks: 1, fp8Weights: true, fp8KV: true, scale: brief},
	}
}

// reserveMemory has nothing to wait for: these subjects are small.
func reserveMemory(*testing.T, messages.Setup) {}
