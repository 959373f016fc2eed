package cache

import (
	"troupe/actors/internal/blockgroup"
	"troupe/actors/internal/chain"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// Sequence is the KV of one admitted request. The scheduler keeps it only to name it in calls.
type Sequence struct {
	// job is the scheduler's, which appends to its tokens. The cache appends to its contents.
	job *mail.Job
	// tables has the blocks that the request holds in each group.
	tables []*blockgroup.Table
	// load is the transfer that it waits for, or nil.
	load *transfer
	// admittedTokens is its length at admission. It was promised room for that many.
	admittedTokens int
	// caughtUp is set once steps have computed all of those.
	caughtUp bool
	// committed counts the blocks that have names.
	committed int
	// sent counts the blocks that have been in a frame for its slot.
	sent int
	// points are where later requests are likely to resume.
	points blockgroup.Points
	// progress has the last two points that were stored for its own sake, older first.
	progress [2]int
	// step is the newest in flight that has a row for it, or nil.
	step *step
}

// end returns the index after the sequence's last block, which all groups share.
func (s *Sequence) end() int { return s.tables[0].End() }

// hashBlocks extends the chain of hashes to all whole blocks.
func (s *Sequence) hashBlocks() {
	s.job.Contents = chain.Extend(s.job.Contents, s.job.Tokens, s.job.Images, s.job.Root)
}

func (s *Sequence) release() {
	for _, table := range s.tables {
		table.Release()
	}
}

// Room returns how many of a request's first positions could have blocks now.
func (c *Cache) Room(s *Sequence, positions int) int {
	end := s.end()
	if messages.Blocks(positions) <= end {
		return positions
	}
	end += c.availablePages(messages.Device) / c.blockPages()
	return min(positions, end*messages.BlockTokens)
}

// Grow gives blocks to a request's first positions, for which there must be [Cache.Room].
func (c *Cache) Grow(s *Sequence, positions int) {
	end := messages.Blocks(positions)
	if end <= s.end() {
		return
	}
	state := tracing.Filling
	if s.load != nil {
		state = tracing.Reserved
	}
	c.makeFree(messages.Device, (end-s.end())*c.blockPages())
	for _, table := range s.tables {
		table.Extend(end, state)
	}
}

// Commit takes the news that a request's first positions have KV. It names and
// publishes the blocks that they fill, and releases those that the request will
// not read again.
func (c *Cache) Commit(s *Sequence, positions int) {
	if s.caughtUp && positions/messages.BlockTokens == s.committed {
		// In most steps no block fills up, and then the window does not move either.
		return
	}
	if c.PrefixCaching {
		c.publish(s, positions/messages.BlockTokens)
		c.storeProgress(s)
	}
	// A request can resume only where a block ends, so it keeps what it needs there.
	resumeAt := positions - positions%messages.BlockTokens
	for kind, table := range s.tables {
		table.Slide(c.groups[kind].Policy.FirstBlock(resumeAt))
	}
	if !s.caughtUp {
		s.caughtUp = positions >= s.admittedTokens
		// Blocks of its chunk may be back, and may lengthen a hit.
		c.refusal = refusal{}
	}
}

func (c *Cache) publish(s *Sequence, end int) {
	if end == s.committed {
		return
	}
	s.hashBlocks()
	for _, table := range s.tables {
		table.Commit(s.committed, s.job.Contents[s.committed:end], s.points)
	}
	s.committed = end
}

// Reason is why a request gives up its blocks. It decides what they are worth.
type Reason uint8

// The reasons.
const (
	// Finished is a request that has left.
	Finished Reason = iota
	// Preempted is one that will come back for its blocks.
	Preempted
	// Unusable is one whose blocks a failed load or a fault has made useless.
	Unusable
)

// Release ends a request's holds. A step or load that it is in keeps its own.
func (c *Cache) Release(s *Sequence, reason Reason) {
	c.refusal = refusal{}
	c.keepAfter(s, reason)
	if s.load != nil {
		c.cancel(s.load)
	}
	delete(c.sequences, s.job.Request)
	if s.step == nil {
		s.release()
		return
	}
	for _, table := range s.tables {
		s.step.leftBehind = append(s.step.leftBehind, table.PassTo(s.step.owner()))
	}
}
