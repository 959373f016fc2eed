//go:build cuda

package e2e

import (
	"fmt"
	"testing"
)

// int4Config is the quantization_config of int4 in groups of 32.
func int4Config(symmetric bool) string {
	return fmt.Sprintf(`{"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups":
		{"all": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32, "symmetric": %t}}}}`, symmetric)
}

// channelFP8Config is the quantization_config of fp8 with a scale for each row.
const channelFP8Config = `{"quant_method": "compressed-tensors", "format": "float-quantized", "config_groups":
	{"all": {"targets": ["Linear"], "weights": {"num_bits": 8, "type": "float", "strategy": "channel"}}}}`

// quantizedAs returns the flag that gives random weights the format of a quantization_config.
func quantizedAs(config string) string {
	return fmt.Sprintf(`--hf-overrides={"quantization_config": %s}`, config)
}

// BenchmarkFormats31B times the 31B with random weights in the formats of common checkpoints,
// on the card's own kernels and on the sm_80 ones.
func BenchmarkFormats31B(b *testing.B) {
	timings := []timing{decoding(1, 1024), decoding(16, 1024), firstTokenTiming}
	units := []string{"ms_1_stream", "ms_16_streams", "ms_first_token"}
	for _, path := range []struct {
		name string
		env  []string
	}{{"own", nil}, {"sm_80", []string{"TROUPE_CUDA_PATH=sm_80"}}} {
		for _, format := range []struct{ name, config string }{
			{"bfloat16", ""},
			{"int4", int4Config(true)},
			{"asymmetric_int4", int4Config(false)},
			{"nvfp4", `{"quant_method": "modelopt", "quant_algo": "NVFP4"}`},
			{"block_fp8", `{"quant_method": "fp8", "weight_block_size": [128, 128]}`},
		} {
			b.Run(path.name+"/"+format.name, func(b *testing.B) {
				c := comparison{env: path.env, flags: []string{"--language-model-only"}, timings: timings}
				if format.config != "" {
					c.flags = append(c.flags, quantizedAs(format.config))
				}
				for i, milliseconds := range c.run(b, binary) {
					b.ReportMetric(milliseconds, units[i])
				}
			})
		}
	}
}

// BenchmarkSmallCard31B serves a long conversation with the 31B in int4, in as much of the
// card as one of 24 GB can spare. It fails if troupe's processes together take more.
func BenchmarkSmallCard31B(b *testing.B) {
	const (
		mostMiB            = 22.5 * 1024
		conversationTokens = 16_000
	)
	before := readCard(b, "memory.used")
	if before > 1024 {
		b.Fatalf("another process has %v MiB of the card, which this benchmark needs to itself", before)
	}
	s := start31B(b, nil, quantizedAs(int4Config(true)), "--language-model-only", "--kv-cache-dtype=fp8", "--max-model-len=16384",
		fmt.Sprint("--gpu-memory-utilization=", mostMiB/readCard(b, "memory.total")))
	answer := s.bench(b, 1, 1, conversationTokens, 64)
	used := readCard(b, "memory.used") - before
	b.ReportMetric(used/1024, "GiB_used")
	b.ReportMetric(answer.FirstToken, "ms_first_token")
	b.ReportMetric(answer.Gap, "ms_1_stream")
	if used > mostMiB {
		b.Errorf("the server has %v MiB of the card, which is over %v", used, mostMiB)
	}
}
