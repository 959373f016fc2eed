package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// expectLogged waits until the log has each text.
func (p *process) expectLogged(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await("the log has "+text, func() bool { return strings.Contains(p.log(), text) })
	}
}

// promptOf returns the text that a chat request renders to.
func (s *server) promptOf(request body) string {
	s.t.Helper()
	_, tokens := s.post("/tokenize", request.String())
	_, text := s.post("/detokenize", tokens)
	var answer struct{ Prompt string }
	must(s.t, json.Unmarshal([]byte(text), &answer))
	return answer.Prompt
}

func TestMissingTemplateOfVLLMGivesWayToTheModels(t *testing.T) {
	const name, notice = "examples/tool_chat_template_gemma4.jinja", "the model's own template serves"
	s := start(t, "--chat-template", name)
	s.expectHello()
	s.expectLogged(notice)

	dryRun := func(model, template string) []string {
		return []string{"serve", model, "--dry-run", "--chat-template", template}
	}
	expectOutput(t, nil, dryRun(miniModel, "/vllm-workspace/"+name), 0, notice)
	expectMistakes(t, nil, dryRun(miniModel, "examples/mine.jinja"), "examples/mine.jinja")
	expectMistakes(t, nil, dryRun(editedModel(t, "chat_template.jinja", removing), name), "no template of its own")

	// A file that is there is used, and this one is broken.
	present := filepath.Join(t.TempDir(), name)
	must(t, os.Mkdir(filepath.Dir(present), 0o777))
	must(t, os.WriteFile(present, []byte("{% if %}"), 0o666))
	expectMistakes(t, nil, dryRun(miniModel, present), "--chat-template")
}

func TestFlagsOfVLLMThatShapeTheServer(t *testing.T) {
	s := start(t, "--dtype=half", "--tokenizer-mode=mistral", "--return-tokens-as-token-ids", "--enable-tokenizer-info-endpoint",
		`--hf-overrides={"text_config": {"max_position_embeddings": 9000}, "sliding_window": 4}`, "--reasoning-parser=gemma4",
		`--kv-transfer-config={"kv_connector": "OffloadingConnector", "kv_role": "kv_both", "kv_connector_extra_config": {"cpu_bytes_to_use": 8e6}}`,
		`--structured-outputs-config={"backend": "guidance", "disable_any_whitespace": true, "disable_additional_properties": true, "enable_in_reasoning": true}`)
	s.expectHello()
	s.expectLogged("--dtype half is not used", "--tokenizer-mode is ignored", "--hf-overrides sets sliding_window at the top")
	if tokens := s.maxModelLen(); tokens != 9000 {
		t.Errorf("the context is %d", tokens)
	}
	if !regexp.MustCompile(`host_pages=[1-9]`).MatchString(s.log()) {
		t.Error("there is no host tier")
	}

	for want, more := range map[bool]body{true: {}, false: {"return_tokens_as_token_ids": false}} {
		_, text := s.post("/v1/chat/completions", ask("Hello").scored().with(more).String())
		if strings.Contains(text, `"token_id:`) != want {
			t.Errorf("with %v the reply is %.300s", more, text)
		}
	}

	var info struct {
		End      string `json:"eos_token"`
		Class    string `json:"tokenizer_class"`
		Template string `json:"chat_template"`
	}
	must(t, json.Unmarshal([]byte(s.get("/tokenizer_info")), &info))
	if info.End != "<eos>" || info.Class != "GemmaTokenizer" || !strings.Contains(info.Template, "<|turn>") {
		t.Errorf("/tokenizer_info has %+v", info)
	}

	// The bias would put a space wherever one is allowed, and the model would think first.
	var space struct{ Tokens []json.Number }
	_, text := s.post("/tokenize", body{"prompt": " ", "add_special_tokens": false}.String())
	must(t, json.Unmarshal([]byte(text), &space))
	schema := body{"properties": body{"a": body{"const": 1}, "b": body{"const": 2}}, "required": []string{"a", "b"}}
	got := s.chat(ask("Hello").with(body{
		"structured_outputs": body{"json": schema}, "logit_bias": body{space.Tokens[0].String(): 100},
		"chat_template_kwargs": body{"enable_thinking": true}, "max_tokens": 40,
	}))
	if got.Content != `{"a":1,"b":2}` || got.Reasoning != "" {
		t.Errorf("got the content %q and the reasoning %q", got.Content, got.Reasoning)
	}
}

func TestOverriddenConfigReachesTheChildren(t *testing.T) {
	folder := editedModel(t, "config.json", replacing(`"gemma4`, `"mamba`))
	s := startModel(t, folder, nil, "--hf-overrides.model_type=gemma4", "--hf-overrides.text_config.model_type=gemma4_text",
		"--hf-overrides.vision_config.model_type=gemma4_vision")
	s.expectHello()
	if status := s.status("/tokenizer_info"); status != http.StatusNotFound {
		t.Errorf("without its flag, /tokenizer_info has the status %d", status)
	}
}

func TestContentFormatDecidesWhatTheTemplateGets(t *testing.T) {
	const template = "{% for m in messages %}{% if m.content is string %}string {{ m.content }};" +
		"{% else %}list {{ m.content | map(attribute='text') | join('+') }};{% endif %}{% endfor %}"
	parts := []body{{"type": "text", "text": "b"}, {"type": "text", "text": "c"}}
	request := body{"messages": []body{{"role": "user", "content": "a"}, {"role": "user", "content": parts}}}
	for format, want := range map[string]string{"string": "string a;string b\nc;", "openai": "list a;list b+c;"} {
		s := start(t, "--chat-template", template, "--chat-template-content-format", format)
		if got := s.promptOf(request); got != want {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}

func TestAccessLogSaysWhyAndSkipsChosenPaths(t *testing.T) {
	const secret = "words-of-the-user"
	env := []string{"VLLM_ALLOW_LONG_MAX_MODEL_LEN=1", "VLLM_WORKER_MULTIPROC_METHOD=spawn"}
	s := startModel(t, miniModel, env, "--disable-access-log-for-endpoints", "/health, /version/", "--api-key", "key")
	s.get("/health")
	s.get("/version")
	s.post("/v1/chat/completions", ask("Hello").with(body{"temperature": secret}).String())
	s.post("/v1/messages", body{"messages": []body{{"role": secret}}, "max_tokens": 1}.String())
	s.post("/v1/completions", `{"prompt": `+secret)
	s.post("/v1/responses", body{"input": "Hello", "model": secret}.String())
	stranger := &server{process: s.process, url: s.url, apiKey: secret}
	stranger.status("/v1/models")
	s.finish()

	for _, want := range []string{
		`path=/v1/chat/completions status=400 .* field=temperature`,
		`path=/v1/messages status=400 .* field=messages`,
		`path=/v1/completions status=400 .* reason="the request body is not valid JSON`,
		`path=/v1/responses status=404 .* field=model`,
		`path=/v1/models status=401 .* reason="no valid API key"`,
		`path=/ready status=200`,
		`VLLM_ALLOW_LONG_MAX_MODEL_LEN is ignored`,
	} {
		if !regexp.MustCompile(want).MatchString(s.log()) {
			t.Errorf("the log lacks %s", want)
		}
	}
	for _, unwanted := range []string{secret, "path=/health status=200", "path=/version", "VLLM_WORKER_MULTIPROC_METHOD"} {
		if strings.Contains(s.log(), unwanted) {
			t.Errorf("the log has %s", unwanted)
		}
	}
}

// The link is made as the Dockerfile makes it, and the command is one that the
// production-stack chart writes.
func TestImageRunsTheCommandOfTheHelmChart(t *testing.T) {
	dockerfile, err := os.ReadFile(filepath.Join(root, "Dockerfile"))
	must(t, err)
	link := regexp.MustCompile(`(?m)^RUN ln -s (\S+) /usr/local/bin/vllm$`).FindSubmatch(dockerfile)
	if link == nil {
		t.Fatal("the image has no command vllm")
	}
	folder := t.TempDir()
	must(t, os.Symlink(binary, filepath.Join(folder, "troupe")))
	must(t, os.Symlink(string(link[1]), filepath.Join(folder, "vllm")))
	command := exec.Command(filepath.Join(folder, "vllm"), serveArgs(miniModel, "--no-enable-chunked-prefill", "--no-enable-prefix-caching",
		"--max-model-len", "4096", "--dtype", "bfloat16", "--max-num-seqs", "32", "--gpu_memory_utilization", "0.8", "--max_loras", "0")...)
	s := attach(launchCommand(t, command))
	s.waitReady()
	s.expectHello()
	s.finish()
}
