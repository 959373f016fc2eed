package request

import (
	"slices"

	"troupe/actors/internal/chain"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// begin submits the request, with all it has produced, to an epoch's scheduler.
func (t *requestState) begin(epoch uint64) {
	if t.ending != nil {
		t.retireIfDone()
		return
	}
	// An acquitted request may be told to begin before it has left, or just after.
	if t.accusation != "" || t.submitted {
		return
	}
	t.mayReadCache = t.PrefixCaching && !t.noCacheReads
	r := &t.Request
	job := mail.Job{
		Request: t.ID, Priority: r.Priority, Prompt: t.Prompt, Tokens: chain.Tokens{Prompt: r.Prompt, Output: slices.Clone(t.output)},
		Images: r.Images, Sampling: r.Sampling, Root: chain.Root{Model: t.model, Salt: r.CacheSalt},
		NoCacheReads: t.noCacheReads, Poison: t.Poison,
	}
	if t.PrefixCaching {
		job.Contents = chain.Extend(t.Prompt.Contents(r, job.Root), job.Tokens, job.Images, job.Root)
	}
	t.Epoch = epoch
	t.submitted = true
	t.drafts = nil
	t.Note(t.out, &tracing.Submitted{})
	enqueue := mail.Enqueue{Job: job}
	if !t.awaitsCredit {
		enqueue.Next = new(t.next())
	}
	t.out.Send(mail.Scheduler(epoch), enqueue)
}

// proceed makes the request ready for another step.
func (t *requestState) proceed() {
	if t.submitted && !t.leaving {
		next := t.next()
		t.usableDrafts = len(next.Drafts)
		t.out.Send(mail.Scheduler(t.Epoch), mail.Continue{Request: t.ID, Next: next})
	}
}

// next keeps the drafts that could become output, and finds the mask before and
// after each. This may be slow, and then only this request misses a step.
func (t *requestState) next() mail.Next {
	next := mail.Next{Drafts: t.drafts[:min(len(t.drafts), t.Request.MaxTokens-len(t.output)-1)]}
	if t.alone() {
		next.AloneUntil = t.furthest + 1
	}
	if at := slices.IndexFunc(next.Drafts, t.isStopToken); at >= 0 {
		next.Drafts = next.Drafts[:at]
	}
	next.PermitTokens = min(t.Request.MaxTokens, t.read+t.CreditTokens)
	if t.constraint == nil {
		return next
	}
	next.MaskPosition = len(t.Request.Prompt) + len(t.output) - 1
	state := t.constraint
	next.Masks = []messages.Mask{state.Mask()}
	for i, draft := range next.Drafts {
		var ok bool
		state, ok = state.Next(draft)
		if !ok {
			next.Drafts = next.Drafts[:i]
			break
		}
		next.Masks = append(next.Masks, state.Mask())
	}
	return next
}

func (t *requestState) isStopToken(token int32) bool {
	return slices.Contains(t.Request.Sampling.StopTokens, token)
}
