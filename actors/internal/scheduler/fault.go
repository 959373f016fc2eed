package scheduler

import (
	"slices"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

// inject causes a fault now, or arms it until the next step if it needs one.
func (m *Machine) inject(target messages.FaultTarget) {
	switch target {
	case messages.FaultScheduler:
		panic("injected fault in the scheduler")
	case messages.FaultRequest, messages.FaultInvariant, messages.FaultDevice:
		m.armed[target] = true
	default:
		m.cache.Inject(target, 0)
	}
}

func (m *Machine) disarm(target messages.FaultTarget) bool {
	armed := m.armed[target]
	delete(m.armed, target)
	return armed
}

// faultWaitsForSteps reports whether an armed fault needs the steps in flight to end first.
// A hold that is lost under a step would also cost its block, and so the request's whole prefix.
func (m *Machine) faultWaitsForSteps() bool { return m.armed[messages.FaultInvariant] }

// injectInto causes the armed faults, and those that a planned step's requests bring.
func (m *Machine) injectInto(step *messages.Step, shares []share) {
	for i, s := range shares {
		switch poison := s.job.Poison; {
		case poison == "", poison == messages.FaultRequest:
			// The request's own actor causes that one.
		case poison == messages.FaultDevice, step.Rows[i].Start != nil:
			m.handleFor(s.job, func() { m.inject(poison) })
		}
	}
	if len(m.armed) == 0 {
		return
	}
	oldest := slices.MinFunc(shares, func(a, b share) int { return inOrder(a.job, b.job) }).job
	if m.disarm(messages.FaultRequest) {
		m.out.Send(oldest.address(), mail.Fault{Target: messages.FaultRequest})
	}
	if m.disarm(messages.FaultInvariant) {
		m.cache.Inject(messages.FaultInvariant, oldest.Request)
	}
	step.Fault = m.disarm(messages.FaultDevice)
}
