package gpu_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"troupe/gpu"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

// TestSameBits holds a back end to its promise: a request's tokens and
// log-probabilities depend on nothing but the request, the model and the ranks.
//
// For each subject it computes a few requests, the probes, alone and eagerly.
// Each variation then computes them in another way, shows that this way was really
// taken, and compares every bit. The back end's own file lists the subjects.
func TestSameBits(t *testing.T) {
	models := testmodel.NewLibrary(t.TempDir(), miniDir)
	for _, s := range subjects() {
		t.Run(s.name(), func(t *testing.T) {
			t.Parallel()
			folders := testmodel.Folders{Model: miniDir, Drafter: miniDrafterDir}
			if s.kind != mini {
				folders = must(models.Folders(s.kind))
			}
			setup := s.setup(folders)
			reserveMemory(t, setup)
			// A card starts one process at a time, so the paths share their keepers.
			r := newRigWithoutWorkers(t, setup)
			r.growHost()
			for _, path := range paths {
				began := time.Now()
				tr := newTrial(r, s, path)
				tr.runVariations()
				t.Logf("%s: %d variations failed; %d steps in %s", tr.name, tr.failures, tr.steps, time.Since(began).Round(time.Millisecond))
			}
		})
	}
}

func TestSameBitsSeesOneFlippedBit(t *testing.T) {
	t.Setenv(flipVariable, "1")
	s := subject{kind: testmodel.TenToOne, ranks: 1, scale: scale{prompts: []int{90}, outputTokens: briefOutput, stepTokens: 128}}
	r := newRigWithoutWorkers(t, s.setup(generated(t, s.kind)))
	r.growHost()
	tr := newTrial(r, s, "")
	tr.check("from the device cache", tr.fromDeviceCache)
	err := must(tr.fromHostTier())[0].difference()
	if t.Log(err); err == nil {
		t.Error("a flipped bit of a restored block changed no score")
	}
}

// mini stands for the trained test model among the generated kinds.
const mini testmodel.Kind = "mini"

const (
	maxDrafts = 8
	// maxOthers is the most requests that run beside a probe.
	maxOthers = 200
	// imageTokens is the size of the image probe's image, as 5 x 7 soft tokens.
	imageTokens = 35
)

// subject is a model, and one way to set it up.
type subject struct {
	kind  testmodel.Kind
	ranks int
	// fp8Weights and fp8KV choose those formats.
	fp8Weights, fp8KV bool
	// stored is empty, or a key of storedConfigs: a format in which the weights are drawn at random.
	stored string
	scale
}

// storedConfigs has a quantization_config for some formats of checkpoints.
var storedConfigs = map[string]string{
	"int4":      compressedConfig("pack-quantized", `{"num_bits": 4, "group_size": 32, "symmetric": false}`),
	"nvfp4":     `{"quant_method": "modelopt", "quant_algo": "NVFP4"}`,
	"block-fp8": `{"quant_method": "fp8", "weight_block_size": [128, 128]}`,
}

// scale says how much is tried on a subject.
type scale struct {
	// prompts has the length of each probe's prompt, shortest first. Each is a little
	// under a window or a multiple of a power of two, which its output then crosses.
	prompts []int
	// outputTokens is the length of each probe's output.
	outputTokens int
	// stepTokens is the most tokens in a step.
	stepTokens int
	// chunks, others and drafts each have one variation for each of their entries.
	chunks, others, drafts []int
}

func (s subject) name() string {
	name := fmt.Sprintf("%s,ranks=%d", s.kind, s.ranks)
	if s.fp8Weights {
		name += ",fp8-weights"
	}
	if s.fp8KV {
		name += ",fp8-kv"
	}
	if s.stored != "" {
		name += "," + s.stored
	}
	return name
}

// setup has room for the probes twice over, and for the others.
func (s subject) setup(folders testmodel.Folders) messages.Setup {
	setup := withDrafter(setupFor(folders.Model, s.ranks), folders.Drafter, maxDrafts)
	if s.fp8Weights {
		setup.Quantization = messages.FP8
	}
	if s.fp8KV {
		setup.KV = messages.FP8
	}
	if s.stored != "" {
		path := filepath.Join(folders.Model, "config.json")
		setup.Configs = map[string][]byte{path: quantizedConfig(path, storedConfigs[s.stored])}
		setup.DummyWeights = true
	}
	longest := slices.Max(s.prompts) + s.outputTokens + maxDrafts
	setup.MaxStepTokens = s.stepTokens
	setup.MaxStepRows = maxOthers + 1
	setup.MaxContextTokens = max(setup.MaxContextTokens, longest)

	layout := must(gpu.Inspect(setup)).Layout
	pages := func(promptTokens int) int64 {
		tokens := promptTokens + s.outputTokens + maxDrafts
		return int64(layout.PeakPages(tokens, tokens))
	}
	probePages := pages(3 * imageTokens)
	for _, tokens := range s.prompts {
		probePages += pages(tokens)
	}
	setup.KVBytes = (2*probePages + maxOthers*pages(longestOtherPrompt)) * layout.PageBytes
	setup.HostBytes = probePages * layout.PageBytes * int64(s.ranks)
	return setup
}

// samplings has the probes' options, which reach each part of the sampler.
func samplings() []messages.Sampling {
	nucleus := seeded(2)
	nucleus.TopK = 0
	nucleus.TopP = 0.9
	penalized := seeded(3)
	penalized.RepetitionPenalty = 1.3
	penalized.FrequencyPenalty = 0.4
	penalized.MinP = 0.01
	return []messages.Sampling{nucleus, penalized, seeded(4), greedy}
}

// probes returns the requests under test. Their prompts are scored too, so that a
// difference shows at the position where it arises.
func (s subject) probes(vision *messages.Vision) (probes []*request) {
	add := func(promptTokens int) *request {
		options := samplings()
		sampling := options[len(probes)%len(options)]
		sampling.PromptLogprobs = sampling.Logprobs
		q := newRequest(randomTokens(uint64(len(probes)), promptTokens), sampling, s.outputTokens)
		probes = append(probes, q)
		return q
	}
	if vision != nil {
		q := add(2 * imageTokens)
		q.images = []messages.Image{withImage(q.prompt, vision, 21, 5, 7)}
	}
	for _, tokens := range s.prompts {
		add(tokens)
	}
	return probes
}
