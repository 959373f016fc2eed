package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"troupe/messages"
)

// awaitEntry returns the first entry of a JSON log whose line has all of texts.
func (p *process) awaitEntry(texts ...string) (found gjson.Result) {
	p.t.Helper()
	p.await(fmt.Sprintf("the log has %q", texts), func() bool {
		for line := range strings.Lines(p.log()) {
			matches := true
			for _, text := range texts {
				matches = matches && strings.Contains(line, text)
			}
			if matches {
				found = gjson.Parse(line)
				return true
			}
		}
		return false
	})
	return found
}

func (p *process) expectOnlyJSON() {
	p.t.Helper()
	for line := range strings.Lines(p.log()) {
		if !gjson.Valid(line) || !gjson.Get(line, "msg").Exists() {
			p.t.Errorf("not an entry: %s", line)
		}
	}
}

// printAs writes to a descriptor of a process that the test has started, as a C library in it would.
func printAs(t *testing.T, pid, descriptor int, text string) {
	file, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor), os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteString(text)
	must(t, err)
	must(t, file.Close())
}

func TestJSONLogHasOnlyJSONThroughEveryFault(t *testing.T) {
	env := []string{
		"VLLM_LOGGING_CONFIG_PATH=/etc/logging.json", "VLLM_LOGGING_LEVEL=DEBUG", "VLLM_LOG_STATS_INTERVAL=0.2",
		// OpenTelemetry complains of these through a logger of its own.
		"OTEL_EXPORTER_OTLP_HEADERS=no-value", "OTEL_EXPORTER_OTLP_TIMEOUT=soon",
	}
	collector := startHub(t) // It answers spans with 404.
	s := startModel(t, miniModel, env, "--log-format=json", "--trust-remote-code", "--enable-fault-injection",
		"--otlp-traces-endpoint", strings.TrimPrefix(collector.env[0], "HF_ENDPOINT=")+"/v1/traces")
	s.expectHello()
	for _, text := range []string{"VLLM_LOGGING_CONFIG_PATH", "--trust-remote-code", "/v1/chat/completions"} {
		s.awaitEntry(text)
	}
	if rate := s.awaitEntry("Engine 000").Get("output_tokens_per_second"); rate.Type != gjson.Number {
		t.Errorf("the statistics have no rate as a field: %v", rate)
	}

	worker := s.state().Workers[0]
	printAs(t, worker.PID, syscall.Stdout, "NCCL WARN \"quoted\" \xff\n")
	if entry := s.awaitEntry("NCCL WARN"); entry.Get("child").Str != "worker" || entry.Get("pid").Int() != int64(worker.PID) {
		t.Errorf("a library's line does not name its process: %s", entry.Raw)
	}
	printAs(t, s.command.Process.Pid, syscall.Stderr, "a library in the front\n")
	s.awaitEntry("a library in the front")

	s.kill(worker, syscall.SIGSEGV)
	s.awaitEntry("Recovered from an incident", "ended: SIGSEGV")
	if report := s.awaitEntry("a child crashed", "SIGSEGV").Get("output").Str; !strings.Contains(report, "goroutine ") {
		t.Errorf("the crash report is %q", report)
	}
	if output := gjson.Get(s.get("/debug/incidents"), "0.output").Str; !strings.Contains(output, "NCCL WARN") || !strings.Contains(output, "goroutine ") {
		t.Errorf("the incident has the output %q", output)
	}
	s.kill(s.state().Keepers[0], syscall.SIGABRT)
	s.awaitEntry("Recovered from an incident", "keeper 0", "ended: SIGABRT")
	s.fault(messages.Fault{Target: messages.FaultScheduler})
	s.expectHello()
	s.awaitEntry("Recovered from an incident", "panic")
	if status, _ := s.post("/v1/chat/completions", "{"); status != http.StatusBadRequest {
		t.Errorf("status %d", status)
	}

	s.signal(syscall.SIGSEGV)
	s.wait()
	s.awaitEntry("the server crashed", "SIGSEGV", "goroutine ")
	s.expectOnlyJSON()
}

func TestJSONLogHasOnlyJSONWhenTheStartFails(t *testing.T) {
	for want, args := range map[string][]string{
		"unknown flag":     serveArgs(miniModel, "--log-format=json", "--no-such-flag"),
		"neither a folder": serveArgs("/no/such/model", "--log-format=json"),
	} {
		p := launch(t, nil, args...)
		if code := p.wait(); code != 2 {
			t.Errorf("%s: exit code %d", want, code)
		}
		p.awaitEntry(`"ERROR"`, want)
		p.expectOnlyJSON()
	}
}

func TestStartSaysRevisionFlagsAndCapacity(t *testing.T) {
	hub := startOpenHub(t)
	s := startModel(t, "org/mini", hub.env, "--log-format=json", "--api-key", "SECRET", "--max-model-len=256", devicePages(100), hostPages(200))
	if revision := s.awaitEntry("found the model").Get("revision").Str; revision != strings.Repeat("a", 40) {
		t.Errorf("the revision is %q", revision)
	}
	flags := s.awaitEntry("effective flags").Get("flags")
	if flags.Get("max-model-len").Str != "256" || flags.Get("max-num-seqs").Str != "256" || strings.Contains(s.log(), "SECRET") {
		t.Errorf("the flags are %s, or the log has the key", flags.Raw)
	}
	// A request of 256 tokens has 16 full blocks, and 9 for its window of 128.
	loaded := s.awaitEntry("loaded the model")
	if got := loaded.Get("[full_length_requests,device_tokens,host_tokens,device_pages]").Raw; got != "[4,1024,2048,100]" {
		t.Errorf("the capacity is %s", loaded.Raw)
	}
	s.finish()
	s.expectOnlyJSON()
}
