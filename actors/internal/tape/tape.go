package tape

import (
	"sync"
	"time"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/catalog"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/scheduler"
	"troupe/tracing"
)

// Tape follows one engine. It is a [tracing.Observer], and is safe for concurrent use.
type Tape struct {
	// blocks is the engine's catalog.
	blocks *catalog.Catalog
	// segmentUnits is the size at which a segment is full.
	segmentUnits int
	// now is the clock.
	now func() time.Time

	// mu guards the fields below, and every [job].
	mu sync.Mutex
	// cache and scheduler are the configurations of the two.
	cache     cache.Config
	scheduler scheduler.Config
	// newer is the segment being written. It is nil until a cache starts.
	newer *segment
	// older is the one before it, or nil.
	older *segment
	// starting takes the place of both once the newest cache has a scheduler. Until
	// then they are kept, since a cache that cannot adopt is the last epoch's doing.
	starting *segment
	// cut is that of the latest crash, until it is taken.
	cut *Cut

	epochState
}

// epochState is what a tape knows of the present epoch.
type epochState struct {
	// epoch is its number.
	epoch uint64
	// listening is set from the birth of the epoch's scheduler until it halts.
	listening bool
	// jobs has those that the scheduler has, by request.
	jobs map[uint64]*job
	// flights has the steps in flight, oldest first.
	flights []*flight
	// lastReported is the latest step that every rank has reported.
	lastReported uint64
	// generation is that of the workers, or 0 while there are none.
	generation uint64
	// hostPages counts the host pages that are pinned.
	hostPages int
}

// New returns an empty tape. It must observe the records that blocks follows.
func New(blocks *catalog.Catalog, segmentUnits int, now func() time.Time) *Tape {
	return &Tape{blocks: blocks, segmentUnits: segmentUnits, now: now}
}

// locked runs work under the lock. After a panic nothing on the tape can be trusted.
func (t *Tape) locked(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() {
		if recover() != nil {
			t.older = nil
			t.newer = nil
			t.starting = nil
			t.epochState = epochState{}
		}
	}()
	work()
}

// Start is what a new cache takes its snapshot from, so that the tape needs none of its own.
type Start struct {
	// Tape is the engine's.
	Tape *Tape
	// Epoch is the one that begins.
	Epoch uint64
	// Cache and Scheduler are the configurations of its two.
	Cache     cache.Config
	Scheduler scheduler.Config
}

// Snapshot begins the epoch on the tape.
func (s Start) Snapshot() *catalog.Snapshot {
	t := s.Tape
	snapshot := t.blocks.Snapshot()
	t.locked(func() {
		t.cache = s.Cache
		t.scheduler = s.Scheduler
		t.epochState = epochState{epoch: s.Epoch, jobs: map[uint64]*job{}}
		t.starting = &segment{snapshot: snapshot}
		begin := Cue{Kind: StartCache, Detail: &Detail{Number: s.Epoch, Pages: s.Cache.ResidentHostPages, Micros: t.now().UnixMicro()}}
		t.starting.add(begin)
		if t.newer == nil {
			t.newer = t.starting
		} else {
			t.newer.add(begin)
		}
	})
	return snapshot
}

// add puts a cue on the tape, with the time if it has a detail.
func (t *Tape) add(cue Cue) {
	if cue.Detail != nil {
		cue.Micros = t.now().UnixMicro()
	}
	t.newer.add(cue)
}

// Observe implements [tracing.Observer]. It takes what the scheduler's mail does not say.
func (t *Tape) Observe(record *tracing.Record) {
	switch record.Detail.(type) {
	case *tracing.Planned, *tracing.Ordered, *tracing.Placed, *tracing.Displaced, *tracing.Distrusted:
		t.locked(func() { t.observe(record) })
	}
}

func (t *Tape) observe(record *tracing.Record) {
	if t.newer == nil {
		return
	}
	switch detail := record.Detail.(type) {
	case *tracing.Planned:
		f := &flight{step: detail.Step, jobs: make([]*job, len(detail.Step.Rows))}
		for i := range f.jobs {
			f.jobs[i] = t.jobs[detail.Step.Rows[i].Request]
		}
		t.flights = append(t.flights, f)
	case *tracing.Ordered:
		t.add(Cue{Kind: Ordered, Request: detail.Request, Detail: &Detail{Number: detail.Copy.ID}})
	case *tracing.Placed:
		t.jobs[detail.Request].placed = true
	case *tracing.Displaced:
		if j := t.jobs[detail.Request]; j != nil {
			j.placed = false
		}
	case *tracing.Distrusted:
		// A worker's note follows from a step's report, which has its own cue.
		if record.Actor == tracing.Supervisor {
			t.add(Cue{Kind: Distrusted, Detail: &Detail{Scope: detail.Scope, Number: detail.Number}})
		}
	}
}

// Hear takes a message that an actor is about to handle.
func (t *Tape) Hear(address mail.Address, message mail.Message) {
	if address.Epoch == 0 {
		return
	}
	t.locked(func() {
		if address.Epoch != t.epoch {
			return
		}
		crashed, isCrash := message.(mail.Crashed)
		switch {
		case address.Actor == tracing.Transfer:
			t.hearTransfer(address.ID, message)
		case isCrash:
			t.makeCut(crashed.Failure.Cause)
		case address.Actor == tracing.Scheduler:
			t.hearScheduler(message)
		}
	})
}
