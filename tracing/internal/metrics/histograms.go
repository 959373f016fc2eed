package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/journal"
)

// vLLM's buckets.
var (
	firstTokenBuckets = []float64{.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	tokenGapBuckets   = []float64{.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	phaseBuckets      = []float64{.3, .5, .8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	stepTokenBuckets  = append([]float64{1}, prometheus.ExponentialBuckets(8, 2, 12)...)
	choiceBuckets     = []float64{1, 2, 5, 10, 20}
	copyByteBuckets   = []float64{1e6, 5e6, 10e6, 20e6, 40e6, 60e6, 80e6, 100e6, 150e6, 200e6}
)

// transferTypes has vLLM's name for a copy to each tier.
var transferTypes = [messages.Tiers]string{messages.Device: "CPU_to_GPU", messages.Host: "GPU_to_CPU"}

var scopes = []tracing.Scope{tracing.ScopeRequest, tracing.ScopeWorker, tracing.ScopeEngine}

type histograms struct {
	// registry has all of them.
	registry *prometheus.Registry

	// firstToken times a request from its arrival to its first token.
	firstToken prometheus.Observer
	// tokenGap times the gaps between its steps that gave tokens.
	tokenGap prometheus.Observer
	// perToken takes its mean time for each token after the first.
	perToken prometheus.Observer
	// total takes [journal.Latency.Total].
	total prometheus.Observer
	// queue takes [journal.Latency.Queue].
	queue prometheus.Observer
	// inference takes [journal.Latency.Inference].
	inference prometheus.Observer
	// prefill takes [journal.Latency.Prefill].
	prefill prometheus.Observer
	// decode takes [journal.Latency.Decode].
	decode prometheus.Observer
	// promptTokens takes the length of a request's prompt.
	promptTokens prometheus.Observer
	// outputTokens takes the length of its output.
	outputTokens prometheus.Observer
	// maxTokens takes its max_tokens.
	maxTokens prometheus.Observer
	// computedTokens takes how much of its prompt no cache had.
	computedTokens prometheus.Observer
	// longestTokens takes the length of a reply's longest choice.
	longestTokens prometheus.Observer
	// choices takes how many choices a reply has.
	choices prometheus.Observer
	// stepTokens takes how many positions a step computed.
	stepTokens prometheus.Observer
	// stepTime takes its time in the workers.
	stepTime prometheus.Observer

	// copyBytes takes the size of a copy, by destination.
	copyBytes [messages.Tiers]prometheus.Observer
	// recovery takes the time of an incident, by scope.
	recovery *prometheus.HistogramVec
}

func newHistograms(config Config) histograms {
	registry := prometheus.NewRegistry()
	family := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(
			prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets, ConstLabels: config.labelsOf(name)}, labels)
	}
	one := func(name, help string, buckets []float64) prometheus.Observer {
		return family(name, help, buckets).WithLabelValues()
	}
	tokens := oneTwoFive(config.Setup.MaxContextTokens)
	h := histograms{
		registry:       registry,
		firstToken:     one("vllm:time_to_first_token_seconds", "Time from arrival to the first token.", firstTokenBuckets),
		tokenGap:       one("vllm:inter_token_latency_seconds", "Time between a request's steps that gave tokens.", tokenGapBuckets),
		perToken:       one("vllm:request_time_per_output_token_seconds", "A request's mean time for each token after its first.", tokenGapBuckets),
		total:          one("vllm:e2e_request_latency_seconds", "Time from arrival to the ending.", phaseBuckets),
		queue:          one("vllm:request_queue_time_seconds", "Time from joining the queue to first running.", phaseBuckets),
		inference:      one("vllm:request_inference_time_seconds", "Time from first running to the last token.", phaseBuckets),
		prefill:        one("vllm:request_prefill_time_seconds", "Time from first running to the first token.", phaseBuckets),
		decode:         one("vllm:request_decode_time_seconds", "Time from the first token to the last.", phaseBuckets),
		promptTokens:   one("vllm:request_prompt_tokens", "Tokens in a request's prompt.", tokens),
		outputTokens:   one("vllm:request_generation_tokens", "Tokens in a request's output.", tokens),
		maxTokens:      one("vllm:request_params_max_tokens", "A request's max_tokens.", tokens),
		computedTokens: one("vllm:request_prefill_kv_computed_tokens", "Prompt tokens of a request that no cache had.", tokens),
		longestTokens:  one("vllm:request_max_num_generation_tokens", "Tokens in a reply's longest choice.", tokens),
		choices:        one("vllm:request_params_n", "Choices in a reply.", choiceBuckets),
		stepTokens:     one("vllm:iteration_tokens_total", "Tokens that a step computed.", stepTokenBuckets),
		stepTime:       one("troupe_step_seconds", "Time that a step took in the workers.", prometheus.ExponentialBuckets(.001, 2, 15)),
		recovery: family("troupe_recovery_seconds", "Time from an incident to its end.",
			prometheus.ExponentialBuckets(.025, 2, 14), "scope"),
	}
	copies := family("vllm:kv_offload_size", "Bytes in one copy between the tiers.", copyByteBuckets, "transfer_type")
	for tier, name := range transferTypes {
		h.copyBytes[tier] = copies.WithLabelValues(name)
	}
	for _, scope := range scopes {
		h.recovery.WithLabelValues(string(scope))
	}
	return h
}

// oneTwoFive returns 1, 2, 5, 10, 20, 50 and so on, up to limit.
func oneTwoFive(limit int) []float64 {
	buckets := []float64{1}
	for decade := 1; ; decade *= 10 {
		for _, bound := range []int{2 * decade, 5 * decade, 10 * decade} {
			if bound > limit {
				return buckets
			}
			buckets = append(buckets, float64(bound))
		}
	}
}

func (h *histograms) observeEnding(request *journal.Request) {
	latency := request.Latency()
	h.total.Observe(latency.Total.Seconds())
	h.queue.Observe(latency.Queue.Seconds())
	h.inference.Observe(latency.Inference.Seconds())
	h.prefill.Observe(latency.Prefill.Seconds())
	h.decode.Observe(latency.Decode.Seconds())
	h.perToken.Observe(latency.Decode.Seconds() / float64(max(request.OutputTokens-1, 1)))
	h.promptTokens.Observe(float64(request.Arrival.PromptTokens))
	h.outputTokens.Observe(float64(request.OutputTokens))
	h.maxTokens.Observe(float64(request.Arrival.MaxTokens))
	h.computedTokens.Observe(float64(request.Arrival.PromptTokens - request.CachedTokens()))
}
