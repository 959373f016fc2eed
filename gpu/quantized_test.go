package gpu_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// tinyQuantizedDir has testmodel.TinyA4B in each format, as the format's own library
// writes it. See testdata/quantize.
const tinyQuantizedDir = "testdata/quantized"

// rowScaledFP8 are the checkpoints that have fp8 weights with a scale for each tensor or channel.
var rowScaledFP8 = []string{"compressed-fp8-channel", "compressed-fp8-tensor-kv", "compressed-mixed", "modelopt-fp8"}

// quantizedJob returns the prompt of a folder that quantize.py wrote, and the logits that
// transformers computes for it from the dequantized weights.
func quantizedJob(t *testing.T, dir string) (job, reference) {
	var stored struct {
		job
		reference
	}
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "reference.json"))), &stored); err != nil {
		t.Fatal(err)
	}
	stored.Model = dir
	return stored.job, stored.reference
}

// TROUPE_QUANTIZED_DIR may name the output of quantize.py for a larger model.
func TestQuantizedCheckpointsMatchTransformers(t *testing.T) {
	parent := cmp.Or(os.Getenv("TROUPE_QUANTIZED_DIR"), tinyQuantizedDir)
	formats := must(os.ReadDir(parent))
	if len(formats) == 0 {
		t.Fatalf("%s has no checkpoints", parent)
	}
	for _, format := range formats {
		t.Run(format.Name(), func(t *testing.T) {
			j, want := quantizedJob(t, filepath.Join(parent, format.Name()))
			times := 2.0
			// The reference rounds no activation to fp8, which has four bits less than bfloat16.
			if slices.Contains(rowScaledFP8, format.Name()) && hasFP8Arithmetic() {
				times = 10
			}
			want.checkWithin(t, times, "logits on one rank", thin(j.inTroupe(t, setupFor(j.Model, 1))["logits"]))
			want.checkWithin(t, times, "logits on two ranks", thin(j.inTroupe(t, setupFor(j.Model, 2))["logits"]))
		})
	}
}
