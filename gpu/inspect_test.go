package gpu_test

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"troupe/gpu"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

// linked returns a folder of links to the test model's files, as in a hub cache.
func linked(t *testing.T) string {
	dir := t.TempDir()
	for _, entry := range must(os.ReadDir(miniDir)) {
		if err := os.Symlink(must(filepath.Abs(filepath.Join(miniDir, entry.Name()))), filepath.Join(dir, entry.Name())); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// replaceFile never writes through a link.
func replaceFile(t *testing.T, path, content string) {
	_ = os.Remove(path)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func rewrite(t *testing.T, path, from, to string) {
	t.Helper()
	text := string(must(os.ReadFile(path)))
	if !strings.Contains(text, from) {
		t.Fatalf("%s has no %s", path, from)
	}
	replaceFile(t, path, strings.ReplaceAll(text, from, to))
}

func TestInspectDescribesThe31B(t *testing.T) {
	folders := generated(t, testmodel.Gemma31B)
	for ranks, want := range map[int]messages.Layout{
		1: {PageBytes: 1280 << 10, PagesPerBlock: [2]int{1, 10}, WindowTokens: 1024},
		2: {PageBytes: 640 << 10, PagesPerBlock: [2]int{1, 10}, WindowTokens: 1024},
		8: {PageBytes: 320 << 10, PagesPerBlock: [2]int{1, 5}, WindowTokens: 1024},
	} {
		setup := withDrafter(setupFor(folders.Model, ranks), folders.Drafter, 4)
		setup.DummyWeights, setup.KV = true, messages.BFloat16
		m := must(gpu.Inspect(setup))
		// The published checkpoints take 62,546 and 939 MB; gains are widened here.
		if m.Layout != want || m.Vision.SoftTokens != 280 || ranks == 1 && (m.WeightBytes < 63_485e6 || m.WeightBytes > 63_490e6) {
			t.Errorf("%d ranks: %+v", ranks, m)
		}
	}
}

func TestInspectReadsFilesAsPeopleSaveThem(t *testing.T) {
	dir := linked(t)
	config := filepath.Join(dir, "config.json")
	for _, change := range [][2]string{
		{"\n", "\r\n"}, {`"hidden_size": 256`, `"hidden_size": 256.0`}, {`8192`, `8.192e3`},
		{`"attention_bias": false`, `"attention_bias": null, "num_experts": null, "per_layer_config": null`},
	} {
		rewrite(t, config, change[0], change[1])
	}
	replaceFile(t, config, "\uFEFF"+string(must(os.ReadFile(config))))
	got, want := must(gpu.Inspect(setupFor(dir+"/", 1))), must(gpu.Inspect(setupFor(miniDir, 1)))
	if !reflect.DeepEqual(got, want) || !slices.Equal(got.EndTokens, []int32{1, 106}) || got.Vision.SoftTokens != 70 {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// transformers saves the full layers' heads by layer, with the numbers padded.
func TestInspectReadsBothFormsOfConfig(t *testing.T) {
	dir := linked(t)
	rewrite(t, filepath.Join(dir, "config.json"), `"global_head_dim": 512`,
		`"per_layer_config": {"02": {"head_dim": 512, "num_key_value_heads": 2}, "05": {"head_dim": 512, "num_key_value_heads": 2}}`)
	if got, want := must(gpu.Inspect(setupFor(dir, 1))), must(gpu.Inspect(setupFor(miniDir, 1))); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestInspectPrefersTheSingleFileToAStaleIndex(t *testing.T) {
	dir := generated(t, testmodel.SmallQwen3).Model
	replaceFile(t, filepath.Join(dir, "model.safetensors.index.json"), `{"weight_map": {"model.norm.weight": "gone.safetensors"}}`)
	if _, err := gpu.Inspect(setupFor(dir, 1)); err != nil {
		t.Error(err)
	}
}

func TestInspectRefusesByName(t *testing.T) {
	const shard = "model-00002-of-00002.safetensors"
	type change func(t *testing.T, s *messages.Setup)
	edit := func(file, from, to string) change {
		return func(t *testing.T, s *messages.Setup) { rewrite(t, filepath.Join(s.ModelDir, file), from, to) }
	}
	put := func(file, content string) change {
		return func(t *testing.T, s *messages.Setup) { replaceFile(t, filepath.Join(s.ModelDir, file), content) }
	}
	remove := func(file string) change {
		return func(_ *testing.T, s *messages.Setup) { _ = os.Remove(filepath.Join(s.ModelDir, file)) }
	}
	whole := string(must(os.ReadFile(filepath.Join(miniDir, shard))))
	for want, spoil := range map[string]change{
		"has no config.json":              remove("config.json"),
		"is missing from":                 remove(shard),
		"--load-format dummy for random":  remove("model.safetensors.index.json"),
		"truncated: 5 bytes":              put(shard, whole[:len(whole)-5]),
		"header alone":                    put(shard, whole[:100]),
		"Git LFS":                         put(shard, "version https://example.com/spec/v1\n"),
		"not a JSON object":               put("config.json", "{"),
		"outside the model's folder":      edit("model.safetensors.index.json", shard, "../"+shard),
		`"mamba" is not supported`:        edit("config.json", `"gemma4"`, `"mamba"`),
		"may change only head_dim":        edit("config.json", `"global_head_dim": 512`, `"per_layer_config": {"2": {"intermediate_size": 8}}`),
		"has no quant_method":             edit("config.json", `"audio_config": null`, `"quantization_config": {}`),
		"but config.json implies":         edit("config.json", `"intermediate_size": 768`, `"intermediate_size": 512`),
		"lack the tensor":                 edit("config.json", `"attention_k_eq_v": true`, `"attention_k_eq_v": false`),
		"lack the tensor lm_head.weight":  edit("config.json", "\n  \"tie_word_embeddings\": true", `"tie_word_embeddings": false`),
		"num_hidden_layers is 2000000000": edit("config.json", `"num_hidden_layers": 6`, `"num_hidden_layers": 2e9`),
		"sliding_window cannot be a JSON": edit("config.json", `"sliding_window": 128`, `"sliding_window": "wide"`),
		`rope_type "yarn"`:                edit("config.json", `"rope_type": "default"`, `"rope_type": "yarn"`),
		"must be 1, 2, 4 or 8":            func(_ *testing.T, s *messages.Setup) { s.DeviceIDs = make([]int, 3) },
		"4 query heads; use at most 4":    func(_ *testing.T, s *messages.Setup) { s.DeviceIDs = make([]int, 8) },
		"is a drafter's":                  func(_ *testing.T, s *messages.Setup) { s.ModelDir = miniDrafterDir },
		"mtp needs a gemma4_assistant":    func(_ *testing.T, s *messages.Setup) { s.DrafterDir = miniDir },
		"needs --load-format dummy":       func(_ *testing.T, s *messages.Setup) { s.ForcedAcceptance = 0.5 },
		"expects a hidden size of 5376":   func(t *testing.T, s *messages.Setup) { s.DrafterDir = generated(t, testmodel.Gemma31B).Drafter },
		"the layer that it reads has 2 of 256 and 64": func(t *testing.T, s *messages.Setup) {
			s.DrafterDir = miniDrafterDir
			edit("config.json", `"sliding_window": 128`, `"sliding_window": 64`)(t, s)
		},
	} {
		setup := setupFor(linked(t), 1)
		spoil(t, &setup)
		if _, err := gpu.Inspect(setup); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
