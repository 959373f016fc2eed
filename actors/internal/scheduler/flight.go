package scheduler

import (
	"fmt"
	"slices"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// flight is a step that the workers have.
type flight struct {
	// step is the frame.
	step *messages.Step
	// shares matches the step's rows.
	shares []share
	// exclusive is set if no step may follow until this one has ended.
	exclusive bool
	// awaitsMasks is set while some rows' masks have yet to follow it.
	awaitsMasks bool
	// reported says which ranks have reported it.
	reported []bool
	// result is rank 0's report.
	result *messages.StepDone
	// finished is the latest time in the ranks' reports.
	finished time.Time
	// checksum is that of the picks of the ranks that have reported.
	checksum uint32
}

func (m *Machine) newStep() *messages.Step {
	m.lastStep++
	return &messages.Step{ID: m.lastStep, Epoch: m.Epoch, Generation: m.generation}
}

// send gives a step to every rank, once the checker has passed it.
func (m *Machine) send(f *flight) {
	f.reported = make([]bool, m.cache.Ranks)
	m.inFlight = append(m.inFlight, f)
	m.Move(m.out, send, &tracing.Planned{Step: f.step})
	for rank := range m.cache.Ranks {
		m.out.Send(mail.Worker(rank), mail.Forward{Frame: f.step})
	}
}

// report ends a step once every rank has reported it. Each rank reports in order,
// so that is always the oldest.
func (m *Machine) report(msg mail.StepDone) {
	at := slices.IndexFunc(m.inFlight, func(f *flight) bool { return msg.Reports(f.step) })
	if at < 0 {
		return
	}
	f := m.inFlight[at]
	f.compareChecksum(msg)
	f.reported[msg.Rank] = true
	if msg.Report.Finished.After(f.finished) {
		f.finished = msg.Report.Finished
	}
	if msg.Rank == 0 {
		f.result = msg.Report
		m.distrustNonFinite(f)
	}
	if slices.Contains(f.reported, false) {
		return
	}
	m.inFlight = slices.Delete(m.inFlight, at, at+1)
	m.endStep(f)
}

// compareChecksum ends the epoch if the ranks have picked differently. They are then
// computing different tokens in the next step, whose KV must never be committed.
func (f *flight) compareChecksum(msg mail.StepDone) {
	if slices.Contains(f.reported, true) && msg.Report.Checksum != f.checksum {
		panic(fmt.Sprintf("rank %d picked other tokens than its peers in step %d", msg.Rank, f.step.ID))
	}
	f.checksum = msg.Report.Checksum
}

// distrustNonFinite does not wait for the other ranks, which may never report.
func (m *Machine) distrustNonFinite(f *flight) {
	for i := range f.result.Rows {
		if f.result.Rows[i].NonFinite {
			m.cache.DistrustRow(f.step.ID, i)
		}
	}
}
