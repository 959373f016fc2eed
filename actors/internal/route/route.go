// Package route chooses the engine for a request. A [Router] is pure: the same
// questions in the same order get the same answers.
//
// The first of these rules that applies decides:
//
//  1. The engine that the client asked for.
//  2. The engine of the prompt's other choices.
//  3. The engine that has most of the prompt, unless it is overloaded or that prefix is common.
//  4. The engine with the least load.
//
// Rule 3 keeps a conversation on its engine. Its exception for common prefixes keeps a
// system prompt from drawing every conversation to the engine that saw it first.
package route

import (
	"cmp"
	"slices"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

const (
	// tokensPerLoad is how many prompt tokens to compute weigh as much as one live request.
	tokensPerLoad = 4096
	// An engine is overloaded once a request would cost over half as much again there as on
	// the lightest, plus spareLoad. A few more rows hardly slow a step, and a miss does.
	spareLoad = 12
	// commonBranches is how many different prompts must have gone on from a prefix
	// before it is worth computing on other engines too.
	commonBranches = 4
	// rememberedRoutes is how many of the latest choices are searched for those prompts.
	rememberedRoutes = 512
)

// Candidate is an engine that could take a request.
type Candidate struct {
	// Engine is its data-parallel rank.
	Engine int
	// Recovering is set if it runs no step just now.
	Recovering bool
	// Requests counts its live requests.
	Requests int
	// BacklogTokens counts the tokens of their prompts that it has yet to compute.
	BacklogTokens int
	// Prefix names the blocks at the start of the prompt that it has or is computing.
	Prefix []*tracing.Content
}

func (c Candidate) load() int { return c.Requests + c.BacklogTokens/tokensPerLoad }

func (c Candidate) prefixTokens() int { return len(c.Prefix) * messages.BlockTokens }

// cost is the engine's load once it has a prompt too.
func (c Candidate) cost(prompt []int32) int {
	return c.load() + (len(prompt)-c.prefixTokens())/tokensPerLoad
}

// Choice is an engine, and why it was chosen.
type Choice struct {
	tracing.Routed
	// Engine is its data-parallel rank.
	Engine int
}

func (c Candidate) chosenBy(reason tracing.RouteReason) Choice {
	return Choice{Engine: c.Engine, Routed: tracing.Routed{Reason: reason, PrefixTokens: c.prefixTokens(), Load: c.load()}}
}

// Question is a request that needs an engine.
type Question struct {
	// Prompt is the request's.
	Prompt []int32
	// Pinned is the engine that its client asked for, or nil.
	Pinned *int
	// OfSibling is the engine that another choice of its prompt was last given to, or nil.
	OfSibling *int
}

// Router remembers its latest choices. The zero value is ready for use.
type Router struct {
	// recent has the prompts that found a prefix, oldest first.
	recent []branch
	// next is the engine whose turn it is when nothing else tells two apart.
	next int
}

// branch is where a prompt went on from the longest prefix that any engine had.
type branch struct {
	// from is the key of the prefix's last block, or 0 if there was no prefix.
	from chain.Key
	// tokens are the prompt's next ones. They tell a new prompt from a repeated one.
	tokens [messages.BlockTokens]int32
	// engine is the one that got the prompt.
	engine int
}

// Choose picks one of the candidates, of which there must be some.
func (r *Router) Choose(q Question, candidates []Candidate) Choice {
	if c, ok := find(candidates, q.Pinned); ok {
		return c.chosenBy(tracing.RoutePinned)
	}
	if c, ok := find(candidates, q.OfSibling); ok {
		return c.chosenBy(tracing.RouteSibling)
	}
	return r.weigh(q.Prompt, candidates)
}

func find(candidates []Candidate, engine *int) (Candidate, bool) {
	for _, c := range candidates {
		if engine != nil && c.Engine == *engine {
			return c, true
		}
	}
	return Candidate{}, false
}

// weigh chooses by prefix and load.
func (r *Router) weigh(prompt []int32, candidates []Candidate) Choice {
	longest := slices.MaxFunc(candidates, func(a, b Candidate) int { return cmp.Compare(len(a.Prefix), len(b.Prefix)) })
	b := branchOf(prompt, longest)
	sent, common := r.recall(b)
	lighter := func(x, y Candidate) int {
		return cmp.Or(
			falseFirst(x.Recovering, y.Recovering),
			cmp.Compare(x.load(), y.load()),
			cmp.Compare(sent[x.Engine], sent[y.Engine]),
			falseFirst(x.Engine < r.next, y.Engine < r.next))
	}
	lightest := slices.MinFunc(candidates, lighter)
	holder := slices.MinFunc(candidates, func(x, y Candidate) int {
		return cmp.Or(cmp.Compare(len(y.Prefix), len(x.Prefix)), lighter(x, y))
	})
	overloaded := holder.cost(prompt) > lightest.cost(prompt)*3/2+spareLoad
	if len(holder.Prefix) > shortestPrefix(candidates) && !overloaded && !common {
		r.remember(b, holder.Engine)
		return holder.chosenBy(tracing.RoutePrefix)
	}
	r.remember(b, lightest.Engine)
	r.next = lightest.Engine + 1
	return lightest.chosenBy(tracing.RouteLoad)
}

func shortestPrefix(candidates []Candidate) int {
	shortest := len(candidates[0].Prefix)
	for _, c := range candidates {
		shortest = min(shortest, len(c.Prefix))
	}
	return shortest
}

func branchOf(prompt []int32, c Candidate) (b branch) {
	if len(c.Prefix) > 0 {
		b.from = chain.KeyOf(c.Prefix[len(c.Prefix)-1])
		copy(b.tokens[:], prompt[c.prefixTokens():])
	}
	return b
}

// recall counts, by engine, the recent prompts that went on from the same prefix as b.
// It also reports whether so many of them differ from b and each other that it is common.
func (r *Router) recall(b branch) (sent map[int]int, common bool) {
	sent = map[int]int{}
	others := map[[messages.BlockTokens]int32]bool{}
	for _, earlier := range r.recent {
		if earlier.from == b.from {
			sent[earlier.engine]++
			others[earlier.tokens] = true
		}
	}
	delete(others, b.tokens)
	return sent, len(others) >= commonBranches
}

func (r *Router) remember(b branch, engine int) {
	if b.from == 0 {
		return
	}
	b.engine = engine
	if len(r.recent) == rememberedRoutes {
		r.recent = r.recent[1:]
	}
	r.recent = append(r.recent, b)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
