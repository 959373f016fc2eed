package fleet

import (
	"troupe/actors/internal/cache"
	"troupe/actors/internal/chain"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/route"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// place chooses an engine and starts an actor there. If no engine is alive, the request
// goes to fallback, and is ended there like the others.
func (f *Fleet) place(t *Ticket, choice tree.Choice, fallback *engine) {
	s := &stay{ticket: t, engine: fallback, number: choice.Number}
	able := f.able(t, (*engine).takesWork)
	if len(able) == 0 {
		able = f.able(t, (*engine).alive)
	}
	if len(able) > 0 && len(f.engines) > 1 {
		chosen := f.choose(t, able)
		s.engine = f.engines[chosen.Engine]
		s.prompt = t.blocksOn(s.engine.status)
		choice.Routed = &chosen.Routed
		s.addBacklog(len(choice.Request.Prompt) + t.delivered - chosen.PrefixTokens)
	}
	t.stay = s
	t.siblings.engine = &s.engine.number
	s.engine.stays[s.number] = s
	t.client.Placed(s.engine.number, s.number)
	s.engine.tree.Submit(choice, s)
	f.direct(s)
}

// able returns the engines that meet a condition and have the room for a request.
func (f *Fleet) able(t *Ticket, condition func(*engine) bool) (able []*engine) {
	r := &t.choice.Request
	for _, e := range f.engines {
		if !condition(e) {
			continue
		}
		chunk := cache.PeakChunk(r.Images, e.tree.Setup.DraftTokens)
		// The last token needs no KV.
		if len(r.Prompt)+r.MaxTokens-1 <= e.tree.Layout.CapacityTokens(e.status.Pages[messages.Device], chunk) {
			able = append(able, e)
		}
	}
	return able
}

// choose returns one of the able engines.
func (f *Fleet) choose(t *Ticket, able []*engine) route.Choice {
	candidates := make([]route.Candidate, len(able))
	for i, e := range able {
		prompt := t.blocksOn(e.status)
		candidates[i] = route.Candidate{
			Engine: e.number, Recovering: e.status.State != tracing.Serving,
			Requests: len(e.stays), BacklogTokens: int(e.backlogTokens.Load()), Prefix: prompt[:e.prefixBlocks(prompt)],
		}
	}
	return f.router.Choose(route.Question{Prompt: t.choice.Request.Prompt, Pinned: t.choice.Request.Engine, OfSibling: t.siblings.engine}, candidates)
}

// prefixBlocks returns how many of a prompt's first blocks the engine has or is computing.
func (e *engine) prefixBlocks(prompt []*tracing.Content) int {
	blocks := e.prefixes.Find(prompt)
	for _, s := range e.stays {
		if blocks == len(prompt) {
			break
		}
		if s.backlogTokens.Load() > 0 {
			blocks = max(blocks, route.Shared(prompt, s.prompt))
		}
	}
	return blocks
}

// hashPrompt makes [Ticket.blocksOn] quick for every engine, so that it can run under the lock.
func (t *Ticket) hashPrompt() {
	if len(t.fleet.engines) == 1 {
		return
	}
	for _, status := range t.fleet.Statuses() {
		if status.Alive {
			t.blocksOn(status.Status)
		}
	}
}

// blocksOn names the prompt's whole blocks as an engine does.
func (t *Ticket) blocksOn(status mail.Status) []*tracing.Content {
	if !t.fleet.engines[0].tree.PrefixCaching {
		return nil
	}
	r := &t.choice.Request
	return t.choice.Prompt.Contents(r, chain.Root{Model: status.Model, Salt: r.CacheSalt})
}
