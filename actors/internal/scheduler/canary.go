package scheduler

import "troupe/actors/internal/mail"

// sendCanary makes the next step a full canary. It has no rows, so it touches no
// job and no KV, and if it is lost nobody gets a strike.
func (m *Machine) sendCanary() {
	m.canaryWanted = false
	step := m.newStep()
	step.CanaryTokens = m.cache.MaxStepTokens
	m.cache.BeginStep(step, nil)
	m.send(&flight{step: step, exclusive: true})
}

// passCanary reports the canary, and puts the next plan off until the grace is
// over. A panic in that plan would otherwise take the report with it.
func (m *Machine) passCanary() {
	m.out.Send(mail.Supervisor, mail.CanaryPassed{})
	m.awaited++
}
