package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// expectMistakes runs a command that must exit with 2 and give one line for each wanted text.
func expectMistakes(t *testing.T, env, args []string, wanted ...string) {
	t.Helper()
	log := expectOutput(t, env, args, 2, wanted...)
	if lines := strings.Count("\n"+log, "\ntroupe: "); lines != len(wanted) {
		t.Errorf("%d mistakes were reported, want %d", lines, len(wanted))
	}
}

func TestDryRunReportsEveryMistake(t *testing.T) {
	hub := startHub(t)
	close(hub.release)
	expectMistakes(t, hub.env, []string{
		"serve", "org/mini", "--dry-run", "--max-num-seq=4", "--port=70000", "-tp=8", "--max-model-len=1M",
		"--tool-call-parser=gemma5", "--reasoning-parser=gemma6", "--chat-template=/no/template.jinja",
		"--ssl-certfile=/no/cert.pem", "--api-key-file=/no/keys", "--override-generation-config={\"temperature\": -1}",
		"--allowed-local-media-path=/no/images", "--kv-cache-memory-bytes=1k", "--kv-events-config={\"topc\": 1}",
		"-sc.model=org/drafter", "-sc.num_speculative_tokens=2",
	},
		"--max-num-seqs", "70000", "heads", "--max-model-len", "gemma5", "gemma6", "/no/template.jinja", "/no/cert.pem",
		"/no/keys", "temperature", "/no/images", "less than one block", "topc", "org/drafter")
	if hub.weightRequests.Load() > 0 {
		t.Error("a weight was fetched")
	}
	expectMistakes(t, nil, []string{"serve", miniModel, "--dry-run", "--device=cuda", "--dtype=float32", "--device-ids=0,0,1,1", "--host=0.0.0.0:8000"},
		"does not run on CUDA", "together and some apart", "--host")
	// The model is named in the part of the file that cannot be read.
	config := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(config, []byte("port: 1\n\tmodel: org/mini\n"), 0o666))
	expectMistakes(t, nil, []string{"serve", "--config", config, "--dry-run"}, "no tabs")
	expectMistakes(t, nil, []string{"serve", miniModel, "--dry-run", `--hf-overrides={"text_config": {"vocab_size": "2048"}}`}, "--hf-overrides")
	// Neither a missing model nor a missing shard hides another mistake.
	expectMistakes(t, nil, []string{"serve", "/no/model", "--dry-run", "--tool-call-parser=gemma5"}, "/no/model", "gemma5")
	expectMistakes(t, nil, []string{"serve", editedModel(t, secondShard, removing), "--dry-run", "--max-model-len=1M"},
		secondShard, "--max-model-len")
}

func TestDryRunNeedsNoPortCardOrWeight(t *testing.T) {
	hub := startHub(t)
	close(hub.release)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	port := taken.Addr().(*net.TCPAddr).Port
	expectOutput(t, hub.env, []string{
		"serve", "org/mini", "--dry-run", "--host=127.0.0.1", fmt.Sprint("--port=", port), "--device=cuda", "-tp=2", speculation(4),
		fmt.Sprintf(`--kv-events-config={"enable_kv_cache_events": true, "endpoint": "tcp://*:%d"}`, port),
		"--kv-offloading-size=200", "--enable-auto-tool-choice", "--tool-call-parser=gemma4", "--trust-remote-code",
	}, 0, "found no mistake", "--trust-remote-code is ignored")
	if hub.weightRequests.Load() > 0 {
		t.Error("a weight was fetched")
	}
}

func TestMistakesExitWithTwoBeforeAnyWeightIsFetched(t *testing.T) {
	hub := startHub(t)
	close(hub.release)
	for flag, want := range map[string]string{
		"--tool-call-parser=gemma5":            "gemma5",
		"--chat-template=/no/template.jinja":   "/no/template.jinja",
		"--ssl-certfile=/no/cert.pem":          "/no/cert.pem",
		"--max-model-len=1M":                   "--max-model-len",
		"--uds=/no/folder/socket":              "/no/folder",
		"--hf-overrides.model_type=mamba":      "mamba",
		"--override-generation-config.top_p=2": "top_p",
		"--tokenizer=org/none":                 "--tokenizer",
		"--revision=v9":                        "--revision",
	} {
		expectMistakes(t, hub.env, serveArgs("org/mini", flag), want)
	}
	if hub.weightRequests.Load() > 0 {
		t.Error("a weight was fetched")
	}
}

func TestPortAnswersDuringADownload(t *testing.T) {
	hub := startHub(t)
	s := attach(launch(t, hub.env, serveArgs("org/mini")...))
	s.await("a shard is asked for", func() bool { return hub.weightRequests.Load() > 0 })
	for _, path := range []string{"/health", "/ready", "/v1/models"} {
		if status := s.status(path); status != http.StatusServiceUnavailable {
			t.Fatalf("%s has status %d", path, status)
		}
	}
	s.signal(syscall.SIGHUP)
	close(hub.release)
	s.waitReady()
	s.expectHello()
	s.finish()
}

func TestStartListsTheHubAndReadsTheTokenizerOnce(t *testing.T) {
	hub := startHub(t)
	s := attach(launch(t, hub.env, serveArgs("org/mini")...))
	s.await("a shard is asked for", func() bool { return hub.weightRequests.Load() > 0 })
	must(t, os.WriteFile(hub.blob("tokenizer.json"), []byte("spoiled after the checks"), 0o666))
	close(hub.release)
	s.waitReady()
	s.expectHello()
	s.finish()
	if listings := hub.listings.Load(); listings != 1 {
		t.Errorf("the files were listed %d times", listings)
	}
}

func TestParserThatDoesNotFitTheTemplateDrawsAWarning(t *testing.T) {
	const warning = "does not fit the chat template"
	dryRun := func(flags ...string) []string { return append([]string{"serve", miniModel, "--dry-run"}, flags...) }
	expectOutput(t, nil, dryRun("--tool-call-parser=hermes", "--reasoning-parser=qwen3"), 0,
		"--tool-call-parser hermes "+warning, "use --tool-call-parser gemma4", "--reasoning-parser qwen3 "+warning)
	expectOutput(t, nil, dryRun("--chat-template={{ messages[0].content + '' }}", "--chat-template-content-format=openai"), 0,
		"--chat-template-content-format openai "+warning)
	if log := expectOutput(t, nil, dryRun("--tool-call-parser=gemma4", "--reasoning-parser=gemma4"), 0); strings.Contains(log, warning) {
		t.Error("the model's own parsers drew a warning")
	}

	// A real start warns before the download, while it is still cheap to stop.
	hub := startHub(t)
	p := launch(t, hub.env, serveArgs("org/mini", "--tool-call-parser=hermes")...)
	p.await("the warning is logged", func() bool { return strings.Contains(p.log(), warning) })
}

func TestTemplateThatFailsOnAnyChatDrawsAWarning(t *testing.T) {
	const warning = "the chat template fails on a chat of one user message"
	empty := filepath.Join(t.TempDir(), "empty.jinja")
	must(t, os.WriteFile(empty, nil, 0o666))
	for template, cause := range map[string]string{empty: "lacks the message's text", "{{ messages | to_yaml }}": "to_yaml"} {
		expectOutput(t, nil, []string{"serve", miniModel, "--dry-run", "--chat-template", template}, 0, warning, cause)
	}
	if log := expectOutput(t, nil, []string{"serve", miniModel, "--dry-run"}, 0); strings.Contains(log, warning) {
		t.Error("the model's own template drew the warning")
	}
}
