package route

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// engines is a router before caches that never evict.
type engines struct {
	Router
	caches []*Prefixes
	// live counts each engine's requests, and served all that it has had.
	live, served []int
	random       *rand.Rand
}

func newEngines(count int, seed uint64) *engines {
	e := &engines{live: make([]int, count), served: make([]int, count), random: rand.New(rand.NewPCG(seed, 0))}
	for range count {
		e.caches = append(e.caches, NewPrefixes())
	}
	return e
}

func (e *engines) words(count int) []int32 {
	words := make([]int32, count)
	for i := range words {
		words[i] = e.random.Int32()
	}
	return words
}

func hash(tokens []int32) []*tracing.Content {
	return chain.Extend(nil, chain.Tokens{Prompt: tokens}, nil, chain.Root{})
}

func blocks(action tracing.BlockAction, tier messages.Tier, contents []*tracing.Content) *tracing.Record {
	detail := &tracing.Blocks{Action: action, Tier: tier}
	for _, content := range contents {
		detail.Blocks = append(detail.Blocks, tracing.Block{Content: content})
	}
	return &tracing.Record{Detail: detail}
}

// send routes a request, and has its engine cache the prompt.
func (e *engines) send(q Question) Choice {
	contents := hash(q.Prompt)
	var candidates []Candidate
	for i, cache := range e.caches {
		candidates = append(candidates, Candidate{Engine: i, Requests: e.live[i], Prefix: contents[:cache.Find(contents)]})
	}
	choice := e.Choose(q, candidates)
	e.caches[choice.Engine].Observe(blocks(tracing.Publish, messages.Device, contents))
	e.served[choice.Engine]++
	return choice
}

const conversations, turns = 16, 6

// turnOrders lists the conversation of each request, in several orders.
func turnOrders() map[string][]int {
	var rounds []int
	for i := range conversations * turns {
		rounds = append(rounds, i%conversations)
	}
	shuffled := slices.Clone(rounds)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	return map[string][]int{"in rounds": rounds, "one by one": slices.Sorted(slices.Values(rounds)), "shuffled": shuffled}
}

func TestConversationsKeepTheirEngineAndShareTheWork(t *testing.T) {
	for name, order := range turnOrders() {
		for _, systemTokens := range []int{0, 50, 8000} {
			for _, atOnce := range []int{1, 4, conversations} {
				t.Run(fmt.Sprintf("%s, system prompt of %d, %d at once", name, systemTokens, atOnce), func(t *testing.T) {
					converse(t, order, systemTokens, atOnce)
				})
			}
		}
	}
}

func converse(t *testing.T, order []int, systemTokens, atOnce int) {
	e := newEngines(2, 1)
	system := e.words(systemTokens)
	histories := map[int][]int32{}
	engineOf := map[int]int{}
	var running []int
	for _, conversation := range order {
		// A conversation's last turn ends before its next, or else the oldest makes room.
		if at := slices.Index(running, conversation); at >= 0 || len(running) == atOnce {
			at = max(at, 0)
			e.live[engineOf[running[at]]]--
			running = slices.Delete(running, at, at+1)
		}
		before, known := histories[conversation]
		if !known {
			before = system
		}
		histories[conversation] = slices.Concat(before, e.words(40))
		choice := e.send(Question{Prompt: histories[conversation]})
		if known && choice.PrefixTokens <= len(before)-messages.BlockTokens {
			t.Errorf("conversation %d of %d tokens went to %+v", conversation, len(before), choice)
		}
		e.live[choice.Engine]++
		engineOf[conversation] = choice.Engine
		running = append(running, conversation)
	}
	if 3*slices.Min(e.served) < len(order) {
		t.Errorf("the engines served %v", e.served)
	}
}

func TestRepeatedPromptStaysUntilItsEngineIsOverloaded(t *testing.T) {
	e := newEngines(2, 1)
	prompt := e.words(100)
	for range 20 {
		e.send(Question{Prompt: prompt})
	}
	if e.served[1] != 0 {
		t.Fatalf("idle engines served %v", e.served)
	}
	for range 64 {
		e.live[e.send(Question{Prompt: prompt}).Engine]++
	}
	if e.live[0] != 32 {
		t.Errorf("the engines run %v", e.live)
	}
}

func TestLongPrefixOutweighsMoreLoad(t *testing.T) {
	for tokens, want := range map[int]tracing.RouteReason{1000: tracing.RouteLoad, 100_000: tracing.RoutePrefix} {
		e := newEngines(2, 1)
		prompt := e.words(tokens)
		e.live[e.send(Question{Prompt: prompt}).Engine] = 30
		if got := e.send(Question{Prompt: prompt}); got.Reason != want {
			t.Errorf("a prompt of %d tokens went to %+v", tokens, got)
		}
	}
}

func TestOrderOfTheRules(t *testing.T) {
	prompt := make([]int32, 40)
	candidates := []Candidate{
		{Engine: 0, Recovering: true}, {Engine: 1, BacklogTokens: 3 * tokensPerLoad}, {Engine: 2, Requests: 2},
		{Engine: 4, Requests: 5, Prefix: hash(prompt), Recovering: true},
	}
	for _, c := range []struct {
		question   Question
		candidates []Candidate
		want       int
	}{
		{Question{Pinned: new(1), OfSibling: new(0)}, candidates, 1},
		{Question{Pinned: new(3), OfSibling: new(0)}, candidates, 0},
		{Question{Pinned: new(3), OfSibling: new(3)}, candidates, 4},
		{Question{}, candidates[:3], 2},
	} {
		c.question.Prompt = prompt
		if got := new(Router).Choose(c.question, c.candidates); got.Engine != c.want {
			t.Errorf("got %+v, not engine %d", got, c.want)
		}
	}
}

func TestPrefixesFollowBothTiers(t *testing.T) {
	prompt := hash(newEngines(0, 1).words(5 * messages.BlockTokens))
	p := NewPrefixes()
	for i, step := range []struct {
		record *tracing.Record
		want   int
	}{
		{blocks(tracing.Publish, messages.Device, prompt[:4]), 4},
		{blocks(tracing.Publish, messages.Host, prompt[:2]), 4},
		{blocks(tracing.Withdraw, messages.Device, prompt[3:4]), 3},
		{&tracing.Record{Detail: &tracing.Began{Adopts: true}}, 3},
		{blocks(tracing.Lose, messages.Device, prompt[:3]), 2},
		{&tracing.Record{Detail: &tracing.Began{}}, 0},
	} {
		p.Observe(step.record)
		if got := p.Find(prompt); got != step.want {
			t.Errorf("after record %d it finds %d blocks, not %d", i, got, step.want)
		}
	}
}
