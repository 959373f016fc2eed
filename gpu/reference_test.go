package gpu_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"troupe/gpu"
	"troupe/gpu/internal/ops"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

var update = flag.Bool("update", false, "rewrite testdata/references with transformers, run by TROUPE_PYTHON")

// job is one prompt, for both troupe and testdata/reference.py.
type job struct {
	Model   string  `json:"model"`
	Drafter string  `json:"drafter"`
	Tokens  []int32 `json:"tokens"`
	// Positions are those whose logits count. They end troupe's chunks.
	Positions []int `json:"positions"`
	// Drafts follow the last token.
	Drafts int `json:"drafts"`
	// onlyOnCPU is set if no GPU runs the job, so that its drafts may be near ties.
	onlyOnCPU bool

	ImageStart  int    `json:"image_start"`
	ImageTokens int    `json:"image_tokens"`
	ImageWidth  int    `json:"image_width"`
	ImageHeight int    `json:"image_height"`
	Pixels      []byte `json:"pixels"`
	images      []messages.Image
}

func (j *job) addImage(start, rows, columns int) {
	image := withImage(j.Tokens, must(gpu.Inspect(setupFor(j.Model, 1))).Vision, start, rows, columns)
	j.ImageStart, j.ImageTokens, j.ImageWidth, j.ImageHeight = image.Start, image.Tokens, image.Width, image.Height
	j.Pixels, j.images = image.Pixels, []messages.Image{image}
}

// trace holds raw values by name: logits before the softcap, the drafter's logits,
// an image's soft tokens, and what the ranks gathered.
type trace map[string][]float32

func readTrace(dir string) trace {
	values := trace{}
	for _, name := range []string{"logits", "drafts", "soft", "gathered"} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			values[name] = ops.SliceOf[float32](data)
		}
	}
	return values
}

// spied returns a rig, and a function that takes what its spy has seen since.
func spied(t *testing.T, setup messages.Setup) (*rig, func() trace) {
	dir := t.TempDir()
	r := newRig(t, setup, spyVariable+"="+dir)
	seen := func() trace {
		values := readTrace(dir)
		for name := range values {
			_ = os.Remove(filepath.Join(dir, name))
		}
		return values
	}
	// A worker runs a canary step as it starts, which is no part of any test.
	seen()
	return r, seen
}

func (j job) inTroupe(t *testing.T, setup messages.Setup) trace {
	r, seen := spied(t, withDrafter(setup, j.Drafter, j.Drafts))
	defer r.close()
	q := &request{prompt: j.Tokens, images: j.images, sampling: greedy}
	for _, position := range j.Positions {
		row, drafts := r.row(q, position+1-q.computed), 0
		if row.Sample {
			drafts = j.Drafts
		}
		row.Sample, q.computed = true, position+1
		r.step(drafts, row)
	}
	return seen()
}

func python() string { return cmp.Or(os.Getenv("TROUPE_PYTHON"), "python3") }

// inTransformers returns the folder of reference.py's output.
func (j job) inTransformers(t *testing.T) string {
	dir := t.TempDir()
	path := filepath.Join(dir, "job.json")
	if err := os.WriteFile(path, must(json.Marshal(j)), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command(python(), "testdata/reference.py", path, dir).CombinedOutput(); err != nil {
		t.Fatalf("reference.py: %v\n%s", err, output)
	}
	return dir
}

// distance returns the mean and the largest difference. Both are NaN if the
// values cannot be compared.
func distance(a, b []float32) (mean, largest float64) {
	if len(a) != len(b) || len(a) == 0 {
		return math.NaN(), math.NaN()
	}
	for i := range a {
		gap := math.Abs(float64(a[i] - b[i]))
		mean, largest = mean+gap/float64(len(a)), max(largest, gap)
	}
	return mean, largest
}

// reference is a sample of transformers' float32 values, and how far its own
// bfloat16 is from them on average.
type reference struct {
	Values        []float32
	BFloat16Error float64
}

func (want reference) check(t *testing.T, name string, got []float32) {
	t.Helper()
	want.checkWithin(t, 2, name, got)
}

// checkWithin allows so many times the mean error of transformers' own bfloat16.
func (want reference) checkWithin(t *testing.T, times float64, name string, got []float32) {
	t.Helper()
	mean, largest := distance(got, want.Values)
	t.Logf("%s: off by %.5f on average and %.5f at most; transformers in bfloat16, %.5f on average", name, mean, largest, want.BFloat16Error)
	if inFloat32 && !(largest <= 0.01) || !(mean <= times*want.BFloat16Error) {
		t.Errorf("%s do not match transformers", name)
	}
}

// references reads reference.py's output, keeping what sample returns of it.
func references(dir string, sample func([]float32) []float32) map[string]reference {
	all, rounded := map[string]reference{}, readTrace(filepath.Join(dir, "bfloat16"))
	for name, values := range readTrace(filepath.Join(dir, "float32")) {
		mean, _ := distance(values, rounded[name])
		all[name] = reference{sample(values), mean}
	}
	return all
}

// thin keeps some 600 values, spread over all rows and columns.
func thin(values []float32) (kept []float32) {
	for i := 0; i < len(values); i += len(values)/600 | 1 {
		kept = append(kept, float32(math.Round(float64(values[i])*1e4)/1e4))
	}
	return kept
}

// matchCommitted compares a job with testdata/references/NAME.json.
func matchCommitted(t *testing.T, name string, j job, rankCounts ...int) {
	path := filepath.Join("testdata", "references", name+".json")
	if *update {
		if err := os.WriteFile(path, must(json.Marshal(references(j.inTransformers(t), thin))), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var committed map[string]reference
	if err := json.Unmarshal(must(os.ReadFile(path)), &committed); err != nil || len(committed) == 0 {
		t.Fatalf("%s has no values (%v)", path, err)
	}
	for _, ranks := range rankCounts {
		got := j.inTroupe(t, setupFor(j.Model, ranks))
		for name, want := range committed {
			want.check(t, name, thin(got[name]))
		}
		if inFloat32 && j.Drafts > 0 && !j.onlyOnCPU {
			j.expectClearDrafts(t, got["drafts"], committed["drafts"].BFloat16Error)
		}
	}
}

// expectClearDrafts fails if rounding on a GPU could change a draft, and with it the logits of all later ones.
func (j job) expectClearDrafts(t *testing.T, logits []float32, roundingError float64) {
	vocabulary := len(logits) / j.Drafts
	for draft := range j.Drafts - 1 {
		sorted := slices.Sorted(slices.Values(logits[draft*vocabulary:][:vocabulary]))
		if lead := float64(sorted[vocabulary-1] - sorted[vocabulary-2]); lead < 5*roundingError {
			t.Errorf("draft %d leads by only %.3f; give the job another prompt", draft, lead)
		}
	}
}

// chunkEnds mixes long chunks, short ones and single tokens, off the block edges.
var chunkEnds = []int{4, 60, 61, 62, 63, 64, 69, 130, 147, 148, 149}

func TestArchitecturesMatchTransformers(t *testing.T) {
	for _, kind := range []testmodel.Kind{testmodel.SmallLlama, testmodel.SmallQwen3, testmodel.SmallE2B, testmodel.SmallA4B, testmodel.TenToOne} {
		t.Run(string(kind), func(t *testing.T) {
			j := job{Model: generated(t, kind).Model, Tokens: randomTokens(1, 150), Positions: chunkEnds}
			if kind == testmodel.SmallE2B || kind == testmodel.SmallA4B {
				j.addImage(110, 3, 4)
			}
			matchCommitted(t, string(kind), j, 1, 2)
		})
	}
}

func TestThe12BAndItsDrafterMatchTransformers(t *testing.T) {
	folders := generated(t, testmodel.Small12B)
	j := job{Model: folders.Model, Drafter: folders.Drafter, Drafts: 4, Tokens: randomTokens(3, 150), Positions: chunkEnds}
	j.addImage(110, 3, 4)
	matchCommitted(t, string(testmodel.Small12B), j, 1, 2)
}

func TestTowerAndDrafterMatchTransformers(t *testing.T) {
	counting := answerNamed("count-past-window")
	j := job{
		Model: miniDir, Drafter: miniDrafterDir, Drafts: 4, Positions: chunkEnds,
		Tokens: slices.Concat(randomTokens(1, 25), counting.Prompt, counting.Tokens)[:150],
	}
	j.addImage(8, 3, 4)
	// With four ranks, two hold each KV head.
	matchCommitted(t, "gemma-4-mini", j, 1, 4)
}
