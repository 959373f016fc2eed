package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// withMembers returns an edit that sets members of a JSON file's object.
func withMembers(t *testing.T, members body) func([]byte) []byte {
	return func(content []byte) []byte {
		var object body
		must(t, json.Unmarshal(content, &object))
		return []byte(object.with(members).String())
	}
}

// tokensOf returns the ids that /tokenize gives for a request.
func (s *server) tokensOf(request body) []int32 {
	s.t.Helper()
	status, text := s.post("/tokenize", request.String())
	var answer struct{ Tokens []int32 }
	if json.Unmarshal([]byte(text), &answer) != nil || status != http.StatusOK {
		s.t.Fatalf("status %d: %s", status, text)
	}
	return answer.Tokens
}

func TestTokensAddedInTheTokenizersConfig(t *testing.T) {
	const modelTokens = 2048
	stock := start(t).tokensOf(body{"prompt": "a robots", "add_special_tokens": false})
	folder := editedModel(t, "tokenizer_config.json", withMembers(t, body{"added_tokens_decoder": body{
		fmt.Sprint(modelTokens):     body{"content": "<custom>", "special": true},
		fmt.Sprint(modelTokens + 1): body{"content": "obot", "single_word": true},
	}}))
	// Such a fine-tune has more rows in its embedding.
	larger := editedModel(t, "config.json", replacing(`"vocab_size": 2048`, `"vocab_size": 2112`))
	s := startModel(t, larger, nil, "--load-format=dummy", "--tokenizer", folder)
	for text, want := range map[string][]int32{"<custom>obot": {modelTokens, modelTokens + 1}, "a robots": stock} {
		if got := s.tokensOf(body{"prompt": text, "add_special_tokens": false}); !slices.Equal(got, want) {
			t.Errorf("%q has the tokens %v, want %v", text, got, want)
		}
	}
}

func TestAddedTokenWithSingleWordServes(t *testing.T) {
	folder := editedModel(t, "tokenizer.json", func(content []byte) []byte {
		var spec body
		var list struct {
			Added []body `json:"added_tokens"`
		}
		must(t, json.Unmarshal(content, &spec))
		must(t, json.Unmarshal(content, &list))
		list.Added[slices.IndexFunc(list.Added, func(token body) bool { return token["content"] == "<mask>" })]["single_word"] = true
		return []byte(spec.with(body{"added_tokens": list.Added}).String())
	})
	s := startModel(t, folder, nil)
	s.expectHello()
	const mask = 4
	for text, want := range map[string]bool{"a <mask>.": true, "a<mask>.": false} {
		if got := s.tokensOf(body{"prompt": text}); slices.Contains(got, mask) != want {
			t.Errorf("%q has the tokens %v", text, got)
		}
	}
}

func TestSuppressedTokensAreNeverPicked(t *testing.T) {
	plain := start(t)
	usual := plain.chat(ask("Hello").with(body{"return_token_ids": true})).IDs
	suppressed := []int32{usual[0], usual[2], 1 << 20}
	request := ask("Hello").with(body{"max_tokens": 20, "return_token_ids": true})
	want := plain.chat(request.with(body{"logit_bias": body{fmt.Sprint(usual[0]): -100, fmt.Sprint(usual[2]): -100}})).IDs

	folder := editedModel(t, "generation_config.json", withMembers(t, body{"suppress_tokens": suppressed}))
	for _, flag := range []string{"--generation-config=vllm", speculation(4)} {
		s := startModel(t, folder, nil, flag)
		for _, more := range []body{{}, {"stream": true}, {"logit_bias": body{fmt.Sprint(usual[0]): 100}}} {
			if got := s.chat(request.with(more)).IDs; !slices.Equal(got, want) {
				t.Errorf("%s and %v gave %v, want %v", flag, more, got, want)
			}
		}
		if status, text := s.post("/v1/chat/completions", request.with(body{"allowed_token_ids": usual[:1]}).String()); status != http.StatusBadRequest {
			t.Errorf("allowing only a suppressed token gave %d: %s", status, text)
		}
	}

	dryRun := func(members body) []string {
		return []string{"serve", editedModel(t, "generation_config.json", withMembers(t, members)), "--dry-run"}
	}
	expectMistakes(t, nil, dryRun(body{"suppress_tokens": []string{"<eos>"}}), "suppress_tokens")
	expectOutput(t, nil, dryRun(body{"begin_suppress_tokens": []int{1}, "num_beams": 1, "no_repeat_ngram_size": 3}), 0,
		"begin_suppress_tokens, no_repeat_ngram_size will not be used")
}

// promptRecorder is a proxy that keeps the first token of each completion's prompt.
type promptRecorder struct {
	url    string
	mutex  sync.Mutex
	firsts []int32
}

func recordPrompts(t *testing.T, s *server) *promptRecorder {
	target, err := url.Parse(s.url)
	must(t, err)
	recorder := &promptRecorder{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body) // The server refuses a body that was cut.
		var request struct{ Prompt []int32 }
		if r.URL.Path == "/v1/completions" && json.Unmarshal(content, &request) == nil {
			recorder.mutex.Lock()
			recorder.firsts = append(recorder.firsts, request.Prompt[0])
			recorder.mutex.Unlock()
		}
		r.Body = io.NopCloser(bytes.NewReader(content))
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	recorder.url = proxy.URL
	return recorder
}

// The tokenizer of Gemma 4's instruction-tuned models leaves <bos> to the chat template.
func TestTokenizerThatAddsNoBOS(t *testing.T) {
	const bos, notice = 2, "start each prompt for /v1/completions with <bos>"
	withoutBOS := editedModel(t, "tokenizer.json", withMembers(t, body{"post_processor": nil}))
	for folder, notices := range map[string]int{withoutBOS: 1, miniModel: 0} {
		s := startModel(t, folder, nil)
		if adds := s.tokensOf(body{"prompt": "Hello"})[0] == bos; adds != (notices == 0) {
			t.Error("the ids are not the tokenizer's own")
		}
		// troupe check sends only chats.
		if chat := s.tokensOf(ask("Hello")); chat[0] != bos || chat[1] == bos {
			t.Errorf("a chat has the tokens %v", chat)
		}
		recorder := recordPrompts(t, s)
		expectOutput(t, nil, []string{"bench", "serve", "--base-url", recorder.url, "--num-prompts=2", "--random-input-len=20", "--random-output-len=2"}, 0)
		recorder.mutex.Lock()
		if !slices.Equal(recorder.firsts, []int32{bos, bos}) {
			t.Errorf("the benchmark's prompts start with %v", recorder.firsts)
		}
		recorder.mutex.Unlock()
		s.finish()
		if got := strings.Count(s.log(), notice); got != notices {
			t.Errorf("the log has the notice %d times, want %d", got, notices)
		}
	}
}
