package metrics

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/journal"
)

// collector gives Prometheus the counters and gauges of one Reading.
type collector struct {
	// engines are read only for their configs.
	engines []*Metrics
	// read returns the present totals.
	read func() Reading
}

// Describe says nothing, because the cards are known only once they report.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	reading := c.read()
	// Engines may share a card, and then its latest reading counts.
	cards := map[string]cardReading{}
	for engine, totals := range reading.Engines {
		config := c.engines[engine].config
		s := scrape{Config: config, Totals: totals, sender: sender{out, config.labelsOf}}
		s.requestSeries()
		s.routingSeries()
		s.stallSeries()
		s.tokenSeries()
		s.cacheSeries()
		s.cacheSettings()
		s.speculationSeries()
		s.tierSeries()
		s.healthSeries()
		for uuid, card := range totals.gpus {
			if card.at.After(cards[uuid].at) {
				cards[uuid] = card
			}
		}
	}
	server := sender{out, func(string) prometheus.Labels { return prometheus.Labels{} }}
	server.serverSeries(c.engines[0].config.Version, reading)
	server.gpuSeries(cards)
}

// labelsOf returns the labels that every series of that name has in this engine. Those of
// troupe's own name it only if there are several.
func (c Config) labelsOf(name string) prometheus.Labels {
	labels := prometheus.Labels{}
	isVLLMs := strings.HasPrefix(name, "vllm:")
	if isVLLMs || c.Setup.EngineCount() > 1 {
		labels["engine"] = strconv.Itoa(c.Engine)
	}
	if isVLLMs && name != "vllm:cache_config_info" {
		labels["model_name"] = strings.ToValidUTF8(c.ModelName, "\uFFFD")
	}
	return labels
}

// scrape is one reading of an engine's metrics.
type scrape struct {
	Config
	Totals
	sender
}

// sender gives Prometheus the series of an engine, or of the server.
type sender struct {
	// out takes the samples.
	out chan<- prometheus.Metric
	// commonLabels returns those that every series of a name has.
	commonLabels func(name string) prometheus.Labels
}

// send gives one series. It is a counter if its name ends in _total. Labels
// alternate between names and values.
func (s sender) send(name, help string, value float64, labels ...string) {
	all := s.commonLabels(name)
	for i := 0; i < len(labels); i += 2 {
		all[labels[i]] = labels[i+1]
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	desc := prometheus.NewDesc(name, help, nil, all)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func (s sender) count(name, help string, value int, labels ...string) {
	s.send(name, help, float64(value), labels...)
}

func (s *scrape) requestSeries() {
	s.count("vllm:num_requests_running", "Requests that hold a place in the batch.", s.running())
	s.count("vllm:num_requests_waiting", "Requests that wait to run.", s.queued()+s.deferred())
	for reason, waiting := range map[string]int{"capacity": s.queued(), "deferred": s.deferred()} {
		s.count("vllm:num_requests_waiting_by_reason",
			"Requests that wait for room (capacity), or for a load or a recovery (deferred).", waiting, "reason", reason)
	}
	for _, reason := range []messages.Reason{
		messages.ReasonStop, messages.ReasonLength, messages.ReasonAbort, messages.ReasonError, "repetition",
	} {
		s.count("vllm:request_success_total", "Requests that have ended.", s.endings[reason], "finished_reason", string(reason))
	}
	s.count("vllm:num_preemptions_total", "Times that a request gave up its blocks to make room.", s.preemptions)
	for _, state := range []tracing.State{
		tracing.Waiting, tracing.Restoring, tracing.Prefilling, tracing.Decoding,
		tracing.Paused, tracing.Preempted, tracing.Recovering, tracing.Draining,
	} {
		s.count("troupe_requests", "Live requests.", s.requests[state], "state", string(state))
	}
}

func (s *scrape) routingSeries() {
	for _, reason := range []tracing.RouteReason{tracing.RoutePinned, tracing.RouteSibling, tracing.RoutePrefix, tracing.RouteLoad} {
		s.count("troupe_requests_routed_total", "Requests that were given to this one of several engines.", s.routed[reason], "reason", string(reason))
	}
	for direction, moves := range map[string]int{"out": s.movedOut, "in": s.movedIn} {
		s.count("troupe_requests_moved_total", "Requests that left this engine for another (out), or came from one (in).", moves, "direction", direction)
	}
}

func (s *scrape) stallSeries() {
	for _, cause := range journal.Causes {
		sum := s.stalls[cause]
		s.count("troupe_stalls_total", "Long gaps in the output of a request.", sum.stalls, "cause", string(cause))
		s.send("troupe_stall_seconds_total", "Their length, summed over the requests.", sum.length.Seconds(), "cause", string(cause))
	}
}

func (s *scrape) tokenSeries() {
	cached := s.prompt.device + s.prompt.host
	s.count("vllm:prompt_tokens_total", "Tokens in the prompts that have been read.", s.prompt.computed+cached)
	s.count("vllm:prompt_tokens_cached_total", "Prompt tokens that either tier had.", cached)
	s.bySource("vllm:prompt_tokens_by_source_total", "Prompt tokens by where their KV came from.", s.prompt)
	s.bySource("troupe_resumed_tokens_total", "Tokens whose KV was needed again after a preemption or a restart.", s.resumed)
	s.count("vllm:generation_tokens_total", "Output tokens.", s.outputTokens)
}

func (s *scrape) bySource(name, help string, tokens tokenSources) {
	s.count(name, help, tokens.computed, "source", "local_compute")
	s.count(name, help, tokens.device, "source", "local_cache_hit")
	s.count(name, help, tokens.host, "source", "external_kv_transfer")
}

func (s *scrape) cacheSeries() {
	const usage = "Share of the device's KV pages that are held, from 0 to 1."
	s.send("vllm:kv_cache_usage_perc", usage, s.usage())
	s.lookupSeries("vllm:prefix_cache", "Tokens", "the device tier", s.prefix)
	s.lookupSeries("vllm:external_prefix_cache", "Tokens", "the host tier", s.external)
	s.lookupSeries("vllm:mm_cache", "Images", "the cache of encoded images", s.images)

	// The production-stack router still reads these older names.
	s.send("vllm:gpu_cache_usage_perc", usage, s.usage())
	s.lookupSeries("vllm:gpu_prefix_cache", "Tokens", "the device tier", s.prefix)
	s.send("vllm:gpu_prefix_cache_hit_rate", "Device hit rate of the last 1,000 requests.", s.recentPrefix.rate())

	// The Gateway API's endpoint picker counts a scrape without this as an error.
	s.count("vllm:lora_requests_info", "Says that no LoRA adapters can be loaded.", 1,
		"max_lora", "0", "running_lora_adapters", "", "waiting_lora_adapters", "")
}

func (s *scrape) lookupSeries(prefix, what, where string, l lookups) {
	s.count(prefix+"_queries_total", what+" looked up in "+where+".", l.queries)
	s.count(prefix+"_hits_total", what+" found in "+where+".", l.hits)
}

// cacheSettings spells its values as vLLM's Python does.
func (s *scrape) cacheSettings() {
	number := func(value float64) string {
		if value == 0 {
			return "None"
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	blocks := func(tier messages.Tier) string {
		return strconv.Itoa(s.began.Pages[tier] / max(s.began.Layout.PagesPerBlock[messages.Full], 1))
	}
	s.count("vllm:cache_config_info", "The cache's settings, as labels.", 1,
		"block_size", strconv.Itoa(messages.BlockTokens),
		"num_gpu_blocks", blocks(messages.Device),
		"num_cpu_blocks", blocks(messages.Host),
		"cache_dtype", cmp.Or(string(s.Setup.KV), "auto"),
		"enable_prefix_caching", map[bool]string{true: "True", false: "False"}[s.PrefixCaching],
		"gpu_memory_utilization", number(s.Setup.MemoryShare),
		"kv_cache_memory_bytes", number(float64(s.Setup.KVBytes)),
		"kv_offloading_size", number(float64(s.Setup.HostBytes)/(1<<30)),
		"kv_offloading_backend", "native",
		"sliding_window", number(float64(s.began.Layout.WindowTokens)))
}

func (s *scrape) speculationSeries() {
	s.count("vllm:spec_decode_num_drafts_total", "Rounds in which a request's drafts were verified.", s.draftRounds)
	s.count("vllm:spec_decode_num_draft_tokens_total", "Draft tokens verified.", s.draftTokens)
	s.count("vllm:spec_decode_num_accepted_tokens_total", "Draft tokens accepted.", s.acceptedTokens)
	for position, accepted := range s.acceptedAt {
		s.count("vllm:spec_decode_num_accepted_tokens_per_pos_total", "Draft tokens accepted, by place in the round.",
			accepted, "position", strconv.Itoa(position))
	}
}

func (s *scrape) tierSeries() {
	held := 0
	for tier := range messages.Tier(messages.Tiers) {
		s.count("troupe_pages", "Size of a tier.", s.began.Pages[tier], "tier", tier.String())
		for group := range messages.Group(messages.MaxGroups) {
			blocks := s.blocks[tier][group]
			place := []string{"tier", tier.String(), "group", group.String()}
			held += blocks.held
			for state, count := range map[string]int{"held": blocks.held, "cached": blocks.cached} {
				labels := append([]string{"state", state}, place...)
				s.count("troupe_blocks", "Blocks with a hold (held) or without (cached).", count, labels...)
				s.count("troupe_pages_used", "Pages of those blocks.", count*s.began.Layout.PagesPerBlock[group], labels...)
			}
			s.count("troupe_blocks_evicted_total", "Cached blocks given up for room.", s.evicted[tier][group], place...)
			s.count("troupe_blocks_kept_total", "Findable blocks that outlived a restart of the engine.", s.kept[tier][group], place...)
			s.count("troupe_blocks_lost_total", "Findable blocks that a restart of the engine gave up.", s.lost[tier][group], place...)
		}
		s.copySeries(transferTypes[tier], s.copies[tier])
	}
	s.count("troupe_blocks_held", "Blocks in either tier that a request or a transfer holds.", held)
}

func (s *scrape) copySeries(kind string, copies copyCount) {
	s.send("vllm:kv_offload_total_bytes_total", "Bytes copied between the tiers.", float64(copies.bytes), "transfer_type", kind)
	s.send("vllm:kv_offload_total_time_total", "Seconds spent on those copies.", copies.elapsed.Seconds(), "transfer_type", kind)
	for state, count := range map[tracing.State]int{tracing.Committed: copies.committed, tracing.Failed: copies.failed} {
		s.count("troupe_transfers_total", "Transfers that have ended.", count, "transfer_type", kind, "state", string(state))
	}
}

func (s *scrape) healthSeries() {
	s.count("troupe_serving", "1 unless the engine is starting, recovering, down or stopping.", map[bool]int{true: 1}[s.serving && !s.Out])
	s.send("troupe_epoch", "The engine's epoch.", float64(s.epoch))
	for _, scope := range scopes {
		s.count("troupe_restarts_total", "Restarts, by how far they reached.", s.restarts[scope], "scope", string(scope))
	}
	s.count("troupe_invariant_violations_total", "Transitions that the checker refused.", s.Violations)
	s.send("troupe_records_dropped_total", "Transitions that the metrics, traces and KV events missed.", float64(s.DroppedRecords))
	s.send("troupe_kv_event_batches_total", "Batches of KV events published.", float64(s.KVBatches))
	s.send("troupe_kv_events_dropped_total", "KV events that found their queue full.", float64(s.DroppedKVEvents))
}

func (s sender) serverSeries(version string, r Reading) {
	s.count("troupe_build_info", "The version, as a label.", 1, "version", version)
	s.send("troupe_log_lines_dropped_total", "Log lines that standard error did not take.", float64(r.DroppedLogLines))
	s.send("troupe_traces_dropped_total", "Traces that found the export queue full.", float64(r.DroppedTraces))
	s.send("troupe_trace_exports_failed_total", "Batches of spans that the collector did not take.", float64(r.FailedExports))
}

func (s sender) gpuSeries(cards map[string]cardReading) {
	for _, gpu := range cards {
		card := []string{"gpu", strconv.Itoa(gpu.Index), "name", gpu.Name, "uuid", gpu.UUID}
		s.send("troupe_gpu_memory_used_bytes", "Memory in use on the card, by any process.", float64(gpu.UsedBytes), card...)
		s.send("troupe_gpu_memory_total_bytes", "Memory on the card.", float64(gpu.TotalBytes), card...)
		s.send("troupe_gpu_utilization_ratio", "Share of the time that a kernel ran.", gpu.Utilization, card...)
		s.send("troupe_gpu_temperature_celsius", "The card's temperature.", gpu.Celsius, card...)
		s.send("troupe_gpu_power_watts", "The card's power draw.", gpu.Watts, card...)
		s.send("troupe_gpu_uncorrected_memory_errors_total", "ECC errors that could not be corrected.",
			float64(gpu.UncorrectedMemoryErrors), card...)
	}
}
