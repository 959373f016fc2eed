package supervisor

import (
	"slices"

	"troupe/actors/internal/mail"
)

// Canaries tell a broken engine from a harmful request. Say that every step of
// more than 16 tokens faults, because a library is broken:
//
//  1. A request's first step faults. The new workers pass their short canary, so
//     the restart is sound and [Machine.failures] goes back to 0.
//  2. That happens twice more, the last time alone. The request says Accused.
//  3. A full canary is now due. It runs before any other step, and faults.
//  4. The request is acquitted. The canary is still due, so short canaries no
//     longer clear the count, and the engine gives up at --max-restarts.
//
// Had the canary passed in step 3, the request would have failed and the count
// would have been cleared.

// doubtfulRestarts is how often a serving engine may fail, with requests and with
// none of them getting further, before it is in doubt. A plain culprit is accused
// sooner.
const doubtfulRestarts = 5

// inDoubt covers a broken device on which no request is ever accused: its faults
// cost the keeper and so give no strikes, or each client hangs up before the third.
// Every restart then needs a full canary, and loading weights is no sign of work.
func (m *Machine) inDoubt() bool { return m.fruitlessRestarts >= doubtfulRestarts }

// countFruitless notes a failure, unless the engine was idle or already restarting.
func (m *Machine) countFruitless() {
	if m.serving() && len(m.requests) > 0 {
		m.fruitlessRestarts++
		m.canaryDue = m.canaryDue || m.inDoubt()
	}
}

// accuse has a full canary run, unless one is due already.
func (m *Machine) accuse(request uint64) {
	m.accused = append(slices.Clip(m.accused), request)
	if !m.canaryDue && m.serving() {
		m.out.Send(mail.Scheduler(m.Epoch), mail.RunCanary{})
	}
	m.canaryDue = true
}

// resumed ends a series of failures, unless the engine has yet to pass a full
// canary or has failed again since.
func (m *Machine) resumed(msg mail.Resumed) {
	if !m.canaryDue && m.serving() && msg.Epoch == m.Epoch && msg.Generation == m.generation {
		m.failures = 0
	}
}

func (m *Machine) canaryPassed() {
	m.canaryDue = false
	m.failures = 0
	for _, request := range m.accused {
		m.out.Send(mail.Request(request), mail.Convicted{})
	}
	m.accused = nil
}

// acquit lets the accused requests run again, since a child has failed without them.
func (m *Machine) acquit() {
	for _, request := range m.accused {
		if m.requests[request] {
			m.out.Send(mail.Request(request), mail.Acquitted{})
			m.join(request)
		}
	}
	m.accused = nil
}
