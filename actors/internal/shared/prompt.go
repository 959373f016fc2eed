// Package shared has what the choices of one prompt work out once for all of
// them: the hashes of its blocks, and its scores.
//
// Each is written once and follows from the prompt alone. So any actor may read
// them, and they outlive a restart of the engine.
package shared

import (
	"slices"
	"sync"
	"sync/atomic"

	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// Prompt is common to the choices of one prompt.
type Prompt struct {
	// Number is that of the prompt's first choice.
	Number uint64
	// Reply is the number of the first choice of the reply's first prompt.
	Reply uint64

	// hashing guards [Prompt.contents].
	hashing sync.Mutex
	// contents has the hashes of the prompt's whole blocks. Engines have one root for it,
	// unless their cards lay the weights out differently.
	contents map[chain.Root][]*tracing.Content
	// scores is nil until some choice has computed the whole prompt.
	scores atomic.Pointer[[]messages.Score]
}

// Contents returns the hashes of the whole blocks of the prompt that r has. Only the first choice
// to ask does the hashing. The caller may append to the result.
func (p *Prompt) Contents(r *messages.Request, root chain.Root) []*tracing.Content {
	p.hashing.Lock()
	defer p.hashing.Unlock()
	if p.contents == nil {
		p.contents = map[chain.Root][]*tracing.Content{}
	}
	if p.contents[root] == nil {
		p.contents[root] = slices.Clip(chain.Extend(nil, chain.Tokens{Prompt: r.Prompt}, r.Images, root))
	}
	return p.contents[root]
}

// Scored reports whether the prompt has its scores.
func (p *Prompt) Scored() bool { return p.scores.Load() != nil }

// SetScores gives the prompt its scores, unless it has them.
func (p *Prompt) SetScores(scores []messages.Score) { p.scores.CompareAndSwap(nil, &scores) }

// Scores returns the prompt's scores, or nil. Nobody may change them.
func (p *Prompt) Scores() []messages.Score {
	if scores := p.scores.Load(); scores != nil {
		return *scores
	}
	return nil
}
