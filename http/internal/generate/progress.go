package generate

import (
	"sync"
	"time"

	"troupe/messages"
)

// Summary is what a run has done so far, whether or not its client got all of it.
type Summary struct {
	// Choices counts the choices of all prompts.
	Choices int
	// Engine is the data-parallel rank of the one that has the first choice, or had it last.
	Engine int
	// PromptTokens counts each prompt once, whatever n is.
	PromptTokens int
	// CachedTokens is how many of those came from the cache.
	CachedTokens int
	// OutputTokens is summed over the choices.
	OutputTokens int
	// FirstToken runs from the request's arrival to the first token of any choice. It is 0
	// if there was none.
	FirstToken time.Duration
	// LongestGap is the longest silence after a token of any choice, the present one included.
	LongestGap time.Duration
}

// progress follows the output of one choice as it leaves the engine. It is safe for
// concurrent use.
type progress struct {
	// mutex guards the fields below.
	mutex sync.Mutex
	// tokens counts the output.
	tokens int
	// cachedTokens is how much of the prompt came from the cache.
	cachedTokens int
	// first is when the first output came.
	first time.Time
	// last is when the latest did, or zero before the first and after the ending.
	last time.Time
	// longestGap is the longest time between two.
	longestGap time.Duration
}

func (p *progress) add(output messages.Output, now time.Time) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.tokens == 0 && len(output.Tokens) > 0 {
		p.first = now
	}
	p.tokens += len(output.Tokens)
	p.cachedTokens = max(p.cachedTokens, output.CachedTokens)
	p.longestGap = max(p.longestGap, p.silence(now))
	p.last = now
	if output.Ending != nil {
		p.last = time.Time{}
	}
}

// silence returns for how long the next output has been due. The caller holds the mutex.
func (p *progress) silence(now time.Time) time.Duration {
	if p.last.IsZero() {
		return 0
	}
	return now.Sub(p.last)
}

// addTo adds the choice's output to a summary, and returns its cached tokens.
func (p *progress) addTo(summary *Summary, arrived, now time.Time) (cachedTokens int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if wait := p.first.Sub(arrived); p.tokens > 0 && (summary.OutputTokens == 0 || wait < summary.FirstToken) {
		summary.FirstToken = wait
	}
	summary.OutputTokens += p.tokens
	summary.LongestGap = max(summary.LongestGap, p.longestGap, p.silence(now))
	return p.cachedTokens
}

// Summary may be called at any time. Unlike [Run.Usage], it also counts output that
// was never parsed, as that of a whole reply whose client has left.
func (r *Run) Summary() Summary {
	summary := Summary{Choices: len(r.choices)}
	if placed, ok := r.choices[0].stream.(messages.PlacedStream); ok {
		summary.Engine = placed.Engine()
	}
	now := time.Now()
	for i, prompt := range r.Prompts {
		fewestCached := len(prompt.Tokens)
		for _, c := range r.choices[i*r.options.Choices:][:r.options.Choices] {
			fewestCached = min(fewestCached, c.progress.addTo(&summary, r.origin.Arrived, now))
		}
		summary.PromptTokens += len(prompt.Tokens)
		summary.CachedTokens += fewestCached
	}
	return summary
}
