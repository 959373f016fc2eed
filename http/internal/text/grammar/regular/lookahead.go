package regular

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxLookaheads bounds the lookaheads in a pattern, nested ones included.
const maxLookaheads = 16

// lookaheads adds (?=…) and (?!…) to Go's regular expressions. Each is cut out,
// compiled by itself and replaced by an empty named group. A thread that passes
// that group runs the lookahead's automaton beside it from there on.
type lookaheads struct {
	all        []lookahead
	groupNames []string
	// pending has each distinct set of running lookaheads; ids finds them.
	pending [][]running
	ids     map[string]pendingID
	builder *Builder
}

type lookahead struct {
	*Language
	group    string
	positive bool
}

// running is a lookahead, by its index, in a state of its automaton.
type running struct{ lookahead, state int }

type pendingID uint32

const nothingPending pendingID = 0

func opensLookahead(pieces []string) bool {
	return len(pieces) > 3 && pieces[0] == "(" && pieces[1] == "?" && (pieces[2] == "=" || pieces[2] == "!")
}

func (b *Builder) cutLookaheads(pieces []string) (pattern string, l *lookaheads, err error) {
	count := 0
	for i := range pieces {
		if opensLookahead(pieces[i:]) {
			count++
		}
	}
	if count > maxLookaheads {
		return "", nil, fmt.Errorf("it has more than %d lookaheads", maxLookaheads)
	}
	l = &lookaheads{ids: map[string]pendingID{}, builder: b}
	l.idOf(nil)
	var rest strings.Builder
	for ; len(pieces) > 0; pieces = pieces[1:] {
		if !opensLookahead(pieces) || closer(pieces) < 0 {
			rest.WriteString(pieces[0])
			continue
		}
		ahead := lookahead{group: fmt.Sprint("_lookahead", len(l.all)), positive: pieces[2] == "="}
		if ahead.Language, err = b.determinize(pieces[3:closer(pieces)], false, true); err != nil {
			return "", nil, err
		}
		l.all, pieces = append(l.all, ahead), pieces[closer(pieces):]
		fmt.Fprintf(&rest, "(?P<%s>)", ahead.group)
	}
	return rest.String(), l, nil
}

// closer finds the parenthesis that closes the first piece, or returns -1.
func closer(pieces []string) int {
	depth := 0
	return slices.IndexFunc(pieces, func(piece string) bool {
		switch piece {
		case "(":
			depth++
		case ")":
			depth--
		}
		return depth == 0
	})
}

func (l *lookaheads) idOf(set []running) pendingID {
	l.builder.spend(8 * len(set))
	slices.SortFunc(set, func(a, b running) int { return cmp.Or(a.lookahead-b.lookahead, a.state-b.state) })
	set = slices.Compact(set)
	key := fmt.Sprint(set)
	if _, ok := l.ids[key]; !ok {
		l.builder.meter.Use(keyBytes + 4*len(key))
		l.ids[key] = pendingID(len(l.pending))
		l.pending = append(l.pending, set)
	}
	return l.ids[key]
}

// entering starts the lookahead that a group stands for, if it stands for one.
func (l *lookaheads) entering(group int, id pendingID) pendingID {
	i := slices.IndexFunc(l.all, func(a lookahead) bool { return a.group == l.groupNames[group] })
	if i < 0 {
		return id
	}
	return l.idOf(append(slices.Clone(l.pending[id]), running{lookahead: i}))
}

// after feeds c to the running lookaheads, and returns false if one fails.
func (l *lookaheads) after(id pendingID, c rune) (pendingID, bool) {
	if id == nothingPending {
		return id, true
	}
	var next []running
	for _, r := range l.pending[id] {
		ahead := l.all[r.lookahead]
		if r.state = ahead.after(r.state, c); r.state != outside {
			next = append(next, r)
		} else if ahead.positive {
			return id, false
		}
	}
	return l.idOf(next), true
}

func (l *lookaheads) holdAtEnd(id pendingID) bool {
	return !slices.ContainsFunc(l.pending[id], func(r running) bool {
		ahead := l.all[r.lookahead]
		return ahead.States[r.state].Accepts != ahead.positive
	})
}

func (l *lookaheads) appendCuts(cuts []rune, id pendingID) []rune {
	for _, r := range l.pending[id] {
		for _, e := range l.all[r.lookahead].States[r.state].Edges {
			cuts = append(cuts, e.Lo, e.Hi+1)
		}
	}
	return cuts
}
