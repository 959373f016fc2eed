package supervisor

import (
	"time"

	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// This file has what a supervisor does only if there are other engines. It says when a
// recovery is long, so that its requests can move, and it tries again after giving up.

const (
	// longSeries is how many restarts in a row make a recovery long, however quick each is.
	longSeries = 3
	// slowestRetry bounds the wait before a retry, in multiples of [Config.LongRecovery].
	slowestRetry = 6
	// restartsToConvict is the most that a culprit causes in a row: two in company, one alone,
	// and one with no cache reads. One that faults late takes more strikes, but it lets each
	// restart finish, which ends the series.
	restartsToConvict = 4
)

func (m *Machine) hasOthers() bool { return m.Setup.EngineCount() > 1 }

// allowedRestarts returns how many may fail in a row. A request that has moved here may have
// ended its last engine, and a low --max-restarts must not let it end this one too.
func (m *Machine) allowedRestarts() int {
	if len(m.moved) > 0 {
		return max(m.MaxRestarts, restartsToConvict)
	}
	return m.MaxRestarts
}

// timeRecovery starts the clock of a recovery that has just begun.
func (m *Machine) timeRecovery() {
	if m.hasOthers() {
		m.firstIncident = m.incidents
		m.out.SendAfter(m.LongRecovery, mail.Supervisor, mail.Overdue{Incident: m.incidents})
	}
}

func (m *Machine) overdue(msg mail.Overdue) {
	if m.State == tracing.Recovering && msg.Incident == m.firstIncident {
		m.longRecovery = true
	}
}

// judgeRecovery runs after each message. A recovery is long from the start if weights
// must be loaded. It is over once the engine serves and owes no canary.
func (m *Machine) judgeRecovery() {
	switch {
	case !m.hasOthers():
	case m.serving() && !m.canaryDue:
		m.longRecovery = false
		m.cause = ""
		m.retries = 0
	case m.State == tracing.Recovering && (m.failures >= longSeries || !every(m.keepers, up) || m.keeperIsCondemned()):
		m.longRecovery = true
	}
}

func (m *Machine) keeperIsCondemned() bool {
	for _, keeper := range m.keepers {
		if keeper.condemned {
			return true
		}
	}
	return false
}

// planRetry follows giving up. Each wait is twice as long as the last.
func (m *Machine) planRetry() {
	if m.hasOthers() {
		wait := m.LongRecovery * time.Duration(min(1<<min(m.retries, 16), slowestRetry))
		m.out.SendAfter(wait, mail.Supervisor, mail.Retry{})
	}
}

// retry starts the engine again, with an empty cache. It has still given up until a full
// canary has passed, and any failure before then ends this try.
func (m *Machine) retry() {
	if m.State != tracing.Failed {
		return
	}
	m.Move(m.out, retry, nil)
	m.distrust(tracing.DistrustAll)
	m.retries++
	m.canaryDue = true
	m.accused = nil
	m.backingOff = false
	m.fruitlessRestarts = 0
	m.engineFaults = 0
	m.failedCacheStarts = 0
}
