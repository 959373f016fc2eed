package settings

import (
	"math"
	"time"

	"troupe/cmd/internal/flags"
	"troupe/gpu"
)

const (
	mostTokens   = 1 << 24
	mostRequests = 1 << 20
	mostGPUs     = 1 << 10
)

func (s *Settings) command() flags.Command {
	return flags.Command{
		Positional: "model",
		Groups: []flags.Group{
			{Title: "Model", Flags: s.modelFlags()},
			{Title: "Hardware and memory", Flags: s.memoryFlags()},
			{Title: "Scheduling and speculation", Flags: s.schedulingFlags()},
			{Title: "Chat, tools and images", Flags: s.chatFlags()},
			{Title: "HTTP", Flags: s.httpFlags()},
			{Title: "Recovery", Flags: s.recoveryFlags()},
			{Title: "Logs and traces", Flags: s.logFlags()},
			{Flags: ignoredFlags()},
			{Flags: s.refusedFlags()},
		},
	}
}

func row(name, arg string, value flags.Value, help string) flags.Flag {
	return flags.Flag{Name: name, Short: shortNames[name], Arg: arg, Value: value, Help: help}
}

var shortNames = map[string]string{
	"tensor-parallel-size": "tp", "pipeline-parallel-size": "pp", "data-parallel-size": "dp",
	"quantization": "q", "speculative-config": "sc", "compilation-config": "cc", "optimization-level": "O",
	"attention-config": "ac", "enable-expert-parallel": "ep", "api-server-count": "asc",
	"decode-context-parallel-size": "dcp", "prefill-context-parallel-size": "pcp",
	"data-parallel-size-local": "dpl", "data-parallel-rank": "dpn", "data-parallel-start-rank": "dpr",
	"data-parallel-address": "dpa", "data-parallel-rpc-port": "dpp", "data-parallel-backend": "dpb",
	"data-parallel-hybrid-lb": "dph", "data-parallel-external-lb": "dpe", "nnodes": "n", "node-rank": "r",
}

func (s *Settings) modelFlags() []flags.Flag {
	setup := s.Setup()
	return []flags.Flag{
		row("model", "MODEL", flags.Text(&s.Model.Name), "The model, if it is not given first"),
		flags.ConfigFile(),
		row("dry-run", "", flags.Bool(&s.DryRun), "Report every mistake in the flags and small files, and exit"),
		row("served-model-name", "NAME...", flags.List(&s.API.ServedNames), "Names that clients may use, instead of MODEL"),
		row("revision", "REV", flags.Text(&s.Model.Revision), "Hub branch, tag or commit"),
		row("tokenizer", "MODEL", flags.Text(&s.Tokenizer.Name), "Take the tokenizer and chat template from here"),
		row("tokenizer-revision", "REV", flags.Text(&s.Tokenizer.Revision), "Hub revision of the tokenizer"),
		row("download-dir", "DIR", flags.Text(&s.DownloadDir), "Hub cache, instead of the standard one"),
		row("hf-token", "TOKEN", flags.OptionalText(&s.HubToken), "Hub token, instead of HF_TOKEN or the saved one"),
		row("max-model-len", "N", flags.Custom(flags.One, s.setContext), "Prompt plus output; -1 or auto is the longest that fits"),
		row("dtype", "TYPE", flags.Choice(&s.dtype, "auto", "bfloat16", "float16", "half", "float32", "float"), "bfloat16 on CUDA, float32 on CPU; any 16-bit type gives that"),
		row("hf-overrides", "JSON", flags.JSON(&s.ConfigOverrides), "Changes to the model's config.json"),
		row("quantization", "NAME", flags.Choice(&setup.Quantization, gpu.QuantizationNames()...),
			"Convert the weights at load, as with fp8, or name the checkpoint's own format"),
		row("load-format", "FORMAT", flags.Choice(&s.loadFormat, loadFormats...), "safetensors, or dummy for random weights"),
		row("seed", "N", flags.Int(&setup.Seed, 0, math.MaxInt64), "Seed of dummy weights"),
	}
}

func (s *Settings) memoryFlags() []flags.Flag {
	setup := s.Setup()
	return []flags.Flag{
		row("device", "NAME", flags.Choice(&s.Device, string(Auto), string(CPU), string(CUDA)), "auto, cpu or cuda"),
		row("tensor-parallel-size", "N", flags.Custom(flags.One, s.setRanks), "Ranks that share each layer: 1, 2, 4 or 8"),
		row("data-parallel-size", "N", flags.Int(&s.parallel.engines, 1, mostEngines), "Engines behind the one port, each with its own ranks and cache"),
		row("device-ids", "0,1", flags.Ints(&setup.DeviceIDs, 0, mostGPUs), "The GPU of each rank, for each engine in turn; may repeat"),
		row("gpu-memory-utilization", "SHARE", flags.Float(&setup.MemoryShare, 0.001, 1), "Share of each card for all our processes (default 0.92)"),
		row("kv-cache-memory-bytes", "N", flags.Int(&setup.KVBytes, 1, 1<<50), "Device KV for each rank (default on CPU 2G)"),
		row("num-gpu-blocks-override", "N", flags.Int(&s.kvBlocks, 1, mostTokens), "Device KV as a count of full-attention blocks"),
		row("kv-cache-dtype", "TYPE", flags.Choice(&s.kvDType, "auto", "bfloat16", "float16", "float32", "fp8", "fp8_e4m3"), "auto or fp8"),
		row("kv-offloading-size", "GIB", flags.Float(&s.offloadGiB, 0, 1<<20), "Host memory for KV, summed over ranks and engines"),
		row("kv-transfer-config", "JSON", flags.Fields(s.setConnector), "The same, as the cpu_bytes_to_use of OffloadingConnector or SimpleCPUOffloadConnector"),
		row("kv-offloading-backend", "NAME", flags.Choice(&s.offloadBackend, "native", "lmcache"), "Only native"),
		row("enable-prefix-caching", "", flags.Bool(&s.Engine.PrefixCaching), "Reuse the KV of shared prefixes"),
		row("enforce-eager", "", flags.Bool(&setup.Eager), "Use no CUDA graphs"),
		row("deterministic", "", flags.Custom(flags.Switch, s.setDeterministic), "On a GPU, an answer has the same bits in any batch, from any cache and across faults. On CPU it always has"),
	}
}

func (s *Settings) schedulingFlags() []flags.Flag {
	setup := s.Setup()
	return []flags.Flag{
		row("max-num-batched-tokens", "N", flags.Int(&setup.MaxStepTokens, 1, mostTokens), "Tokens in one step (default 2048)"),
		row("max-num-seqs", "N", flags.Int(&setup.MaxStepRows, 1, mostRequests), "Requests that each engine runs at once (default 256)"),
		row("max-queued-requests", "N", flags.Int(&s.Engine.MaxQueuedRequests, 0, mostRequests), "Requests that may wait; more get 429"),
		row("max-queued-bytes", "N", flags.Int(&s.Engine.MaxQueuedBytes, 1<<20, 1<<50), "Memory for the tokens, scores and options of live requests; more get 429"),
		row("performance-mode", "MODE", flags.Choice(&s.mode, "balanced", "interactivity", "throughput"), "balanced, interactivity or throughput"),
		row("async-scheduling", "", flags.Bool(&setup.AsyncScheduling), "Send the next step while one runs. Answers do not change"),
		row("scheduling-policy", "NAME", flags.Choice(&s.policy, "fcfs", "priority"), "fcfs or priority"),
		row("speculative-config", "JSON", flags.Fields(s.setSpeculation), "model, method (mtp), num_speculative_tokens (1 to 8)"),
		row("synthetic-acceptance-rate", "SHARE", flags.Float(&setup.ForcedAcceptance, 0.001, 1), "Accept drafts by chance; only with dummy weights"),
	}
}

func (s *Settings) chatFlags() []flags.Flag {
	text := &s.Text
	return []flags.Flag{
		row("chat-template", "FILE", flags.Text(&text.ChatTemplate), "A path or inline Jinja"),
		row("chat-template-content-format", "FORMAT", flags.Choice(&text.ContentFormat, "auto", "string", "openai"), "The template gets content as a string, or as a list of parts (openai)"),
		row("trust-request-chat-template", "", flags.Bool(&text.TrustRequestChatTemplate), "Let a request bring its own template"),
		row("default-chat-template-kwargs", "JSON", flags.JSON(&text.DefaultChatTemplateKwargs), "Template variables; the request's win"),
		row("generation-config", "FROM", flags.Text(&text.GenerationConfig), "Sampling defaults: auto, vllm or a folder"),
		row("override-generation-config", "JSON", flags.JSON(&text.OverrideGenerationConfig), "Sampling defaults on top of those"),
		row("max-logprobs", "N", flags.Int(&text.MaxLogprobs, -1, mostTokens), "Most alternatives for a token; -1 is no cap"),
		row("enable-auto-tool-choice", "", flags.Bool(&text.AutoToolChoice), "Allow tool_choice auto"),
		row("tool-call-parser", "NAME", flags.Text(&text.ToolCallParser), "gemma4 or hermes"),
		row("reasoning-parser", "NAME", flags.Text(&text.ReasoningParser), "gemma4 or qwen3"),
		row("structured-outputs-config", "JSON", flags.Fields(s.setStructuredOutputs), "reasoning_parser, disable_any_whitespace, enable_in_reasoning"),
		row("limit-mm-per-prompt", "JSON", flags.Fields(s.setMediaLimits), `Images in a prompt, as {"image": 4} (default 999)`),
		row("mm-processor-kwargs", "JSON", flags.Fields(s.setImageBudget), `Tokens for an image, as {"max_soft_tokens": 560}`),
		row("language-model-only", "", flags.Bool(&s.languageOnly), "Load no vision tower"),
		row("allowed-media-domains", "HOST...", flags.List(&text.AllowedMediaDomains), "Fetch images only from these hosts"),
		row("allowed-local-media-path", "DIR", flags.Text(&text.AllowedLocalMediaPath), "Allow file: images below this folder"),
	}
}

func (s *Settings) httpFlags() []flags.Flag {
	listen, api := &s.Listen, &s.API
	return []flags.Flag{
		row("host", "HOST", flags.Text(&listen.Host), "Address to bind (default all IPv4)"),
		row("port", "N", flags.Int(&listen.Port, 0, math.MaxUint16), "Port to bind; 0 picks a free one"),
		row("uds", "PATH", flags.Text(&listen.UDS), "Bind a Unix socket instead"),
		row("root-path", "PATH", flags.Text(&api.RootPath), "Prefix that a proxy puts before the routes"),
		row("api-key", "KEY...", flags.Watched(flags.List(&api.APIKeys), s.loseKey), "Require one of these keys"),
		row("api-key-file", "FILE", flags.Watched(flags.Text(&s.KeyFile), s.loseKey), "More keys, one on each line; read again on SIGHUP"),
		row("ssl-certfile", "FILE", flags.Text(&listen.CertFile), "Serve TLS with this certificate"),
		row("ssl-keyfile", "FILE", flags.Text(&listen.KeyFile), "Its key"),
		row("ssl-ca-certs", "FILE", flags.Text(&listen.CAFile), "Authorities for client certificates"),
		row("ssl-cert-reqs", "N", flags.Int(&listen.CertReqs, 0, 2), "Client certificate: 0 none, 1 optional, 2 required"),
		row("enable-ssl-refresh", "", flags.Bool(&s.RefreshCertificates), "Read the TLS files again whenever they change"),
		row("allowed-origins", "JSON", flags.List(&api.CORS.Origins), "CORS origins (default all)"),
		row("allowed-methods", "JSON", flags.List(&api.CORS.Methods), "CORS methods (default all)"),
		row("allowed-headers", "JSON", flags.List(&api.CORS.Headers), "CORS headers (default all)"),
		row("allow-credentials", "", flags.Bool(&api.CORS.Credentials), "Allow CORS credentials"),
		row("stream-interval", "N", flags.Int(&api.StreamInterval, 1, mostTokens), "Fewest tokens in a chunk"),
		row("enable-force-include-usage", "", flags.Bool(&api.ForceIncludeUsage), "Put usage in every chunk"),
		row("enable-prompt-tokens-details", "", flags.Bool(&api.PromptTokensDetails), "Report cached_tokens"),
		row("return-tokens-as-token-ids", "", flags.Bool(&api.TokensAsIDs), "Name tokens token_id:N in logprobs, unless a request says otherwise"),
		row("enable-tokenizer-info-endpoint", "", flags.Bool(&api.TokenizerInfo), "Turn on GET /tokenizer_info"),
		row("enable-request-id-headers", "", flags.Bool(&api.RequestIDHeaders), "Send X-Request-Id in replies"),
	}
}

func (s *Settings) recoveryFlags() []flags.Flag {
	return []flags.Flag{
		row("worker-timeout", "SECONDS", flags.Seconds(&s.Engine.WorkerTimeout, 100*time.Millisecond), "Silence after which a child is replaced"),
		row("max-restarts", "N", flags.Int(&s.Engine.MaxRestarts, 0, math.MaxInt32), "Fruitless restarts in a row before an engine gives up"),
		row("shutdown-timeout", "SECONDS", flags.Seconds(&s.ShutdownTimeout, 0), "Time for requests to finish after SIGTERM"),
		row("state-dir", "DIR", flags.Text(&s.StateDir), "Where incident files are kept (default $XDG_STATE_HOME/troupe, or ~/.local/state/troupe)"),
		row("enable-fault-injection", "", flags.Bool(&s.API.FaultInjection), "Turn on POST /debug/fault"),
	}
}

func (s *Settings) logFlags() []flags.Flag {
	return []flags.Flag{
		row("log-format", "NAME", flags.Choice(&s.LogFormat, "text", "json"), "text or json"),
		row("enable-log-requests", "", flags.Bool(&s.API.LogRequests), "Log each request's sizes and sampling, never its text"),
		row("disable-log-stats", "", flags.Bool(&s.disableStatistics), "Log no statistics line"),
		row("disable-uvicorn-access-log", "", flags.Off(&s.API.AccessLog), "Log no line for each HTTP request"),
		row("disable-access-log-for-endpoints", "PATHS", flags.Custom(flags.One, s.setUnloggedPaths), "Log none for these paths, as in /health,/metrics"),
		row("otlp-traces-endpoint", "URL", flags.Text(&s.OTLPEndpoint), "Export traces to this collector"),
		row("stall-threshold", "SECONDS", flags.Seconds(&s.StallTime, time.Millisecond), "Shortest gap in a stream that is traced as a stall"),
		row("trace-slow-requests", "SECONDS", flags.Seconds(&s.SlowTime, 0), "Export a request that waited this long for a token, whatever the sampler says; 0 is off"),
		row("trace-transitions", "", flags.Bool(&s.EveryTransition), "Export a span for every transition of every actor"),
		row("kv-events-config", "JSON", flags.JSON(&s.KVEvents), "Publish KV events for a router"),
	}
}
