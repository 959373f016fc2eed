package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestEffectiveFlagsAreThoseInForce(t *testing.T) {
	got := mustResolve(t, CUDA, "VLLM_BATCH_INVARIANT=1 "+configFile(t, deploymentYAML)+
		"--max-num-batched-tokens 64 --disable-uvicorn-access-log --max-restarts 0").Effective()
	for name, want := range map[string]string{
		"model": "google/gemma-4-31B-it", "served-model-name": "google/gemma-4-31B-it", "gpu-memory-utilization": "0.7",
		"tensor-parallel-size": "2", "device-ids": "0,1", "kv-offloading-size": "200", "dtype": "bfloat16",
		"deterministic": "on", "disable-uvicorn-access-log": "on", "enable-prefix-caching": "on", "enforce-eager": "",
		"max-restarts": "0", "worker-timeout": "20", "max-model-len": "auto", "api-key": "",
		"default-chat-template-kwargs": `{"enable_thinking":false}`,
		"speculative-config":           `{"method":"mtp","model":"google/gemma-4-31B-it-assistant","revision":"main","num_speculative_tokens":4}`,
		// One step must hold a whole image.
		"max-num-batched-tokens": "70",
	} {
		if got[name] != want {
			t.Errorf("--%s is %q, want %q", name, got[name], want)
		}
	}
	if got := mustResolve(t, CPU, "m --no-enable-prefix-caching").Effective()["enable-prefix-caching"]; got != "off" {
		t.Errorf("a switch that was turned off is %q", got)
	}
}

func TestEffectiveFlagsHoldNoSecret(t *testing.T) {
	for line, kept := range map[string]string{
		"m --api-key one SECRET":    "api-key:(hidden)",
		"VLLM_API_KEY=SECRET m":     "api-key:(hidden)",
		"m --hf-token SECRET":       "hf-token:(hidden)",
		"m --chat-template SECRET{": "chat-template:(hidden)",
		`m --default-chat-template-kwargs {"system":["SECRET"],"n":1}`:                `{"n":1,"system":"(hidden)"}`,
		"m --otlp-traces-endpoint https://me:SECRET@collector/v1/traces?token=SECRET": "https://collector/v1/traces ",
		`m --override-generation-config {"stop_strings":["SECRET"],"top_k":1}`:        `{"stop_strings":"(hidden)","top_k":1}`,
		"m --otlp-traces-endpoint SECRET:SECRET@collector:4317":                       "endpoint:collector:4317 ",
	} {
		if got := fmt.Sprint(mustResolve(t, CPU, line).Effective()); strings.Contains(got, "SECRET") || !strings.Contains(got, kept) {
			t.Errorf("%s gives %s", line, got)
		}
	}
}
