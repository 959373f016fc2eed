//go:build long

package e2e

import (
	"testing"

	"troupe/messages"
)

func TestALongStreamResumesFromTheHostAfterAKeepersDeath(t *testing.T) {
	if testing.Short() {
		t.Skip("its prompt takes several seconds on CPU")
	}
	const pointTokens = 4096
	outputTokens := 400
	if onGPU {
		outputTokens *= 10
	}
	s := startForFaults(t, devicePages(600), hostPages(800))
	request := ask(filler(0, 2*pointTokens)).with(body{
		"truncate_prompt_tokens": pointTokens - 2*messages.BlockTokens, "max_tokens": outputTokens, "ignore_eos": true,
	}).scored()
	stream := s.open(request)
	s.waitTokens(4*messages.BlockTokens, stream)
	s.await("the resume point is stored", func() bool { return s.state().Transfers == 0 })
	s.interrupt(lastKeepersDeath, outputTokens, stream)
	got := s.collect(stream)[0]
	if loaded := s.metric("troupe_resumed_tokens_total", `source="external_kv_transfer"`); loaded < pointTokens {
		t.Errorf("%v tokens came back from the host, after a prompt of %d", loaded, got.PromptTokens)
	}
	expectSame(t, "the stream", got, s.chat(request))
}
