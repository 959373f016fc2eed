package e2e

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkEightEngines shows whether engines hold each other up in their common front.
// Each has 64 streams and stand-in workers that take 20 ms a step. The slowest of eight
// should keep 95% of the step rate of one engine alone, given the cores.
func BenchmarkEightEngines(b *testing.B) {
	for b.Loop() {
		alone, _ := stepRates(b, 1)
		together, frontCores := stepRates(b, 8)
		b.Logf("steps a second on %d cores: %.1f alone, and %.1f together", runtime.NumCPU(), alone[0], together)
		b.ReportMetric(100*slices.Min(together)/alone[0], "slowest-%")
		b.ReportMetric(frontCores, "front-cores")
	}
	b.ReportMetric(0, "ns/op")
}

// stepRates returns each engine's steps a second while all the streams decode, and how
// many cores the front kept busy meanwhile.
func stepRates(b *testing.B, engines int) (rates []float64, frontCores float64) {
	const streams, outputTokens, stepTime, window = 64, 500, 20 * time.Millisecond, 3 * time.Second
	s := startOverStandIns(b, stepTime, fmt.Sprint("--data-parallel-size=", engines),
		"--device-ids=0"+strings.Repeat(",0", engines-1), fmt.Sprint("--max-num-seqs=", streams))
	clients := exec.Command(binary, "bench", "serve", "--base-url", s.url, "--random-input-len=64",
		fmt.Sprint("--num-prompts=", engines*streams), fmt.Sprint("--random-output-len=", outputTokens))
	must(b, clients.Start())
	s.waitRequests(engines*streams, "decoding")

	meters := []func() float64{s.meter("process_cpu_seconds_total")}
	for engine := range engines {
		meters = append(meters, s.meter("vllm:iteration_tokens_total_count", fmt.Sprintf(`engine="%d"`, engine)))
	}
	time.Sleep(window)
	for _, meter := range meters {
		rates = append(rates, meter())
	}
	for _, engine := range s.state().Engines {
		if engine.Requests != streams {
			b.Errorf("engine %d has %d streams at the end of the measurement, not %d", engine.Engine, engine.Requests, streams)
		}
	}
	must(b, clients.Wait())
	return rates[1:], rates[0]
}

// meter returns a function that says by how much a counter has grown each second since now.
func (s *server) meter(name string, labels ...string) func() float64 {
	before, start := s.metric(name, labels...), time.Now()
	return func() float64 { return (s.metric(name, labels...) - before) / time.Since(start).Seconds() }
}
