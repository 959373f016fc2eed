package pushdown

import (
	"slices"

	"troupe/messages"
)

// OpenSet marks the place, after a list's "[", from which members must differ.
// No grammar can say that, so each output remembers its own members, beside the
// state that it shares with others.
//
// The list is JSON, except that a marker may stand for a string's quotes. Members
// are compared by spelling, without the spaces outside strings. There must be enough
// of them for the shortest list that the grammar allows.
func (b *Builder) OpenSet(next Node) Node {
	return b.add(node{kind: setNode, edges: []edge{{to: next}}})
}

// Sizes in memory of a set's parts.
const (
	// spellingBytes is for each symbol of a member.
	spellingBytes = 16
	// memberBytes is for each member, in the lists of members and of rivals.
	memberBytes = 48
)

// position is a state, with the sets that its text is in. Where only some readings
// of the text are sets, it holds all of them to that.
type position struct {
	at *state
	// sets has the outermost first. It is copied before any change.
	sets []openSet
	// nesting follows the text from the start of the outermost set.
	nesting
}

// openSet is a set whose "]" is still to come.
type openSet struct {
	// depth is the nesting's between its members.
	depth int
	// members are those that have ended.
	members [][]symbol
	// begun is the member being written, or nil between two.
	begun *spelling
	// rivals has what remains of each member that begun could yet repeat.
	rivals [][]symbol
	// bytes is the memory of the three fields above.
	bytes int
}

// nesting is a place in JSON's brackets and strings.
type nesting struct {
	// depth counts the open brackets.
	depth int
	// quote is the symbol that will end the present string, or 0 outside one.
	quote symbol
	// escaped says that the last symbol was an escape's backslash.
	escaped bool
}

func (n nesting) after(c symbol) nesting {
	switch {
	case n.escaped:
		n.escaped = false
	case n.quote != 0 && c == n.quote:
		n.quote = 0
	case n.quote != 0:
		n.escaped = n.quote == '"' && c == '\\'
	case c == '"' || c >= firstMarker:
		n.quote = c
	case c == '[' || c == '{':
		n.depth++
	case c == ']' || c == '}':
		n.depth--
	}
	return n
}

func (d position) setBytes() (bytes int) {
	for _, set := range d.sets {
		bytes += objectBytes + set.bytes
	}
	return bytes
}

// hasRivals reports whether the text could still repeat a member.
func (d position) hasRivals() bool {
	return slices.ContainsFunc(d.sets, func(set openSet) bool { return set.rivals != nil })
}

// spelling is a list that grows at its end, so that outputs can share its start.
type spelling struct {
	before *spelling
	last   symbol
}

func (s *spelling) symbols() (symbols []symbol) {
	for ; s != nil; s = s.before {
		symbols = append(symbols, s.last)
	}
	slices.Reverse(symbols)
	return symbols
}

// step returns the position after c. It gives errForbidden if the grammar rejects
// c, or if c ends a repeated member.
func (p parser) step(d position, c symbol) (position, error) {
	next := p.after(d.at, p.alphabet.classOf(c))
	if next == rejected {
		return d, errForbidden
	}
	if next.to == nil {
		return d, errTooAmbiguous
	}
	p.meter.Spend(1)
	d.at = next.to
	if len(d.sets) > 0 && !p.record(&d, c) {
		return d, errForbidden
	}
	if c == '[' && d.at.opensSet {
		d.sets = append(slices.Clip(d.sets), openSet{depth: d.depth})
	}
	return d, nil
}

// record adds c to the open sets, or returns false if it ends a repeated member.
func (p parser) record(d *position, c symbol) bool {
	last := len(d.sets) - 1
	isSpace := d.quote == 0 && c == ' '
	separates := d.quote == 0 && d.depth == d.sets[last].depth && (isSpace || c == ',' || c == ']')
	d.nesting = d.after(c)
	d.sets = slices.Clone(d.sets)
	for i := range d.sets {
		p.meter.Spend(2 + len(d.sets[i].rivals)/trieNodesPerStep)
		if !isSpace && (i < last || !separates) {
			d.sets[i].extend(c)
		}
	}
	innermost := &d.sets[last]
	switch {
	case !separates:
	case slices.ContainsFunc(innermost.rivals, func(rest []symbol) bool { return len(rest) == 0 }):
		return false
	case c == ']':
		d.sets = d.sets[:last]
	case innermost.begun != nil:
		member := innermost.begun.symbols()
		p.meter.Spend((len(member) + len(innermost.members)) / trieNodesPerStep)
		innermost.members = append(slices.Clip(innermost.members), member)
		innermost.begun = nil
		innermost.rivals = innermost.members
		innermost.bytes += memberBytes
	}
	if len(d.sets) == 0 {
		*d = position{at: d.at}
	}
	return true
}

func (set *openSet) extend(c symbol) {
	var rivals [][]symbol
	for _, rest := range set.rivals {
		if len(rest) > 0 && rest[0] == c {
			rivals = append(rivals, rest[1:])
		}
	}
	set.begun = &spelling{set.begun, c}
	set.rivals = rivals
	set.bytes += spellingBytes
}

// canGoOn reports whether some way on repeats no member. The search ends, since
// each symbol uses up some of a rival. A space outside a string uses up none, so it
// is tried only where nothing else may come.
func (p parser) canGoOn(d position) bool {
	if !d.hasRivals() {
		return true
	}
	leadsOn := func(c symbol) bool {
		next, err := p.step(d, c)
		return err == nil && p.canGoOn(next)
	}
	p.meter.Spend(len(p.alphabet.all) / trieNodesPerStep)
	hasChoice := false
	for _, c := range p.alphabet.all {
		if d.at.allows(p.alphabet.classOf(c)) && (c != ' ' || d.quote != 0) {
			if leadsOn(c) {
				return true
			}
			hasChoice = true
		}
	}
	return !hasChoice && leadsOn(' ')
}

// takes is for a marker or an ordinary token that the grammar allows.
func (p parser) takes(d position, token int32) bool {
	for c := range p.vocabulary.symbolsOf(token) {
		var err error
		if d, err = p.step(d, c); err != nil {
			return false
		}
	}
	return p.canGoOn(d)
}

// withoutRepeats narrows the mask of d's state. It tries only the tokens that could
// lead to a repeat: those that go on along a rival, and those with a comma, which
// begin another member.
func (p parser) withoutRepeats(d position, shared messages.Mask) messages.Mask {
	if !p.hasSets {
		return shared
	}
	mask := slices.Clone(shared)
	try := func(token int32) {
		if mask.Allows(token) && !p.stopsAt(d.at, token) && !p.takes(d, token) {
			forbid(mask, token)
		}
	}
	for _, token := range p.vocabulary.withComma {
		try(token)
	}
	for token := range p.alphabet.markerClass {
		try(token)
	}
	p.forbidRepeats(d, mask, 0, int32(len(p.vocabulary.trie)))
	return mask
}

// forbidRepeats walks a run of the trie's subtrees for as long as rivals remain.
func (p parser) forbidRepeats(d position, mask messages.Mask, first, end int32) {
	trie := p.vocabulary.trie
	for i := first; i < end && d.hasRivals(); i = trie[i].skip {
		c := symbol(trie[i].label)
		if !d.at.allows(p.alphabet.classOf(c)) {
			continue
		}
		if next, err := p.step(d, c); err == nil && p.canGoOn(next) {
			p.forbidRepeats(next, mask, i+1, trie[i].skip)
			continue
		}
		for _, n := range trie[i:trie[i].skip] {
			if n.token >= 0 {
				forbid(mask, n.token)
			}
		}
	}
}
