package monitor

import (
	"time"

	"troupe/tracing"
	"troupe/tracing/internal/journal"
	"troupe/tracing/internal/kvevents"
	"troupe/tracing/internal/metrics"
)

// engine is all that the Monitor has for one engine. Engines share no lock inside a transition.
type engine struct {
	// monitor has the other engines.
	monitor *Monitor
	// recorder is the engine's way in.
	recorder *tracing.Recorder
	// inbox queues its records.
	inbox inbox
	// publisher sends its KV events, or is nil.
	publisher *kvevents.Publisher

	// The Monitor's mutex guards the fields below.

	// taken has the records that have left the inbox.
	taken []entry
	// next is the index of the first of those that has not been read.
	next int
	// overflowed is set if records after the taken ones were dropped.
	overflowed bool
	// journal has the histories of its requests and incidents.
	journal *journal.Journal
	// metrics has its counters, gauges and histograms.
	metrics *metrics.Metrics
}

// present returns the entry that is being read, or is next.
func (e *engine) present() *entry { return &e.taken[e.next] }

// read shows the present record to the journal, the metrics and the KV events.
func (e *engine) read() {
	record := &e.present().record
	if joined, ok := record.Detail.(*tracing.Joined); ok {
		e.journal.TakeOver(record, joined, e.monitor.engines[joined.From].journal)
	}
	if request := e.journal.Observe(record); request != nil {
		e.metrics.ObserveRequest(record, request)
	} else {
		e.metrics.ObserveEngine(record)
	}
	if e.publisher != nil {
		e.publisher.Observe(record)
	}
}

// forget follows the loss of records, any of which may have ended a request or
// withdrawn a block. Nothing may go on believing in those.
func (e *engine) forget() {
	if e.publisher != nil {
		e.publisher.Clear()
	}
	e.metrics.ForgetRequests()
	e.journal.Forget(time.Now())
}

// totals needs the Monitor's mutex.
func (e *engine) totals() metrics.Totals {
	totals := e.metrics.Totals()
	totals.Violations = e.recorder.Violations()
	totals.DroppedRecords = e.inbox.dropped.Load() + e.recorder.Dropped()
	if e.publisher != nil {
		totals.KVBatches, totals.DroppedKVEvents = e.publisher.Counts()
	}
	return totals
}
