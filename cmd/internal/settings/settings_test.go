package settings

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"troupe/cmd/internal/flags"
	"troupe/messages"
)

const deployment = `google/gemma-4-31B-it --gpu-memory-utilization 0.7
	--speculative-config {"model":"google/gemma-4-31B-it-assistant","num_speculative_tokens":4,"method":"mtp"}
	--max-num-batched-tokens 4096 --enable-auto-tool-choice --tool-call-parser gemma4 --reasoning-parser gemma4
	--tensor-parallel-size 2 --default-chat-template-kwargs {"enable_thinking":false}
	--performance-mode interactivity --kv-offloading-size 200 --kv-offloading-backend native
	--enable-prefix-caching --enable-prompt-tokens-details --enable-force-include-usage`

const deploymentYAML = `# The same as the command line.
model: google/gemma-4-31B-it
gpu_memory_utilization: .70
speculative-config:
  method: mtp
  num_speculative_tokens: 4.0
  model: google/gemma-4-31B-it-assistant
  revision: null
max-num-batched-tokens: 4_096
enable-auto-tool-choice: yes
tool-call-parser: &parser gemma4
reasoning-parser: *parser
tensor-parallel-size: "2"
default-chat-template-kwargs: {enable_thinking: False}
performance-mode: interactivity
kv-offloading-size: 2e2
enable-prompt-tokens-details: True
enable-force-include-usage: true
enforce-eager: false
api-key: []
host:
`

var testModel = messages.Model{
	MaxContextTokens: 8192,
	Layout:           messages.Layout{PageBytes: 1000, PagesPerBlock: [messages.MaxGroups]int{1, 10}, WindowTokens: 128},
	Vision:           &messages.Vision{SoftTokens: 70},
}

// resolve takes a line through all three steps. NAME=value words that come
// first are the environment.
func resolve(device Device, line string) (*Settings, error) {
	args, environment := strings.Fields(line), map[string]string{}
	for len(args) > 0 && strings.HasPrefix(args[0], "VLLM_") {
		name, value, _ := strings.Cut(args[0], "=")
		environment[name], args = value, args[1:]
	}
	s, err := Parse(args, func(name string) (string, bool) {
		value, isSet := environment[name]
		return value, isSet
	})
	if err != nil {
		return nil, err
	}
	return s, errors.Join(s.ForDevice(device), s.ForModel(testModel))
}

func mustResolve(t *testing.T, device Device, line string) *Settings {
	t.Helper()
	s, err := resolve(device, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return s
}

func expectSame(t *testing.T, line, clean string) {
	t.Helper()
	got, want := mustResolve(t, CUDA, line), mustResolve(t, CUDA, clean)
	if got.Notices, want.Notices = nil, nil; !reflect.DeepEqual(got, want) {
		t.Errorf("%s\n got %+v\nwant %+v", line, got, want)
	}
}

func configFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return " --config " + path + " "
}

// connector returns the flag for vLLM's host tier, with the given JSON members as its options.
func connector(options string) string {
	return `--kv-transfer-config {"kv_connector":"OffloadingConnector","kv_role":"kv_both","kv_connector_extra_config":{` + options + `}}`
}

func TestDeploymentCommandLine(t *testing.T) {
	s := mustResolve(t, CUDA, deployment)
	want := messages.Setup{
		Compute: messages.BFloat16, KV: messages.BFloat16, DeviceIDs: []int{0, 1}, MemoryShare: 0.7, HostBytes: 200 << 30,
		MaxStepTokens: 4096, MaxStepRows: 256, MaxContextTokens: 8192, DraftTokens: 4, AsyncScheduling: true,
	}
	if !reflect.DeepEqual(*s.Setup(), want) || len(s.Notices) > 0 {
		t.Errorf("got %+v with notices %q\nwant %+v", *s.Setup(), s.Notices, want)
	}
	if s.Drafter.Name != "google/gemma-4-31B-it-assistant" || s.Engine.StallTokens == 0 || !s.API.ForceIncludeUsage ||
		!s.Text.AutoToolChoice || s.Text.DefaultChatTemplateKwargs != `{"enable_thinking":false}` {
		t.Errorf("got %+v", s)
	}
}

func TestSpellings(t *testing.T) {
	const drafter = `m --speculative-config {"model":"d","num_speculative_tokens":2}`
	for line, clean := range map[string]string{
		"--model m --max_model_len=4K":                                                       "m --max-model-len 4096",
		"--enforce-eager m --max-model-len 4.096k":                                           "m --max-model-len 4096 --enforce-eager",
		"m --max-model-len -1 --quantization None":                                           "m",
		"m --max-model-len=auto --hf-token":                                                  "m",
		"m -tp 2 -q fp8":                                                                     "m --tensor-parallel-size 2 --quantization fp8",
		"m -tp=2.0 -pp 1 -dp 1 -O2 -cc.mode=3 -O 3":                                          "m --tensor-parallel-size 2",
		"m --tensor-parallel 2":                                                              "m --tensor-parallel-size 2",
		"m --port 1 --port 2":                                                                "m --port 2",
		"m --no-enable-prefix-caching --enable_prefix_caching":                               "m",
		"m --enable-prefix-caching=False":                                                    "m --no-enable-prefix-caching",
		"m --device-ids 0 0":                                                                 "m --device-ids 0,0",
		"m --kv-cache-memory-bytes 2G":                                                       "m --kv-cache-memory-bytes 2147483648",
		"m --kv-cache-memory-bytes 1.5e9":                                                    "m --kv-cache-memory-bytes 1.5g",
		`m --allowed-origins ["a","b"]`:                                                      "m --allowed-origins a b",
		`m --limit-mm-per-prompt {"image":{"count":4}}`:                                      "m --limit-mm-per-prompt.image 4",
		"m -sc.model d -sc.num_speculative_tokens=2":                                         drafter,
		`m -sc {"model":"d","num_speculative_tokens":"2"}`:                                   drafter,
		`m -sc {"revision":"x"} --speculative_config.model d -sc.num_speculative_tokens 2`:   drafter,
		"m --default-chat-template-kwargs.a_b.c False":                                       `m --default-chat-template-kwargs {"a_b":{"c":false}}`,
		"m --limit-mm-per-prompt image=0,audio=0":                                            "m --limit-mm-per-prompt.image 0",
		"m --structured-outputs-config.reasoning_parser qwen3":                               "m --reasoning-parser qwen3",
		"m --reasoning-parser qwen3 --structured-outputs-config {\"reasoning_parser\":\"\"}": "m --reasoning-parser qwen3",
		"VLLM_API_KEY=k m":                                                                   "m --api-key k",
		"VLLM_API_KEY=k m --api-key a b":                                                     "m --api-key a b",
	} {
		expectSame(t, line, clean)
	}
}

func TestConfigFile(t *testing.T) {
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(deploymentYAML)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, content := range []string{deploymentYAML, "\uFEFF" + strings.ReplaceAll(deploymentYAML, "\n", "\r\n"), string(wide)} {
		expectSame(t, configFile(t, content), deployment)
	}
	expectSame(t, "other --port 1"+configFile(t, "model: m\nport: 2\napi-key: [007, b]"), "other --port 1 --api-key 007 b")
	expectSame(t, configFile(t, `{"model": "m", "no-enable-prefix-caching": true}`), "m --no-enable-prefix-caching")
	expectSame(t, "m"+configFile(t, "# empty\n"), "m")

	s := mustResolve(t, CUDA, "m"+configFile(t, "enable-prefix-caching: false"))
	if !s.Engine.PrefixCaching || len(s.Notices) != 1 || !strings.Contains(s.Notices[0], "no-enable-prefix-caching: true") {
		t.Errorf("a false must be dropped with a notice; got %v and %q", s.Engine.PrefixCaching, s.Notices)
	}
}

func TestRefusalsNameCauseAndFix(t *testing.T) {
	for line, want := range map[string]string{
		"":                                 "name a model",
		"m n":                              `unexpected argument "n"`,
		"m --tensor-paralel-size 2":        "did you mean --tensor-parallel-size",
		"m --enable-prefix-cachin":         "did you mean --enable-prefix-caching",
		"m --max-model-length 5":           "did you mean --max-model-len",
		"m --no-enforce-eagre":             "did you mean --no-enforce-eager",
		"m --prot 1":                       "did you mean --port",
		"m --zzzzzzzzzzzzzzzzzzzzzzzz":     "--help lists",
		"m --port":                         "--port needs a value",
		"m --port 70000":                   "--port: 70000 is out of range",
		"m --port.x 1":                     "JSON object",
		"m --max-num-seqs 1.5":             "not a whole number",
		"m --max-model-len 9000":           "model's 8192 positions",
		"m --gpu-memory-utilization 70":    "use 0.001 to 1",
		"m --kv-offloading-size nan":       "not a number",
		"m -tp 3":                          "use 1, 2, 4 or 8",
		"m -tp 2 --device-ids 0":           "one GPU for each rank",
		"m -dp 0":                          "--data-parallel-size: 0 is out of range",
		"m -dp 2 --device-ids 0":           "cannot be divided among the 2 engines",
		"m -dp 2 -tp 2 --device-ids 0,1":   "make 4 ranks",
		"m -dp 2 --device-ids 0,1,2,3,4,5": "3 ranks are not supported",
		"m -pp 2":                          "--pipeline-parallel-size: not supported",
		"m --enable-lora":                  "--enable-lora: not supported",
		"m --hf-overrides [1]":             "not a JSON object",
		"m --dtype int8":                   "--dtype: \"int8\" is not supported",
		"m --kv-transfer-config.kv_connector LMCacheConnectorV1":                     "use OffloadingConnector",
		"m --kv-transfer-config.kv_connector OffloadingConnector":                    "cpu_bytes_to_use",
		"m " + connector(`"cpu_bytes_to_use":1,"spec_name":"TieringOffloadingSpec"`): `"spec_name" is not supported`,
		"m " + connector(`"cpu_bytes_to_use":-1`):                                    "out of range",
		"m --kv-cache-dtype fp8_e5m2":                                                "--kv-cache-dtype",
		"m -q gguf":                                                                  "--quantization",
		"m --enable-auto-tool-choice":                                                "needs --tool-call-parser",
		"m -sc {'model':1}":                                                          "single quotes",
		"m -sc.method ngram":                                                         "use mtp",
		"m --mm-processor-kwargs.max_soft_tokens 100":                                "[70 140 280 560 1120]",
		"m --structured-outputs-config.disable_any_whitespace often":                 "disable_any_whitespace",
		"m --structured-outputs-config.reasoning_parser_plugin a.py":                 "not supported",
		"m -sc.model d":                                                              "num_speculative_tokens",
		"m -sc.num_speculative_tokens 9":                                             "use 1 to 8",
		"m -sc.tokens 1":                                                             `"tokens" is not supported`,
		"VLLM_LOGGING_LEVEL=loud m":                                                  "VLLM_LOGGING_LEVEL",
		"m --config /no/such.yaml":                                                   "/no/such.yaml",
		"m" + configFile(t, "\nprot: 1"):                                             "line 2: unknown flag --prot; did you mean --port",
		"m" + configFile(t, "- port"):                                                "one flag on each line",
		"m" + configFile(t, "port: [1, 2]"):                                          "not a list",
		"m" + configFile(t, "sc: &a {b: *a}"):                                        "over the limit",
		"m --kv-offloading-size 1 --kv-offloading-backend lmcache":                   "use native",
		"m -sc.model d -sc.num_speculative_tokens 2 --synthetic-acceptance-rate .8":  "--load-format dummy",
	} {
		if _, err := resolve(CPU, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", line, err, want)
		}
	}
}

func TestNotices(t *testing.T) {
	for line, want := range map[string]string{
		"--trust-remote-code m":                                  "--trust-remote-code is ignored",
		"--swap-space 4 m":                                       "--swap-space is ignored",
		"m --port 1 --port 2":                                    "the last wins",
		"m --gpu-memory-utilization 0.7":                         "ignored on CPU",
		"VLLM_LOGGING_CONFIG_PATH=/a.json m":                     "--log-format text|json and VLLM_LOGGING_LEVEL",
		"m --api-key=":                                           "empty value",
		"m --no-enable-prefix-caching --kv-offloading-size 1":    "--kv-offloading-size is ignored",
		"m --dtype bfloat16":                                     "uses float32 instead",
		"m --kv-cache-dtype float16":                             "uses float32 instead",
		"m --tokenizer-mode mistral":                             "reads tokenizer.json",
		"VLLM_USE_MODELSCOPE=True VLLM_USE_V2_MODEL_RUNNER=1 m":  "VLLM_USE_MODELSCOPE is ignored",
		"m " + connector(`"cpu_bytes_to_use":1,"block_size":64`): "ignores block_size",
		"m -dp 2 -dpl 2":                                         "--data-parallel-size-local is ignored",
		"m --data-parallel-size-local 1":                         "--data-parallel-size-local is ignored",
		"m --data-parallel-rank 0":                               "--data-parallel-rank is ignored",
		"m -dp 2 --data-parallel-backend mp":                     "--data-parallel-backend is ignored",
		"m --no-enable-lora":                                     "--enable-lora is ignored",
	} {
		if s := mustResolve(t, CPU, line); len(s.Notices) != 1 || !strings.Contains(s.Notices[0], want) {
			t.Errorf("%s: got %q, want one notice with %q", line, s.Notices, want)
		}
	}
}

func TestDerivedValues(t *testing.T) {
	for line, holds := range map[string]func(s *Settings) bool{
		"m": func(s *Settings) bool {
			return s.Setup().KVBytes == 2<<30 && s.Setup().KV == messages.Float32 && s.Engine.StallTokens == 0 &&
				slices.Equal(s.API.ServedNames, []string{"m"})
		},
		"m --performance-mode throughput":                               func(s *Settings) bool { return s.Setup().MaxStepTokens == 4096 && s.Setup().MaxStepRows == 512 },
		"m --max-num-batched-tokens 128":                                func(s *Settings) bool { return s.Setup().MaxStepRows == 128 },
		"m --max-num-batched-tokens 64":                                 func(s *Settings) bool { return s.Text.MaxStepTokens == 70 },
		"m --mm-processor-kwargs.max_soft_tokens 560":                   func(s *Settings) bool { return s.Text.Model.Vision.SoftTokens == 560 },
		"m --num-gpu-blocks-override 40":                                func(s *Settings) bool { return s.Setup().KVBytes == 40_000 },
		"m --kv-offloading-size 0.25":                                   func(s *Settings) bool { return s.Setup().HostBytes == 1<<28 },
		"m " + connector(`"cpu_bytes_to_use":2.5e9`):                    func(s *Settings) bool { return s.Setup().HostBytes == 2.5e9 },
		"m --kv-offloading-size 1 " + connector(`"cpu_bytes_to_use":5`): func(s *Settings) bool { return s.Setup().HostBytes == 1<<30 },
		`m -tp 2 --kv-transfer-config {"kv_connector":"SimpleCPUOffloadConnector","kv_connector_extra_config":{"cpu_bytes_to_use_per_rank":7}}`: func(s *Settings) bool {
			return s.Setup().HostBytes == 14
		},
		"VLLM_CPU_KVCACHE_SPACE=40 m":                        func(s *Settings) bool { return s.Setup().KVBytes == 40<<30 && s.Setup().KVIsDefault },
		"m --language-model-only":                            func(s *Settings) bool { return s.Setup().LanguageOnly && s.Text.MaxImages == 0 },
		"m --disable-uvicorn-access-log --disable-log-stats": func(s *Settings) bool { return !s.API.AccessLog && s.StatsEvery == 0 },
		"VLLM_LOGGING_LEVEL=debug VLLM_LOG_STATS_INTERVAL=0.5 VLLM_SERVER_DEV_MODE=1 m": func(s *Settings) bool {
			return s.LogLevel == slog.LevelDebug && s.StatsEvery == time.Second/2 && s.API.DevMode
		},
	} {
		if s := mustResolve(t, CPU, line); !holds(s) {
			t.Errorf("%s: got %+v", line, s)
		}
	}
}

func TestEachNameIsInOneTable(t *testing.T) {
	seen := map[string]bool{}
	for _, group := range Groups() {
		for _, flag := range group.Flags {
			if seen[flag.Name] {
				t.Errorf("--%s is listed twice", flag.Name)
			}
			seen[flag.Name] = true
		}
	}
	for name := range shortNames {
		if !seen[name] {
			t.Errorf("--%s has a short name but no row", name)
		}
	}
}

// FuzzFlags checks that no command line or config file panics, and that whatever
// is accepted can run a step.
func FuzzFlags(f *testing.F) {
	f.Add(deployment, "")
	f.Add("--port=1 -sc.a.b.c 1k -O3 --no-enforce_eager --api-key a b", deploymentYAML)
	f.Add("m --device-ids [0,0] --limit-mm-per-prompt.image.count 0", "hf-token: true\n? [a]\n: b")
	path := filepath.Join(f.TempDir(), "config.yaml")
	f.Fuzz(func(t *testing.T, line, config string) {
		if err := os.WriteFile(path, []byte(config), 0o666); err != nil {
			t.Fatal(err)
		}
		// The last --config wins, so the fuzzer opens no file but this one.
		s, err := resolve(CPU, line+" --config="+path)
		if err != nil {
			if err.Error() == "" && !errors.Is(err, flags.ErrHelp) {
				t.Error("an error with no message")
			}
			return
		}
		if setup := s.Setup(); setup.MaxStepRows < 1 || setup.MaxStepTokens < setup.MaxStepRows ||
			checkRanks(setup.Ranks()) != nil || setup.KVBytes < 1 || setup.HostBytes < 0 {
			t.Errorf("accepted %+v", setup)
		}
	})
}
