package cache

import (
	"slices"

	"troupe/actors/internal/blockgroup"
	"troupe/messages"
	"troupe/tracing"
)

// step is one that the workers have. A kernel cannot be recalled, so a step holds
// every block that its rows may read or write. Its frame is the record of those
// holds. It takes them over block by block only from a request that leaves.
type step struct {
	// number is the frame's.
	number uint64
	// sequences has the sequence of each row.
	sequences []*Sequence
	// leftBehind has the blocks of the requests that left under it.
	leftBehind []blockgroup.Holds
	// stores ended while it was the newest step. They may have copied what it
	// spoiled, so it holds their host blocks, unpublished, until it has reported.
	stores []*blockgroup.Copy
}

func (s *step) owner() tracing.Owner { return tracing.Owner{Actor: tracing.Step, ID: s.number} }

// BeginStep gives a step its holds, and writes into each row the part of its
// tables that the workers lack. Row i is that of sequences[i].
func (c *Cache) BeginStep(frame *messages.Step, sequences []*Sequence) {
	begun := &step{number: frame.ID, sequences: sequences}
	c.steps = append(c.steps, begun)
	for i, s := range sequences {
		row := &frame.Rows[i]
		s.step = begun
		if row.Start != nil {
			s.sent = 0
		}
		if s.sent == s.end() {
			continue
		}
		for kind, table := range s.tables {
			row.Tables[kind] = table.Pages(s.sent)
		}
		s.sent = s.end()
	}
}

// EndStep ends the holds of the oldest step, which every rank has reported. The
// stores that waited for it can now be trusted.
func (c *Cache) EndStep() {
	for _, store := range c.steps[0].stores {
		store.Publish()
	}
	c.dropOldestStep()
}

// LoseStep ends the holds of the oldest step, whose workers were reaped before they
// reported. Word of a fault may come late or never, so the stores that waited for the
// step are made again.
func (c *Cache) LoseStep() {
	for _, store := range c.steps[0].stores {
		store.Retry()
	}
	c.dropOldestStep()
}

func (c *Cache) dropOldestStep() {
	ended := c.steps[0]
	c.steps = slices.Delete(c.steps, 0, 1)
	for _, s := range ended.sequences {
		if s.step == ended {
			s.step = nil
		}
	}
	for _, holds := range ended.leftBehind {
		holds.Release()
		c.refusal = refusal{}
	}
}
