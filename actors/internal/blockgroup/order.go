package blockgroup

import (
	"iter"

	"troupe/messages"
)

// Rank is how much a block is worth keeping. Lower ranks are evicted first.
type Rank = uint8

// The ranks.
const (
	// Spare blocks precede no likely resume point. They are never offloaded.
	Spare Rank = iota
	// Reply blocks serve only a prompt that repeats a reply.
	Reply
	// Progress blocks precede the point from which a running request would go on if
	// it lost the device. The device evicts them like Reply, and the host like Point.
	Progress
	// Point blocks precede the end of a prompt, or of a preempted request.
	Point
	// Branch blocks precede a place where prompts part. They are evicted like
	// Point blocks, but never demoted.
	Branch
)

// order is a tier's idle blocks: by rank, then least recently used first.
// Every operation takes constant time, however many blocks are cached.
type order struct {
	// lists is indexed by [block.evictionRank].
	lists [Point + 1]struct{ oldest, newest *block }
	// size counts the blocks of all lists.
	size int
}

func (b *block) evictionRank() Rank {
	switch {
	case b.Rank < Progress:
		return b.Rank
	case b.Rank == Progress && b.tier == messages.Device:
		return Reply
	}
	return Point
}

func (o *order) add(b *block, now uint64) {
	list := &o.lists[b.evictionRank()]
	b.idle = true
	b.usedAt = now
	b.older = list.newest
	if list.newest == nil {
		list.oldest = b
	} else {
		list.newest.newer = b
	}
	list.newest = b
	o.size++
}

func (o *order) remove(b *block) {
	list := &o.lists[b.evictionRank()]
	if b.older == nil {
		list.oldest = b.newer
	} else {
		b.older.newer = b.newer
	}
	if b.newer == nil {
		list.newest = b.older
	} else {
		b.newer.older = b.older
	}
	b.idle = false
	b.older = nil
	b.newer = nil
	o.size--
}

// first yields the count blocks that should go first.
func (o *order) first(count int) iter.Seq[*block] {
	return func(yield func(*block) bool) {
		for _, list := range o.lists {
			for b := list.oldest; b != nil && count > 0; b = b.newer {
				if !yield(b) {
					return
				}
				count--
			}
		}
	}
}
