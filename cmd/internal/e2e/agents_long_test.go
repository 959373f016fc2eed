//go:build long

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

// withOnlyLoopback calls run in a copy of this test that has a network namespace of its
// own, so that a real client can reach nothing but the servers that the test starts.
func withOnlyLoopback(t *testing.T, run func()) {
	const insideVariable = "TROUPE_TEST_ONLY_LOOPBACK"
	if os.Getenv(insideVariable) != "" {
		raiseLoopback(t)
		run()
		return
	}
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), insideVariable+"=1", "TROUPE_BIN="+filepath.Dir(binary))
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := command.CombinedOutput()
	if command.Process == nil {
		t.Skipf("this test needs a user and a network namespace: %v", err)
	}
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v:\n%s", err, output)
	}
}

func raiseLoopback(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(t, err)
	request, err := unix.NewIfreq("lo")
	must(t, err)
	request.SetUint16(unix.IFF_UP)
	must(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
	must(t, unix.Close(socket))
}

// steeringProxy adds fields to each request in turn, and passes it on. The test model can
// neither follow an agent's prompt nor hold it, so it also gets only the prompt's end.
// The channel gets the requests as the client sent them.
func steeringProxy(t *testing.T, s *server, steering ...body) (address string, requests chan gjson.Result) {
	target, err := url.Parse(s.url)
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	requests = make(chan gjson.Result, len(steering))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, err := io.ReadAll(r.Body)
		if err != nil || !json.Valid(sent) || len(requests) == len(steering) {
			http.Error(w, "the test expected no such request", http.StatusBadRequest)
			return
		}
		added := steering[len(requests)].with(body{"truncate_prompt_tokens": 64}).String()
		requests <- gjson.ParseBytes(sent)
		// Of two members with one key, the last counts.
		steered := strings.TrimSuffix(string(sent), "}") + "," + strings.TrimPrefix(added, "{")
		r.Body = io.NopCloser(strings.NewReader(steered))
		r.ContentLength = int64(len(steered))
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL, requests
}

// documentedCodexConfig returns the config.toml of docs/agents.md, for another address.
func documentedCodexConfig(t *testing.T, address string) string {
	page, err := os.ReadFile(filepath.Join(root, "docs", "agents.md"))
	must(t, err)
	config := regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(string(page))[1]
	return strings.Replace(config, "http://127.0.0.1:8000", address, 1)
}

func TestLongCodexFinishesATurnThatCallsTools(t *testing.T) {
	codex := os.Getenv("TROUPE_CODEX")
	if codex == "" {
		t.Skip("set TROUPE_CODEX to the Codex CLI")
	}
	withOnlyLoopback(t, func() {
		s := start(t, append([]string{"--served-model-name=gemma", "--api-key", "key"}, agentFlags...)...)
		// The first tool is one that Codex has in a namespace.
		calls := body{"type": "triggered_tags", "triggers": []string{"<|tool_call>"}, "at_least_one": true, "stop_after_first": true, "tags": []body{{
			"begin":   `<|tool_call>call:goals__get_goal{}<tool_call|><|tool_call>call:exec_command{cmd:<|"|>expr 4000 + `,
			"content": body{"type": "json_schema", "json_schema": body{"const": 821}},
			"end":     `<|"|>}<tool_call|>`,
		}}}
		address, requests := steeringProxy(t, s,
			body{"structured_outputs": body{"structural_tag": body{"type": "structural_tag", "format": calls}}},
			body{"structured_outputs": body{"choice": []string{"It is 4821."}}, "tool_choice": "none"})
		home := t.TempDir()
		must(t, os.WriteFile(filepath.Join(home, "config.toml"), []byte(documentedCodexConfig(t, address)), 0o600))

		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		// Codex's own sandbox needs privileges that a container may lack. The only command is the one above.
		command := exec.CommandContext(ctx, codex, "exec", "--json", "--skip-git-repo-check", "--sandbox=danger-full-access",
			"-c", "analytics.enabled=false", "-c", "feedback.enabled=false", "-c", "check_for_update_on_startup=false",
			"-c", `otel={exporter="none",metrics_exporter="none",trace_exporter="none"}`, "Add 4000 and 821.")
		command.Dir = t.TempDir()
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "CODEX_HOME=" + home, "TROUPE_API_KEY=key"}
		output, err := command.CombinedOutput()
		if err != nil || len(requests) != 2 {
			t.Fatalf("%v after %d requests:\n%s", err, len(requests), output)
		}
		expectWords(t, string(output), `"type":"agent_message","text":"It is 4821."`)
		expectWords(t, string(output), `"type":"turn.completed"`)

		toolTypes := (<-requests).Get("tools.#.type").Raw
		expectWords(t, toolTypes, `"namespace"`)
		expectWords(t, toolTypes, `"web_search"`)
		results := (<-requests).Get(`input.#(type=="function_call_output")#.output`)
		expectWords(t, results.Get("1").Str, "\n4821\n")
		expectWords(t, results.Get("0").Str, `"goal":null`)
	})
}

func TestLongAgentsSDKCallsAToolAndAnswersInItsType(t *testing.T) {
	python := os.Getenv("TROUPE_PYTHON")
	if python == "" {
		t.Skip("set TROUPE_PYTHON to a Python that has openai-agents")
	}
	s := startModel(t, miniModel, []string{storeResponses}, append([]string{speculation(4)}, agentFlags...)...)
	output, err := exec.Command(python, filepath.Join(root, "cmd/internal/e2e/testdata/typed_agent.py"), s.url+"/v1", miniModel).CombinedOutput()
	var want strings.Builder
	for _, run := range []string{"responses", "responses streamed", "responses stored", "chat", "chat streamed"} {
		fmt.Fprintf(&want, "%s: ['Rome'] Report\n", run)
	}
	if err != nil || string(output) != want.String() {
		t.Errorf("%v:\n%s", err, output)
	}
}
