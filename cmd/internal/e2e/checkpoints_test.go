package e2e

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"troupe/gpu/testmodel"
)

const embeddingName = "model.language_model.embed_tokens.weight"

type tensors = map[string]testmodel.Tensor

// retensored returns a copy of the test model whose tensors edit has changed.
func retensored(t *testing.T, edit func(tensors)) string {
	folder := t.TempDir()
	must(t, testmodel.Edit(miniModel, folder, edit))
	return folder
}

func editConfig(t *testing.T, folder string, edit func([]byte) []byte) {
	path := filepath.Join(folder, "config.json")
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, edit(content), 0o666))
}

func dropTower(all tensors) {
	maps.DeleteFunc(all, func(name string, _ testmodel.Tensor) bool { return strings.Contains(name, "vision") })
}

func TestAHeadThatDiffersFromATiedEmbeddingIsUsed(t *testing.T) {
	const notice = "has an lm_head that differs from its embedding"
	withHead := func(change func(row func(token int) []byte)) string {
		return retensored(t, func(all tensors) {
			head := all[embeddingName]
			head.Data = slices.Clone(head.Data)
			rowBytes := len(head.Data) / head.Shape[0]
			change(func(token int) []byte { return head.Data[token*rowBytes:][:rowBytes] })
			all["lm_head.weight"] = head
		})
	}
	request := ask("Hello").scored().with(body{"max_tokens": 1})
	twice := startModel(t, withHead(func(func(int) []byte) {}), nil)
	twice.expectHello()
	if strings.Contains(twice.log(), "lm_head") {
		t.Error("a head that is a copy of the embedding was reported")
	}

	// Only two rows differ, as after training a few new tokens.
	usual, other := int(twice.chat(request).IDs[0]), 2000
	merged := startModel(t, withHead(func(row func(int) []byte) {
		copy(row(other), row(usual))
		clear(row(usual))
	}), nil)
	if got := int(merged.chat(request).IDs[0]); got != other {
		t.Fatalf("the first token is %d, but the stored head makes it %d", got, other)
	}
	merged.expectLogged(notice)
}

func TestTheTensorsThatArePresentDecide(t *testing.T) {
	t.Run("a text config over the whole model's names", func(t *testing.T) {
		folder := retensored(t, dropTower)
		editConfig(t, folder, func(config []byte) []byte { return []byte(gjson.GetBytes(config, "text_config").Raw) })
		startModel(t, folder, nil).expectHello()
	})
	t.Run("no vision tower", func(t *testing.T) {
		s := startModel(t, retensored(t, dropTower), nil)
		s.expectHello()
		s.expectLogged("only text is served")
		image := answers(t)[slices.IndexFunc(answers(t), answer.hasImage)]
		if status, text := s.post("/v1/chat/completions", image.Request.String()); status != http.StatusBadRequest {
			t.Errorf("an image got %d: %.200s", status, text)
		}
	})
	t.Run("the stock drafter beside added tokens", func(t *testing.T) {
		const added = 3
		folder := retensored(t, func(all tensors) {
			table := all[embeddingName]
			table.Data = append(table.Data, make([]byte, added*len(table.Data)/table.Shape[0])...)
			table.Shape[0] += added
			all[embeddingName] = table
		})
		editConfig(t, folder, replacing(`"vocab_size": 2048`, `"vocab_size": 2051`))
		s := startModel(t, folder, nil, speculation(4), ranks(2))
		s.expectHello()
		s.chat(counting())
		if s.metric("vllm:spec_decode_num_accepted_tokens_total") == 0 {
			t.Error("no draft was accepted")
		}
	})
}

func TestTensorsThatNothingReadsAreReported(t *testing.T) {
	dryRun := func(folder string) []string { return []string{"serve", folder, "--dry-run"} }
	shallow := editedModel(t, "config.json", func(config []byte) []byte {
		config = replacing(`"num_hidden_layers": 6`, `"num_hidden_layers": 3`)(config)
		return replacing(gjson.GetBytes(config, "text_config.layer_types").Raw, "null")(config)
	})
	expectOutput(t, nil, dryRun(shallow), 0, "such as model.language_model.layers.3.")

	const module = "model.language_model.layers.0.mlp.up_proj"
	biased := retensored(t, func(all tensors) { all[module+".bias"] = all["model.language_model.norm.weight"] })
	expectMistakes(t, nil, dryRun(biased), "would change what "+module+" computes")

	for _, flags := range [][]string{{speculation(4)}, {"--language-model-only"}} {
		if log := expectOutput(t, nil, append(dryRun(miniModel), flags...), 0); strings.Contains(log, "not loaded") {
			t.Errorf("with %v the test model's own tensors were reported", flags)
		}
	}
}

func TestAnUnknownFormatIsRefusedBeforeItsWeightsAreFetched(t *testing.T) {
	hub := startHub(t)
	close(hub.release)
	overrides := `--hf-overrides={"quantization_config": {"quant_method": "bitsandbytes"}}`
	expectMistakes(t, hub.env, []string{"serve", "org/mini", overrides}, `"bitsandbytes" is not supported`)
	if fetched := hub.weightRequests.Load(); fetched > 0 {
		t.Errorf("%d shards were asked for", fetched)
	}
}

// The tiny checkpoints have too few tokens for a tokenizer, so the weights are random.
func TestQuantizedWeightsServeThroughADeathOfEachKeeper(t *testing.T) {
	const int4 = `--hf-overrides={"quantization_config": {"quant_method": "compressed-tensors", "format": "pack-quantized", ` +
		`"config_groups": {"all": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32, "symmetric": false}}}}}`
	outputTokens := 64
	if onGPU {
		outputTokens = 500
	}
	s := start(t, int4, "--load-format=dummy", "--quantization=compressed-tensors", ranks(2), speculation(4), hostPages(400))
	want := s.chat(story(1, 16).scored())
	s.surviveKeeperDeaths([]body{story(1, outputTokens)}, outputTokens)
	expectSame(t, "after both keepers were replaced", s.chat(story(1, 16).scored()), want)
}
