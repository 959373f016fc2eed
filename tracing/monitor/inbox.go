package monitor

import (
	"sync"
	"sync/atomic"
	"time"

	"troupe/tracing"
	"troupe/tracing/internal/journal"
)

const (
	// inboxRecords bounds the records that wait to be read: about 20 MB, or ten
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
	// wake has a value while records wait.
	wake chan struct{}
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
	// recent has the records that led up to an incident.
	recent []tracing.Record
}

// Observe implements tracing.Observer.
func (in *inbox) Observe(record *tracing.Record) {
	if record.OnlyForChecker() {
		return
	}
	queued := entry{record: *record}
	if _, ok := record.Detail.(*tracing.Incident); ok {
		queued.recent = in.recent(journal.IncidentRecords)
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

// take returns the waiting records, and queues the next ones in spare.
func (in *inbox) take(spare []entry) (entries []entry, overflowed bool) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	entries = in.waiting
	overflowed = in.overflowed
	in.waiting = spare
	in.overflowed = false
	return entries, overflowed
}

// catchUp reads every record so far. The caller holds the Monitor's mutex.
func (m *Monitor) catchUp() {
	entries, overflowed := m.inbox.take(m.spare)
	for i := range entries {
		m.reading = &entries[i]
		if !m.guard.Run(m.read) {
			m.inbox.dropped.Add(1)
			m.guard.Run(m.forget)
		}
	}
	if overflowed {
		m.guard.Run(m.forget)
	}
	clear(entries)
	m.spare = entries[:0]
}

// read shows one record to the journal, the metrics and the KV events.
func (m *Monitor) read() {
	record := &m.reading.record
	if request := m.journal.Observe(record); request != nil {
		m.metrics.ObserveRequest(record, request)
	} else {
		m.metrics.ObserveEngine(record)
	}
	if m.publisher != nil {
		m.publisher.Observe(record)
	}
}

// forget follows the loss of records, any of which may have ended a request or
// withdrawn a block. Nothing may go on believing in those.
func (m *Monitor) forget() {
	if m.publisher != nil {
		m.publisher.Clear()
	}
	m.metrics.ForgetRequests()
	m.journal.Forget(time.Now())
}
