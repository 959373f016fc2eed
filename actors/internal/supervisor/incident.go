package supervisor

import (
	"fmt"
	"slices"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// The first restart is immediate. Each further one in a row waits twice as long.
const (
	firstBackoff   = 50 * time.Millisecond
	longestBackoff = 5 * time.Second
)

func (m *Machine) childFailed(msg mail.ChildFailed) {
	c := m.child(msg.Child)
	// What a child says as it is being killed adds damage, but is no new incident.
	known := c.phase == ending
	if !msg.Alive {
		c.phase = ending
	}
	scope := tracing.ScopeWorker
	switch {
	case msg.Damage == messages.DamageMemory || msg.Child.Actor == tracing.Keeper && !msg.Alive:
		keeper := &m.keepers[msg.Child.ID]
		scope = tracing.ScopeEngine
		known = keeper.condemned
		keeper.condemned = keeper.phase != absent
	case msg.Failure.Violation != nil || msg.Failure.Stack != "":
		scope = tracing.ScopeEngine
	case msg.Alive:
		// NVML's word of a fault often trails the worker's own.
		if m.deviceFault && m.State == tracing.Recovering {
			return
		}
		known = m.replaceWorkers
	}
	m.replaceWorkers = true
	if scope == tracing.ScopeEngine {
		m.newEpoch = true
	}
	if msg.Damage != messages.DamageNone {
		m.deviceFault = true
	}
	if msg.Damage != messages.DamageNone || m.keepers[msg.Child.ID].condemned {
		m.distrust(tracing.DistrustDevice)
	}
	if !known {
		m.open(scope, msg.Failure)
		m.acquit()
	}
	if msg.Permanent {
		m.giveUp("gave up because " + msg.Failure.Cause)
	}
}

// halted takes the old scheduler's last word, and tells the requests.
func (m *Machine) halted(msg mail.Halted) {
	if msg.Epoch != m.Epoch || m.scheduler == absent {
		// A scheduler that crashes after its halt says so again.
		return
	}
	m.scheduler = absent
	m.newEpoch = true
	m.out.Do(mail.StopScheduler{Epoch: m.Epoch})
	if msg.Failure != nil {
		m.engineFault(*msg.Failure)
	}
	m.broadcast(func(request uint64) mail.Message {
		return mail.Interrupted{
			Epoch: m.Epoch, Incident: m.incidents, Forgotten: true, Strike: slices.Contains(msg.Suspects, request),
		}
	})
}

// crashed handles the lost message again and restarts the engine, as after any
// other panic. It gives up if that crashes too, or if one of its effects was lost.
func (m *Machine) crashed(msg mail.Crashed) {
	failure := msg.Failure
	failure.Cause = "the supervisor failed: " + failure.Cause
	lost, repeats := msg.FirstLost()
	m.handle(mail.Born{})
	if lost != nil && repeats == 0 {
		m.handle(lost)
		m.newEpoch = true
		m.open(tracing.ScopeEngine, failure)
		return
	}
	m.open(tracing.ScopeEngine, failure)
	m.giveUp("gave up because " + failure.Cause)
	switch {
	case lost == nil:
		// The scheduler or the cache may never have been made, and would not answer a Halt.
		m.halted(mail.Halted{Epoch: m.Epoch})
		m.cache = ending
		m.cacheHalted(mail.CacheHalted{Epoch: m.Epoch})
	case repeats == 1 || isAwaited(lost):
		// Having given up, it may get past what crashed.
		m.handle(lost)
	}
}

// isAwaited reports whether the shutdown or a client would wait for ever if a message
// were dropped. If such a one crashes every time, the actor is abandoned instead.
func isAwaited(message mail.Message) bool {
	switch message.(type) {
	case mail.Halted, mail.CacheHalted, mail.Reaped, mail.Shutdown, mail.Join, mail.ResetCache, mail.Retry:
		return true
	}
	return false
}

// open records an incident, and decides whether and when to restart.
func (m *Machine) open(scope tracing.Scope, failure mail.Failure) {
	if m.State == tracing.Starting {
		m.giveUp(failure.Cause)
	}
	if !m.alive() {
		return
	}
	m.countFruitless()
	m.incidents++
	if m.serving() {
		m.timeRecovery()
	}
	m.Move(m.out, incident, &tracing.Incident{
		Number: m.incidents, Scope: scope, Cause: failure.Cause, Stack: failure.Stack, Violation: failure.Violation,
		Output: failure.Output,
	})
	if m.cause != "" {
		// This is a retry, and it gets one try.
		m.giveUp(failure.Cause)
		return
	}
	if m.failures >= m.allowedRestarts() {
		m.giveUp(fmt.Sprintf("gave up after %d failed restarts in a row (--max-restarts); "+
			"the last failure: %s", m.failures, failure.Cause))
		return
	}
	m.backingOff = m.failures > 0
	if m.backingOff {
		wait := min(firstBackoff<<min(m.failures-1, 16), longestBackoff)
		m.out.SendAfter(wait, mail.Supervisor, mail.BackoffOver{Incident: m.incidents})
	}
	m.failures++
}

// condemn gives up at once, whatever the engine is doing.
func (m *Machine) condemn(cause string) {
	if m.serving() {
		m.open(tracing.ScopeEngine, mail.Failure{Cause: "the engine " + cause})
	}
	m.giveUp(cause)
}

// giveUp stops everything. The requests are not told: package fleet moves or ends them.
func (m *Machine) giveUp(cause string) {
	if !m.alive() {
		return
	}
	m.cause = cause
	if m.State == tracing.Starting {
		m.Move(m.out, giveUp, nil)
	} else {
		m.Move(m.out, giveUp, &tracing.Recovered{GaveUp: true})
	}
	m.dismantle()
	m.planRetry()
}

// dismantle marks everything to be stopped.
func (m *Machine) dismantle() {
	m.replaceWorkers = true
	m.newEpoch = true
	for i := range m.keepers {
		m.keepers[i].condemned = m.keepers[i].phase != absent
	}
}

// Stopping is the ending of a request that a shutdown cut short.
var Stopping = messages.Ending{Reason: messages.ReasonAbort, Cause: "the server is shutting down; send the request again"}
