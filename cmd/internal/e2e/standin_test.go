package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// startOverStandIns serves the test model with workers that compute nothing, and take
// stepTime for each step. With TROUPE_BIN, the program standin must lie beside troupe.
func startOverStandIns(t testing.TB, stepTime time.Duration, flags ...string) *server {
	t.Helper()
	// troupe looks for troupe-cuda beside itself.
	folder := t.TempDir()
	front, children := filepath.Join(folder, "troupe"), filepath.Join(folder, "troupe-cuda")
	runTool(t, "cp", binary, front)
	if os.Getenv("TROUPE_BIN") == "" {
		runTool(t, "go", "build", "-o", children, "troupe/cmd/internal/standin")
	} else {
		runTool(t, "cp", filepath.Join(filepath.Dir(binary), "standin"), children)
	}
	command := exec.Command(front, append(serveArgs(miniModel, "--device=cuda"), flags...)...)
	command.Env = append(os.Environ(), fmt.Sprint("TROUPE_STANDIN_STEP=", stepTime))
	s := attach(launchCommand(t, command))
	s.waitReady()
	t.Cleanup(s.finish)
	return s
}

// runTool runs a program to its end.
func runTool(t testing.TB, program string, args ...string) *os.ProcessState {
	t.Helper()
	command := exec.Command(program, args...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command.Args, err, output)
	}
	return command.ProcessState
}

// BenchmarkHostCost streams 256 answers at once from stand-in workers to troupe bench
// serve. With steps that take no time, the gap between tokens is the shortest step that
// the front can keep up with. With steps of 2.5 ms, what is over that is the host's doing.
// The costs are for each token of output, the prompts' share included.
func BenchmarkHostCost(b *testing.B) {
	for _, stepTime := range []time.Duration{0, 2500 * time.Microsecond} {
		b.Run(fmt.Sprint("step=", stepTime), func(b *testing.B) { measureHostCost(b, stepTime) })
	}
}

func measureHostCost(b *testing.B, stepTime time.Duration) {
	const streams, inputTokens, outputTokens = 256, 512, 512
	s := startOverStandIns(b, stepTime, "--async-scheduling", fmt.Sprint("--max-num-seqs=", streams))
	counters := []struct {
		name, unit    string
		scale, before float64
	}{
		{name: "process_cpu_seconds_total", unit: "front-µs/token", scale: 1e6},
		{name: "go_memstats_mallocs_total", unit: "front-allocs/token", scale: 1},
		{name: "go_memstats_alloc_bytes_total", unit: "front-B/token", scale: 1},
	}
	for i := range counters {
		counters[i].before = s.metric(counters[i].name)
	}
	path := filepath.Join(b.TempDir(), "result.json")
	var clientTime time.Duration
	var gaps, tokenTimes float64
	for b.Loop() {
		client := runTool(b, binary, "bench", "serve", "--base-url", s.url, "--save-result", "--result-filename", path,
			fmt.Sprint("--num-prompts=", streams), fmt.Sprint("--random-input-len=", inputTokens), fmt.Sprint("--random-output-len=", outputTokens))
		clientTime += client.UserTime() + client.SystemTime()
		var result struct {
			Gap       float64 `json:"median_itl_ms"`
			TokenTime float64 `json:"mean_tpot_ms"`
		}
		data, err := os.ReadFile(path)
		must(b, err)
		must(b, json.Unmarshal(data, &result))
		gaps += result.Gap
		tokenTimes += result.TokenTime
	}
	tokens := float64(b.N * streams * outputTokens)
	for _, counter := range counters {
		b.ReportMetric(counter.scale*(s.metric(counter.name)-counter.before)/tokens, counter.unit)
	}
	b.ReportMetric(float64(clientTime.Microseconds())/tokens, "client-µs/token")
	b.ReportMetric(gaps/float64(b.N), "median-gap-ms")
	b.ReportMetric(tokenTimes/float64(b.N), "mean-ms/token")
	b.ReportMetric(0, "ns/op")
}
