package pushdown

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// caller is an item that goes on when rule ends.
type caller struct {
	rule   Node
	resume item
}

func (a caller) compare(b caller) int {
	return cmp.Or(cmp.Compare(a.rule, b.rule), a.resume.compare(b.resume))
}

// frame is the rules called at one place in the text. It says nothing else
// about that place, so equal stacks share their frames. Equal frames are one
// object for as long as anything refers to it.
type frame struct {
	id digest
	// outer are the calls that made the frame, sorted.
	outer []caller
	// callers are outer and the calls that the rules make before reading, sorted.
	callers []caller
	// readers are the items that read the rules' first symbols.
	readers []item
	// steps is the work of finding callers and readers.
	steps int
	// relaxed is what [parser.relaxedFrame] gave, or nil.
	relaxed atomic.Pointer[frame]
	// era is the last one in which the cache counted the frame. The cache's mutex guards it.
	era uint64
}

// outermost is the origin of the item that calls the root rule.
var outermost = &frame{}

func (f *frame) bytes() int {
	return objectBytes + callerBytes*(len(f.outer)+len(f.callers)) + itemBytes*len(f.readers)
}

func (f *frame) callersOf(rule Node) []caller {
	byRule := func(c caller, rule Node) int { return cmp.Compare(c.rule, rule) }
	first, _ := slices.BinarySearchFunc(f.callers, rule, byRule)
	end, _ := slices.BinarySearchFunc(f.callers, rule+1, byRule)
	return f.callers[first:end]
}

// outerCallers returns the calls that items make, sorted. A call that is the last
// thing its rule does returns straight to that rule's callers, so right recursion
// builds no stack.
func (p parser) outerCallers(work *tally, items []item) (outer []caller) {
	var stack []caller
	for _, it := range items {
		if n := &p.nodes[it.node]; n.kind == callNode {
			stack = append(stack, caller{n.rule, it.at(n.edges[0].to)})
		}
	}
	work.add(len(stack))
	seen := map[caller]struct{}{}
	for len(stack) > 0 && !work.isOverLimit() {
		c := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if _, ok := seen[c]; ok {
			continue
		}
		seen[c] = struct{}{}
		next := &p.nodes[c.resume.node]
		if next.kind != endNode {
			outer = append(outer, c)
			continue
		}
		above := c.resume.origin.callersOf(next.rule)
		work.add(len(above))
		for _, a := range above {
			stack = append(stack, caller{c.rule, a.resume})
		}
	}
	slices.SortFunc(outer, caller.compare)
	return withoutImplied(work, outer)
}

// withoutImplied drops the calls that the new frame will make by itself. If outer
// has all the calls that made an older frame, then the new frame repeats whatever
// that frame's rules called before reading, and returns to at least the same places.
//
// Take expr ::= expr "+" expr | "1". After "1+", expr is called for whoever wanted
// the whole sum, and for the reading `expr . "+" expr` that began at the first "1".
// After "1+1+" there would be a third caller, for the reading that began at the
// second. The frame's own left recursion implies that one, so every "+" leads to the
// same frame, and a long sum costs no more than a short one.
func withoutImplied(work *tally, outer []caller) []caller {
	covered := map[*frame]bool{}
	isImplied := func(c caller) bool {
		older := c.resume.origin
		if work.isOverLimit() || !hasCaller(older.callers, c) {
			return false
		}
		if _, ok := covered[older]; !ok {
			work.add(len(older.outer))
			covered[older] = !slices.ContainsFunc(older.outer, func(made caller) bool { return !hasCaller(outer, made) })
		}
		return covered[older]
	}
	return slices.DeleteFunc(slices.Clone(outer), isImplied)
}

func hasCaller(sorted []caller, c caller) bool {
	_, found := slices.BinarySearchFunc(sorted, c, caller.compare)
	return found
}

// frameFor returns the frame of these sorted calls.
func (p parser) frameFor(outer []caller) *frame {
	id := p.digestOfFrame(outer)
	if known := p.cache.findFrame(id); known != nil {
		return known
	}
	// Each list is cloned, so that it keeps no spare capacity alive.
	f := &frame{id: id, outer: slices.Clone(outer)}
	var starts, readers []item
	for _, c := range outer {
		starts = append(starts, item{node: c.rule, origin: f})
	}
	work := &tally{meter: p.meter}
	defer work.close()
	callers := slices.Clone(outer)
	for _, it := range p.closure(work, starts, f) {
		if n := &p.nodes[it.node]; n.kind == callNode {
			callers = append(callers, caller{n.rule, it.at(n.edges[0].to)})
		} else {
			readers = append(readers, it)
		}
	}
	slices.SortFunc(callers, caller.compare)
	f.callers = slices.Clone(callers)
	f.readers = slices.Clone(readers)
	f.steps = work.steps
	return p.cache.addFrame(f)
}

// liveBytes returns the memory of s and of every frame that it may return to.
func (p parser) liveBytes(s *state) int {
	seen := map[*frame]bool{outermost: true}
	var stack []*frame
	meet := func(f *frame) {
		if !seen[f] {
			p.meter.Use(stepBytes)
			seen[f] = true
			stack = append(stack, f)
		}
	}
	p.meter.Spend(len(s.items))
	meet(s.calls)
	for _, it := range s.items {
		meet(it.origin)
	}
	bytes := p.stateBytes(s)
	for len(stack) > 0 {
		f := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		bytes += p.frameBytes(f)
		p.meter.Spend(1 + len(f.outer))
		for _, c := range f.outer {
			meet(c.resume.origin)
		}
	}
	return bytes
}

// frameBytes includes the frame's relaxed form, which is no larger.
func (m *Machine) frameBytes(f *frame) int {
	if m.hasCounters() {
		return 2 * f.bytes()
	}
	return f.bytes()
}
