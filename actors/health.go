package actors

import (
	"slices"
	"time"

	"troupe/actors/internal/fleet"
	"troupe/tracing"
)

// Healthy is true from the first start until every engine has given up or draining begins,
// except while one stalls and its work cannot go to another. An engine stalls once it has had
// work and done none for 15 worker timeouts.
func (e *Engine) Healthy() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.healthy() && !e.anyIsStuck() && (!slices.ContainsFunc(e.members, e.stalls) || e.anyWorks(takesWork))
}

func (e *Engine) healthy() bool {
	return e.started() && !e.draining && e.failure == "" && slices.ContainsFunc(e.statuses, func(s fleet.Status) bool { return s.Alive })
}

// Ready is true only while a new request would be served now.
func (e *Engine) Ready() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.healthy() && !e.anyIsStuck() && !e.queue.full() && e.anyWorks(servesNow)
}

// anyIsStuck reports whether some engine is [stuck]. The caller holds the lock.
func (e *Engine) anyIsStuck() bool { return slices.Contains(e.stallStages, stuck) }

func servesNow(s fleet.Status) bool { return s.Alive && s.State == tracing.Serving }

func takesWork(s fleet.Status) bool { return s.TakesWork }

// stalls reports whether an engine stalls and has not given up. The caller holds the lock.
func (e *Engine) stalls(m *member) bool {
	return e.statuses[m.number].Alive && m.watchdog.stalled(time.Now())
}

// anyWorks reports whether some engine meets a condition and has not stalled. The caller
// holds the lock.
func (e *Engine) anyWorks(condition func(fleet.Status) bool) bool {
	return slices.ContainsFunc(e.members, func(m *member) bool {
		return condition(e.statuses[m.number]) && !m.watchdog.stalled(time.Now())
	})
}
