//go:build cuda

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"

	"troupe/gpu/testmodel"
)

// The benchmarks named 31B serve that whole model with random weights, on a card
// that they have to themselves. Run them with -benchtime 1x.

func write31B(b *testing.B) testmodel.Folders { return writeConfigs(b, testmodel.Gemma31B) }

func writeConfigs(b *testing.B, kind testmodel.Kind) testmodel.Folders {
	folders, err := testmodel.Write(b.TempDir(), kind, 1, miniModel)
	must(b, err)
	return folders
}

// start31B takes the tokenizer from the folder TROUPE_TOKENIZER, if that is set.
func start31B(b *testing.B, env []string, flags ...string) *server {
	return startRandom(b, binary, testmodel.Gemma31B, env, flags...)
}

// startRandom is start31B for any build of troupe and any model.
func startRandom(b *testing.B, program string, kind testmodel.Kind, env []string, flags ...string) *server {
	args := []string{"serve", writeConfigs(b, kind).Model, "--host=127.0.0.1", "--port=0", "--device=cuda", "--load-format=dummy"}
	if folder := os.Getenv("TROUPE_TOKENIZER"); folder != "" {
		args = append(args, "--tokenizer="+folder)
	}
	command := exec.Command(program, slices.Concat(args, extraFlags(), flags)...)
	command.Env = append(os.Environ(), env...)
	s := attach(launchCommand(b, command))
	s.waitReady()
	b.Cleanup(s.finish)
	b.ReportMetric(0, "ns/op")
	return s
}

func drafting31B(b *testing.B) string {
	return fmt.Sprintf(`{"model": %q,"num_speculative_tokens": 4,"method": "mtp"}`, write31B(b).Drafter)
}

func randomDigits(count int) string {
	text := make([]byte, count)
	for i := range text {
		text[i] = '0' + byte(rand.IntN(10))
	}
	return string(text)
}

// numberText returns new text of about so many tokens, whatever the tokenizer.
func (s *server) numberText(tokens int) string {
	const sample = 20_000
	var counted struct{ Count int }
	_, text := s.post("/tokenize", body{"prompt": randomDigits(sample)}.String())
	if must(s.t, json.Unmarshal([]byte(text), &counted)); counted.Count == 0 {
		s.t.Fatalf("/tokenize answered %s", text)
	}
	return randomDigits(tokens * sample / counted.Count)
}

func (s *server) numbers(promptTokens, outputTokens int) body {
	return ask(s.numberText(promptTokens)).with(body{"max_tokens": outputTokens, "ignore_eos": true})
}
