package blockgroup

import (
	"iter"

	"troupe/actors/internal/lru"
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
	lists [Point + 1]lru.List[block, *block]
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
	b.idle = true
	b.usedAt = now
	o.lists[b.evictionRank()].Add(b)
	o.size++
}

func (o *order) remove(b *block) {
	b.idle = false
	o.lists[b.evictionRank()].Remove(b)
	o.size--
}

// first yields the count blocks that should go first.
func (o *order) first(count int) iter.Seq[*block] {
	return func(yield func(*block) bool) {
		for i := range o.lists {
			for b := range o.lists[i].All() {
				if count == 0 || !yield(b) {
					return
				}
				count--
			}
		}
	}
}
