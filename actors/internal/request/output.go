package request

import (
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// stepped takes a step's result.
func (t *requestState) stepped(msg mail.Stepped) {
	row := msg.Row
	result := msg.Result
	if result.NonFinite {
		t.nonFinite()
		return
	}
	if t.Poison == messages.FaultRequest {
		panic("injected fault in a request")
	}
	accepted := max(0, len(result.Tokens)-1)
	// A chained row has all the drafts that the workers made, usable or not.
	drafts := min(row.Drafts, t.usableDrafts)
	advanced := &tracing.Advanced{
		Position: row.Position, Before: len(t.output), Drafts: drafts, Accepted: min(accepted, drafts),
		Images: len(row.Images), ImageHits: result.ImageHits, ImageTime: result.ImageTime, StepTime: msg.Elapsed,
	}
	if msg.Prefill {
		advanced.PrefillTokens = len(row.Tokens)
	}
	t.reach(row.Position + len(row.Tokens) - row.Drafts + accepted)
	if !row.Sample {
		t.Move(t.out, chunk, advanced)
		return
	}

	// The scheduler lets a job that has sampled resume from the cache, however it was submitted.
	t.mayReadCache = t.PrefixCaching
	ending := t.accept(result.Tokens)
	advanced.Delivered = len(t.output) - advanced.Before
	t.Move(t.out, token, advanced)
	output := messages.Output{
		Tokens: result.Tokens[:advanced.Delivered], Scores: result.Scores[:min(len(result.Scores), advanced.Delivered)],
		CachedTokens: t.cachedTokens,
	}
	if advanced.Before == 0 {
		output.PromptScores = t.Prompt.Scores()
	}
	t.drafts = result.Drafts
	switch {
	case ending != nil:
		t.endWith(output, *ending)
		return
	case len(t.output)-t.read >= t.CreditTokens:
		t.awaitsCredit = true
		t.Move(t.out, pause, nil)
		t.out.Send(mail.Scheduler(t.Epoch), mail.Pause{Request: t.ID})
	default:
		t.proceed()
	}
	t.deliver(output)
}

// deliver is the only way to the client. It shows the checker the effect's own tokens.
func (t *requestState) deliver(output messages.Output) {
	if len(output.Tokens) > 0 {
		t.Note(t.out, &tracing.Delivered{Tokens: output.Tokens})
	}
	t.out.Do(mail.Deliver{Output: output})
}

// accept appends tokens one at a time until one ends the request, so a step of
// several ends exactly where single steps would.
func (t *requestState) accept(tokens []int32) *messages.Ending {
	for _, token := range tokens {
		t.output = append(t.output, token)
		if t.isStopToken(token) {
			return &messages.Ending{Reason: messages.ReasonStop}
		}
		if t.stop != nil {
			var matched string
			t.stop, matched = t.stop.Next(token)
			if matched != "" && len(t.output) > t.Request.Sampling.MinTokens {
				return &messages.Ending{Reason: messages.ReasonStop, StopString: matched}
			}
		}
		if len(t.output) == t.Request.MaxTokens {
			return &messages.Ending{Reason: messages.ReasonLength}
		}
		if t.constraint != nil {
			var ok bool
			t.constraint, ok = t.constraint.Next(token)
			if !ok {
				return endingOf(t.constraint)
			}
		}
	}
	return nil
}

// endingOf says why a constraint did not take a token that was sampled.
func endingOf(refused messages.Constraint) *messages.Ending {
	if ended, ok := refused.(messages.EndedConstraint); ok {
		return new(ended.Ending())
	}
	return &messages.Ending{Reason: messages.ReasonError, Cause: "no token satisfies both the output format " +
		"and the sampling settings; relax min_tokens, allowed_token_ids, bad_words or ignore_eos"}
}

// credit lets a paused request go on once its client has caught up.
func (t *requestState) credit(read int) {
	t.read = max(t.read, read)
	if !t.awaitsCredit || t.ending != nil || len(t.output)-t.read >= t.CreditTokens {
		return
	}
	t.awaitsCredit = false
	if t.State == tracing.Paused {
		t.Move(t.out, credit, nil)
	}
	t.proceed()
}
