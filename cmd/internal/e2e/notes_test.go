package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"troupe/gpu/testmodel"
	"troupe/messages"
)

// filler returns about so many tokens of sentences like those that the test model
// was trained on.
func filler(seed, tokens int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	word := func(words string) string {
		list := strings.Fields(words)
		return list[random.IntN(len(list))]
	}
	const sentenceTokens = 10
	var text []string
	for range tokens / sentenceTokens {
		text = append(text, fmt.Sprintf("The %s %s %s a %s near the %s.",
			word("clever quiet old small happy hungry lonely proud brave gentle young tired"),
			word("sailor baker queen owl robot painter farmer cat otter child giant fox"),
			word("watched painted cleaned carried mended found borrowed buried sold dropped opened lost"),
			word("wheel drum coat ladder letter lamp boat basket map key kettle mirror"),
			word("forest tower library cellar island garden market bridge river harbour meadow station")))
	}
	return strings.Join(text, " ")
}

// code is the code word of a seed's notes.
func code(seed int) string { return fmt.Sprintf("%04d", (seed*7919+1234)%10000) }

// notes returns about so many tokens, with the seed's code near their start.
func notes(seed, tokens int) string {
	return fmt.Sprintf("%s The code for Ada is %s. %s", filler(seed, 20), code(seed), filler(seed+1e6, tokens-30))
}

// recall asks for the code in some notes. The answer needs their oldest KV.
func recall(notes string) body {
	return ask(notes + "\nWhat is the code for Ada?").with(body{"max_tokens": 12}).scored()
}

// kvModel is a model whose cache is under test.
type kvModel struct {
	name string
	// windowPages is the size of a window block, and a page is so many times
	// smaller than the test model's.
	windowPages, smaller int
}

var (
	mini     = kvModel{"mini", 1, 1}
	tenToOne = kvModel{"ten-to-one", 10, 8}
)

// eachModel also runs a model whose window blocks take ten pages.
func eachModel(t *testing.T, test func(*testing.T, kvModel)) {
	for _, m := range []kvModel{mini, tenToOne} {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

// pages returns what a cached prompt keeps: its full blocks, a window and four more.
func (m kvModel) pages(tokens int) int { return tokens/16 + min(tokens/16, 12)*m.windowPages }

// serve starts m with pools of so many pages. With features, it also has two
// ranks and four drafts.
func (m kvModel) serve(t *testing.T, device, host int, features bool) *server {
	t.Helper()
	folders := testmodel.Folders{Model: miniModel, Drafter: miniAssistant}
	if m == tenToOne {
		var err error
		folders, err = testmodel.Write(t.TempDir(), testmodel.TenToOne, 1, miniModel)
		must(t, err)
	}
	flags := []string{devicePages(device), "--max-model-len=8192", "--enable-prompt-tokens-details"}
	if host > 0 {
		flags = append(flags, hostPages(host/m.smaller))
	}
	if features {
		flags = append(flags, ranks(2), strings.Replace(speculation(4), miniAssistant, folders.Drafter, 1))
	}
	return startModel(t, folders.Model, nil, flags...).withHostTier()
}

// withHostTier waits for the whole host tier, which grows after serving starts.
func (s *server) withHostTier() *server {
	s.t.Helper()
	s.await("the host tier is ready", func() bool {
		host := s.state().Tiers[messages.Host]
		return host.ReadyPages == host.Pages
	})
	return s
}

// plain starts the reference for s: the same model and ranks, with no cache,
// offload or speculation.
func (s *server) plain() *server {
	s.t.Helper()
	return startModel(s.t, s.command.Args[2], nil, "--no-enable-prefix-caching", noAsync, ranks(len(inEngine(0, s.state().Workers))))
}

// ledger collects requests and their replies, to compare with the reference.
type ledger struct {
	*server
	requests []body
	replies  []reply
}

func (l *ledger) run(requests ...body) []reply {
	l.t.Helper()
	replies := l.chatAll(requests)
	// Stores run behind, and the next request might evict what they have yet to copy.
	l.waitIdle()
	l.requests, l.replies = append(l.requests, requests...), append(l.replies, replies...)
	return replies
}

// verify asks the reference each distinct request once.
func (l *ledger) verify() {
	l.t.Helper()
	var distinct []body
	index := map[string]int{}
	for _, request := range l.requests {
		if _, seen := index[request.String()]; !seen {
			index[request.String()], distinct = len(distinct), append(distinct, request)
		}
	}
	reference := l.plain()
	var want []reply
	for batch := range slices.Chunk(distinct, 64) {
		want = append(want, reference.chatAll(batch)...)
	}
	for i, request := range l.requests {
		expectSame(l.t, fmt.Sprint("request ", i), l.replies[i], want[index[request.String()]])
	}
}

// flush pushes every block off a device pool of so many pages.
func (s *server) flush(m kvModel, pages int) {
	s.t.Helper()
	const tokens = 192
	s.waitIdle()
	for range pages/m.pages(tokens) + 1 {
		s.chat(ask(filler(0, tokens)).with(body{"max_tokens": 1, "cache_salt": fmt.Sprint(rand.Uint64())}))
	}
	s.waitIdle()
}

// hits returns the tokens found so far on the device and in the host tier.
func (s *server) hits() (device, host float64) {
	return s.metric("vllm:prefix_cache_hits_total"), s.metric("vllm:external_prefix_cache_hits_total")
}
