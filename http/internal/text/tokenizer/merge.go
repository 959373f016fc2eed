package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// merger applies BPE merges to one word at a time, reusing its memory. A word
// may be a megabyte long, so the best merge comes from a heap.
type merger struct {
	*pace
	symbols []symbol
	queue   candidates
}

// symbol is a link in the word's list of tokens.
type symbol struct {
	// id is noToken once the symbol has been merged into the one before it.
	id             int32
	previous, next int32
}

func (g *merger) appendWord(ids []int32, m *bpe, word string) []int32 {
	if m.wholeWords {
		if id, ok := m.ids[word]; ok {
			g.spend(len(word))
			return append(ids, id)
		}
	}
	for word != "" {
		end := m.firstRun(g.pace, word)
		ids, word = g.appendRun(ids, m, word[:end]), word[end:]
	}
	return ids
}

func (g *merger) appendRun(ids []int32, m *bpe, run string) []int32 {
	g.spell(m, run)
	// A merge takes one candidate and adds two. The room to spare fills with stale ones.
	g.queue = slices.Grow(g.queue, len(g.symbols)+len(g.symbols)/8+2)
	g.offerAll(m)
	for len(g.queue) > 0 {
		g.spend(1)
		rank, at := g.queue.pop()
		if now, ok := g.mergeAt(m, at); ok && now.rank == rank {
			g.join(m, at, now.id)
		}
		if len(g.queue) == cap(g.queue) {
			g.offerAll(m)
		}
	}
	for i := 0; i < len(g.symbols); i = int(g.symbols[i].next) {
		ids = append(ids, g.symbols[i].id)
	}
	return ids
}

// spell starts the word as one symbol for each character.
func (g *merger) spell(m *bpe, word string) {
	g.symbols = slices.Grow(g.symbols[:0], utf8.RuneCountInString(word))
	afterUnknown := false
	for word != "" {
		g.spend(1)
		_, size := utf8.DecodeRuneInString(word)
		known := g.spellCharacter(m, word[:size])
		if !known && m.unknown != noToken && (!afterUnknown || !m.fuseUnknown) {
			g.add(m.unknown)
		}
		word, afterUnknown = word[size:], !known
	}
}

func (g *merger) spellCharacter(m *bpe, character string) bool {
	if id, ok := m.ids[character]; ok {
		g.add(id)
		return true
	}
	if m.byteIDs == nil || slices.ContainsFunc([]byte(character), func(b byte) bool { return m.byteIDs[b] == noToken }) {
		return false
	}
	for _, b := range []byte(character) {
		g.add(m.byteIDs[b])
	}
	return true
}

func (g *merger) add(id int32) {
	at := int32(len(g.symbols))
	g.symbols = append(g.symbols, symbol{id: id, previous: at - 1, next: at + 1})
}

// mergeAt returns the merge of a symbol with the one after it, if there is one.
func (g *merger) mergeAt(m *bpe, at int32) (merge, bool) {
	s := &g.symbols[at]
	if s.id == noToken || int(s.next) == len(g.symbols) {
		return merge{}, false
	}
	found, ok := m.merges[pairOf(s.id, g.symbols[s.next].id)]
	return found, ok
}

// offer queues the merge at a symbol.
func (g *merger) offer(m *bpe, at int32) {
	if found, ok := g.mergeAt(m, at); ok {
		g.queue.push(found.rank, at)
	}
}

// offerAll replaces the queue with the merges that are possible now.
func (g *merger) offerAll(m *bpe) {
	g.queue = g.queue[:0]
	for at := int32(0); int(at) < len(g.symbols); at = g.symbols[at].next {
		g.spend(1)
		g.offer(m, at)
	}
}

// join merges a symbol and the one after it into the token id.
func (g *merger) join(m *bpe, at, id int32) {
	left := &g.symbols[at]
	right := &g.symbols[left.next]
	left.id = id
	left.next = right.next
	right.id = noToken
	if int(left.next) < len(g.symbols) {
		g.symbols[left.next].previous = at
	}
	g.offer(m, at)
	if left.previous >= 0 {
		g.offer(m, left.previous)
	}
}

// candidates is a min-heap of rank<<32 | position: the lowest rank first, and
// the leftmost on ties. container/heap would allocate for every push.
type candidates []uint64

func (h *candidates) push(rank, at int32) {
	q := append(*h, uint64(rank)<<32|uint64(at))
	for i := len(q) - 1; i > 0 && q[i] < q[(i-1)/2]; i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
	*h = q
}

func (h *candidates) pop() (rank, at int32) {
	q := *h
	best := q[0]
	q[0], q = q[len(q)-1], q[:len(q)-1]
	for i, child := 0, 1; child < len(q); i, child = child, 2*child+1 {
		if child+1 < len(q) && q[child+1] < q[child] {
			child++
		}
		if q[i] <= q[child] {
			break
		}
		q[i], q[child] = q[child], q[i]
	}
	*h = q
	return int32(best >> 32), int32(best)
}
