package route

import (
	"sort"
	"sync"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// Prefixes knows which blocks one engine can find, in either tier. It is a
// [tracing.Observer], and is safe for concurrent use.
//
// It follows only the full group, whose blocks every hit needs. So the engine may find
// less than it says, if the window's blocks have been evicted.
type Prefixes struct {
	// mu guards tiers.
	mu sync.Mutex
	// tiers has the key of each published block.
	tiers [messages.Tiers]map[chain.Key]struct{}
}

// NewPrefixes returns those of an empty cache.
func NewPrefixes() *Prefixes {
	p := &Prefixes{}
	for tier := range p.tiers {
		p.tiers[tier] = map[chain.Key]struct{}{}
	}
	return p
}

// Observe implements [tracing.Observer].
func (p *Prefixes) Observe(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Began:
		if !detail.Adopts {
			p.empty()
		}
	case *tracing.Blocks:
		if detail.Group != messages.Full {
			return
		}
		switch detail.Action {
		case tracing.Publish:
			p.add(detail)
		case tracing.Withdraw, tracing.Lose:
			p.remove(detail)
		}
	}
}

func (p *Prefixes) empty() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, keys := range p.tiers {
		clear(keys)
	}
}

func (p *Prefixes) add(published *tracing.Blocks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range published.Blocks {
		p.tiers[published.Tier][chain.KeyOf(published.Blocks[i].Content)] = struct{}{}
	}
}

func (p *Prefixes) remove(gone *tracing.Blocks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range gone.Blocks {
		delete(p.tiers[gone.Tier], chain.KeyOf(gone.Blocks[i].Content))
	}
}

// Find returns how many of a prompt's first blocks the engine has. It bisects, so that no
// prompt holds up the engine's steps. That is right as long as prefixes are evicted from
// their ends.
func (p *Prefixes) Find(prompt []*tracing.Content) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return sort.Search(len(prompt), func(i int) bool {
		key := chain.KeyOf(prompt[i])
		_, onDevice := p.tiers[messages.Device][key]
		_, onHost := p.tiers[messages.Host][key]
		return !onDevice && !onHost
	})
}

// Shared returns how many first blocks two prompts have in common.
func Shared(a, b []*tracing.Content) int {
	return sort.Search(min(len(a), len(b)), func(i int) bool { return a[i].Hash != b[i].Hash })
}
