package parser

// stopSet matches many stop strings at a cost per byte that does not depend on
// their number: it is an Aho-Corasick automaton. A state is a prefix of some
// stop string, which is also the text to hold back. State 0 is the empty prefix.
type stopSet struct {
	states []stopState
	edges  map[stopEdge]int32
}

type stopState struct {
	prefix string
	// fallback is the longest proper suffix of prefix that is also a state.
	fallback int32
	// match is the longest stop string that prefix ends with.
	match string
}

type stopEdge struct {
	from int32
	char byte
}

// newStopSet returns nil if there are no stops.
func newStopSet(stops []string) *stopSet {
	if len(stops) == 0 {
		return nil
	}
	s := &stopSet{states: make([]stopState, 1), edges: map[stopEdge]int32{}}
	whole := map[string]bool{}
	longest := 0
	for _, stop := range stops {
		whole[stop] = true
		longest = max(longest, len(stop))
	}
	// Shorter prefixes come first, since a fallback is always shorter.
	at := make([]int32, len(stops))
	for depth := range longest {
		for i, stop := range stops {
			if depth < len(stop) {
				at[i] = s.extend(at[i], stop[:depth+1], whole)
			}
		}
	}
	return s
}

// extend returns the state of prefix, whose parent is from, adding it if new.
func (s *stopSet) extend(from int32, prefix string, whole map[string]bool) int32 {
	edge := stopEdge{from, prefix[len(prefix)-1]}
	if to, ok := s.edges[edge]; ok {
		return to
	}
	state := stopState{prefix: prefix}
	if from != 0 {
		state.fallback = s.next(s.states[from].fallback, edge.char)
	}
	state.match = s.states[state.fallback].match
	if whole[prefix] {
		state.match = prefix
	}
	s.edges[edge] = int32(len(s.states))
	s.states = append(s.states, state)
	return s.edges[edge]
}

func (s *stopSet) next(state int32, char byte) int32 {
	for {
		if to, ok := s.edges[stopEdge{state, char}]; ok || state == 0 {
			return to
		}
		state = s.states[state].fallback
	}
}
