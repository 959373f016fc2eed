//go:build cuda

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"math"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"troupe/messages"
)

func (s *server) sixteenStreams(outputTokens int) (calls []*call) {
	for range 16 {
		calls = append(calls, s.open(s.numbers(1000, outputTokens)))
	}
	s.waitTokens(3, calls...)
	return calls
}

// gap returns the milliseconds from a fault until every stream has a token that
// was not already on its way. That bounds the gap that a client sees.
func (s *server) gap(calls []*call, fault func()) float64 {
	const onTheWay = 1
	old, began := s.state(), time.Now()
	fault()
	// A worker steps on until the front notices that its keeper has died.
	s.await("the recovery begins", func() bool {
		now := s.state()
		return now.Epoch != old.Epoch || now.Generation != old.Generation
	})
	var before []int64
	for _, c := range calls {
		before = append(before, c.tokens.Load())
	}
	for i, c := range calls {
		s.waitTokens(int(before[i])+onTheWay+1, c)
	}
	return time.Since(began).Seconds() * 1000
}

func (s *server) killWorker() { s.kill(s.state().Workers[0], syscall.SIGKILL) }

func (s *server) expectAllTokens(calls []*call, outputTokens int) {
	for i, r := range s.collect(calls...) {
		if len(r.IDs) != outputTokens {
			s.t.Errorf("stream %d has %d tokens, not %d", i, len(r.IDs), outputTokens)
		}
	}
}

func BenchmarkRecovery31B(b *testing.B) {
	const outputTokens, kills = 260, 20
	s := start31B(b, nil, "--enable-fault-injection")
	began := time.Now()
	calls, keeper := s.sixteenStreams(outputTokens), s.state().Keepers[0]
	b.ReportMetric(time.Since(began).Seconds()*1000, "ms_to_build_kv")
	before := readCard(b, "memory.used")

	var gaps []float64
	for range kills {
		gaps = append(gaps, s.gap(calls, s.killWorker))
	}
	slices.Sort(gaps)
	b.ReportMetric(gaps[kills/2], "ms_worker_kill_median")
	b.ReportMetric(gaps[kills-1], "ms_worker_kill_worst")

	for _, target := range []messages.FaultTarget{messages.FaultDevice, messages.FaultScheduler} {
		b.ReportMetric(s.gap(calls, func() { s.fault(messages.Fault{Target: target}) }), fmt.Sprint("ms_", target, "_fault"))
	}
	if s.state().Keepers[0].PID != keeper.PID {
		b.Error("the weights were loaded again")
	}
	// One leaked context would be over 500 MiB.
	grown := readCard(b, "memory.used") - before
	if b.ReportMetric(grown, "MiB_grown"); grown > 128 {
		b.Errorf("the card has %v MiB more in use than before the faults", grown)
	}
	b.ReportMetric(s.gap(calls, func() { s.kill(keeper, syscall.SIGKILL) }), "ms_keeper_kill")
	s.expectAllTokens(calls, outputTokens)
	if restarts := s.metric("troupe_restarts_total", `scope="worker"`); restarts != kills+1 {
		b.Errorf("%d kills and a fault made %v worker restarts", kills, restarts)
	}
}

func BenchmarkOffload31B(b *testing.B) {
	const outputTokens, restores, hostPages = 24, 9, 48 << 30 / (1280 << 10)
	s := start31B(b, nil, "--enable-fault-injection", "--enable-prompt-tokens-details", "--kv-offloading-size=48")
	ready := time.Now()
	calls := s.sixteenStreams(outputTokens)
	pinned := func() int { return s.state().Tiers[messages.Host].ReadyPages }
	if pinned() == hostPages {
		b.Error("the host tier was pinned before the kill")
	}
	b.ReportMetric(s.gap(calls, s.killWorker), "ms_worker_kill_while_pinning")
	s.expectAllTokens(calls, outputTokens)
	s.await("the host tier is pinned", func() bool { return pinned() == hostPages })
	b.ReportMetric(time.Since(ready).Seconds(), "s_to_pin")

	long := s.numbers(16000, 1)
	firstToken := func() (reply, float64) {
		defer s.waitIdle()
		began := time.Now()
		r := s.chat(long)
		return r, time.Since(began).Seconds() * 1000
	}
	r, afresh := firstToken()
	b.ReportMetric(afresh, "ms_afresh")
	b.ReportMetric(float64(r.PromptTokens), "prompt_tokens")

	restored := make([]float64, restores)
	for i := range restored {
		// A device fault empties the device tier and leaves the host's.
		s.fault(messages.Fault{Target: messages.FaultDevice})
		s.chat(s.numbers(1000, 4))
		s.waitIdle()
		if r, restored[i] = firstToken(); r.CachedTokens < r.PromptTokens-messages.BlockTokens {
			b.Errorf("%d of %d tokens were restored", r.CachedTokens, r.PromptTokens)
		}
	}
	b.Logf("milliseconds to each restored first token: %.1f", restored)
	b.ReportMetric(median(restored), "ms_restored")
	s.expectRan("vllm:external_prefix_cache_hits_total")
}

// startDeployment31B runs a production command line, with two ranks on one card.
func startDeployment31B(b *testing.B, offloadGiB int) *server {
	// Both ranks' weights lie on this card, and are more than 0.7 of one with 80 GB.
	share := 0.7
	if readCard(b, "memory.total") < 100<<10 {
		share = 0.95
	}
	defer b.ReportMetric(share, "share_of_card")
	return start31B(b, nil, "--gpu-memory-utilization", fmt.Sprint(share), "--speculative-config", drafting31B(b),
		"--max-num-batched-tokens", "4096", "--enable-auto-tool-choice", "--tool-call-parser", "gemma4", "--reasoning-parser", "gemma4",
		"--tensor-parallel-size", "2", "--default-chat-template-kwargs", `{"enable_thinking": false}`,
		"--performance-mode", "interactivity", "--kv-offloading-size", strconv.Itoa(offloadGiB), "--kv-offloading-backend", "native",
		"--enable-prefix-caching", "--enable-prompt-tokens-details", "--enable-force-include-usage", "--device-ids", "0,0")
}

// largeOffloadGiB returns 70% of the host's memory.
func largeOffloadGiB(b *testing.B) int {
	var host syscall.Sysinfo_t
	must(b, syscall.Sysinfo(&host))
	offloadGiB := int(math.Round(0.7 * float64(host.Totalram) * float64(host.Unit) / (1 << 30)))
	b.ReportMetric(float64(offloadGiB), "GiB_offloaded")
	return offloadGiB
}

// BenchmarkKeeperDeaths31B gives the deployment a host tier of 70% of the host's memory.
// A new keeper then finds far less free than the whole tier.
func BenchmarkKeeperDeaths31B(b *testing.B) {
	const streams, promptTokens, outputTokens = 8, 500, 48
	s := startDeployment31B(b, largeOffloadGiB(b))
	var requests []body
	for range streams {
		requests = append(requests, s.numbers(promptTokens, outputTokens))
	}
	for rank, death := range s.surviveKeeperDeaths(requests, outputTokens) {
		b.ReportMetric(death.pause.Seconds(), fmt.Sprint("s_pause_keeper_", rank))
		b.ReportMetric(death.pinned.Seconds(), fmt.Sprint("s_until_pinned_keeper_", rank))
	}
}

func BenchmarkDeployment31B(b *testing.B) {
	const conversations = 32
	s := startDeployment31B(b, 48)
	var first, second []body
	for range conversations {
		content := []body{{"type": "image_url", "image_url": body{"url": noiseImage(b)}}, {"type": "text", "text": s.numberText(900)}}
		turns := []body{{"role": "user", "content": content}, {"role": "assistant", "content": "Noted."}, {"role": "user", "content": "Go on."}}
		request := body{"max_tokens": 8, "ignore_eos": true}
		first, second = append(first, request.with(body{"messages": turns[:1]})), append(second, request.with(body{"messages": turns}))
	}
	for _, phase := range []struct {
		name     string
		requests []body
	}{{"first_turns", first}, {"long_prompt", []body{s.numbers(100_000, 8)}}, {"second_turns", second}} {
		began, prompt, cached := time.Now(), 0, 0
		for _, r := range s.chatAll(phase.requests) {
			prompt, cached = prompt+r.PromptTokens, cached+r.CachedTokens
		}
		b.Logf("%s: %d prompt tokens, %d of them cached, in %.1f s", phase.name, prompt, cached, time.Since(began).Seconds())
	}
	s.expectRan("vllm:external_prefix_cache_hits_total")
	b.ReportMetric(s.metric("vllm:external_prefix_cache_hits_total"), "tokens_from_host")
	b.ReportMetric(s.metric("troupe_restarts_total"), "restarts")
}

func noiseImage(b *testing.B) string {
	picture := image.NewGray(image.Rect(0, 0, 640, 480))
	_, _ = rand.Read(picture.Pix) // It never fails.
	var encoded bytes.Buffer
	must(b, png.Encode(&encoded, picture))
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())
}
