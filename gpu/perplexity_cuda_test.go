//go:build cuda

package gpu_test

import (
	"math"
	"slices"
	"testing"

	"troupe/gpu/internal/cuda/driver"
	"troupe/messages"
)

// TestFP8ActivationsCostLittle scores the test model's reference conversations with the
// same fp8 weights on both paths. Only Hopper's rounds the activations.
func TestFP8ActivationsCostLittle(t *testing.T) {
	if !hasFP8Arithmetic() {
		t.Skip("this path keeps activations in 16 bits")
	}
	var conversations [][]int32
	tokens := 0
	for _, a := range textAnswers(math.MaxInt) {
		conversation := slices.Concat(a.Prompt, a.Tokens)
		conversations = append(conversations, conversation)
		tokens += len(conversation)
	}
	setup := setupFor(miniDir, 1)
	setup.MaxStepTokens = setup.MaxContextTokens
	plain := perplexityOf(t, setup, conversations)
	setup.Quantization = messages.FP8
	rounded := perplexityOf(t, setup, conversations)
	t.Setenv(driver.PathVariable, "sm_80")
	wide := perplexityOf(t, setup, conversations)
	t.Logf("perplexity of %d tokens: %.4f in bfloat16, %.4f with fp8 weights, and %.4f (%+.2f%%) with fp8 activations too",
		tokens, plain, wide, rounded, 100*(rounded/wide-1))
	if !(rounded < 1.03*wide) || rounded == wide {
		t.Error("fp8 activations should change it by a little")
	}
}
