package runner

import (
	"slices"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// collect waits for a round and fills in its rows' results.
func (r *Runner) collect(rd *round) error {
	if err := rd.wait(); err != nil {
		return err
	}
	out := r.outputs.arrays(rd.shape)
	outcomes, candidates := r.outputs.downloaded(out)
	picks := host[ops.Pick](&r.samplingInputs.buffer, r.samplingArrays(rd.shape).picks)
	draftColumns := out.draftColumns()
	for i := range rd.rows {
		w := &rd.rows[i]
		if w.sequel == nil {
			continue
		}
		w.accept(w.ownPicks(picks), outcomes[w.sequence.FirstPick:], candidates)
		for _, drafts := range draftColumns {
			w.result.Drafts = append(w.result.Drafts, host[int32](&r.outputs.buffer, drafts)[i])
		}
		w.sequel.learn(w.result)
		if w.result.NonFinite {
			// The retry must not meet a spoiled image again.
			r.images.forget()
		}
	}
	return r.scorePrompts(rd.states.hidden, rd.rows)
}

// accept takes outcomes up to the first that departs from its draft, as
// ops.Acceptance does.
func (w *work) accept(picks []ops.Pick, outcomes []ops.Outcome, candidates []messages.Candidate) {
	drafts := w.Tokens[len(w.Tokens)-w.Drafts:]
	for i, pick := range picks {
		outcome := outcomes[i]
		if outcome.NonFinite != 0 {
			w.result.NonFinite = true
			return
		}
		if pick.Draft == ops.AnyToken {
			outcome.Token, pick.Draft = drafts[i], drafts[i]
		}
		w.result.Tokens = append(w.result.Tokens, outcome.Token)
		if pick.Top != ops.None {
			w.result.Scores = append(w.result.Scores, score(pick, outcome, candidates))
		}
		if outcome.Token != pick.Draft {
			return
		}
	}
}

func score(pick ops.Pick, outcome ops.Outcome, candidates []messages.Candidate) messages.Score {
	return messages.Score{
		Token: outcome.Token, Logprob: outcome.Logprob, Rank: outcome.Rank,
		Top: slices.Clone(candidates[pick.FirstCandidate:][:pick.Top]),
	}
}

// scorePrompts scores the rows' targets, as many at a time as the buffers hold.
func (r *Runner) scorePrompts(hidden ops.Tensor, rows []work) error {
	for _, w := range rows {
		top := min(w.promptScoring.Top, r.model.Info.VocabularySize)
		most, first := min(model.MaxLogitRows, r.outputs.maxCandidates/max(1, top)), int(w.sequence.FirstRow)
		for targets := range slices.Chunk(w.Targets, most) {
			if err := r.scoreTargets(hidden.RowRange(first, len(targets)), targets, top, w.result); err != nil {
				return err
			}
			first += len(targets)
		}
	}
	return nil
}

func (r *Runner) scoreTargets(hidden ops.Tensor, targets []int32, top int, result *messages.RowResult) error {
	s, picks := shape{picks: len(targets)}, make([]ops.Pick, len(targets))
	r.outputs.candidates = 0
	for i, target := range targets {
		picks[i] = plainPick
		picks[i].Target = target
		r.outputs.reserve(&picks[i], messages.Scoring{Wanted: true, Top: top}, r.model.Info.VocabularySize)
	}
	// The round is over, so its buffers are free.
	r.outputs.round = 0
	in, out := r.samplingArrays(s), r.outputs.arrays(s)
	r.device.Upload(in.picks.Addr, ops.BytesOf(picks))
	r.sample(hidden, in, out, 0)
	wait := r.outputs.queueDownload(r.device, out)
	if err := wait(); err != nil {
		return err
	}
	outcomes, candidates := r.outputs.downloaded(out)
	for i, outcome := range outcomes {
		result.NonFinite = result.NonFinite || outcome.NonFinite != 0
		result.PromptScores = append(result.PromptScores, score(picks[i], outcome, candidates))
	}
	return nil
}
