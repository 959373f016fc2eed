package cache

import (
	"troupe/actors/internal/blockgroup"
	"troupe/messages"
)

// slackBlocks is how many blocks a resume point keeps beyond its window. Gemma
// 4's template rewrites the last few tokens of a prompt in the following turn.
const slackBlocks = 4

// span is the blocks [first, end).
type span struct{ first, end int }

func (s span) has(block int) bool { return s.first <= block && block < s.end }

// kept returns the window blocks that a resume point at block end keeps.
func (c *Cache) kept(end int) span {
	return span{max(0, c.Layout.FirstBlock(messages.Window, end*messages.BlockTokens)-slackBlocks), end}
}

// rank returns what one of a sequence's blocks is worth.
func (c *Cache) rank(s *sequence, g messages.Group, block int) blockgroup.Rank {
	switch {
	case g == messages.Full && (block < s.promptEnd() || len(c.groups) == 1):
		return blockgroup.Point
	case g == messages.Full:
		return blockgroup.Reply
	case c.kept(s.branch).has(block):
		return blockgroup.Branch
	case c.kept(s.promptEnd()).has(block):
		return blockgroup.Point
	}
	return blockgroup.Spare
}

// keepWindow raises what exists of the window of the resume point at block end.
func (c *Cache) keepWindow(s *sequence, end int, rank blockgroup.Rank) {
	kept := c.kept(end)
	end = min(end, s.committed)
	if len(c.groups) > 1 && kept.first < end {
		c.groups[messages.Window].Keep(s.Contents[kept.first:end], rank)
	}
}

// markPoints reranks the blocks before a new sequence's hit. The point that it
// extends is demoted, and its own points keep what they share with that one.
func (c *Cache) markPoints(s *sequence, longest prefix) {
	// Leaving another prompt well before its end does not extend it, and the two
	// may share window blocks that the other's next turn needs.
	parts := longest.promptEnd > longest.end+slackBlocks && longest.promptEnd != s.promptEnd()
	if parts || longest.end > s.committed {
		s.branch = longest.end
	}
	if s.committed == 0 {
		return
	}
	c.groups[messages.Full].Keep(s.Contents[:min(s.committed, s.promptEnd())], blockgroup.Point)
	if len(c.groups) == 1 {
		return
	}
	c.groups[messages.Window].Demote(s.Contents[c.kept(s.committed).first:s.committed])
	c.keepWindow(s, s.promptEnd(), blockgroup.Point)
	c.keepWindow(s, s.branch, blockgroup.Branch)
}

// keepAfter ranks the end of a sequence that gives up its blocks.
func (c *Cache) keepAfter(s *sequence, reason Reason) {
	hasReply := s.committed > s.promptEnd()
	switch {
	case reason == Finished && hasReply:
		c.keepWindow(s, s.committed, blockgroup.Reply)
	case reason == Preempted:
		if hasReply {
			c.groups[messages.Full].Keep(s.Contents[s.promptEnd():s.committed], blockgroup.Point)
		}
		c.keepWindow(s, s.committed, blockgroup.Point)
	}
}
