package replay

import (
	"math/rand/v2"

	"troupe/actors/internal/tape"
	"troupe/messages"
)

// From mid-epoch the machines begin in another state than they had, and drift. A fault that
// needs one block to be the next victim may then be missed by a step. Two things make up
// for that. A request that has fallen behind gets steps that the recording does not have.
// And a replay that ends clean is tried again, with some steps early or late.
const (
	// mostTries bounds the tries of a short recording.
	mostTries = 200
	// triedWork bounds the cues and blocks of all tries together.
	triedWork = 3 << 20
	// catchUpSteps bounds the extra steps for one cue.
	catchUpSteps = 64
)

// triesFor returns how often a recording may be played. It depends on nothing else, so
// a verdict is the same on every machine.
func triesFor(r *tape.Recording) int {
	if !r.MidEpoch {
		return 1
	}
	work := len(r.Cues) + len(r.Blocks)
	for _, job := range r.Jobs {
		work += messages.Blocks(job.Tokens)
	}
	return max(1, min(mostTries, triedWork/work))
}

// jitter moves some steps of one try. The zero value moves none.
type jitter struct {
	// dice is nil for the first try.
	dice *rand.Rand
	// oneIn is the odds against each step.
	oneIn int
}

func jitterFor(try int) jitter {
	if try == 1 {
		return jitter{}
	}
	dice := rand.New(rand.NewPCG(uint64(try), 0))
	return jitter{dice: dice, oneIn: 2 << dice.IntN(5)}
}

func (j jitter) strikes() bool { return j.dice != nil && j.dice.IntN(j.oneIn) == 0 }

// extraStep ends the oldest step before its cue, and reports whether there was one.
func (p *player) extraStep() bool {
	p.endGrace()
	p.endUnrecordedCopies()
	inFlight := len(p.steps[0]) > 0
	for rank := range p.steps {
		p.report(rank, nil)
	}
	return inFlight
}

// catchUp runs extra steps until a request owes an answer, and reports whether it does.
// The others soon sit these out, since their answers wait for their cues.
func (p *player) catchUp(r *request) bool {
	for range catchUpSteps {
		if r.questions > 0 || r.paused || p.crashed() || !p.extraStep() {
			break
		}
	}
	return r.questions > 0
}

// catchUpTo brings a request to where it was at a cue of its own.
func (p *player) catchUpTo(cue tape.Cue) {
	r := p.requests[cue.Request]
	if !p.MidEpoch || r == nil {
		return
	}
	if cue.Kind != tape.Leave {
		p.catchUp(r)
		return
	}
	for range catchUpSteps {
		if r.tokens >= cue.Tokens || !p.catchUp(r) || r.tokens >= cue.Tokens {
			return
		}
		p.proceed(cue.Request, r.next)
	}
}
