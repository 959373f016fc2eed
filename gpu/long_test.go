//go:build long || cuda

package gpu_test

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"troupe/gpu/testmodel"
	"troupe/messages"
)

var wide = flag.String("wide", "", "the generated model for TestWideModel: real-width needs a GPU with 40 GB free")

func TestAllTextAnswersMatchTransformers(t *testing.T) {
	maxPromptTokens := math.MaxInt
	if testing.Short() {
		maxPromptTokens = 400
	}
	testAnswers(t, textAnswers(maxPromptTokens))
}

func TestSmolLM2ShapeMatchesTransformers(t *testing.T) {
	j := job{Model: generated(t, testmodel.SmolLM2Shape).Model, Tokens: randomTokens(1, 150), Positions: chunkEnds}
	matchCommitted(t, string(testmodel.SmolLM2Shape), j, 1)
}

func smolLM2Dir(t *testing.T) string {
	dir := os.Getenv("TROUPE_SMOLLM2_DIR")
	if dir == "" {
		t.Skip("TROUPE_SMOLLM2_DIR does not name a copy of HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	return dir
}

func TestSmolLM2MatchesTransformers(t *testing.T) {
	matchCommitted(t, "smollm2-135m-instruct", job{Model: smolLM2Dir(t), Tokens: randomTokens(1, 150), Positions: chunkEnds}, 1)
}

// TestFP8Perplexity scores the start of Newton's Opticks, which ships with Go.
func TestFP8Perplexity(t *testing.T) {
	if testing.Short() {
		t.Skip("scoring 8,192 tokens in each format takes minutes")
	}
	const windowTokens, windows = 1024, 8
	const tokenize = `import sys, tokenizers
print(tokenizers.Tokenizer.from_file(sys.argv[1]).encode(open(sys.argv[2], encoding="utf-8").read(100_000)).ids)`
	dir, goroot := smolLM2Dir(t), strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	ids := must(exec.Command(python(), "-c", tokenize,
		filepath.Join(dir, "tokenizer.json"), filepath.Join(goroot, "src/testdata/Isaac.Newton-Opticks.txt")).Output())
	var tokens []int32
	if err := json.Unmarshal(ids, &tokens); err != nil {
		t.Fatal(err)
	}
	perplexity := func(weights, kv messages.DType) float64 {
		setup := setupFor(dir, 1)
		setup.Quantization, setup.KV = weights, kv
		return perplexityOf(t, setup, slices.Collect(slices.Chunk(tokens[:windows*windowTokens], windowTokens)))
	}
	plain := perplexity("", compute)
	for _, formats := range [][2]messages.DType{{messages.FP8, compute}, {"", messages.FP8}, {messages.FP8, messages.FP8}} {
		got := perplexity(formats[0], formats[1])
		t.Logf("quantization %q, KV %s: perplexity %.3f against %.3f (%+.2f%%)", formats[0], formats[1], got, plain, 100*(got/plain-1))
		if !(got < 1.1*plain) || got == plain {
			t.Error("fp8 should cost a little")
		}
	}
}

// TestWideModel runs transformers and troupe on 3,000 tokens, 280 of them an image's.
func TestWideModel(t *testing.T) {
	if *wide == "" {
		t.Skip("pass -wide real-width, and a Python with torch and transformers in TROUPE_PYTHON")
	}
	folders := generated(t, testmodel.Kind(*wide))
	one, two := setupFor(folders.Model, 1), setupFor(folders.Model, 2)
	one.KVBytes, one.MaxStepTokens = 6<<30, 2048
	two.KVBytes, two.MaxStepTokens = 3<<30, 2048
	j := job{Model: folders.Model, Tokens: randomTokens(2, 3000), Positions: []int{1000, 1023, 1024, 1025, 2980, 2985, 2990}}
	for position := 2991; position < len(j.Tokens); position++ {
		j.Positions = append(j.Positions, position)
	}
	j.addImage(10, 14, 20)

	t.Run("values", func(t *testing.T) {
		dir := j.inTransformers(t)
		want := references(dir, func(values []float32) []float32 { return values })
		single, split := j.inTroupe(t, one), j.inTroupe(t, two)
		want["soft"].check(t, "soft tokens", single["soft"])
		want["logits"].check(t, "logits on one rank", single["logits"])
		want["logits"].check(t, "logits on two ranks", split["logits"])
		reference{single["logits"], want["logits"].BFloat16Error}.check(t, "two ranks against one, in place of transformers", split["logits"])
		seconds := must(strconv.ParseFloat(string(must(os.ReadFile(filepath.Join(dir, string(compute), "tower_seconds")))), 64))
		t.Logf("one image of 280 soft tokens takes troupe %.1f ms and transformers %.1f ms", towerTime(t, one, j).Seconds()*1e3, seconds*1e3)
	})
	t.Run("tiers", func(t *testing.T) { testTiers(t, one, 2000) })
}

// towerTime returns the best of a few encodings, from the pixels on the host.
func towerTime(t *testing.T, setup messages.Setup, j job) time.Duration {
	r, best := newRig(t, setup), time.Duration(math.MaxInt64)
	defer r.close()
	for range 6 {
		j.images[0].Hash[0]++
		best = min(best, r.step(0, r.row(&request{prompt: j.Tokens, images: j.images, sampling: greedy}, j.images[0].End()))[0].ImageTime)
	}
	return best
}
