//go:build cuda

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"troupe/gpu/testmodel"
)

// setup is one way to serve a model with random weights, and the loads that are timed on it.
type setup struct {
	name       string
	kind       testmodel.Kind
	env, flags []string
	loads      []timedLoad
}

// timedLoad is one row of the first table in docs/performance.md.
type timedLoad struct {
	name, unit string
	measure    func(*testing.B, *server) float64
}

// recordsSchema keeps a random model going among keys, strings, numbers and choices for over 96 tokens.
const recordsSchema = `{"type": "array", "minItems": 50, "items": {"type": "object", "additionalProperties": false,
	"required": ["name", "count", "kind"], "properties": {"name": {"type": "string", "maxLength": 24},
	"count": {"type": "integer", "minimum": 0, "maximum": 9999}, "kind": {"enum": ["fruit", "tool", "book"]}}}}`

const recordsFormat = `{"type": "json_schema", "json_schema": {"name": "records", "schema": ` + recordsSchema + `}}`

func steps(streams, context, outputTokens int) timedLoad {
	return timedLoad{fmt.Sprintf("%dx%d", streams, context), "ms/token", func(b *testing.B, s *server) float64 {
		return s.tokenTime(b, streams, context, outputTokens)
	}}
}

func stepsWithSchema(streams, context, outputTokens int) timedLoad {
	return timedLoad{fmt.Sprintf("%dx%d_schema", streams, context), "ms/token", func(b *testing.B, s *server) float64 {
		milliseconds := s.tokenTime(b, streams, context, outputTokens, `--extra-body={"response_format": `+recordsFormat+`}`)
		s.expectRecords(b)
		return milliseconds
	}}
}

// expectRecords fails if the server ignores [recordsFormat], which troupe bench serve would not notice.
func (s *server) expectRecords(b *testing.B) {
	request := body{"prompt": "List them.", "max_tokens": 8, "temperature": 0, "response_format": json.RawMessage(recordsFormat)}
	_, text, err := s.send(http.MethodPost, "/v1/completions", request.String())
	must(b, err)
	if !strings.HasPrefix(strings.TrimSpace(gjson.Get(text, "choices.0.text").Str), "[") {
		b.Errorf("the answer does not begin an array: %s", text)
	}
}

func draftedSteps(streams int) timedLoad {
	return timedLoad{fmt.Sprintf("%dx1024", streams), "ms/token", func(b *testing.B, s *server) float64 {
		return s.draftedTokenTime(b, streams)
	}}
}

func idleTime(streams, context int) timedLoad {
	return timedLoad{fmt.Sprintf("%dx%d_idle", streams, context), "%", func(b *testing.B, s *server) float64 {
		if *peerURL != "" {
			b.Skip("idle time is measured only on troupe")
		}
		return s.idlePercent(b, streams, context)
	}}
}

var (
	longPrompt = timedLoad{"prompt_4096", "ms", func(b *testing.B, s *server) float64 { return s.bench(b, 5, 1, 4096, 1, greedy).FirstToken }}
	closedLoop = timedLoad{"100_clients", "tokens/s", func(b *testing.B, s *server) float64 { return s.bench(b, 200, 100, 512, 512, greedy).Throughput }}
)

func setups(b *testing.B) []setup {
	const short, long = 96, 200 // tokens of output for the 31B, and for the smaller models
	sm80 := []string{"TROUPE_CUDA_PATH=sm_80"}
	drafted := []timedLoad{draftedSteps(1), draftedSteps(16)}
	return []setup{
		{"31B", testmodel.Gemma31B, nil, nil, []timedLoad{
			steps(1, 1024, short), steps(16, 1024, short), steps(64, 512, short), stepsWithSchema(64, 512, short), longPrompt,
			idleTime(1, 1024), idleTime(64, 512),
		}},
		{"31B_drafts", testmodel.Gemma31B, nil, syntheticDrafts31B(b), drafted},
		{"31B_fp8", testmodel.Gemma31B, nil, []string{quantizedAs(channelFP8Config), "--kv-cache-dtype=fp8"}, []timedLoad{
			steps(1, 1024, short), steps(128, 512, short), longPrompt,
		}},
		{"31B_sm_80", testmodel.Gemma31B, sm80, nil, []timedLoad{steps(1, 1024, short), steps(16, 1024, short)}},
		{"31B_sm_80_drafts", testmodel.Gemma31B, sm80, syntheticDrafts31B(b), drafted},
		{"26B-A4B", testmodel.Gemma26BA4B, nil, nil, []timedLoad{
			steps(1, 1024, long), steps(16, 1024, long), steps(64, 512, long), steps(256, 512, long), longPrompt, closedLoop,
		}},
		{"Llama_1B", testmodel.Llama1BShape, nil, nil, []timedLoad{steps(1, 1024, long), steps(256, 512, long)}},
	}
}

// BenchmarkLoads times each setup over HTTP. With -peer it starts no server, so name the one setup that the peer serves.
func BenchmarkLoads(b *testing.B) {
	for _, c := range setups(b) {
		b.Run(c.name, func(b *testing.B) {
			s := &server{url: *peerURL}
			if *peerURL == "" {
				s = startRandom(b, binary, c.kind, c.env, append(c.flags, "--language-model-only", "--max-num-batched-tokens=4096")...)
			}
			s.bench(b, 4, 4, 1024, 16, greedy) // Kernels are loaded and compiled.
			for _, load := range c.loads {
				b.Run(load.name, func(b *testing.B) {
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(load.measure(b, s), load.unit)
				})
			}
		})
	}
}
