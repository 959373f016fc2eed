package tape

import (
	"slices"

	"troupe/actors/internal/catalog"
)

// Cut is a tape up to a crash of the scheduler or the cache. It still has the
// requests' tokens, and shares its memory with the tape.
type Cut struct {
	// cause is that of the crash.
	cause string
	// header has the fields of the recording that need no disguise.
	header Recording
	// snapshot is where it begins.
	snapshot *catalog.Snapshot
	// chunks has the cues. Their jobs belong to epochs that are over, so nothing changes them.
	chunks [][]Cue
}

// makeCut ends the epoch on the tape. A second crash in it is only a result of the first.
func (t *Tape) makeCut(cause string) {
	if !t.listening && t.starting == nil {
		return
	}
	t.listening = false
	for _, f := range t.flights {
		f.keepPicks(t.cache.DraftTokens > 0)
	}
	t.flights = nil

	first := t.newer
	chunks := slices.Clone(t.newer.chunks)
	if t.older != nil {
		first = t.older
		chunks = slices.Concat(t.older.chunks, chunks)
	}
	t.cut = &Cut{
		cause: cause, snapshot: first.snapshot, chunks: slices.Insert(chunks, 0, first.opening),
		header: Recording{Version: Version, Cache: t.cache, Scheduler: t.scheduler, MidEpoch: first.opening != nil},
	}
}

// Take returns the tape up to the latest crash, if that had this cause and has not
// been taken. Otherwise it returns nil.
func (t *Tape) Take(cause string) (cut *Cut) {
	t.locked(func() {
		if t.cut != nil && t.cut.cause == cause {
			cut = t.cut
			t.cut = nil
		}
	})
	return cut
}
