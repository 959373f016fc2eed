package tape

import (
	"maps"
	"slices"

	"troupe/actors/internal/catalog"
)

// A segment is measured in units.
const (
	// unitBytes is about what a cue takes, or a block of tokens.
	unitBytes = 64
	// SegmentUnits is a server's limit: 16 MiB, or up to a quarter of a million tokens of output.
	SegmentUnits = 1 << 18
	// detailUnits and jobUnits are what a [Detail] and a [job] add.
	detailUnits = 2
	jobUnits    = 6
	// chunkCues is how many cues are allocated at a time, so that none is ever copied.
	chunkCues = 512
)

// segment is a stretch of a tape from which a replay can begin.
type segment struct {
	// snapshot has the blocks that were published at its start.
	snapshot *catalog.Snapshot
	// opening has cues that would bring a new engine to about where this one then was.
	// It is nil if the segment begins with its epoch.
	opening []Cue
	// chunks has the cues since.
	chunks [][]Cue
	// units is the size of those.
	units int
}

func (s *segment) add(cue Cue) {
	if s.chunks == nil || len(s.chunks[len(s.chunks)-1]) == chunkCues {
		s.chunks = append(s.chunks, make([]Cue, 0, chunkCues))
	}
	last := &s.chunks[len(s.chunks)-1]
	*last = append(*last, cue)
	s.units++
	if cue.Detail != nil {
		s.units += detailUnits
	}
}

// rotateIfFull begins a new segment, and is the more willing the better the moment is.
// With no request, a new engine is all but the same as this one. Next best is just before
// a step's first report: a replay enqueues the running requests, and the step that this
// plans stands for the one that was in flight.
func (t *Tape) rotateIfFull(beforeReport bool) {
	limit := t.segmentUnits * 5 / 4
	if len(t.jobs) == 0 {
		limit = t.segmentUnits / 2
	} else if beforeReport {
		limit = t.segmentUnits
	}
	if t.newer.units < limit {
		return
	}
	t.older = t.newer
	t.newer = &segment{snapshot: t.blocks.Snapshot(), opening: t.opening()}
}

// opening lets the running requests in before the others can take their room.
func (t *Tape) opening() []Cue {
	cues := []Cue{
		{Kind: StartCache, Detail: &Detail{Number: t.epoch, Pages: t.cache.ResidentHostPages}},
		{Kind: StartScheduler, Detail: &Detail{}},
		{Kind: HostGrew, Detail: &Detail{Pages: t.hostPages}},
	}
	var waiting []Cue
	for _, request := range slices.Sorted(maps.Keys(t.jobs)) {
		if j := t.jobs[request]; j.placed {
			cues = append(cues, j.enqueueCue())
		} else {
			waiting = append(waiting, j.enqueueCue())
		}
	}
	if t.generation > 0 {
		cues = append(cues, Cue{Kind: WorkersReady, Detail: &Detail{Number: t.generation}})
	}
	cues = append(cues, waiting...)
	micros := t.now().UnixMicro()
	for _, cue := range cues {
		cue.Micros = micros
	}
	return cues
}
