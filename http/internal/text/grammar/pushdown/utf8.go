package pushdown

import (
	"fmt"
	"unicode/utf8"

	"troupe/http/internal/text/grammar/regular"
)

// encodedSizes has the characters that take one, two, three and four bytes.
var encodedSizes = regular.Set{{Lo: 0, Hi: 0x7f}, {Lo: 0x80, Hi: 0x7ff}, {Lo: 0x800, Hi: 0xffff}, {Lo: 0x10000, Hi: utf8.MaxRune}}

// rangeSteps is the work of encoding one range of characters.
const rangeSteps = 4

// Character matches the UTF-8 of one character of set, which holds no surrogate.
func (b *Builder) Character(set regular.Set, next Node) Node {
	if len(set) == 1 && set[0].Lo == set[0].Hi {
		return b.Text(string(set[0].Lo), next)
	}
	b.meter.Spend(rangeSteps * len(set))
	narrow, wide := b.encode(set.Within(encodedSizes[:1]), next), set.Within(encodedSizes[1:])
	if len(wide) == 0 {
		return narrow
	}
	// A class such as \p{L} takes hundreds of nodes, so all its uses share them.
	key := fmt.Sprint(wide)
	if _, ok := b.wideRules[key]; !ok {
		b.meter.Use(len(key))
		b.wideRules[key] = b.Define(func(end Node) Node { return b.encode(wide, end) })
	}
	return b.Either(narrow, b.Call(b.wideRules[key], next))
}

func (b *Builder) encode(set regular.Set, next Node) Node {
	var edges []edge
	for _, r := range set {
		edges = b.rangeEdges(edges, r.Lo, r.Hi, next)
	}
	return b.read(edges)
}

// rangeEdges adds paths for characters of one encoded size. It splits the range
// until each byte's values are independent of the bytes before it.
func (b *Builder) rangeEdges(edges []edge, lo, hi rune, next Node) []edge {
	first, last := string(lo), string(hi)
	for i := 1; i < len(first); i++ {
		tail := rune(1)<<(6*i) - 1
		switch {
		case lo&^tail == hi&^tail:
		case lo&tail != 0:
			return b.rangeEdges(b.rangeEdges(edges, lo, lo|tail, next), lo|tail+1, hi, next)
		case hi&tail != tail:
			return b.rangeEdges(b.rangeEdges(edges, lo, hi&^tail-1, next), hi&^tail, hi, next)
		}
	}
	for i := len(first) - 1; i > 0; i-- {
		next = b.read(b.byteEdges(nil, first[i], last[i], next))
	}
	return b.byteEdges(edges, first[0], last[0], next)
}
