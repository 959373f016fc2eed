package tracing

import (
	"sync"
	"sync/atomic"
	"time"
)

// Observer follows the records that the Checker has passed, in order.
type Observer interface {
	// Observe runs under the Recorder's lock, on the decode path: it must not
	// block or call Commit. It may keep the record's Detail but not the record.
	// If it panics it misses that record, and the transition goes on.
	Observe(record *Record)
}

// Recorder is the one way in for records. It is safe for concurrent use.
type Recorder struct {
	// checker judges each record.
	checker Checker
	// now is the clock.
	now func() time.Time
	// observers get each record that passes, in this order.
	observers []Observer
	// list is nil until [Recorder.Keep].
	list List
	// violations counts the records that were refused.
	violations atomic.Int64
	// dropped counts the panics of observers.
	dropped atomic.Int64

	// order makes the sequence of records one that all readers agree on.
	order sync.Mutex
	// flight keeps the latest records.
	flight flight
}

// NewRecorder returns a Recorder that stamps records with now.
func NewRecorder(checker Checker, now func() time.Time, observers ...Observer) *Recorder {
	return &Recorder{checker: checker, now: now, observers: observers}
}

// Keep makes list follow every record from now on, before the observers.
func (r *Recorder) Keep(list List) {
	r.order.Lock()
	defer r.order.Unlock()
	r.list = list
	r.observers = append([]Observer{list}, r.observers...)
}

// Add makes observer follow every record from now on, after the others.
func (r *Recorder) Add(observer Observer) {
	r.order.Lock()
	defer r.order.Unlock()
	r.observers = append(r.observers, observer)
}

// Commit stamps the records of one transition and checks them in order. It
// stops at the first that breaks an invariant, and returns the violation with its
// History. The flight recorder gets that record, and the observers do not. Commit
// keeps no reference to the slice.
func (r *Recorder) Commit(records []Record) *Violation {
	r.order.Lock()
	defer r.order.Unlock()
	now := r.now()
	for i := range records {
		record := &records[i]
		record.Time = now
		violation := r.checker.Check(record)
		r.flight.add(record, violation != nil)
		if violation != nil {
			r.violations.Add(1)
			if r.list != nil {
				r.list.Refused(violation)
			}
			violation.History = r.flight.history(violation.Request, violation.Blocks)
			return violation
		}
		for _, observer := range r.observers {
			r.show(observer, record)
		}
	}
	return nil
}

func (r *Recorder) show(observer Observer, record *Record) {
	defer func() {
		if recover() != nil {
			r.dropped.Add(1)
		}
	}()
	observer.Observe(record)
}

// Dropped returns how many times an Observer has missed a record by panicking.
func (r *Recorder) Dropped() int64 { return r.dropped.Load() }

// Violations returns how many violations Commit has returned.
func (r *Recorder) Violations() int { return int(r.violations.Load()) }

// Recent returns up to limit of the latest records, oldest first. They have no
// token ids, pages or frames. An Observer may call it.
func (r *Recorder) Recent(limit int) []Record { return r.flight.recent(limit) }
