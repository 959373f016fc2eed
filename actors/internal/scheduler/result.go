package scheduler

import (
	"fmt"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// endStep gives each job of a reported step its result.
func (m *Machine) endStep(f *flight) {
	stepped := &tracing.Stepped{
		Step: f.step.ID, Tokens: f.step.Tokens(), Elapsed: f.result.Elapsed, Finished: f.finished,
		Results: f.result.Rows, Kept: make([]int, len(f.shares)),
	}
	for i, s := range f.shares {
		if s.job.state == stepping && !s.late {
			stepped.Kept[i] = keptPositions(&f.step.Rows[i], &f.result.Rows[i])
		}
	}
	m.Move(m.out, stepDone, stepped)
	m.cache.EndStep()
	m.lastReported = f.step.ID
	m.awaited = 0
	sampled := false
	for i, s := range f.shares {
		switch {
		case s.job.state != stepping:
		case s.late:
			s.endLateRow()
		default:
			m.handling = s.job
			m.endRow(f, i, stepped.Kept[i])
			m.handling = nil
			sampled = sampled || f.step.Rows[i].Sample
		}
	}
	if f.step.CanaryTokens > 0 {
		m.passCanary()
	}
	over := mail.GraceOver{Step: f.step.ID}
	switch {
	case m.awaited > 0:
		m.out.SendAfter(m.graceAfter(f), mail.Scheduler(m.Epoch), over)
	case sampled:
		// The next plan gets a transition of its own, or a panic in it would take
		// these tokens with it.
		m.awaited++
		m.out.Send(mail.Scheduler(m.Epoch), over)
	}
}

// keptPositions counts a row's positions but for its rejected drafts.
func keptPositions(row *messages.Row, result *messages.RowResult) int {
	switch picks := len(result.Tokens); {
	case result.NonFinite:
		return 0
	case !row.Sample:
		return row.Count()
	case picks < 1 || picks > 1+row.Drafts:
		panic(fmt.Sprintf("a worker returned %d tokens for %d drafts", picks, row.Drafts))
	default:
		return row.Count() - row.Drafts + picks - 1
	}
}

// endRow applies the result of a step's row i to its job, and passes it to the request.
func (m *Machine) endRow(f *flight, i, kept int) {
	s := f.shares[i]
	j := s.job
	row := j.resolve(&f.step.Rows[i])
	result := &f.result.Rows[i]
	if j.lastRow == &f.step.Rows[i] {
		j.state = resident
		j.lastRow = nil
	}
	j.planned -= s.tokens - kept
	if result.NonFinite {
		j.state = failed
	} else {
		m.advance(j, row, result, kept)
	}
	if row.Sample || result.NonFinite {
		j.ask()
		if j.state != stepping || j.lastRow.MasksFollow {
			m.await(j)
		}
	}
	m.out.Send(j.address(), mail.Stepped{Epoch: m.Epoch, Row: row, Result: result, Prefill: s.prefill, Elapsed: f.result.Elapsed})
}

func (m *Machine) advance(j *job, row *messages.Row, result *messages.RowResult, kept int) {
	j.computed += kept
	j.Tokens.Output = append(j.Tokens.Output, result.Tokens...)
	j.drafts = result.Drafts
	j.collectScores(row, result)
	if row.Sample {
		// Should it be preempted from here on, it may resume from the cache.
		j.NoCacheReads = false
	}
	if j.computed >= j.next.AloneUntil {
		j.next.AloneUntil = 0
	}
	if len(j.unanswered) == 0 {
		m.cache.Commit(j.kv, j.computed)
	}
}
