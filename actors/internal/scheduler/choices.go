package scheduler

import (
	"slices"

	"troupe/messages"
)

// nextChoice returns the first waiting choice of r that can be admitted, or nil.
func (m *Machine) nextChoice(r *reply) *job {
	var heldBack *job
	for _, j := range r.waiting {
		switch {
		case j.consent != given, heldBack != nil && j.Prompt == heldBack.Prompt:
		case m.waitsForPrompt(j):
			heldBack = j
		default:
			return j
		}
	}
	return nil
}

// waitsForPrompt reports whether another choice is computing what j would
// otherwise compute again: the scores of their prompt, or its whole blocks.
func (m *Machine) waitsForPrompt(j *job) bool {
	reusableTokens := (j.promptTokens() - 1) / messages.BlockTokens * messages.BlockTokens
	return slices.ContainsFunc(j.reply.running, func(other *job) bool {
		return other.Prompt == j.Prompt && (j.scoresPrompt() || m.cache.PrefixCaching && other.computed < reusableTokens)
	})
}

// collectScores keeps the prompt scores of a row, and shares them out after the
// prompt's last chunk.
func (j *job) collectScores(row *messages.Row, result *messages.RowResult) {
	if !j.scoresPrompt() {
		return
	}
	if j.promptScores == nil {
		j.promptScores = slices.Grow(j.promptScores, j.promptTokens()-1)
	}
	j.promptScores = append(j.promptScores, result.PromptScores...)
	if row.Sample {
		j.Prompt.SetScores(j.promptScores)
	}
}

// start describes j to workers that do not know it. It leaves out what they have
// in the slot of another choice.
func (j *job) start() *messages.Start {
	start := &messages.Start{Sampling: j.Sampling, PromptTokens: j.promptTokens()}
	sharedTokens := 0
	if sibling := j.bestSibling(); sibling != nil {
		sharedTokens = j.tokensInCommon(sibling)
		start.Sibling = &messages.Sibling{Request: sibling.Request, Slot: sibling.slot, Tokens: sharedTokens}
		start.Sampling.Bias = nil
		start.Sampling.Allowed = nil
		start.Sampling.BadWords = nil
		start.Sampling.StopTokens = nil
	}
	start.History = j.Tokens.Range(sharedTokens, j.computed)
	return start
}

// bestSibling returns, of the reply's choices that the workers know, the one
// that has most of j's tokens. It returns nil if they know none.
func (j *job) bestSibling() (best *job) {
	for _, other := range j.reply.running {
		if other.slotStarted && (best == nil || j.tokensInCommon(other) > j.tokensInCommon(best)) {
			best = other
		}
	}
	return best
}

// tokensInCommon counts the prompt tokens that both j and other have behind them.
func (j *job) tokensInCommon(other *job) int {
	if other.Prompt != j.Prompt {
		return 0
	}
	return min(j.computed, other.computed, j.promptTokens())
}
