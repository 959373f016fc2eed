package pushdown

import (
	"slices"
	"unicode/utf8"

	"troupe/http/internal/text/grammar/effort"
)

// Node is a place in a rule. Grammars are built backwards: each method takes
// the node that follows, and returns the node that starts its part.
type Node int32

const (
	// Never matches nothing.
	Never Node = iota
	// complete is reached when the whole text matches.
	complete
)

// Rule is a part of a grammar that can be called, also from itself. Link its
// Start to a body that leads to its End.
type Rule struct{ Start, End Node }

// Counter counts repetitions within one call of a rule. That rule must read
// something before it counts, and may use only one counter.
type Counter int32

// Unlimited is the most of a counter that has no upper bound.
const Unlimited = -1

// symbol is a byte, or firstMarker plus the id of an added token.
type symbol = int32

const firstMarker symbol = 256

type nodeKind uint8

const (
	forkNode nodeKind = iota
	readNode
	callNode
	endNode
	countNode
	enoughNode
	setNode
	completeNode
)

type node struct {
	kind nodeKind
	// nullable marks a node from which its rule can end without reading.
	nullable bool
	// rule is the start of the rule that a node calls or ends.
	rule    Node
	counter Counter
	// reserve is how many more counts must fit after a countNode.
	reserve int32
	// edges of all but a readNode have only a target.
	edges []edge
}

type edge struct {
	lo, hi symbol
	to     Node
}

type bounds struct{ least, most, largestReserve int }

// Builder collects a grammar. Parts that can never match need no care: Build
// removes them.
type Builder struct {
	vocabulary *Vocabulary
	// meter hears of every node and edge.
	meter *effort.Meter
	nodes []node
	// edges counts those of all nodes.
	edges    int
	counters []bounds
	// wideRules has a rule for each set of multi-byte characters in use.
	wideRules map[string]Rule
}

// NewBuilder starts an empty grammar.
func NewBuilder(v *Vocabulary, meter *effort.Meter) *Builder {
	return &Builder{
		vocabulary: v,
		meter:      meter,
		nodes:      []node{Never: {}, complete: {kind: completeNode}},
		counters:   []bounds{{most: Unlimited}},
		wideRules:  map[string]Rule{},
	}
}

// Size returns the number of nodes so far.
func (b *Builder) Size() int { return len(b.nodes) }

// While a grammar is built, a node or an edge takes a few times its final size: its
// list has room to grow, and Build copies and indexes it.
const buildingFactor = 3

func (b *Builder) countEdges(count int) {
	b.edges += count
	b.meter.Use(buildingFactor * edgeBytes * count)
	b.meter.Spend(count)
}

func (b *Builder) add(n node) Node {
	b.meter.Use(buildingFactor * nodeBytes)
	b.meter.Spend(2)
	b.countEdges(len(n.edges))
	b.nodes = append(b.nodes, n)
	return Node(len(b.nodes) - 1)
}

// Fork returns a node that goes on to any of targets, and to those that Link adds.
func (b *Builder) Fork(targets ...Node) Node {
	fork := b.add(node{kind: forkNode})
	b.Link(fork, targets...)
	return fork
}

// Link adds targets to a fork or a rule's start.
func (b *Builder) Link(fork Node, targets ...Node) {
	b.countEdges(len(targets))
	for _, to := range targets {
		if to != Never {
			b.nodes[fork].edges = append(b.nodes[fork].edges, edge{to: to})
		}
	}
}

// Either goes on to any of targets. Unlike a fork, it cannot be linked later.
func (b *Builder) Either(targets ...Node) Node {
	targets = slices.DeleteFunc(slices.Clone(targets), func(n Node) bool { return n == Never })
	switch len(targets) {
	case 0:
		return Never
	case 1:
		return targets[0]
	default:
		return b.Fork(targets...)
	}
}

// NewRule returns a rule with no body yet.
func (b *Builder) NewRule() Rule {
	start := b.Fork()
	return Rule{start, b.add(node{kind: endNode, rule: start})}
}

// Define returns a rule with the given body.
func (b *Builder) Define(body func(end Node) Node) Rule {
	rule := b.NewRule()
	b.Link(rule.Start, body(rule.End))
	return rule
}

// Call matches a rule.
func (b *Builder) Call(rule Rule, next Node) Node {
	return b.add(node{kind: callNode, rule: rule.Start, edges: []edge{{to: next}}})
}

// Text matches text as ordinary tokens spell it.
func (b *Builder) Text(text string, next Node) Node {
	for _, c := range slices.Backward([]byte(text)) {
		next = b.read(b.byteEdges(nil, c, c, next))
	}
	return next
}

// IsMarker reports whether the vocabulary has an added token with this text.
func (b *Builder) IsMarker(text string) bool {
	_, ok := b.vocabulary.Marker(text)
	return ok
}

// Marker matches the added token with this text. If the vocabulary has no such
// token, it matches the text.
func (b *Builder) Marker(text string, next Node) Node {
	if id, ok := b.vocabulary.Marker(text); ok {
		return b.read([]edge{{firstMarker + id, firstMarker + id, next}})
	}
	return b.Text(text, next)
}

// Pieces cuts text into added tokens and single characters, each for Marker.
func (b *Builder) Pieces(text string) (pieces []string) {
	tok := b.vocabulary.tokenizer
	added := slices.DeleteFunc(tok.AddedTokensIn(text), func(id int32) bool { return !b.vocabulary.isMarker(id) })
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		if len(added) > 0 {
			if marker := tok.Bytes(added[0]); marker == text[:min(len(marker), len(text))] {
				size, added = len(marker), added[1:]
			}
		}
		pieces, text = append(pieces, text[:size]), text[size:]
	}
	return pieces
}

func (b *Builder) read(edges []edge) Node {
	if len(edges) == 0 {
		return Never
	}
	return b.add(node{kind: readNode, edges: edges})
}

// byteEdges adds edges for the bytes from lo to hi that the model can write.
func (b *Builder) byteEdges(edges []edge, lo, hi byte, next Node) []edge {
	for c := symbol(lo); c <= symbol(hi) && next != Never; c++ {
		switch last := len(edges) - 1; {
		case !b.vocabulary.spellable[c]:
		case last >= 0 && edges[last].to == next && edges[last].hi == c-1:
			edges[last].hi = c
		default:
			edges = append(edges, edge{c, c, next})
		}
	}
	return edges
}

// NewCounter returns a counter that must end between least and most.
func (b *Builder) NewCounter(least, most int) Counter {
	if least == 0 && most == Unlimited {
		return 0
	}
	b.counters = append(b.counters, bounds{least: least, most: most})
	return Counter(len(b.counters) - 1)
}

// Count adds one, if that and reserve more stay within the counter's most.
func (b *Builder) Count(c Counter, reserve int, next Node) Node {
	if c == 0 {
		return next
	}
	b.counters[c].largestReserve = max(b.counters[c].largestReserve, reserve)
	return b.add(node{kind: countNode, counter: c, reserve: int32(reserve), edges: []edge{{to: next}}})
}

// Enough goes on if the counter has reached its least. Wherever it may fail,
// the caller must leave a way to count further.
func (b *Builder) Enough(c Counter, next Node) Node {
	if b.counters[c].least == 0 {
		return next
	}
	return b.add(node{kind: enoughNode, counter: c, edges: []edge{{to: next}}})
}
