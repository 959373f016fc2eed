// Package regular builds regular languages as deterministic automata over
// characters, so that a schema's patterns, formats and bounds can be intersected.
//
// Every state of a Language leads to acceptance, unless the language is empty.
// A Language never changes. Building one past the limits is an error.
package regular

import (
	"errors"
	"slices"
	"sort"
	"unicode"

	"troupe/http/internal/text/grammar/effort"
)

const (
	maxStates = 100_000
	maxEdges  = 1_000_000
)

// What building an automaton takes, with room for its lists to grow.
const (
	stateSteps = 8
	stateBytes = 48
	edgeBytes  = 24
	// keyBytes is for each state while it is built, in the index and in trimming.
	keyBytes = 128
)

// Builder builds the languages of one request.
type Builder struct {
	// meter hears of all work and memory.
	meter *effort.Meter
	// patternSteps is the work on patterns so far.
	patternSteps int
}

// NewBuilder returns a builder that has done no work.
func NewBuilder(meter *effort.Meter) *Builder { return &Builder{meter: meter} }

// errTooLarge reports an automaton past the package's limits.
var errTooLarge = errors.New("it needs too large an automaton; simplify it or lower its repeat counts")

// Range is the characters from Lo to Hi inclusive.
type Range struct{ Lo, Hi rune }

// Set is sorted ranges that do not overlap.
type Set []Range

// Characters is all that UTF-8 can spell: every code point but the surrogates.
var Characters = Set{{0, 0xd7ff}, {0xe000, unicode.MaxRune}}

// Within returns the part of s inside other.
func (s Set) Within(other Set) (common Set) {
	for _, a := range s {
		for _, b := range other {
			if both := (Range{max(a.Lo, b.Lo), min(a.Hi, b.Hi)}); both.Lo <= both.Hi {
				common = append(common, both)
			}
		}
	}
	return common
}

// Language is a set of strings. Its first state is the start.
type Language struct{ States []State }

// State is a state of a Language. Its edges are sorted and do not overlap.
type State struct {
	Accepts bool
	Edges   []Edge
}

// Edge leads to another state on any character of its range.
type Edge struct {
	Range
	To int
}

// Any holds every string.
var Any = &Language{[]State{{true, []Edge{{Characters[0], 0}, {Characters[1], 0}}}}}

// Size returns the number of states and edges.
func (l *Language) Size() int {
	size := len(l.States)
	for _, state := range l.States {
		size += len(state.Edges)
	}
	return size
}

// IsEmpty reports whether the language has no string.
func (l *Language) IsEmpty() bool { return !l.States[0].Accepts && len(l.States[0].Edges) == 0 }

// Has reports whether text is in the language.
func (l *Language) Has(text string) bool {
	at := 0
	for _, c := range text {
		if at = l.after(at, c); at == outside {
			return false
		}
	}
	return l.States[at].Accepts
}

// HasAtLeast reports whether the language has count strings or more.
func (l *Language) HasAtLeast(count int) bool {
	// found is zero for a state not yet met, since every state leads to a string.
	found := make([]int, len(l.States))
	var stringsFrom func(state int) int
	stringsFrom = func(state int) (sum int) {
		if found[state] > 0 {
			return found[state]
		}
		// A state met again from itself is on a loop, and has no end of strings.
		found[state] = count
		if l.States[state].Accepts {
			sum++
		}
		for _, e := range l.States[state].Edges {
			sum = min(count, sum+int(e.Hi-e.Lo+1)*stringsFrom(e.To))
		}
		found[state] = sum
		return sum
	}
	return count <= 0 || stringsFrom(0) >= count
}

// outside is the state of an automaton that has rejected.
const outside = -1

func (l *Language) after(state int, c rune) int {
	edges := l.States[state].Edges
	i := sort.Search(len(edges), func(i int) bool { return edges[i].Hi >= c })
	if i == len(edges) || edges[i].Lo > c {
		return outside
	}
	return edges[i].To
}

// Distances returns, for each state, the fewest characters that reach
// acceptance, or -1 if none do.
func (l *Language) Distances() []int {
	distances := slices.Repeat([]int{-1}, len(l.States))
	sources := make([][]int, len(l.States))
	var queue []int
	for i, state := range l.States {
		for _, e := range state.Edges {
			sources[e.To] = append(sources[e.To], i)
		}
		if state.Accepts {
			distances[i], queue = 0, append(queue, i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range sources[queue[0]] {
			if distances[source] < 0 {
				distances[source], queue = distances[queue[0]]+1, append(queue, source)
			}
		}
	}
	return distances
}

// Literals returns the language of exactly these texts.
func (b *Builder) Literals(texts []string) *Language {
	states := []State{{}}
	for _, text := range slices.Sorted(slices.Values(texts)) {
		b.meter.Spend(stateSteps + len(text))
		at := 0
		for _, c := range text {
			if edges := states[at].Edges; len(edges) == 0 || edges[len(edges)-1].Lo != c {
				b.meter.Use(stateBytes + edgeBytes)
				states[at].Edges = append(edges, Edge{Range{c, c}, len(states)})
				states = append(states, State{})
			}
			at = states[at].Edges[len(states[at].Edges)-1].To
		}
		states[at].Accepts = true
	}
	return &Language{states}
}

// explore builds the automaton reachable from start. For each key, visit adds
// edges in rising order and says whether the state accepts.
func explore[Key comparable](b *Builder, start Key, visit func(key Key, add func(Range, Key)) bool) (*Language, error) {
	keys := []Key{start}
	index := map[Key]int{start: 0}
	var l Language
	var state State
	add := func(r Range, key Key) {
		b.meter.Spend(1)
		to, known := index[key]
		if !known {
			to = len(keys)
			index[key] = to
			keys = append(keys, key)
		}
		state.add(r, to)
	}
	edges := 0
	for len(l.States) < len(keys) {
		state.Edges = state.Edges[:0]
		state.Accepts = visit(keys[len(l.States)], add)
		edges += len(state.Edges)
		if len(keys) > maxStates || edges > maxEdges {
			return nil, errTooLarge
		}
		b.meter.Spend(stateSteps)
		b.meter.Use(keyBytes + stateBytes + edgeBytes*len(state.Edges))
		l.States = append(l.States, State{state.Accepts, slices.Clone(state.Edges)})
	}
	kept := l.trimmed()
	b.meter.Free((keyBytes+stateBytes)*len(keys) + edgeBytes*edges)
	b.meter.Use(stateBytes*len(kept.States) + edgeBytes*(kept.Size()-len(kept.States)))
	return kept, nil
}

func (s *State) add(r Range, to int) {
	for _, spellable := range Characters {
		part := Range{max(r.Lo, spellable.Lo), min(r.Hi, spellable.Hi)}
		if part.Lo > part.Hi {
			continue
		}
		if last := len(s.Edges) - 1; last >= 0 && s.Edges[last].To == to && s.Edges[last].Hi+1 == part.Lo {
			s.Edges[last].Hi = part.Hi
		} else {
			s.Edges = append(s.Edges, Edge{part, to})
		}
	}
}

// trimmed drops the states that never accept.
func (l *Language) trimmed() *Language {
	distances, renumbered := l.Distances(), make([]int, len(l.States))
	var kept []State
	for i, state := range l.States {
		if renumbered[i] = len(kept); i == 0 || distances[i] >= 0 {
			state.Edges = slices.DeleteFunc(state.Edges, func(e Edge) bool { return distances[e.To] < 0 })
			kept = append(kept, state)
		}
	}
	for _, state := range kept {
		for i, e := range state.Edges {
			state.Edges[i].To = renumbered[e.To]
		}
	}
	return &Language{kept}
}
