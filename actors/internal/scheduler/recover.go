package scheduler

import (
	"slices"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// loseWorkers ends the step in flight with no result. What it wrote was not yet
// committed, so the jobs keep their KV and it is simply planned afresh.
func (m *Machine) loseWorkers(msg mail.WorkersLost) {
	if m.inFlight == nil {
		m.Move(m.out, workersLost, nil)
	} else {
		m.Move(m.out, workersLost, &tracing.Stepped{Step: m.inFlight.step.ID, Lost: true})
		m.cache.LoseStep()
	}
	m.inFlight = nil
	m.awaited = 0
	m.starved = false
	if msg.DeviceFault {
		m.cache.DistrustDevice(msg.Distrust)
	}
	for _, j := range slices.Clone(m.running) {
		struck := j.state == stepping
		if struck {
			j.state = resident
			j.consent = asked
		}
		j.slotStarted = false
		if msg.DeviceFault {
			m.requeue(j, cache.Unusable, nil)
		}
		m.out.Send(j.address(), mail.Interrupted{Epoch: m.Epoch, Incident: msg.Incident, Strike: struck})
	}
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
