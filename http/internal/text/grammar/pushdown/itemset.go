package pushdown

import "sync"

// itemSet is the items that a closure has met. Most nodes have only one, which is
// found with no hashing.
type itemSet struct {
	// firsts has the first item at each node.
	firsts []item
	// places has, for each node, the index of its item in firsts. An entry that points
	// to another node's item is stale, so the array is never cleared.
	places []int32
	// others has the further items.
	others map[item]struct{}
}

var itemSets = sync.Pool{New: func() any { return new(itemSet) }}

// newItemSet returns an empty set for a grammar with this many nodes.
func newItemSet(nodes int) *itemSet {
	s := itemSets.Get().(*itemSet)
	if len(s.places) < nodes {
		s.places = make([]int32, nodes)
	}
	return s
}

// add returns false if the set has it already.
func (s *itemSet) add(it item) bool {
	place := int(s.places[it.node])
	if place >= len(s.firsts) || s.firsts[place].node != it.node {
		s.places[it.node] = int32(len(s.firsts))
		s.firsts = append(s.firsts, it)
		return true
	}
	if _, ok := s.others[it]; ok || s.firsts[place] == it {
		return false
	}
	if s.others == nil {
		s.others = map[item]struct{}{}
	}
	s.others[it] = struct{}{}
	return true
}

// release gives the set up for reuse. It keeps no frame alive.
func (s *itemSet) release() {
	clear(s.firsts)
	s.firsts = s.firsts[:0]
	s.others = nil
	itemSets.Put(s)
}
