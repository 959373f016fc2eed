package monitor

import (
	"sync"
	"sync/atomic"
	"time"

	"troupe/tracing"
	"troupe/tracing/internal/journal"
)

const (
	// inboxRecords bounds an engine's records that wait to be read: about 20 MB, or ten
	// seconds of the busiest engine.
	inboxRecords = 1 << 17
	// gatherTime lets records pile up, so that few transitions wake the reader.
	gatherTime = 2 * time.Millisecond
)

// inbox is all of the Monitor that runs inside a transition. It only queues the
// records, under a lock that nobody holds for longer than that.
type inbox struct {
	// recent reads the flight recorder.
	recent func(limit int) []tracing.Record
	// wake has a value while records wait in any inbox.
	wake chan struct{}
	// incidents counts those of all engines.
	incidents *atomic.Uint64
	// lastIncident is the number of this engine's latest.
	lastIncident atomic.Uint64
	// dropped counts the records that found the queue full, or whose reader panicked.
	dropped atomic.Int64

	// mutex guards the fields below.
	mutex sync.Mutex
	// waiting has the records that have not been read, in order.
	waiting []entry
	// overflowed is set if records after the waiting ones were dropped.
	overflowed bool
}

// entry is a record that waits to be read.
type entry struct {
	// record is a copy of the one that passed.
	record tracing.Record
	// opening is set if the record opens an incident.
	opening *journal.Opening
}

// Observe implements tracing.Observer.
func (in *inbox) Observe(record *tracing.Record) {
	if record.OnlyForChecker() {
		return
	}
	queued := entry{record: *record}
	if _, ok := record.Detail.(*tracing.Incident); ok {
		queued.opening = &journal.Opening{Number: in.incidents.Add(1), Records: in.recent(journal.IncidentRecords)}
		in.lastIncident.Store(queued.opening.Number)
	}
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if len(in.waiting) == inboxRecords {
		in.overflowed = true
		in.dropped.Add(1)
		return
	}
	in.waiting = append(in.waiting, queued)
	if len(in.waiting) == 1 {
		select {
		case in.wake <- struct{}{}:
		default:
		}
	}
}

// catchUp reads every record so far. The caller holds the Monitor's mutex.
func (m *Monitor) catchUp() {
	m.takeRecords()
	for e := m.earliest(); e != nil; e = m.earliest() {
		if !m.guard.Run(e.read) {
			e.inbox.dropped.Add(1)
			m.guard.Run(e.forget)
		}
		e.next++
	}
	for _, e := range m.engines {
		if e.overflowed {
			m.guard.Run(e.forget)
		}
		clear(e.taken)
	}
}

// takeRecords empties all the inboxes at one moment. Otherwise a request that moves could be
// seen to reach one engine before it has left the other.
func (m *Monitor) takeRecords() {
	for _, e := range m.engines {
		e.inbox.mutex.Lock()
	}
	for _, e := range m.engines {
		in := &e.inbox
		spare := e.taken[:0]
		e.taken = in.waiting
		e.next = 0
		e.overflowed = in.overflowed
		in.waiting = spare
		in.overflowed = false
		in.mutex.Unlock()
	}
}

// earliest returns the engine whose next record is the oldest, or nil if all have been read.
func (m *Monitor) earliest() (first *engine) {
	for _, e := range m.engines {
		if e.next < len(e.taken) && (first == nil || e.present().record.Time.Before(first.present().record.Time)) {
			first = e
		}
	}
	return first
}
