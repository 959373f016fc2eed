package pushdown

import (
	"cmp"
	"slices"

	"troupe/http/internal/text/grammar/effort"
)

const (
	// maxByteSteps bounds the work of following one byte. Only a very ambiguous
	// grammar reaches it.
	maxByteSteps = 1 << 19
	// stepBytes is the working memory that a step takes at most.
	stepBytes = 64
)

// item is one reading of the text so far: a place in a rule, and where that
// rule was called from.
type item struct {
	node Node
	// count is the value of counter in this call of the rule.
	counter Counter
	count   int32
	origin  *frame
}

func (a item) compare(b item) int {
	if a.node != b.node {
		return cmp.Compare(a.node, b.node)
	}
	return cmp.Or(cmp.Compare(a.count, b.count), a.origin.id.compare(b.origin.id))
}

func (a item) at(n Node) item {
	a.node = n
	return a
}

// parser is a machine at work for one request.
type parser struct {
	*Machine
	meter *effort.Meter
}

// tally counts the steps of following one byte. The count depends only on the
// grammar and the text, never on what is cached.
type tally struct {
	meter *effort.Meter
	steps int
}

func (t *tally) add(steps int) {
	t.steps += steps
	t.meter.Use(steps * stepBytes)
	t.meter.Spend(steps)
}

func (t *tally) isOverLimit() bool { return t.steps > maxByteSteps }

// close gives the steps' working memory back.
func (t *tally) close() { t.meter.Free(t.steps * stepBytes) }

// after returns the transition from s on a class of symbols.
func (p parser) after(s *state, class int) *transition {
	if known := s.next[class].Load(); known != nil {
		return known
	}
	t := p.transitionFor(p.scan(s, p.alphabet.symbols[class]))
	p.link(s, class, t)
	return t
}

// scan returns the items of s that follow c.
func (p parser) scan(s *state, c symbol) (moved []item) {
	p.meter.Spend(s.width)
	p.meter.Use(s.width * itemBytes)
	defer p.meter.Free(s.width * itemBytes)
	for it, e := range p.readingEdges(s.content) {
		if e.lo <= c && c <= e.hi {
			moved = append(moved, it.at(e.to))
		}
	}
	return moved
}

// transitionFor returns the transition to the state that seeds lead to. Many
// symbols give the same seeds, and so share it.
func (p parser) transitionFor(seeds []item) *transition {
	slices.SortFunc(seeds, item.compare)
	seeds = slices.Compact(seeds)
	id := digestOfItems(transitionDigest, seeds)
	if known := p.findTransition(id); known != nil {
		return known
	}
	work := &tally{meter: p.meter}
	defer work.close()
	items := p.closure(work, seeds, nil)
	outer := p.outerCallers(work, items)
	if work.isOverLimit() {
		return p.addTransition(&transition{id: id, steps: maxByteSteps})
	}
	to := p.stateFor(items, p.frameFor(outer))
	return p.addTransition(&transition{id: id, to: to, steps: work.steps})
}

// closure follows all that reads nothing, and returns the items that read, call,
// mark a set or are complete. Given a new frame, it also enters the rules that are
// called; the grammar's size bounds that. Otherwise it stops at the limit on steps.
func (p parser) closure(work *tally, seeds []item, entering *frame) (found []item) {
	stack := slices.Clone(seeds)
	work.add(len(stack))
	seen := newItemSet(len(p.nodes))
	defer seen.release()
	for len(stack) > 0 && (entering != nil || !work.isOverLimit()) {
		it := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if !seen.add(it) {
			continue
		}
		waiting := len(stack)
		n := &p.nodes[it.node]
		if n.kind == readNode || n.kind == callNode || n.kind == completeNode || n.kind == setNode {
			found = append(found, it)
		}
		if n.kind == callNode && entering != nil {
			stack = append(stack, item{node: n.rule, origin: entering})
		}
		// A rule that ends in the frame being entered was empty. That frame has no
		// callers yet, but successors has already stepped over such calls.
		stack = p.successors(stack, it)
		work.add(len(stack) - waiting)
	}
	slices.SortFunc(found, item.compare)
	return found
}

// successors appends the items that follow it with nothing read.
func (m *Machine) successors(items []item, it item) []item {
	n := &m.nodes[it.node]
	limits := m.counters[n.counter]
	passes := n.kind == forkNode || n.kind == setNode
	switch n.kind {
	case endNode:
		for _, c := range it.origin.callersOf(n.rule) {
			items = append(items, c.resume)
		}
	case callNode:
		passes = m.nodes[n.rule].nullable
	case enoughNode:
		passes = int(it.count) >= limits.least
	case countNode:
		passes = limits.most == Unlimited || int(it.count)+1+int(n.reserve) <= limits.most
		it.counter = n.counter
		it.count = int32(min(int(it.count)+1, max(limits.least, limits.most)))
	}
	for i := 0; passes && i < len(n.edges); i++ {
		items = append(items, it.at(n.edges[i].to))
	}
	return items
}
