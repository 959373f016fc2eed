package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-zeromq/zmq4"
	"github.com/openai/openai-go/v3"
	"github.com/vmihailenco/msgpack/v5"

	"troupe/messages"
)

// dialogue is a chat that grows by a turn at a time.
type dialogue struct {
	// turns has its messages so far.
	turns []body
	// known has the tokens of its last prompt and answer.
	known []int32
}

// next returns the request of the next turn.
func (c *dialogue) next(question string) body {
	c.turns = append(c.turns, body{"role": "user", "content": question})
	return body{"messages": c.turns, "temperature": 0, "max_tokens": 8}
}

// answered takes a turn's reply, and returns how many tokens of its prompt the turn before had.
func (c *dialogue) answered(r reply) (prefix int) {
	for prefix < min(len(c.known), len(r.PromptIDs)) && c.known[prefix] == r.PromptIDs[prefix] {
		prefix++
	}
	c.known = slices.Concat(r.PromptIDs, r.IDs)
	c.turns = append(c.turns, body{"role": "assistant", "content": r.Content})
	return prefix
}

// The conversations share a system prompt, which must not draw them all to one engine.
func TestEnginesKeepTheirConversations(t *testing.T) {
	const conversations, turns = 16, 3
	s := startEngines(t, 1)
	for name, together := range map[string]int{"all at once": conversations, "one at a time": 1} {
		chats := make([]dialogue, conversations)
		for i := range chats {
			chats[i].turns = []body{{"role": "system", "content": name + filler(0, 60)}}
		}
		var prefixTokens, reusedTokens int
		var work [2]int
		for turn := range turns {
			for first := 0; first < conversations; first += together {
				var requests []body
				for i := first; i < first+together; i++ {
					requests = append(requests, chats[i].next(filler(1+i+turn*conversations, []int{200, 20, 20}[turn])))
				}
				for i, r := range s.chatAll(requests) {
					prefix := chats[first+i].answered(r)
					prefixTokens += prefix
					reusedTokens += min(r.CachedTokens, prefix)
					work[*s.historyOf(r).Engine] += r.PromptTokens - r.CachedTokens + r.OutputTokens
				}
			}
		}
		t.Logf("%s: %d of %d tokens of prefix were reused, and the engines computed %v tokens", name, reusedTokens, prefixTokens, work)
		if prefixTokens == 0 || 100*reusedTokens < 95*prefixTokens {
			t.Errorf("%s: under 95%% of the prefixes were reused", name)
		}
		if 3*slices.Min(work[:]) < work[0]+work[1] {
			t.Errorf("%s: an engine got under a third of the work", name)
		}
	}
}

func TestEnginesEachHaveACacheAndKVEvents(t *testing.T) {
	// A test's own folder has too long a name for a socket.
	folder, err := os.MkdirTemp("", "events")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(folder)) })
	replay := "ipc://" + filepath.Join(folder, "replay")
	s := startEngines(t, 1, fmt.Sprintf(`--kv-events-config={"enable_kv_cache_events":true,"endpoint":%q,"replay_endpoint":%q}`,
		"ipc://"+filepath.Join(folder, "events"), replay))

	question := recall(notes(0, 60))
	cachedIn := func(engine int) bool {
		r := s.on(engine).chat(question)
		expect(t, "the engine of a pinned request", *s.historyOf(r).Engine, engine)
		return r.CachedTokens >= r.PromptTokens-messages.BlockTokens
	}
	expect(t, "hits in engines 1, 0, 1 and 0", fmt.Sprint(cachedIn(1), cachedIn(0), cachedIn(1), cachedIn(0)), "false false true true")
	status, _ := s.post("/reset_prefix_cache", "")
	expect(t, "the status of the reset", status, http.StatusOK)
	expect(t, "hits after it", fmt.Sprint(cachedIn(0), cachedIn(1)), "false false")

	for engine, endpoint := range []string{replay, replay + "_dp1"} {
		expect(t, "the rank in the KV events at "+endpoint, rankOfFirstBatch(t, endpoint), engine)
	}
	refusal, ok := errors.AsType[*openai.Error](s.on(2).open(question).wait().Err)
	if !ok || refusal.StatusCode != http.StatusBadRequest || !strings.Contains(refusal.Message, "use 0 or 1") {
		t.Errorf("a rank that does not exist gave %+v", refusal)
	}
}

// rankOfFirstBatch asks a replay socket for its oldest batch of KV events.
func rankOfFirstBatch(t *testing.T, endpoint string) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	socket := zmq4.NewDealer(ctx, zmq4.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)))
	defer func() { _ = socket.Close() }() // Its answer has been read.
	must(t, socket.Dial(endpoint))
	must(t, socket.Send(zmq4.NewMsgFrom(nil, make([]byte, 8))))
	message, err := socket.Recv()
	must(t, err)
	var batch struct {
		Seconds float64
		Events  []msgpack.RawMessage
		Rank    int
	}
	must(t, msgpack.Unmarshal(message.Frames[2], &batch))
	return batch.Rank
}

func TestEnginesInADryRun(t *testing.T) {
	expectOutput(t, nil, []string{"serve", miniModel, "--dry-run", "-dp", "2", "--device-ids", "0,0,1,1"}, 0, "no mistake")
	expectMistakes(t, nil, []string{
		"serve", miniModel, "--dry-run", "-dp=2", "--device-ids=0,1,2", "--data-parallel-size-local=1", "--data-parallel-hybrid-lb",
		`--kv-events-config={"enable_kv_cache_events":true,"replay_endpoint":"tcp://*:5558"}`,
	}, "divided among the 2 engines", "--data-parallel-size-local", "docs/scaling.md", "at least 2 apart")
}
