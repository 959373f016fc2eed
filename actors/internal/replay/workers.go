package replay

import (
	"slices"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
	"troupe/messages"
	"troupe/tracing"
)

// step is one that the workers have.
type step struct {
	// frame is what the scheduler sent.
	frame *messages.Step
	// requests has the request of each row, even if that has left since.
	requests []*request
	// masks counts those that have followed the frame, by row. It is nil until they come.
	masks map[int]int
}

func (s *step) takeMasks(frame *messages.Masks) {
	s.masks = map[int]int{}
	for _, row := range frame.Rows {
		s.masks[row.Row] = len(row.Masks)
	}
}

// mostPicks returns how many tokens a row may give. It is 0 if its masks were late.
func (s *step) mostPicks(i int) int {
	switch row := &s.frame.Rows[i]; {
	case row.MasksFollow:
		return s.masks[i]
	case row.Sample:
		return 1 + row.Drafts
	}
	return 0
}

// canEnd reports whether a rank has a step, and all that it needs for it.
func (p *player) canEnd(rank int) bool {
	steps := p.steps[rank]
	return len(steps) > 0 && (steps[0].masks != nil || !steps[0].frame.AwaitsMasks())
}

func (p *player) newStep(frame *messages.Step) *step {
	s := &step{frame: frame}
	for i := range frame.Rows {
		s.requests = append(s.requests, p.requests[frame.Rows[i].Request])
	}
	return s
}

// recordChild makes the record of a worker or a keeper. None is ever Busy, since
// the next epoch must not wait for it.
func (p *player) recordChild(actor tracing.Actor, rank int, detail tracing.Detail) {
	p.record(tracing.Record{Actor: actor, ID: uint64(rank), From: tracing.Ready, To: tracing.Ready, Detail: detail})
}

func (p *player) recordWorkers(state tracing.State, generation uint64) {
	for rank := range p.steps {
		p.record(tracing.Record{Actor: tracing.Worker, ID: uint64(rank), From: state, To: state, Detail: &tracing.Process{Generation: generation}})
	}
}

func (p *player) dispatch(rank int, s *step) {
	p.steps[rank] = append(p.steps[rank], s)
	p.recordChild(tracing.Worker, rank, &tracing.Dispatched{Step: s.frame.ID, Generation: s.frame.Generation})
}

func (p *player) playReport(cue tape.Cue) {
	if !p.canEnd(cue.Rank) {
		// The scheduler may be waiting for an answer that the recorded one never asked for.
		p.endGrace()
	}
	if cue.Rank == 0 {
		p.result.Steps++
		if steps := p.steps[0]; len(steps) > 0 && len(steps[0].frame.Rows) == cue.Rows && steps[0].frame.Tokens() == cue.Tokens {
			p.result.StepsAsRecorded++
		}
	}
	if cue.NonFinite == nil && p.jitter.strikes() {
		return
	}
	p.report(cue.Rank, cue.NonFinite)
	if p.jitter.strikes() {
		p.answerAll()
		p.extraStep()
	}
}

// report ends a rank's oldest step, if it can. Some requests get non-finite logits.
func (p *player) report(rank int, nonFinite []uint64) {
	if !p.canEnd(rank) {
		return
	}
	s := p.steps[rank][0]
	p.steps[rank] = p.steps[rank][1:]
	done := &messages.StepDone{ID: s.frame.ID, Epoch: s.frame.Epoch, Generation: s.frame.Generation}
	p.recordChild(tracing.Worker, rank, &tracing.Returned{ID: done.ID})
	if rank == 0 {
		done.Rows = p.compute(s, nonFinite)
	}
	p.tell(mail.StepDone{Rank: rank, Report: done})
}

func (p *player) compute(s *step, nonFinite []uint64) []messages.RowResult {
	results := make([]messages.RowResult, len(s.requests))
	for i, r := range s.requests {
		switch row := &s.frame.Rows[i]; {
		case row.MasksFollow && s.mostPicks(i) == 0:
		case slices.Contains(nonFinite, row.Request):
			results[i].NonFinite = true
			what := tracing.Distrust{Scope: tracing.DistrustRequest, Request: row.Request, Step: s.frame.ID}
			p.recordChild(tracing.Worker, 0, &tracing.Distrusted{Distrust: what})
		case row.Sample:
			start := r.pickedTokens
			r.pickedTokens++
			for r.pickedTokens-start < s.mostPicks(i) && !r.endsStep(r.pickedTokens) {
				r.pickedTokens++
			}
			results[i].Tokens = p.tokens(r.job, start, r.pickedTokens)
			results[i].Drafts = p.drafts(r, r.pickedTokens, s.frame.DraftTokens)
		}
	}
	return results
}

func (p *player) loseWorkers(cue tape.Cue) {
	clear(p.steps)
	for _, r := range p.requests {
		r.pickedTokens = r.tokens
	}
	p.recordWorkers(tracing.Dead, 0)
	p.tell(mail.WorkersLost{DeviceFault: cue.Failed, Distrust: cue.Number})
}
