package bench

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"troupe/cmd/internal/client"
)

func TestFiguresFollowVLLMsDefinitions(t *testing.T) {
	reply := func(tokens int, chunks ...time.Duration) outcome {
		for i := range chunks {
			chunks[i] *= time.Millisecond
		}
		return outcome{Reply: client.Reply{Chunks: chunks, Usage: client.Usage{PromptTokens: 10, OutputTokens: tokens}}}
	}
	outcomes := []outcome{reply(5, 100, 110, 140), reply(1, 300), {err: errors.New("refused")}}
	want := map[string]float64{
		"completed": 2, "failed": 1, "total_input_tokens": 20, "output_throughput": 3, "total_token_throughput": 13,
		"mean_ttft_ms": 200, "std_ttft_ms": 100, "p99_ttft_ms": 298, "median_tpot_ms": 10, "mean_itl_ms": 20, "mean_e2el_ms": 220,
	}
	for _, f := range Defaults().summarize(outcomes, 2*time.Second, func(string) float64 { return 0 }) {
		if value, ok := want[f.key]; ok && math.Abs(f.value-value) < 1e-9 {
			delete(want, f.key)
		}
	}
	if len(want) > 0 {
		t.Errorf("missing or wrong: %v", want)
	}
}

func TestServerWithOnlyTheOpenAIRoutes(t *testing.T) {
	var requests atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, ": a comment\r\n\r\ndata:{\"choices\":[{\"text\":\"a\",\"logprobs\":null}]}\r\n\r\n")
		if cut := requests.Add(1) == 2; !cut {
			_, _ = io.WriteString(w, "data: {\"choices\":[{\"finish_reason\":\"length\"}]}\n\ndata: [DONE]\n\n")
		}
	})
	server := httptest.NewServer(routes)
	defer server.Close()

	options := Defaults()
	if _, err := options.Command().Parse(strings.Fields("--model m --num-prompts 3 --request-rate 1000 --base-url " + server.URL + "/v1/")); err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	err := options.Run(t.Context(), "", &report, slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "no finish reason") {
		t.Errorf("a cut stream gave %v", err)
	}
	for label, value := range map[string]int{"Successful requests:": 2, "Failed requests:": 1, "Total generated tokens:": 4} {
		if !strings.Contains(report.String(), fmt.Sprintf("%-40s %d\n", label, value)) {
			t.Errorf("want %s %d in\n%s", label, value, &report)
		}
	}
}

func TestExtraBodyJoinsAndReplacesFields(t *testing.T) {
	bodies := make(chan []byte, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
		_, _ = io.WriteString(w, "data: {\"choices\":[{\"finish_reason\":\"length\"}]}\n\n")
	})
	server := httptest.NewServer(routes)
	defer server.Close()

	for extra, want := range map[string][]string{
		`{"top_k": 3, "ignore_eos": false}`: {`"top_k":3`, `"ignore_eos":false`, `"model":"m"`, `"stream":true`},
		`null`:                              {`"ignore_eos":true`, `"model":"m"`, `"stream":true`},
	} {
		options := Defaults()
		args := []string{"--model=m", "--num-prompts=1", "--base-url", server.URL, "--extra-body", extra}
		if _, err := options.Command().Parse(args); err != nil {
			t.Fatal(err)
		}
		if err := options.Run(t.Context(), "", io.Discard, slog.New(slog.DiscardHandler)); err != nil {
			t.Fatal(err)
		}
		body := string(<-bodies)
		for _, field := range want {
			if !strings.Contains(body, field) {
				t.Errorf("with %s, want %s in %s", extra, field, body)
			}
		}
	}
}
