package gpu_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"troupe/gpu"
	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/ops"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

type tensors = map[string]testmodel.Tensor

const (
	tinyLayer = "model.language_model.layers.0."
	tinyUp    = tinyLayer + "mlp.up_proj"
)

func tiny(format string) string { return filepath.Join(tinyQuantizedDir, format) }

// edited returns a copy of a model whose tensors edit has changed.
func edited(t *testing.T, dir string, edit func(tensors)) string {
	copied := t.TempDir()
	if err := testmodel.Edit(dir, copied, edit); err != nil {
		t.Fatal(err)
	}
	return copied
}

func rename(all tensors, from, to string) {
	for _, name := range slices.Collect(maps.Keys(all)) {
		t := all[name]
		delete(all, name)
		all[strings.Replace(name, from, to, 1)] = t
	}
}

// withQuantization gives the config in dir a quantization_config, or none if settings is "null".
func withQuantization(t *testing.T, dir, settings string) {
	path := filepath.Join(dir, "config.json")
	replaceFile(t, path, string(quantizedConfig(path, settings)))
}

// quantizedConfig returns the config at path with settings as its quantization_config.
func quantizedConfig(path, settings string) []byte {
	var config map[string]json.RawMessage
	if err := checkpoint.DecodeJSON(nil, path, &config); err != nil {
		panic(err)
	}
	config["quantization_config"] = json.RawMessage(settings)
	return must(json.Marshal(config))
}

func compressedConfig(format, weights string) string {
	return fmt.Sprintf(`{"quant_method": "compressed-tensors", "format": %q, "config_groups": {"all": {"targets": ["Linear"], "weights": %s}}}`,
		format, weights)
}

func floats(values ...float32) testmodel.Tensor {
	return testmodel.Tensor{DType: "F32", Shape: []int{len(values)}, Data: ops.BytesOf(values)}
}

func TestUnsupportedFormatsAreRefusedFromTheConfigAlone(t *testing.T) {
	for want, settings := range map[string]string{
		`"bitsandbytes" is not`:    `{"quant_method": "bitsandbytes"}`,
		`"mxfp4-pack-quantized"`:   compressedConfig("mxfp4-pack-quantized", `{"num_bits": 4, "type": "float", "group_size": 32}`),
		"integers of 2 bits":       compressedConfig("pack-quantized", `{"num_bits": 2, "group_size": 32}`),
		"actorder group":           compressedConfig("pack-quantized", `{"num_bits": 4, "group_size": 32, "actorder": "group"}`),
		"groups of 12":             compressedConfig("pack-quantized", `{"num_bits": 4, "group_size": 12}`),
		"block_structure must be":  compressedConfig("float-quantized", `{"type": "float", "strategy": "block"}`),
		"rotates activations":      `{"quant_method": "compressed-tensors", "transform_config": {"config_groups": {"u": {}}}}`,
		`"sparse-24-bitmask"`:      `{"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-24-bitmask"}}`,
		`"(" is not a regular`:     `{"quant_method": "compressed-tensors", "ignore": ["re:("]}`,
		`"MXFP8" is not`:           `{"quant_method": "modelopt", "quant_algo": "MXFP8"}`,
		`"W4A8_AWQ" is not`:        `{"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "W4A8_AWQ"}}}`,
		`"e5m2" is not`:            `{"quant_method": "fp8", "fmt": "e5m2"}`,
		`"gemv" is not`:            `{"quant_method": "awq", "version": "gemv"}`,
		"desc_act":                 `{"quant_method": "gptq", "desc_act": true}`,
		`"marlin" is not`:          `{"quant_method": "gptq", "checkpoint_format": "marlin"}`,
		"integers of 3 bits":       `{"quant_method": "gptq", "dynamic": {"+:.*down_proj": {"bits": 3}}}`,
		`"mx_fp" is not`:           `{"quant_method": "auto-round", "data_type": "mx_fp"}`,
		"setting rotation, which":  `{"quant_method": "gptq", "rotation": "hadamard"}`,
		"setting adapter, which":   `{"quant_method": "gptq", "adapter": {"name": "lora", "rank": 32}}`,
		"setting rotation_config":  `{"quant_method": "auto-round", "rotation_config": {"block_size": 32}}`,
		"setting spinquant_config": `{"quant_method": "auto-round", "spinquant_config": {"r4": true}}`,
		"whose scales divide":      `{"quant_method": "fp8", "weight_block_size": [128, 128], "weight_scale_semantics": "inverse"}`,
		"a checkpoint for MLX":     `{"group_size": 64, "bits": 4, "mode": "affine"}`,
		"cannot be a JSON string":  `{"quant_method": "gptq", "bits": "four"}`,
	} {
		setup := setupFor(linked(t), 1)
		setup.DummyWeights = true
		withQuantization(t, setup.ModelDir, settings)
		if _, err := gpu.Inspect(setup); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTensorsThatDisagreeWithTheirConfigAreRefused(t *testing.T) {
	unchanged := func(tensors) {}
	for _, test := range []struct {
		format string
		// edit changes the tensors, and from and to the config.
		edit     func(tensors)
		from, to string
		want     string
	}{
		{"compressed-int4", unchanged, `"group_size": 32`, `"group_size": 16`, "weight_scale in"},
		{"compressed-int4", unchanged, `"num_bits": 4`, `"num_bits": 8`, "weight_packed in"},
		{"compressed-int4", unchanged, `"symmetric": true`, `"symmetric": false`, "lack the tensor " + tinyLayer + "self_attn.q_proj.weight_zero_point"},
		{"compressed-int4", unchanged, `"lm_head"`, `"re:(?!.*mlp).*o_proj"`, "leaves that module plain"},
		{"compressed-int4", unchanged, `"quantization_config"`, `"unused"`, "has no quantization_config"},
		{"compressed-int4-asymmetric-float16", unchanged, `"symmetric": false`, `"symmetric": true`, "weight_zero_point is not zero"},
		{"compressed-fp8-channel", unchanged, `"strategy": "channel"`, `"strategy": "tensor"`, "weight_scale in"},
		{"compressed-nvfp4", func(all tensors) { delete(all, tinyUp+".weight_global_scale") }, "", "", "weight_global_scale"},
		{"compressed-int4", func(all tensors) { all[tinyUp+".weight_shape"].Data[8]-- }, "", "", "says [64 63]"},
		{"compressed-mixed", func(all tensors) { all[tinyLayer+"self_attn.k_proj.weight_scale"] = floats(2) }, "", "", "would change what"},
		{"modelopt-nvfp4", func(all tensors) { all[tinyUp+".pre_quant_scale"] = floats(2) }, "", "", "pre_quant_scale in"},
		{"awq-int4", unchanged, `"awq"`, `"gptq"`, "qweight in"},
		{"gptq-int4", func(all tensors) { all[tinyUp+".g_idx"].Data[0] = 1 }, "", "", "puts column 0 in group 1"},
		{"gptq-int4", func(all tensors) { all[tinyUp+".bias"] = floats(1) }, "", "", "bias is not zero"},
		{"gptq-int4", unchanged, `"checkpoint_format": "gptq"`, `"checkpoint_format": "gptq_v2"`, "has a zero of 7"},
		{"fp8-block", func(all tensors) {
			rename(all, "experts.down_proj_scale_inv", "experts.unused")
		}, "", "", "lack the tensor " + tinyLayer + "experts.down_proj_scale"},
		{"awq-int4", func(all tensors) {
			all[tinyLayer+"experts.1.up_proj.weight"] = testmodel.Tensor{DType: "F32", Shape: []int{32, 64}, Data: make([]byte, 32*64*4)}
		}, "", "", "experts must share a format"},
	} {
		dir := edited(t, tiny(test.format), test.edit)
		if test.from != "" {
			rewrite(t, filepath.Join(dir, "config.json"), test.from, test.to)
		}
		keeper := spawn(t)
		keeper.send(&messages.StartKeeper{Setup: setupFor(dir, 1)})
		expectFailure(t, keeper, test.want, messages.DamageNone)
	}
}

// stackExperts joins the int4 experts of the tiny model along a first axis.
func stackExperts(all tensors) {
	const experts = 3
	for stack, modules := range map[string][]string{"gate_up_proj": {"gate_proj", "up_proj"}, "down_proj": {"down_proj"}} {
		for _, suffix := range []string{"_packed", "_scale"} {
			var stacked testmodel.Tensor
			for expert := range experts {
				for _, module := range modules {
					part := all[fmt.Sprintf("%sexperts.%d.%s.weight%s", tinyLayer, expert, module, suffix)]
					stacked.DType = part.DType
					stacked.Shape = []int{experts, len(modules) * part.Shape[0], part.Shape[1]}
					stacked.Data = append(stacked.Data, part.Data...)
				}
			}
			all[tinyLayer+"experts."+stack+suffix] = stacked
		}
	}
	maps.DeleteFunc(all, func(name string, _ testmodel.Tensor) bool {
		return strings.Contains(name, ".experts.") && strings.Contains(name, ".weight")
	})
}

// Each of these differs from a checkpoint of the makers only in how it says the same thing.
func TestOtherSpellingsOfAFormatGiveTheSameLogits(t *testing.T) {
	unchanged := func(tensors) {}
	for name, test := range map[string]struct {
		format string
		edit   func(tensors)
		// settings replaces the quantization_config, unless it is empty. It goes to file if that is named.
		settings, file string
	}{
		"only hf_quant_config.json":                   {"modelopt-nvfp4", unchanged, "null", ""},
		"no quant_method beside hf_quant_config.json": {"modelopt-nvfp4", unchanged, `{"quant_algo": "NVFP4"}`, ""},
		"stacked experts":                             {"compressed-int4", stackExperts, "", ""},
		"overlapping overrides, of which the first counts": {"gptq-int4", unchanged,
			`{"quant_method": "gptq", "rotation": null, "dynamic": {"model.*": {"group_size": 32}, "+:.*_proj": {"bits": 8}}}`, ""},
		"experts under moe": {"modelopt-nvfp4", func(all tensors) { rename(all, ".experts.", ".moe.experts.") }, "", ""},
		"mixed precision": {"modelopt-fp8", unchanged, `{"quant_method": "modelopt", "quant_algo": "mixed_precision",
			"quantized_layers": {"model.language_model.layers.0": {"quant_algo": "fp8"}}}`, ""},
		"fp8 by tensor":        {"modelopt-fp8", unchanged, `{"quant_method": "fp8", "activation_scheme": "static"}`, ""},
		"quant_config.json":    {"awq-int4", unchanged, `{"w_bit": 4, "q_group_size": 32, "version": "GEMM"}`, "quant_config.json"},
		"quantize_config.json": {"gptq-int4", func(all tensors) { all[tinyUp+".bias"] = floats(0) }, `{"group_size": 32}`, "quantize_config.json"},
		"AutoRound as AWQ":     {"awq-int4", unchanged, `{"quant_method": "auto-round", "group_size": 32, "packing_format": "auto_round:auto_awq"}`, ""},
		"an old block_structure": {"compressed-fp8-block", unchanged,
			compressedConfig("naive-quantized", `{"type": "float", "strategy": "block", "block_structure": "32x32"}`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := edited(t, tiny(test.format), test.edit)
			if test.file != "" {
				withQuantization(t, dir, "null")
				replaceFile(t, filepath.Join(dir, test.file), test.settings)
			} else if test.settings != "" {
				withQuantization(t, dir, test.settings)
			}
			j, want := quantizedJob(t, dir)
			want.check(t, "logits", thin(j.inTroupe(t, setupFor(dir, 1))["logits"]))
		})
	}
}

func TestTheMakersCheckpointsLeaveNothingToReport(t *testing.T) {
	for _, format := range must(os.ReadDir(tinyQuantizedDir)) {
		if notices := must(gpu.Inspect(setupFor(tiny(format.Name()), 1))).Notices; len(notices) > 0 {
			t.Errorf("%s: %q", format.Name(), notices)
		}
	}
}

func TestAQuantizationConfigOverPlainWeightsIsReported(t *testing.T) {
	dir := linked(t)
	withQuantization(t, dir, `{"quant_method": "awq"}`)
	if notices := must(gpu.Inspect(setupFor(dir, 1))).Notices; len(notices) != 1 || !strings.Contains(notices[0], "no weight there is quantized") {
		t.Errorf("the notices are %q", notices)
	}
}

func TestAnUnquantizedQATCheckpointIsPlain(t *testing.T) {
	setup := setupFor(linked(t), 1)
	withQuantization(t, setup.ModelDir, `{"quant_type": "q4_0"}`)
	setup.Quantization = messages.FP8
	if m, err := gpu.Inspect(setup); err != nil || len(m.Notices) > 0 {
		t.Errorf("got %v, and the notices %q", err, m.Notices)
	}
}

func TestAnAdapterIsReported(t *testing.T) {
	beside, alone := linked(t), t.TempDir()
	for _, dir := range []string{beside, alone} {
		replaceFile(t, filepath.Join(dir, "adapter_config.json"), `{"peft_type": "LORA"}`)
	}
	if notices := must(gpu.Inspect(setupFor(beside, 1))).Notices; len(notices) != 1 || !strings.Contains(notices[0], "the base weights are served") {
		t.Errorf("the notices are %q", notices)
	}
	if _, err := gpu.Inspect(setupFor(alone, 1)); err == nil || !strings.Contains(err.Error(), "has only an adapter") {
		t.Errorf("an adapter alone gave %v", err)
	}
}

func TestQuantizationFlagMustFitTheCheckpoint(t *testing.T) {
	for _, test := range []struct{ dir, flag, want string }{
		{tiny("awq-int4"), "awq_marlin", ""},
		{tiny("modelopt-nvfp4"), "modelopt_fp4", ""},
		{tiny("fp8-block"), "fp8", ""},
		{tiny("compressed-int4"), "awq", "the checkpoint is in compressed-tensors"},
		{tiny("gptq-int4"), "fp8", "the checkpoint is in gptq"},
		{miniDir, "awq", "has no quantization_config"},
	} {
		setup := setupFor(test.dir, 1)
		setup.Quantization = messages.DType(test.flag)
		if _, err := gpu.Inspect(setup); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("--quantization %s for %s gave %v, want %q", test.flag, test.dir, err, test.want)
		}
	}
}

func TestConversionsAtLoadStayNearThePlainModel(t *testing.T) {
	j, _ := quantizedJob(t, tiny("awq-int4"))
	setup := setupFor(generated(t, testmodel.TinyA4B).Model, 1)
	plain, plainBytes := j.inTroupe(t, setup)["logits"], must(gpu.Inspect(setup)).WeightBytes
	for flag, most := range map[messages.DType]float64{"fp8_per_block": 0.2, "int8_per_channel_weight_only": 0.05} {
		setup.Quantization = flag
		mean, _ := distance(j.inTroupe(t, setup)["logits"], plain)
		if bytes := must(gpu.Inspect(setup)).WeightBytes; !(mean > 0.001 && mean < most) || bytes > plainBytes*2/3 {
			t.Errorf("%s moves logits by %g, and takes %d bytes of %d", flag, mean, bytes, plainBytes)
		}
	}
}

func TestDummyWeightsHaveTheConfigsFormat(t *testing.T) {
	folders := generated(t, testmodel.Gemma31B)
	setup := setupFor(folders.Model, 1)
	setup.DummyWeights = true
	// The text layers have 29.29 billion weights, and the tables, norms and tower take 3.97 GB.
	for settings, bitsEach := range map[string]float64{
		compressedConfig("pack-quantized", `{"num_bits": 4, "group_size": 32}`): 4.5,
		`{"quant_method": "modelopt", "quant_algo": "NVFP4"}`:                   4.5,
		`{"quant_method": "fp8", "weight_block_size": [128, 128]}`:              8.25,
		`{"quant_method": "awq"}`:                                               4.1875,
		`{"quant_method": "gptq", "bits": 8, "group_size": -1}`:                 8,
	} {
		withQuantization(t, folders.Model, settings)
		if got, want := float64(must(gpu.Inspect(setup)).WeightBytes), 3.97e9+29.29e9*bitsEach/8; math.Abs(got/want-1) > 0.002 {
			t.Errorf("%s takes %.4g bytes, want %.4g", settings, got, want)
		}
	}
}

func TestKVScalesKeepAnFP8CacheInRange(t *testing.T) {
	const keyGain, shrink = tinyLayer + "self_attn.k_norm.weight", 1 << 14
	j, want := quantizedJob(t, tiny("compressed-fp8-tensor-kv"))
	errorOf := func(edit func(tensors)) float64 {
		setup := setupFor(edited(t, j.Model, edit), 1)
		setup.KV = messages.FP8
		mean, _ := distance(thin(j.inTroupe(t, setup)["logits"]), want.Values)
		return mean
	}
	times := func(all tensors, name string, factor float32) {
		values := make([]float32, len(all[name].Data)/2)
		ops.Decode(values, all[name].Data, ops.BF16)
		for i := range values {
			values[i] *= factor
		}
		all[name] = floats(values...)
	}
	// The scores stay the same, but the keys lie below what fp8 holds without a scale.
	smallKeys := func(all tensors) {
		times(all, keyGain, 1.0/shrink)
		times(all, tinyLayer+"self_attn.q_norm.weight", shrink)
		times(all, tinyLayer+"self_attn.k_scale", 1.0/shrink)
	}
	scaled := errorOf(smallKeys)
	asModelOptNamesThem := errorOf(func(all tensors) {
		smallKeys(all)
		rename(all, "self_attn.k_scale", "self_attn.k_proj.k_scale")
		rename(all, "self_attn.v_scale", "self_attn.v_proj.v_scale")
	})
	unscaled := errorOf(func(all tensors) {
		smallKeys(all)
		delete(all, tinyLayer+"self_attn.k_scale")
	})
	if !(scaled < 0.1 && unscaled > 5*scaled) || asModelOptNamesThem != scaled {
		t.Errorf("logits are off by %g with the scales, %g under ModelOpt's names, and %g without", scaled, asModelOptNamesThem, unscaled)
	}
}

func TestALaterKeeperNoticesAChangedScale(t *testing.T) {
	first := newRigWithoutWorkers(t, setupFor(tiny("compressed-int4"), 1))
	keeper := spawn(t)
	dir := edited(t, tiny("compressed-int4"), func(all tensors) { all[tinyUp+".weight_scale"].Data[0]++ })
	keeper.send(&messages.StartKeeper{Setup: setupFor(dir, 1), Predecessor: &first.ready[0]})
	expectFailure(t, keeper, "weights have changed", messages.DamageNone)
}

// The file is sparse: an audio tower of 23 GB lies before the tensors that are read.
func TestOneVeryLargeFileLoads(t *testing.T) {
	const gap = 23_000_000_000
	dir := edited(t, tiny("compressed-int4"), func(tensors) {})
	path := filepath.Join(dir, checkpoint.SingleFile)
	shard := must(os.ReadFile(path))
	start := 8 + binary.LittleEndian.Uint64(shard)
	var entries map[string]checkpoint.Entry
	if err := json.Unmarshal(shard[8:start], &entries); err != nil {
		t.Fatal(err)
	}
	for name, entry := range entries {
		entry.Offsets = [2]int64{entry.Offsets[0] + gap, entry.Offsets[1] + gap}
		entries[name] = entry
	}
	entries["model.audio_tower.weight"] = checkpoint.Entry{DType: "U8", Shape: []int{gap}, Offsets: [2]int64{0, gap}}
	header := must(json.Marshal(entries))
	file := must(os.Create(path))
	headerBytes := must(file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)))
	must(file.WriteAt(shard[start:], int64(headerBytes)+gap))
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	j, want := quantizedJob(t, dir)
	want.check(t, "logits", thin(j.inTroupe(t, setupFor(dir, 1))["logits"]))
}

func TestAHeadThatIsStoredTwiceIsHeldOnce(t *testing.T) {
	twice := edited(t, miniDir, func(all tensors) { all["lm_head.weight"] = all["model.language_model.embed_tokens.weight"] })
	if got, want := must(gpu.Inspect(setupFor(twice, 1))), must(gpu.Inspect(setupFor(miniDir, 1))); got.WeightBytes != want.WeightBytes {
		t.Errorf("the weights take %d bytes, not %d", got.WeightBytes, want.WeightBytes)
	}
}

func TestThe12BIsServedWholeAndAsText(t *testing.T) {
	whole := generated(t, testmodel.Small12B).Model
	text := edited(t, whole, func(all tensors) {
		maps.DeleteFunc(all, func(name string, _ testmodel.Tensor) bool { return strings.Contains(name, "vision") })
		rename(all, "language_model.", "")
	})
	var config struct {
		Text json.RawMessage `json:"text_config"`
	}
	if err := checkpoint.DecodeJSON(nil, filepath.Join(whole, "config.json"), &config); err != nil {
		t.Fatal(err)
	}
	replaceFile(t, filepath.Join(text, "config.json"), string(config.Text))
	j := job{Tokens: randomTokens(1, 70), Positions: []int{69}}
	if _, largest := distance(j.inTroupe(t, setupFor(text, 1))["logits"], j.inTroupe(t, setupFor(whole, 1))["logits"]); largest != 0 {
		t.Errorf("the text model's logits differ by %g", largest)
	}

	asInTransformers := edited(t, whole, func(all tensors) {
		rename(all, "embed_vision.", "embed_vision.multimodal_embedder.")
		rename(all, "vision_embedder.", "embed_vision.")
	})
	if m := must(gpu.Inspect(setupFor(asInTransformers, 1))); m.Vision == nil || len(m.Notices) > 0 {
		t.Errorf("with the names of transformers' modules the model is %+v", m)
	}
}

// It is the only module of any model that has a bias.
func TestThe12BsPatchLayerMayBeQuantized(t *testing.T) {
	const weight = "model.vision_embedder.patch_dense.weight"
	whole := generated(t, testmodel.Small12B).Model
	var rounded []float32
	quantized := edited(t, whole, func(all tensors) {
		plain := all[weight]
		rounded = make([]float32, len(plain.Data)/2)
		ops.Decode(rounded, plain.Data, ops.BF16)
		elements := make([]byte, len(rounded))
		scale := ops.Quantize(elements, rounded)
		for i, element := range elements {
			rounded[i] = ops.FromFP8(element) * scale
		}
		all[weight] = testmodel.Tensor{DType: "F8_E4M3", Shape: plain.Shape, Data: elements}
		all[weight+"_scale"] = floats(scale)
	})
	withQuantization(t, quantized, `{"quant_method": "fp8"}`)
	dequantized := edited(t, whole, func(all tensors) {
		all[weight] = testmodel.Tensor{DType: "F32", Shape: all[weight].Shape, Data: ops.BytesOf(rounded)}
	})
	j := job{Model: whole, Tokens: randomTokens(1, 20), Positions: []int{19}}
	j.addImage(2, 2, 2)
	want := reference{Values: j.inTroupe(t, setupFor(dequantized, 1))["soft"], BFloat16Error: 0.02}
	want.check(t, "soft tokens", j.inTroupe(t, setupFor(quantized, 1))["soft"])
}
