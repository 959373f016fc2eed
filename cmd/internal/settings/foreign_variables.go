package settings

import "strings"

// ignoredVariables are those that would change what a client or an operator sees of vLLM,
// and that troupe does not read. Each reason says what holds instead. Variables that only
// choose among vLLM's kernels, compilers and processes draw no notice.
var ignoredVariables = []struct{ reason, names string }{
	{"use --log-format text|json and VLLM_LOGGING_LEVEL, and --disable-uvicorn-access-log to turn the access log off", `
		VLLM_LOGGING_CONFIG_PATH VLLM_CONFIGURE_LOGGING VLLM_LOGGING_PREFIX VLLM_LOGGING_STREAM`},
	{"logs hold no text of a request or a reply", `VLLM_DEBUG_LOG_API_SERVER_RESPONSE`},
	{"to go past the model's context, raise max_position_embeddings with --hf-overrides", `VLLM_ALLOW_LONG_MAX_MODEL_LEN`},
	{"a model comes from its folder, or from the Hugging Face hub at HF_ENDPOINT", `VLLM_USE_MODELSCOPE VLLM_MODEL_REDIRECT_PATH`},
	{"list every name that clients use in --served-model-name", `VLLM_SKIP_MODEL_NAME_VALIDATION`},
	{"troupe loads no adapters and no Python plug-ins", `
		VLLM_ALLOW_RUNTIME_LORA_UPDATING VLLM_LORA_RESOLVER_CACHE_DIR VLLM_LORA_RESOLVER_HF_REPO_LIST VLLM_PLUGINS`},
	{"use --worker-timeout, --max-restarts and --shutdown-timeout", `
		VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS VLLM_ENGINE_ITERATION_TIMEOUT_S VLLM_ENGINE_READY_TIMEOUT_S
		VLLM_KEEP_ALIVE_ON_ENGINE_DEATH VLLM_WORKER_SHUTDOWN_TIMEOUT_SECONDS`},
	{"the limits on requests, images and connections are fixed; docs/api.md lists them", `
		VLLM_HTTP_TIMEOUT_KEEP_ALIVE VLLM_MAX_N_SEQUENCES VLLM_MAX_COMPLETION_PROMPTS VLLM_MAX_STOP_STRINGS
		VLLM_MAX_NUM_BAD_WORDS VLLM_MAX_BAD_WORDS_TOTAL_TOKENS VLLM_MAX_IMAGE_PIXELS VLLM_MAX_MEDIA_DOWNLOAD_SIZE_MB
		VLLM_IMAGE_FETCH_TIMEOUT VLLM_MEDIA_FETCH_MAX_RETRIES VLLM_CHAT_TEMPLATE_RENDER_TIMEOUT VLLM_REGEX_COMPILATION_TIMEOUT_S`},
	{"troupe follows an image's redirects, and holds each to --allowed-media-domains", `VLLM_MEDIA_URL_ALLOW_REDIRECTS`},
	{"each request's tool_choice and tools say which calls are held to their schemas", `VLLM_ENFORCE_STRICT_TOOL_CALLING`},
	{"troupe has no Cohere API", `VLLM_ENABLE_COHERE_API`},
	{"use --data-parallel-size within a machine, and replicas beyond it, as in docs/scaling.md", `VLLM_DP_SIZE VLLM_DP_RANK`},
	{"use GOMAXPROCS, taskset or a container's limits to choose the cores", `VLLM_CPU_OMP_THREADS_BIND VLLM_CPU_NUM_OF_RESERVED_CPU`},
	{"set LD_LIBRARY_PATH to choose the GPU's libraries", `VLLM_NCCL_SO_PATH VLLM_ENABLE_CUDA_COMPATIBILITY`},
}

func (s *Settings) noteIgnoredVariables(environment Environment) {
	for _, group := range ignoredVariables {
		for _, name := range strings.Fields(group.names) {
			if value, _ := environment(name); strings.TrimSpace(value) != "" {
				s.notef("%s is ignored: %s", name, group.reason)
			}
		}
	}
}
