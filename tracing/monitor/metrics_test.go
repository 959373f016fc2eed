package monitor

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"troupe/messages"
	"troupe/tracing"
)

func TestMetricsOfARequest(t *testing.T) {
	s := play(t, Config{})
	s.arrive(1)
	s.restore(1)
	s.CountHTTP("/v1/completions", "POST", 200, time.Second)
	s.CountHTTP("", "BREW", 404, time.Second)
	s.expectMetrics(`
		vllm:prompt_tokens_total 100
		vllm:prompt_tokens_cached_total 64
		vllm:prompt_tokens_by_source_total{source="local_compute"} 36
		vllm:prompt_tokens_by_source_total{source="local_cache_hit"} 16
		vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} 48
		vllm:generation_tokens_total 6
		vllm:prefix_cache_queries_total 100
		vllm:prefix_cache_hits_total 16
		vllm:external_prefix_cache_queries_total 84
		vllm:external_prefix_cache_hits_total 48
		vllm:gpu_prefix_cache_hit_rate 0.16
		vllm:mm_cache_queries_total 2
		vllm:mm_cache_hits_total 1
		vllm:request_success_total{finished_reason="length"} 1
		vllm:request_success_total{finished_reason="repetition"} 0
		vllm:spec_decode_num_drafts_total 2
		vllm:spec_decode_num_draft_tokens_total 4
		vllm:spec_decode_num_accepted_tokens_total 3
		vllm:spec_decode_num_accepted_tokens_per_pos_total{position="0"} 2
		vllm:spec_decode_num_accepted_tokens_per_pos_total{position="1"} 1
		vllm:kv_offload_total_bytes_total{transfer_type="CPU_to_GPU"} 4096
		vllm:kv_offload_total_time_total{transfer_type="CPU_to_GPU"} 0.5
		vllm:kv_offload_size_count{transfer_type="GPU_to_CPU"} 0
		vllm:time_to_first_token_seconds_count 1
		vllm:inter_token_latency_seconds_count 2
		vllm:request_prefill_kv_computed_tokens_sum 36
		vllm:request_params_max_tokens_sum 50
		vllm:request_generation_tokens_sum 6
		http_requests_total{handler="/v1/completions",method="POST",status="2xx"} 1
		http_requests_total{handler="none",method="other",status="4xx"} 1`)
	expectContains(t, s.scrape(), `block_size="16"`, `num_gpu_blocks="100"`, `kv_offloading_size="0.5"`)
}

func TestHistogramsHaveVLLMsBuckets(t *testing.T) {
	const (
		gaps   = "0.01 0.025 0.05 0.075 0.1 0.15 0.2 0.3 0.4 0.5 0.75 1 2.5 5 7.5 10 20 40 80"
		phases = "0.3 0.5 0.8 1 1.5 2 2.5 5 10 15 20 30 40 50 60 120 240 480 960 1920 7680"
		tokens = "1 2 5 10 20 50 100 200 500 1000 2000"
	)
	scraped := play(t, Config{}).scrape()
	for name, want := range map[string]string{
		"time_to_first_token_seconds": "0.001 0.005 0.01 0.02 0.04 0.06 0.08 0.1 0.25 0.5 0.75 1 2.5 5 7.5 10 20 40 80 160 640 2560",
		"inter_token_latency_seconds": gaps, "request_time_per_output_token_seconds": gaps,
		"e2e_request_latency_seconds": phases, "request_queue_time_seconds": phases, "request_inference_time_seconds": phases,
		"request_prefill_time_seconds": phases, "request_decode_time_seconds": phases,
		"request_prompt_tokens": tokens, "request_generation_tokens": tokens, "request_max_num_generation_tokens": tokens,
		"request_params_max_tokens": tokens, "request_prefill_kv_computed_tokens": tokens,
		"iteration_tokens_total": "1 8 16 32 64 128 256 512 1024 2048 4096 8192 16384", "request_params_n": "1 2 5 10 20",
	} {
		var bounds []string
		for _, match := range regexp.MustCompile(`vllm:`+name+`_bucket\{le="([0-9.]+)"`).FindAllStringSubmatch(scraped, -1) {
			bounds = append(bounds, match[1])
		}
		if got := strings.Join(bounds, " "); got != want {
			t.Errorf("%s has the buckets %s, want %s", name, got, want)
		}
	}
}

func TestGaugesFollowStates(t *testing.T) {
	s := play(t, Config{})
	for request := range uint64(4) {
		s.arrive(request + 1)
	}
	s.decode(1)
	s.decode(2)
	s.move(2, tracing.Preempted, nil)
	s.move(3, tracing.Restoring, nil)
	s.blocks(tracing.Allocate, messages.Full, tracing.Free, tracing.Reserved, 8)
	s.blocks(tracing.Allocate, messages.Window, tracing.Free, tracing.Reserved, 2)
	s.blocks(tracing.Release, messages.Full, tracing.Held, tracing.Cached, 3)
	s.blocks(tracing.Evict, messages.Full, tracing.Cached, tracing.Free, 1)
	s.commit(tracing.Keeper, 0, tracing.Ready, tracing.Ready,
		&tracing.Measured{GPU: messages.GPUHealth{Index: 3, Name: "A100", UUID: "GPU-1", Celsius: 61}})
	s.expectMetrics(`
		vllm:num_requests_running 1
		vllm:num_requests_waiting 3
		vllm:num_requests_waiting_by_reason{reason="capacity"} 2
		vllm:num_requests_waiting_by_reason{reason="deferred"} 1
		vllm:num_preemptions_total 1
		vllm:kv_cache_usage_perc 0.25
		troupe_blocks_held 7
		troupe_blocks{group="full",state="cached",tier="device"} 2
		troupe_gpu_temperature_celsius{gpu="3",name="A100",uuid="GPU-1"} 61`)

	s.begin(3)
	s.blocks(tracing.Release, messages.Full, tracing.Held, tracing.Cached, 3) // The old epoch's.
	for request := range uint64(4) {
		s.end(request+1, messages.ReasonAbort)
	}
	s.expectMetrics(`
		vllm:num_requests_running 0
		vllm:num_requests_waiting 0
		troupe_blocks_held 0
		troupe_blocks_evicted_total{group="full",tier="device"} 1`)
}

func TestAdoptedBlocksAreCountedAndReported(t *testing.T) {
	s := play(t, Config{})
	s.blocks(tracing.Allocate, messages.Full, tracing.Free, tracing.Reserved, 8)
	s.commit(tracing.Supervisor, 0, tracing.Serving, tracing.Recovering,
		&tracing.Incident{Number: 1, Scope: tracing.ScopeEngine, Cause: "the scheduler panicked"})
	s.begin(2)
	s.blocks(tracing.Lose, messages.Full, tracing.Free, tracing.Free, 2)
	s.blocks(tracing.Adopt, messages.Full, tracing.Free, tracing.Cached, 5)
	s.blocks(tracing.Rerank, messages.Full, tracing.Cached, tracing.Cached, 5)
	s.blocks(tracing.Hold, messages.Full, tracing.Cached, tracing.Held, 1)
	s.commit(tracing.Supervisor, 0, tracing.Recovering, tracing.Serving, &tracing.Recovered{})
	s.expectMetrics(`
		troupe_blocks_held 1
		troupe_blocks{group="full",state="cached",tier="device"} 4
		troupe_blocks_kept_total{group="full",tier="device"} 5
		troupe_blocks_lost_total{group="full",tier="device"} 2
		troupe_blocks_evicted_total{group="full",tier="device"} 0`)
	s.finish()
	expectContains(t, s.log.String(), "kept_blocks=5 lost_blocks=2")
}

func TestAReplyOfSeveralChoicesIsMeasuredOnce(t *testing.T) {
	s := play(t, Config{})
	for choice := range 3 {
		s.move(uint64(choice+1), tracing.Waiting, &tracing.Arrived{RequestID: "same", Choice: choice, Choices: 3})
	}
	for request, tokens := range []int{4, 9, 2} {
		s.move(uint64(request+1), tracing.Decoding, &tracing.Advanced{Delivered: tokens})
		s.end(uint64(request+1), messages.ReasonStop)
	}
	s.expectMetrics(`
		vllm:request_params_n_count 1
		vllm:request_params_n_sum 3
		vllm:request_max_num_generation_tokens_sum 9
		vllm:request_generation_tokens_count 3`)
}

func TestChoicesThatEndBeforeTheirSiblingsArriveAreMeasuredWithThem(t *testing.T) {
	s := play(t, Config{})
	for i, tokens := range []int{4, 9, 2} {
		request := uint64(i + 1)
		s.move(request, tracing.Waiting, &tracing.Arrived{RequestID: "same", Choice: i, Choices: 3})
		s.move(request, tracing.Decoding, &tracing.Advanced{Delivered: tokens})
		s.end(request, messages.ReasonStop)
	}
	s.expectMetrics(`
		vllm:request_params_n_count 1
		vllm:request_params_n_sum 3
		vllm:request_max_num_generation_tokens_sum 9`)
}

func TestTwoPromptsOfSeveralChoicesAreOneReply(t *testing.T) {
	s := play(t, Config{})
	arrive := func(i int) {
		s.move(uint64(i+1), tracing.Waiting, &tracing.Arrived{RequestID: "same", Choice: i % 2, Choices: 2})
	}
	end := func(i, tokens int) {
		s.move(uint64(i+1), tracing.Decoding, &tracing.Advanced{Delivered: tokens})
		s.end(uint64(i+1), messages.ReasonStop)
	}
	for i := range 3 {
		arrive(i)
	}
	for i, tokens := range []int{1, 2, 90} {
		end(i, tokens)
	}
	arrive(3)
	end(3, 100)
	s.expectMetrics(`
		vllm:request_max_num_generation_tokens_count 1
		vllm:request_max_num_generation_tokens_sum 100`)
}

func TestRepliesOfOneIDAndOtherChoicesAreMeasuredApart(t *testing.T) {
	s := play(t, Config{})
	arrivals := []tracing.Arrived{
		{Choice: 0, Choices: 3}, {Choice: 1, Choices: 3}, {Choice: 2, Choices: 3},
		{Choice: 0, Choices: 2}, {Choice: 1, Choices: 2},
	}
	for i, arrival := range arrivals {
		arrival.RequestID = "same"
		s.move(uint64(i+1), tracing.Waiting, &arrival)
	}
	for i := range arrivals {
		s.end(uint64(i+1), messages.ReasonStop)
	}
	s.expectMetrics(`
		vllm:request_params_n_count 2
		vllm:request_params_n_sum 5`)
}

func TestPeriodicLogLines(t *testing.T) {
	s := play(t, Config{})
	before := s.reading()
	s.arrive(1)
	s.restore(1)
	after := s.logStats(&before, 2*time.Second)
	s.logStats(&after, time.Second) // An idle line is for the debug level only.
	s.finish()
	expectContains(t, s.log.String(),
		"Engine 000: Avg prompt throughput: 18.0 tokens/s, Avg generation throughput: 3.0 tokens/s, Running: 0 reqs, "+
			"Waiting: 0 reqs, GPU KV cache usage: 0.0%, Prefix cache hit rate: 16.0%, "+
			"External prefix cache hit rate: 57.1%, MM cache hit rate: 50.0%",
		"SpecDecoding metrics: Mean acceptance length: 2.50,", "Per-position acceptance rate: 1.000, 0.500,",
		"KV Transfer metrics: CPU_to_GPU_total_bytes=4096, CPU_to_GPU_total_time=0.500000",
		"prompt_tokens_per_second=18 output_tokens_per_second=3 running=0", "prefix_cache_hit_rate=0.16",
		"mean_acceptance_length=2.5", "load_bytes=4096 load_seconds=0.5")
	if lines := strings.Count(s.log.String(), "\n"); lines != 3 {
		t.Errorf("%d lines were logged", lines)
	}
}
