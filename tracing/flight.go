package tracing

import (
	"slices"
	"sync"

	"troupe/messages"
)

// The sizes of the flight recorder: about 3 MB in all.
const (
	routineEntries = 2048
	notableEntries = 16384
	blockIDEntries = 65536
	// historyRecords bounds a Violation's History.
	historyRecords = 48
)

// flight is the flight recorder. The records of ordinary steps have their own
// ring, so that seconds of decoding do not push out how a block came to be held.
type flight struct {
	// mutex is not the Recorder's, so that an Observer can read.
	mutex sync.Mutex
	// added counts the entries so far.
	added uint64
	// routine has the records of ordinary steps and heartbeats.
	routine ring[entry]
	// notable has all others.
	notable ring[entry]
	// blockIDs has the numbers of the blocks in either.
	blockIDs ring[BlockID]
}

// entry is a record without the token ids and frames that some details carry.
type entry struct {
	// sequence orders the entries of both rings.
	sequence uint64
	// record has no detail if that was a [Blocks].
	record Record
	// action is that of a [Blocks] detail, which is kept as this and the fields below.
	action BlockAction
	// group is the detail's.
	group messages.Group
	// tier is the detail's.
	tier messages.Tier
	// owner is the detail's.
	owner Owner
	// firstID is the place of its first block in [flight.blockIDs].
	firstID uint64
	// endID is the place after its last.
	endID uint64
}

// add keeps a record without its token ids, salt and frame.
func (f *flight) add(record *Record, refused bool) {
	if !refused && record.OnlyForChecker() {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.added++
	kept := entry{sequence: f.added, record: *record}
	switch detail := record.Detail.(type) {
	case *Prompted:
		kept.record.Detail = &Prompted{}
	case *Delivered:
		kept.record.Detail = &Delivered{}
	case *Found:
		kept.record.Detail = &Found{Request: detail.Request}
	case *Stepped:
		stripped := *detail
		stripped.Results = nil
		kept.record.Detail = &stripped
	case *Planned:
		kept.record.Detail = &Planned{Step: &messages.Step{ID: detail.Step.ID, Generation: detail.Step.Generation}}
	case *Masked:
		kept.record.Detail = &Masked{Masks: &messages.Masks{Step: detail.Masks.Step}}
	case *Ordered:
		kept.record.Detail = &Ordered{Copy: &messages.Copy{ID: detail.Copy.ID, To: detail.Copy.To}, Request: detail.Request}
	case *Blocks:
		kept.record.Detail = nil
		kept.action = detail.Action
		kept.group = detail.Group
		kept.tier = detail.Tier
		kept.owner = detail.Owner
		kept.firstID = f.blockIDs.end
		for i := range detail.Blocks {
			f.blockIDs.add(detail.Blocks[i].ID, blockIDEntries)
		}
		kept.endID = f.blockIDs.end
	}
	if isRoutine(record) {
		f.routine.add(kept, routineEntries)
	} else {
		f.notable.add(kept, notableEntries)
	}
}

// isRoutine reports whether every step or heartbeat makes a record like this.
func isRoutine(record *Record) bool {
	switch record.Detail.(type) {
	case *Planned, *Masked, *Stepped, *Census, *Dispatched, *Returned, *Measured:
		return true
	case *Advanced:
		return record.From == record.To
	case nil:
		return record.Actor == Scheduler || record.Actor == Worker || record.From == record.To
	}
	return false
}

func (f *flight) recent(limit int) []Record {
	return f.latest(limit, func(*entry) bool { return true }, nil)
}

// history returns the latest record and those before it that concern the
// request or the blocks. With neither to go by, it returns the latest of all.
func (f *flight) history(request uint64, blocks []BlockID) []Record {
	if request == 0 && len(blocks) == 0 {
		return f.recent(historyRecords)
	}
	involved := make(map[BlockID]bool, len(blocks))
	for _, id := range blocks {
		involved[id] = true
	}
	return f.latest(historyRecords, func(e *entry) bool {
		return e.sequence == f.added || e.concerns(request) ||
			slices.ContainsFunc(f.blocksOf(e), func(b Block) bool { return involved[b.ID] })
	}, involved)
}

// latest merges the two rings from their ends. A record that moved any involved
// block lists only those.
func (f *flight) latest(limit int, wanted func(*entry) bool, involved map[BlockID]bool) []Record {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var records []Record
	routineEnd := f.routine.end
	notableEnd := f.notable.end
	for len(records) < limit {
		next := f.routine.at(routineEnd - 1)
		notable := f.notable.at(notableEnd - 1)
		if next == nil && notable == nil {
			break
		}
		if next == nil || notable != nil && notable.sequence > next.sequence {
			next = notable
			notableEnd--
		} else {
			routineEnd--
		}
		if wanted(next) {
			records = append(records, f.restore(next, involved))
		}
	}
	slices.Reverse(records)
	return records
}

func (f *flight) restore(e *entry, involved map[BlockID]bool) Record {
	record := e.record
	if e.action == "" {
		return record
	}
	blocks := f.blocksOf(e)
	if slices.ContainsFunc(blocks, func(b Block) bool { return involved[b.ID] }) {
		blocks = slices.DeleteFunc(blocks, func(b Block) bool { return !involved[b.ID] })
	}
	record.Detail = &Blocks{Action: e.action, Group: e.group, Tier: e.tier, Owner: e.owner, Blocks: blocks}
	return record
}

// blocksOf returns those of an entry's blocks whose ids are still kept.
func (f *flight) blocksOf(e *entry) []Block {
	var blocks []Block
	for i := max(e.firstID, f.blockIDs.start()); i < e.endID; i++ {
		blocks = append(blocks, Block{ID: *f.blockIDs.at(i)})
	}
	return blocks
}

func (e *entry) concerns(request uint64) bool {
	if request == 0 {
		return false
	}
	switch detail := e.record.Detail.(type) {
	case *Enqueued:
		return detail.Request == request
	case *Placed:
		return detail.Request == request
	case *Displaced:
		return detail.Request == request
	case *Ordered:
		return detail.Request == request
	}
	return e.record.Actor == Request && e.record.ID == request || e.owner == Owner{Request, request}
}

// ring keeps the latest values of an endless sequence, by their place in it.
type ring[T any] struct {
	// values has each at its place, modulo the capacity.
	values []T
	// end is the place after the latest.
	end uint64
}

func (r *ring[T]) add(value T, capacity int) {
	if r.values == nil {
		r.values = make([]T, 0, capacity)
	}
	if len(r.values) < capacity {
		r.values = append(r.values, value)
	} else {
		r.values[r.end%uint64(capacity)] = value
	}
	r.end++
}

func (r *ring[T]) start() uint64 { return r.end - uint64(len(r.values)) }

// at returns nil for a place that is not kept.
func (r *ring[T]) at(place uint64) *T {
	if place < r.start() || place >= r.end {
		return nil
	}
	return &r.values[place%uint64(len(r.values))]
}
