package pushdown

import (
	"iter"
	"slices"
	"sync/atomic"

	"troupe/http/internal/text/grammar/effort"
	"troupe/messages"
)

// Sizes in memory. objectBytes is an estimate that includes a map's entry.
const (
	objectBytes  = 192
	itemBytes    = 24
	callerBytes  = 32
	nodeBytes    = 40
	edgeBytes    = 12
	pointerBytes = 8
)

// Machine is a compiled grammar. Its [Cache] has the states that it has met.
type Machine struct {
	vocabulary *Vocabulary
	nodes      []node
	counters   []bounds
	alphabet   alphabet
	// start is the state before any text.
	start *state
	// hasSets says that some list's members must differ.
	hasSets bool
	// bytes is the memory of the fields above.
	bytes int

	cache *Cache
	// number tells this machine's frames from those of the cache's other machines.
	number uint64
	// retired means that nothing more is cached. The cache's mutex guards it.
	retired bool
	// era rises each time the machine's states are dropped. It starts at 1.
	era atomic.Uint64
}

// content is the parser after some text. It never changes.
type content struct {
	id digest
	// items are the readings of the text, sorted.
	items []item
	// calls has the rules that items call.
	calls *frame
	// width counts the items and the frame's readers, which a scan goes through.
	width int
	// complete says that some reading of the text is whole.
	complete bool
	// opensSet says that some reading is at the start of a set.
	opensSet bool
}

// state is content with what is cached about it.
type state struct {
	content
	// era is the machine's when the state was cached, or 0 if it never was.
	era uint64
	// next has an entry for each class of symbols. It is rejected from the start
	// for those that cannot follow, and nil for those that are not cached.
	next []atomic.Pointer[transition]
	mask atomic.Pointer[messages.Mask]
}

// transition is what follows a symbol. It never changes once it is cached.
type transition struct {
	id digest
	// to is nil if the text has too many readings to follow.
	to *state
	// steps is the work of finding to, whether or not that was cached.
	steps int
	// era is as for a state.
	era uint64
}

// rejected follows a symbol that a state does not allow.
var rejected = &transition{}

func newMachine(b *Builder, start Node, cache *Cache) *Machine {
	m := &Machine{
		vocabulary: b.vocabulary,
		nodes:      b.nodes,
		counters:   b.counters,
		alphabet:   newAlphabet(b.nodes),
		hasSets:    slices.ContainsFunc(b.nodes, func(n node) bool { return n.kind == setNode }),
		cache:      cache,
		number:     cache.lastMachine.Add(1),
	}
	m.era.Store(1)
	m.start = m.firstState(b.meter, start)
	m.bytes = nodeBytes*len(b.nodes) + edgeBytes*b.edges + m.stateBytes(m.start) + m.frameBytes(m.start.calls)
	return m
}

// firstState caches nothing, since the compilation may yet be stopped.
func (m *Machine) firstState(meter *effort.Meter, start Node) *state {
	p := parser{m, meter}
	work := &tally{meter: meter}
	defer work.close()
	items := p.closure(work, []item{{node: start, origin: outermost}}, nil)
	return m.newState(items, p.frameFor(p.outerCallers(work, items)), digestOfItems(stateDigest, items))
}

// Bytes returns the memory of the compiled grammar, without its cached states.
func (m *Machine) Bytes() int { return m.bytes }

func (m *Machine) hasCounters() bool { return len(m.counters) > 1 }

func (m *Machine) stateBytes(s *state) int {
	return objectBytes + itemBytes*len(s.items) + pointerBytes*len(s.next)
}

// stateFor returns the state with these sorted items, which call this frame.
func (m *Machine) stateFor(items []item, calls *frame) *state {
	id := digestOfItems(stateDigest, items)
	if known := m.findState(id); known != nil {
		return known
	}
	return m.addState(m.newState(slices.Clone(items), calls, id))
}

// current returns the equal of s in the cache.
func (m *Machine) current(s *state) *state {
	if s.era == m.era.Load() {
		return s
	}
	if known := m.findState(s.id); known != nil {
		return known
	}
	fresh := &state{content: s.content, next: make([]atomic.Pointer[transition], len(s.next))}
	for class := range s.next {
		if !s.allows(class) {
			fresh.next[class].Store(rejected)
		}
	}
	return m.addState(fresh)
}

func (m *Machine) newState(items []item, calls *frame, id digest) *state {
	reached := func(kind nodeKind) bool {
		return slices.ContainsFunc(items, func(it item) bool { return m.nodes[it.node].kind == kind })
	}
	s := &state{
		content: content{
			id: id, items: items, calls: calls, width: len(items) + len(calls.readers),
			complete: reached(completeNode), opensSet: reached(setNode),
		},
		next: make([]atomic.Pointer[transition], len(m.alphabet.symbols)),
	}
	// The sum of change up to a class is the number of edges that read it.
	change := make([]int, len(s.next)+1)
	for _, e := range m.readingEdges(s.content) {
		change[m.alphabet.classOf(e.lo)]++
		change[m.alphabet.classOf(e.hi)+1]--
	}
	edges := 0
	for class := range s.next {
		edges += change[class]
		if edges == 0 {
			s.next[class].Store(rejected)
		}
	}
	return s
}

// allows reports whether a class of symbols may come next.
func (s *state) allows(class int) bool { return s.next[class].Load() != rejected }

// readingEdges yields each edge on which c can read a symbol, with its item.
func (m *Machine) readingEdges(c content) iter.Seq2[item, edge] {
	return func(yield func(item, edge) bool) {
		for _, items := range [][]item{c.items, c.calls.readers} {
			for _, it := range items {
				n := &m.nodes[it.node]
				for i := 0; n.kind == readNode && i < len(n.edges); i++ {
					if !yield(it, n.edges[i]) {
						return
					}
				}
			}
		}
	}
}

func (m *Machine) stopsAt(s *state, token int32) bool {
	return s.complete && slices.Contains(m.vocabulary.stops, token)
}
