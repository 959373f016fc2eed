package e2e

import (
	"slices"
	"strings"
	"testing"
)

// These are the kinds of flag that vLLM's recipes for Gemma 4 combine. Words are split at spaces.
var (
	// recipeFeatures are those that any line may add.
	recipeFeatures = []string{
		"--enable-auto-tool-choice --tool-call-parser gemma4 --chat-template examples/tool_chat_template_gemma4.jinja",
		"--reasoning-parser gemma4",
		"--language-model-only",
		`--speculative-config {"model":"org/mini-assistant","num_speculative_tokens":4}`,
	}
	// recipeBases are the rest of a line, for one machine or workload each.
	recipeBases = []string{
		"org/mini --max-model-len auto --max-num-seqs 256 --max-num-batched-tokens 8192 --gpu-memory-utilization 0.95",
		`--model org/mini --max-model-len 8192 --limit-mm-per-prompt {"image":4,"audio":1,"video":1} --async-scheduling --dtype bfloat16`,
		`org/mini --no-enable-prefix-caching --limit-mm-per-prompt {"image":0,"audio":0} --disable_chunked_mm_input --no-enforce-eager`,
		`org/mini --limit-mm-per-prompt.image 4 --mm-processor-kwargs {"max_soft_tokens":560} --generation-config vllm`,
		"org/mini --revision main --served-model-name org/mini llm --uvicorn-log-level=info --kv-cache-dtype fp8 --load-format fastsafetensors",
		"org/mini --enable-expert-parallel --enable-ep-weight-filter --enable-prefix-caching --enable-chunked-prefill " + ranks(2),
		"org/mini --quantization int8_per_channel_weight_only --gpu-memory-utilization 0.90 --enforce-eager",
		`org/mini --default-chat-template-kwargs {"enable_thinking":false} --kv-transfer-config {"kv_connector":"SimpleCPUOffloadConnector",` +
			`"kv_role":"kv_both","kv_connector_extra_config":{"cpu_bytes_to_use_per_rank":4000000,"lazy_offload":false}}`,
	}
	recipeVariables = []string{"VLLM_CPU_KVCACHE_SPACE=1", "VLLM_CPU_ATTN_SPLIT_KV=0", "VLLM_USE_V2_MODEL_RUNNER=1"}
)

// Each base starts with all the features, or with all but one.
func TestRecipeLinesStart(t *testing.T) {
	hub := startOpenHub(t)
	for i, base := range recipeBases {
		line := strings.Fields(base)
		for place, feature := range recipeFeatures {
			if place != i%(len(recipeFeatures)+1) {
				line = append(line, strings.Fields(feature)...)
			}
		}
		// The harness's own flags go last, since the line may begin with --model.
		args := slices.Concat([]string{"serve"}, line, serveArgs("")[2:])
		s := attach(launch(t, slices.Concat(hub.env, recipeVariables), args...))
		s.waitReady()
		s.expectHello()
		s.finish()
		if strings.Contains(s.log(), "does not fit") {
			t.Errorf("%s drew a warning about the template", line)
		}
	}
}
