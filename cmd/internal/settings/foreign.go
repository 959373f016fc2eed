package settings

import (
	"slices"
	"strings"

	"troupe/cmd/internal/flags"
)

// shapes reads a name's suffix in the lists below: "=" takes a word, "..."
// several and "{}" a JSON object. A bare name is a switch.
var shapes = map[string]flags.Shape{"=": flags.One, "...": flags.Many, "{}": flags.Object}

// foreign returns a flag for each name in a list. Words after "=" and between
// bars are the values that a refused flag may still have.
func foreign(names, reason string, value func(shape flags.Shape, harmless []string) flags.Value) (rows []flags.Flag) {
	for _, name := range strings.Fields(names) {
		shape, harmless := flags.Switch, []string(nil)
		for mark, marked := range shapes {
			if before, after, found := strings.Cut(name, mark); found {
				name = before
				shape = marked
				harmless = strings.Split(after, "|")
			}
		}
		rows = append(rows, row(name, "", value(shape, harmless), reason))
	}
	return rows
}

func ignored(reason, names string) []flags.Flag {
	return foreign(names, reason, func(shape flags.Shape, _ []string) flags.Value { return flags.Ignored(shape, reason) })
}

func refused(reason, names string) []flags.Flag {
	return foreign(names, reason, func(shape flags.Shape, harmless []string) flags.Value {
		return flags.Refused(shape, reason, harmless...)
	})
}

// ignoredFlags returns vLLM's flags that change no result here. Help is the reason.
func ignoredFlags() []flags.Flag {
	return slices.Concat(
		ignored("troupe runs no code from a model's folder", `trust-remote-code code-revision= model-impl=`),
		ignored("troupe's kernels are compiled ahead of time, and it picks them itself", `
			compilation-config{} optimization-level= cudagraph-capture-sizes... max-cudagraph-capture-size=
			cuda-graph-sizes... max-seq-len-to-capture= attention-backend= attention-config{} kernel-config{}
			moe-backend= mm-encoder-attn-backend= disable-cascade-attn enable-flashinfer-autotune cudagraph-metrics`),
		ignored("troupe starts and connects its own processes", `
			distributed-executor-backend= disable-custom-all-reduce max-parallel-loading-workers= api-server-count=
			disable-frontend-multiprocessing ray-workers-use-nsight distributed-timeout-seconds= master-addr= master-port=
			enable-expert-parallel enable-ep-weight-filter all2all-backend= mm-encoder-tp-mode= numa-bind`),
		ignored("prompts are always chunked and batched continuously", `
			enable-chunked-prefill disable-async-output-proc num-scheduler-steps= use-v2-block-manager
			max-num-partial-prefills= max-long-partial-prefills= scheduler-reserve-full-isl disable-chunked-mm-input`),
		ignored("use --performance-mode interactivity to bound the stall from a long prompt", `long-prefill-token-threshold=`),
		ignored("a block is always 16 tokens, hashed and paged by troupe's own cache", `
			block-size= prefix-caching-hash-algo= disable-hybrid-kv-cache-manager kv-sharing-fast-prefill`),
		ignored("use --kv-offloading-size to keep KV in host memory", `swap-space= preemption-mode=`),
		ignored("troupe maps safetensors files and reads tokenizer.json itself", `
			safetensors-load-strategy= model-loader-extra-config{} use-tqdm-on-load ignore-patterns... pt-load-map-location=
			tokenizer-mode=`),
		ignored("troupe sizes its own image cache", `
			mm-processor-cache-gb= mm-processor-cache-type= mm-shm-cache-max-object-size-mb= disable-mm-preprocessor-cache
			skip-mm-profiling`),
		ignored("troupe has one grammar engine", `guided-decoding-backend=`),
		ignored("logs hold no text of a request; see --log-format and VLLM_LOGGING_LEVEL", `
			disable-log-requests enable-log-outputs enable-log-deltas max-log-len= uvicorn-log-level= log-config-file=
			log-error-stack aggregate-engine-logging enable-logging-iteration-details`),
		ignored("troupe's metrics and traces are always complete", `
			collect-detailed-traces... show-hidden-metrics-for-version= enable-server-load-tracking kv-cache-metrics
			kv-cache-metrics-sample= enable-mfu-metrics profiler-config{}`),
		ignored("troupe has its own HTTP server", `
			disable-fastapi-docs enable-offline-docs h11-max-incomplete-event-size= h11-max-header-count=`),
		ignored("it matters only with --enable-lora", `max-loras= max-lora-rank= max-cpu-loras= lora-dtype= fully-sharded-loras`),
	)
}

// refusedFlags returns vLLM's flags that would change results and are not supported.
// Help is the reason.
func (s *Settings) refusedFlags() []flags.Flag {
	return slices.Concat(
		refused("use --tensor-parallel-size and --data-parallel-size within a machine, and replicas beyond it, as in docs/scaling.md", `
			pipeline-parallel-size=1 decode-context-parallel-size=1 prefill-context-parallel-size=1`),
		s.nodeFlags(),
		refused("merge the adapter into the weights", `enable-lora lora-modules... default-mm-loras{}`),
		refused("troupe only generates text", `
			task=auto|generate runner=auto|generate convert=auto|none pooler-config{} enable-prompt-embeds enable-mm-embeds`),
		refused("use --hf-overrides", `
			hf-config-path= config-format=auto|hf rope-scaling{} rope-theta= disable-sliding-window`),
		refused("troupe needs tokenizer.json", `skip-tokenizer-init tokens-only`),
		refused("troupe loads no Python plug-ins", `
			middleware= logits-processors... tool-parser-plugin= reasoning-parser-plugin= io-processor-plugin= tool-server=
			worker-cls=auto worker-extension-cls= scheduler-cls= additional-config{}`),
		refused("weights stay on the device", `cpu-offload-gb=0 enable-sleep-mode`),
		refused("use --kv-offloading-size to keep KV in host memory", `ec-transfer-config{}`),
		refused("use --speculative-config", `speculative-model= num-speculative-tokens=`),
		refused("set this in each request", `media-io-kwargs{}`),
		refused("troupe has only vLLM's default for this", `
			logprobs-mode=raw_logprobs response-role=assistant calculate-kv-scales
			exclude-tools-when-tool-choice-none interleave-mm-strings reasoning-config{} override-attention-dtype=`),
		refused("troupe serves HTTP with Go's TLS defaults", `ssl-ciphers= grpc`),
	)
}
