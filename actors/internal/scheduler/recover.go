package scheduler

import (
	"slices"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// loseWorkers ends the steps in flight with no result. What they wrote was not yet
// committed, so the jobs keep their KV and are simply planned afresh. Only those in
// the oldest step get a strike, since the device runs the other only after it.
func (m *Machine) loseWorkers(msg mail.WorkersLost) {
	struck := map[*job]bool{}
	if len(m.inFlight) > 0 {
		for _, s := range m.inFlight[0].shares {
			struck[s.job] = s.job.state == stepping
		}
	}
	m.loseSteps()
	m.cache.SuspectStore()
	if msg.DeviceFault {
		m.cache.DistrustDevice(msg.Distrust)
	}
	for _, j := range slices.Clone(m.running) {
		if j.state == stepping {
			j.state = resident
		}
		j.planned = j.computed
		j.lastRow = nil
		j.lastRowIsLate = false
		j.slotStarted = false
		if struck[j] {
			j.ask()
		}
		if msg.DeviceFault {
			m.requeue(j, cache.Unusable, nil)
		}
		m.out.Send(j.address(), mail.Interrupted{Epoch: m.Epoch, Incident: msg.Incident, Strike: struck[j]})
	}
}

func (m *Machine) loseSteps() {
	if len(m.inFlight) == 0 {
		m.Move(m.out, workersLost, nil)
	}
	for _, f := range m.inFlight {
		m.Move(m.out, workersLost, &tracing.Stepped{Step: f.step.ID, Lost: true})
		m.cache.LoseStep()
	}
	m.inFlight = nil
	m.awaited = 0
	m.starved = false
}

// halt ends the epoch. After a panic it trusts nothing but who was running.
func (m *Machine) halt(failure *mail.Failure) {
	halted := mail.Halted{Epoch: m.Epoch, Failure: failure}
	if failure != nil {
		halted.Suspects = m.suspects()
	}
	if m.State != tracing.Halted {
		m.Move(m.out, halt, nil)
	}
	m.out.Send(mail.Supervisor, halted)
}

// suspects returns the request being handled, or else the one running alone, or
// else all that are running.
func (m *Machine) suspects() []uint64 {
	if m.handling != nil {
		return []uint64{m.handling.Request}
	}
	var all []uint64
	for _, j := range m.running {
		switch {
		case !j.alone():
			all = append(all, j.Request)
		case j.consent == given && j.state != loading:
			return []uint64{j.Request}
		}
	}
	return all
}
