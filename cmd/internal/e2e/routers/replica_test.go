// Package routers tests troupe against the routers' own code: the Gateway API
// Inference Extension's scraper and llm-d's index of KV events. It is a module of
// its own, so that troupe does not depend on Kubernetes.
package routers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

const (
	root  = "../../../.."
	model = "mini"
	// A replica runs one request at a time, in pools of these sizes.
	devicePages, hostGiB = 256, 0.25
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func build(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "troupe")
	if output, err := exec.Command("go", "build", "-C", root, "-o", binary, "./cmd/troupe").CombinedOutput(); err != nil {
		t.Fatalf("build troupe: %v\n%s", err, output)
	}
	return binary
}

// replica is a running troupe serve.
type replica struct {
	t *testing.T
	// name is its pod's, host is its HTTP address, and events its PUB socket.
	name, host, events string
}

func startReplica(t *testing.T, binary, name string) *replica {
	folder := t.TempDir()
	r := &replica{t: t, name: name, events: "ipc://" + filepath.Join(folder, "events")}
	log, err := os.Create(filepath.Join(folder, "log"))
	must(t, err)
	command := exec.CommandContext(t.Context(), binary, "serve", root+"/testdata/gemma-4-mini",
		"--host=127.0.0.1", "--port=0", "--device=cpu", "--served-model-name="+model, "--max-num-seqs=1",
		fmt.Sprint("--num-gpu-blocks-override=", devicePages), fmt.Sprint("--kv-offloading-size=", hostGiB),
		"--enable-fault-injection", "--state-dir="+folder, "--disable-uvicorn-access-log", "--enable-prompt-tokens-details",
		fmt.Sprintf(`--kv-events-config={"enable_kv_cache_events":true,"endpoint":%q,"topic":"kv@%s@%s"}`, r.events, name, model))
	command.Stdout, command.Stderr = log, log
	must(t, command.Start())
	logged := func() []byte {
		text, _ := os.ReadFile(log.Name())
		return text
	}
	t.Cleanup(func() {
		_ = command.Wait() // The test's context has killed it.
		if must(t, log.Close()); t.Failed() {
			t.Logf("%s:\n%s", name, logged())
		}
	})
	eventually(t, name+" is ready", func() bool {
		if match := regexp.MustCompile(`listening.*?http://([0-9.]+:[0-9]+)\D`).FindSubmatch(logged()); match != nil {
			r.host = string(match[1])
		}
		return r.host != "" && r.call(t.Context(), "/ready", nil, nil) == nil
	})
	return r
}

// call makes a GET, or a POST if there is a request, and reads any answer wanted.
func (r *replica) call(ctx context.Context, path string, request, answer any) error {
	method, content := http.MethodGet, []byte(nil)
	if request != nil {
		method = http.MethodPost
		content, _ = json.Marshal(request)
	}
	call, err := http.NewRequestWithContext(ctx, method, "http://"+r.host+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(call)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: status %d, %v: %s", path, response.StatusCode, err, text)
	}
	if answer == nil {
		return nil
	}
	return json.Unmarshal(text, answer)
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chat struct {
	Messages  []message `json:"messages"`
	MaxTokens int       `json:"max_tokens"`
	IgnoreEOS bool      `json:"ignore_eos"`
}

// answer returns the conversation's next turn, and how many tokens were cached.
func (r *replica) answer(c chat) (next chat, cachedTokens int) {
	r.t.Helper()
	var reply struct {
		Choices []struct{ Message message }
		Usage   struct {
			Details struct {
				CachedTokens int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	must(r.t, r.call(r.t.Context(), "/v1/chat/completions", c, &reply))
	c.Messages = append(c.Messages, reply.Choices[0].Message, message{"user", "Go on."})
	return c, reply.Usage.Details.CachedTokens
}

// render returns the prompt's tokens, from the route that llm-d asks.
func (r *replica) render(c chat) []uint32 {
	r.t.Helper()
	var rendered struct {
		TokenIDs []uint32 `json:"token_ids"`
	}
	must(r.t, r.call(r.t.Context(), "/v1/chat/completions/render", c, &rendered))
	return rendered.TokenIDs
}
