package scheduler

import (
	"fmt"
	"slices"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// flight is the step that the workers have.
type flight struct {
	step     *messages.Step
	shares   []share
	reported []bool
	// result is rank 0's.
	result *messages.StepDone
}

func (m *Machine) newStep() *messages.Step {
	m.lastStep++
	return &messages.Step{ID: m.lastStep, Epoch: m.Epoch, Generation: m.generation}
}

// send gives a step to every rank, once the checker has passed it.
func (m *Machine) send(step *messages.Step, shares []share) {
	m.inFlight = &flight{step: step, shares: shares, reported: make([]bool, m.cache.Ranks)}
	m.Move(m.out, send, &tracing.Planned{Step: step})
	for rank := range m.cache.Ranks {
		m.out.Send(mail.Worker(rank), mail.Forward{Frame: step})
	}
}

// report ends the step once every rank has reported it.
func (m *Machine) report(msg mail.StepDone) {
	f := m.inFlight
	if f == nil || msg.Report.ID != f.step.ID || msg.Report.Generation != f.step.Generation {
		return
	}
	f.reported[msg.Rank] = true
	if msg.Rank == 0 {
		f.result = msg.Report
		m.distrustNonFinite(f)
	}
	if slices.Contains(f.reported, false) {
		return
	}
	stepped := &tracing.Stepped{Step: f.step.ID, Tokens: f.step.Tokens(), Elapsed: f.result.Elapsed, Results: f.result.Rows}
	stepped.Kept = make([]int, len(f.shares))
	for i := range f.shares {
		stepped.Kept[i] = keptPositions(&f.step.Rows[i], &f.result.Rows[i])
	}
	m.Move(m.out, stepDone, stepped)
	m.cache.EndStep()
	m.awaited = 0
	for i, s := range f.shares {
		if s.job.state == gone {
			continue
		}
		result := mail.Stepped{
			Epoch: m.Epoch, Row: &f.step.Rows[i], Result: &f.result.Rows[i], Prefill: s.job.prefilling(), Elapsed: stepped.Elapsed,
		}
		m.handleFor(s.job, func() { m.advance(s.job, stepped.Kept[i], result) })
	}
	m.inFlight = nil
	if f.step.CanaryTokens > 0 {
		m.passCanary()
	}
	if m.awaited > 0 {
		m.out.SendAfter(grace, mail.Scheduler(m.Epoch), mail.GraceOver{Step: m.lastStep})
	}
}

// distrustNonFinite does not wait for the other ranks, which may never report.
func (m *Machine) distrustNonFinite(f *flight) {
	for i := range f.result.Rows {
		if f.result.Rows[i].NonFinite {
			m.cache.DistrustRow(f.step.ID, i)
		}
	}
}

// keptPositions counts a row's positions but for its rejected drafts.
func keptPositions(row *messages.Row, result *messages.RowResult) int {
	switch picks := len(result.Tokens); {
	case result.NonFinite:
		return 0
	case !row.Sample:
		return len(row.Tokens)
	case picks < 1 || picks > 1+row.Drafts:
		panic(fmt.Sprintf("a worker returned %d tokens for %d drafts", picks, row.Drafts))
	default:
		return len(row.Tokens) - row.Drafts + picks - 1
	}
}

// advance applies a row's result to its job and passes it to the request.
func (m *Machine) advance(j *job, kept int, result mail.Stepped) {
	if !result.Result.NonFinite {
		j.computed += kept
		j.Tokens.Output = append(j.Tokens.Output, result.Result.Tokens...)
		j.collectScores(result.Row, result.Result)
		if result.Row.Sample {
			// Should it be preempted from here on, it may resume from the cache.
			j.NoCacheReads = false
		}
		if j.computed >= j.next.AloneUntil {
			j.next.AloneUntil = 0
		}
		m.cache.Commit(j.Request, j.computed)
	}
	j.state = resident
	if result.Row.Sample || result.Result.NonFinite {
		j.consent = asked
		j.awaitedAfter = m.lastStep
		m.awaited++
	}
	m.out.Send(j.address(), result)
}
