//go:build long || cuda

package gpu_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"troupe/messages"
)

func TestQuantizedPerplexity(t *testing.T) {
	parent := os.Getenv("TROUPE_PERPLEXITY_DIR")
	if parent == "" {
		t.Skip("TROUPE_PERPLEXITY_DIR does not name the output of testdata/quantize/perplexity.py")
	}
	for _, format := range []string{"int4", "fp8-channel"} {
		dir := filepath.Join(parent, format)
		var want struct {
			Windows               [][]int32
			Dequantized, AsStored float64
		}
		if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "perplexity.json"))), &want); err != nil {
			t.Fatal(err)
		}
		got := perplexityOf(t, setupFor(dir, 1), want.Windows)
		t.Logf("%s: %.4f; transformers has %.4f from the dequantized weights and %.4f from the checkpoint", format, got, want.Dequantized, want.AsStored)
		if !(math.Abs(got/want.Dequantized-1) <= 0.005) {
			t.Errorf("%s is not within 0.5%% of transformers", format)
		}
	}
}

// perplexityOf scores each window on its own.
func perplexityOf(t *testing.T, setup messages.Setup, windows [][]int32) float64 {
	r := newRig(t, setup)
	defer r.close()
	var loss, scored float64
	for _, window := range windows {
		q := newRequest(window, messages.Sampling{TopP: 1, PromptLogprobs: messages.Scoring{Wanted: true}}, 1)
		r.generate(len(window), q)
		for _, score := range q.promptScores {
			loss -= float64(score.Logprob)
		}
		scored += float64(len(window) - 1)
	}
	return math.Exp(loss / scored)
}
