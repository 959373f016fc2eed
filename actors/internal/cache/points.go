package cache

import "troupe/actors/internal/blockgroup"

// nearEndBlocks is how close to the end of a cached prompt another may part from
// it and still count as its next turn.
const nearEndBlocks = 4

// keep raises what a sequence has of the blocks that a point keeps.
func (c *Cache) keep(s *Sequence, point int, rank blockgroup.Rank) {
	for _, group := range c.groups {
		kept := group.Policy.Kept(point)
		if end := min(kept.End, s.committed); kept.First < end {
			group.Keep(s.job.Contents[kept.First:end], rank)
		}
	}
}

// markPoints reranks the blocks before a new sequence's hit. The point that it
// extends is demoted, and its own points keep what they share with that one.
func (c *Cache) markPoints(s *Sequence, longest prefix) {
	// Leaving another prompt well before its end does not extend it, and the two
	// may share window blocks that the other's next turn needs.
	parts := longest.promptEnd > longest.end+nearEndBlocks && longest.promptEnd != s.points.PromptEnd
	if parts || longest.end > s.committed {
		s.points.Branch = longest.end
	}
	for _, group := range c.groups {
		group.Supersede(s.job.Contents, s.committed, s.progress[1], s.points)
	}
	c.keep(s, s.points.PromptEnd, blockgroup.Point)
	c.keep(s, s.points.Branch, blockgroup.Branch)
}

// keepAfter ranks the end of a sequence that gives up its blocks.
func (c *Cache) keepAfter(s *Sequence, reason Reason) {
	if reason == Preempted {
		c.keep(s, s.committed, blockgroup.Point)
	}
	if reason != Finished {
		return
	}
	c.dropAllProgress(s)
	if s.committed > s.points.PromptEnd {
		c.keep(s, s.committed, blockgroup.Reply)
	}
}
