package replay

import (
	"maps"
	"slices"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
	"troupe/messages"
	"troupe/tracing"
)

// request stands in for a request's actor, and for its slot in the workers.
type request struct {
	// job is its number in the recording.
	job int
	// stepEnds has the lengths that the recorded steps brought it to.
	stepEnds map[int]bool
	// mostTokens is the length at which it would have outgrown the pool.
	mostTokens int

	// tokens is its length, as far as the scheduler has told it.
	tokens int
	// pickedTokens is its length as the workers know it.
	pickedTokens int
	// next is what it last said that it brings to a step.
	next tape.Next
	// questions counts the answers that it owes.
	questions int
	// paused is set from its Pause until its next Continue.
	paused bool
	// failed is set after non-finite logits. It can then only leave.
	failed bool
}

// endsStep reports whether a step that brings r to a length ends there.
func (r *request) endsStep(tokens int) bool { return len(r.stepEnds) == 0 || r.stepEnds[tokens] }

func (p *player) newRequest(cue tape.Cue) *request {
	r := &request{
		job: cue.Job, stepEnds: map[int]bool{}, tokens: cue.Tokens, pickedTokens: cue.Tokens, next: cue.Next, paused: cue.Paused,
	}
	end := p.job(r.job).Tokens
	for _, burst := range slices.Backward(p.job(r.job).Bursts) {
		r.stepEnds[end] = true
		end -= int(burst)
	}
	chunk := cache.PeakChunk(p.promptOf(r.job).request.Images, p.Cache.DraftTokens)
	r.mostTokens = p.Cache.Layout.CapacityTokens(p.Cache.Pages[messages.Device], chunk) + 1
	return r
}

func (p *player) enqueue(cue tape.Cue) {
	r := p.newRequest(cue)
	if r.tokens >= r.mostTokens {
		// A recording can begin between a request's last token and its Leave.
		p.tell(mail.Unpark{Request: cue.Request})
		return
	}
	p.requests[cue.Request] = r
	recorded := p.job(r.job)
	prompt := p.promptOf(r.job)
	enqueue := mail.Enqueue{Job: mail.Job{
		Request: cue.Request, Priority: recorded.Priority, Prompt: prompt.shared, Tokens: p.sequence(r.job, r.tokens),
		Images: prompt.request.Images, Root: prompt.root(), NoCacheReads: recorded.NoCacheReads, Poison: recorded.Poison,
		Sampling: p.sampling(r),
	}}
	job := &enqueue.Job
	if p.Cache.PrefixCaching {
		job.Contents = p.hash(r.job, job.Tokens)
	}
	if !r.paused {
		enqueue.Next = new(p.next(r))
	}
	// The checker has not seen the output so far picked, so it is told of that as prompt.
	asked := &tracing.Prompted{Tokens: job.Tokens.Range(0, r.tokens), Images: job.Images, Salt: job.Root.Salt}
	p.record(tracing.Record{Actor: tracing.Request, ID: cue.Request, From: tracing.New, To: tracing.Waiting, Detail: asked})
	p.tell(enqueue)
}

// sampling has what the scheduler looks at.
func (p *player) sampling(r *request) messages.Sampling {
	const tokenBytes = 4
	recorded := p.job(r.job)
	if count := recorded.OptionBytes / tokenBytes; count > len(p.options) {
		p.options = make([]int32, count)
	}
	return messages.Sampling{
		Allowed:        p.options[:recorded.OptionBytes/tokenBytes],
		PromptLogprobs: messages.Scoring{Wanted: recorded.ScoresPrompt && r.tokens == p.Prompts[recorded.Prompt].Tokens},
	}
}

// drafts returns guesses at r's tokens from a position on. They are right for as
// long as the recorded ones were.
func (p *player) drafts(r *request, position, count int) []int32 {
	drafts := p.tokens(r.job, position, position+count)
	for i := range drafts {
		if r.endsStep(position + i + 1) {
			drafts[i] = wrongDraft
		}
	}
	return drafts
}

func (p *player) next(r *request) mail.Next {
	next := mail.Next{
		Drafts:     p.drafts(r, r.tokens, min(int(r.next.Drafts), r.mostTokens-r.tokens-1)),
		AloneUntil: int(r.next.AloneUntil), PermitTokens: int(r.next.PermitTokens),
	}
	if r.next.Masked {
		next.Masks = make([]messages.Mask, 1+len(next.Drafts))
		next.MaskPosition = r.tokens - 1
	}
	return next
}

func (p *player) proceed(number uint64, next tape.Next) {
	r := p.requests[number]
	if r == nil || r.questions == 0 && !r.paused {
		return
	}
	// With two steps in flight, the answer to the first may come after the second.
	if r.questions < 2 && (r.failed || r.tokens >= r.mostTokens) {
		return
	}
	r.next = next
	if !r.paused {
		r.questions--
	}
	r.paused = false
	p.tell(mail.Continue{Request: number, Next: p.next(r)})
}

func (p *player) pause(number uint64) {
	if r := p.requests[number]; r != nil && r.questions > 0 {
		r.questions--
		r.paused = true
		p.tell(mail.Pause{Request: number})
	}
}

func (p *player) leave(number uint64) {
	delete(p.requests, number)
	p.tell(mail.Leave{Request: number})
}

// requestHears takes the scheduler's mail for a request.
func (p *player) requestHears(number uint64, message mail.Message) {
	r := p.requests[number]
	if r == nil {
		return
	}
	switch msg := message.(type) {
	case mail.Stepped:
		r.tokens += len(msg.Result.Tokens)
		r.failed = r.failed || msg.Result.NonFinite
		if msg.Row.Sample || msg.Result.NonFinite {
			r.questions++
		}
	case mail.Interrupted:
		if msg.Strike {
			r.questions++
		}
	}
}

// answerAll has each request go on to its recorded length, and a step further.
func (p *player) answerAll() {
	for _, number := range slices.Sorted(maps.Keys(p.requests)) {
		switch r := p.requests[number]; {
		case r.questions == 0:
		case r.failed || r.tokens > p.job(r.job).Tokens || r.tokens >= r.mostTokens:
			p.leave(number)
		default:
			p.proceed(number, r.next)
		}
	}
}
