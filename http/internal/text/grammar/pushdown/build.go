package pushdown

import (
	"errors"
	"slices"
)

// errUnsatisfiable reports a grammar that no text matches.
var errUnsatisfiable = errors.New("no text can satisfy it; look for conflicting bounds, an empty enum, or recursion with no way out")

// Build returns the machine that matches root, and that keeps its states in cache.
// The builder is then spent.
func (b *Builder) Build(root Rule, cache *Cache) (*Machine, error) {
	start := b.Call(root, complete)
	live := b.leadingToEnd(true)
	if !live[start] {
		return nil, errUnsatisfiable
	}
	// The nodes and the edges each end in one array, with no room to spare.
	b.nodes = slices.Clone(b.nodes)
	edges := make([]edge, 0, b.edges)
	for i, nullable := range b.leadingToEnd(false) {
		b.meter.Spend(1)
		n := &b.nodes[i]
		n.nullable = nullable
		first := len(edges)
		edges = append(edges, slices.DeleteFunc(n.edges, func(e edge) bool { return !live[e.to] })...)
		n.edges = edges[first:]
	}
	return newMachine(b, start, cache), nil
}

// leadingToEnd marks the nodes from which their rule can end, with or without
// reading.
func (b *Builder) leadingToEnd(reading bool) []bool {
	marked := make([]bool, len(b.nodes))
	users := make([][]Node, len(b.nodes))
	var queue []Node
	for i, n := range b.nodes {
		b.meter.Spend(1 + len(n.edges))
		switch {
		case n.kind == endNode || n.kind == completeNode:
			marked[i], queue = true, append(queue, Node(i))
		case n.kind == callNode:
			users[n.rule] = append(users[n.rule], Node(i))
		case n.kind == readNode && !reading:
			continue
		}
		for _, e := range n.edges {
			users[e.to] = append(users[e.to], Node(i))
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		b.meter.Spend(1)
		for _, user := range users[queue[0]] {
			if n := &b.nodes[user]; !marked[user] && (n.kind != callNode || marked[n.rule] && marked[n.edges[0].to]) {
				marked[user], queue = true, append(queue, user)
			}
		}
	}
	return marked
}

// alphabet groups the symbols that no edge tells apart, to keep states small.
type alphabet struct {
	byteClass   [256]uint8
	markerClass map[int32]int
	// symbols has one member of each class, and all has every member.
	symbols, all []symbol
}

func (a *alphabet) classOf(c symbol) int {
	if c >= firstMarker {
		return a.markerClass[c-firstMarker]
	}
	return int(a.byteClass[c])
}

func newAlphabet(nodes []node) alphabet {
	a := alphabet{markerClass: map[int32]int{}}
	startsClass := [257]bool{0: true}
	var markers []symbol
	for _, n := range nodes {
		for _, e := range n.edges {
			if e.lo >= firstMarker {
				markers = append(markers, e.lo)
			} else if n.kind == readNode {
				startsClass[e.lo], startsClass[e.hi+1] = true, true
			}
		}
	}
	for c := range firstMarker {
		if startsClass[c] {
			a.symbols = append(a.symbols, c)
		}
		a.byteClass[c], a.all = uint8(len(a.symbols)-1), append(a.all, c)
	}
	slices.Sort(markers)
	for _, marker := range slices.Compact(markers) {
		a.markerClass[marker-firstMarker] = len(a.symbols)
		a.symbols, a.all = append(a.symbols, marker), append(a.all, marker)
	}
	return a
}
