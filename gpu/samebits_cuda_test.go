//go:build cuda

package gpu_test

import (
	"sync"
	"testing"

	"golang.org/x/sync/semaphore"

	"troupe/gpu"
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

// paths has the card's own code path, and the A100's.
var paths = []string{"", "sm_80"}

// subjects has counts on both sides of the sizes at which kernels change their tiles.
func subjects() []subject {
	full := scale{
		prompts: []int{3, 118, 1014, 4086, 20470}, outputTokens: 20, stepTokens: 4096,
		chunks: []int{1, 2, 7, 9, 10, 16, 17, 33, 64, 100, 129, 257, 1000},
		others: []int{1, 2, 7, 8, 15, 16, 31, 32, 63, 64, 128, maxOthers},
		drafts: []int{1, 2, 3, 4, 5, 6, 7, maxDrafts},
	}
	brief := scale{
		prompts: []int{3, 122, 2042}, outputTokens: 12, stepTokens: 2048,
		chunks: []int{5, 17, 129}, others: []int{1, 16, 64, maxOthers}, drafts: []int{1, maxDrafts},
	}
	return []subject{
		{kind: testmodel.RealWidth, ranks: 1, scale: full},
		{kind: testmodel.RealWidth, ranks: 2, scale: full},
		{kind: testmodel.RealWidthA4B, ranks: 1, scale: full},
		{kind: testmodel.RealWidthA4B, ranks: 2, scale: full},
		{kind: mini, ranks: 1, scale: full},
		{kind: mini, ranks: 2, scale: full},
		{kind: mini, ranks: 4, scale: brief},
		{kind: mini, ranks: 1, fp8Weights: true, fp8KV: true, scale: brief},
		{kind: testmodel.RealWidth, ranks: 1, fp8Weights: true, scale: brief},
		{kind: testmodel.RealWidth, ranks: 1, fp8KV: true, scale: brief},
		{kind: testmodel.RealWidthA4B, ranks: 1, fp8Weights: true, fp8KV: true, scale: brief},
		{kind: testmodel.RealWidth, ranks: 1, stored: "int4", scale: brief},
		{kind: testmodel.RealWidth, ranks: 2, stored: "block-fp8", scale: brief},
		{kind: testmodel.RealWidthA4B, ranks: 1, stored: "nvfp4", scale: brief},
		{kind: testmodel.Small12B, ranks: 1, scale: brief},
		{kind: testmodel.TenToOne, ranks: 1, scale: brief},
		{kind: testmodel.SmallE2B, ranks: 1, scale: brief},
		{kind: testmodel.SmallA4B, ranks: 1, scale: brief},
		{kind: testmodel.SmallLlama, ranks: 1, scale: brief},
		{kind: testmodel.SmallQwen3, ranks: 1, scale: brief},
		{kind: testmodel.SmolLM2Shape, ranks: 1, scale: brief},
	}
}

// cardBytes is what the subjects that run at once may take: nine tenths of the first card.
var cardBytes = sync.OnceValue(func() *semaphore.Weighted {
	for card, err := range driver.Visible() {
		return semaphore.NewWeighted(must(card, err).TotalBytes / 10 * 9)
	}
	panic("there is no GPU")
})

// reserveMemory waits until the card has room for a rig, which keeps it until the test ends.
func reserveMemory(t *testing.T, setup messages.Setup) {
	const processBytes = 3 << 30 // Two contexts, cuBLAS and a step's activations.
	bytes := int64(setup.Ranks()) * (must(gpu.Inspect(setup)).WeightBytes + setup.KVBytes + processBytes)
	if err := cardBytes().Acquire(t.Context(), bytes); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cardBytes().Release(bytes) })
}
