package supervisor

import (
	"slices"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// The cache is emptied after so many faults of the scheduler or the cache with no
// request getting further, since a kept block may be their cause. A plain culprit
// is accused sooner. It is also emptied once so many caches in a row have failed
// to start.
const (
	faultsBeforeEmptying = 5
	startsBeforeEmptying = 2
)

func (m *Machine) startCache() bool {
	if !m.newEpoch {
		return m.cache == up
	}
	m.pages[messages.Device] = m.least(func(c child) int { return c.ready.DevicePages })
	m.pages[messages.Host] = m.least(func(c child) int { return c.ready.HostPages })
	// A later keeper must make the same pool: live requests were sized against it.
	m.Setup.KVBytes = int64(m.pages[messages.Device]) * m.PageBytes
	m.model = m.hashModel()
	m.Epoch++
	m.newEpoch = false
	m.cache = starting
	m.out.Do(mail.StartCache{Epoch: m.Epoch, Pages: m.pages, ResidentHostPages: m.residentHostPages})
	return false
}

func (m *Machine) cacheReady(msg mail.CacheReady) {
	if msg.Epoch == m.Epoch && m.cache == starting {
		m.cache = up
		m.parked = msg.Parked
		m.failedCacheStarts = 0
	}
}

// haltCache comes after the scheduler's halt, since the scheduler calls the cache.
func (m *Machine) haltCache() bool {
	if m.newEpoch && (m.cache == starting || m.cache == up) {
		m.cache = ending
		m.out.Send(mail.Cache(m.Epoch), mail.Halt{})
	}
	return m.cache != ending
}

// cacheHalted takes a cache's answer to Halt, or its word of a crash.
func (m *Machine) cacheHalted(msg mail.CacheHalted) {
	if msg.Epoch != m.Epoch || m.cache == absent {
		return
	}
	m.newEpoch = true
	if m.cache == starting {
		m.failedCacheStarts++
	}
	if m.cache == ending {
		m.cache = absent
		m.out.Do(mail.StopCache{Epoch: m.Epoch})
	}
	if msg.Failure != nil {
		m.engineFault(*msg.Failure)
	}
}

// engineFault opens the incident of a crash in the scheduler or the cache.
func (m *Machine) engineFault(failure mail.Failure) {
	if len(m.requests) > 0 || !m.serving() {
		m.engineFaults++
	}
	if m.engineFaults >= faultsBeforeEmptying || m.failedCacheStarts >= startsBeforeEmptying {
		m.distrust(tracing.DistrustAll)
	}
	m.open(tracing.ScopeEngine, failure)
}

// distrust records spoiled KV outside the scheduler, before that is told. The next
// cache acts on the record if this one does not.
func (m *Machine) distrust(scope tracing.DistrustScope) {
	m.distrusts++
	m.Note(m.out, &tracing.Distrusted{Distrust: tracing.Distrust{Scope: scope}, Number: m.distrusts})
	if m.scheduler != up {
		// A cache that is starting has read the catalog, and has no scheduler to tell it.
		m.newEpoch = true
	}
}

func (m *Machine) resetCache(msg mail.ResetCache) {
	m.distrust(tracing.DistrustAll)
	if m.scheduler == up {
		m.out.Send(mail.Scheduler(m.Epoch), mail.ForgetAll{Distrust: m.distrusts, Done: msg.Done})
	} else {
		m.out.Do(mail.Acknowledge{Done: msg.Done})
	}
}

// unparkIfGone frees the blocks that the cache holds for a request from the last
// epoch, if it has ended and so will not come back for them.
func (m *Machine) unparkIfGone(request uint64) {
	if _, parked := slices.BinarySearch(m.parked, request); parked && !m.requests[request] && m.scheduler == up {
		m.out.Send(mail.Scheduler(m.Epoch), mail.Unpark{Request: request})
	}
}
