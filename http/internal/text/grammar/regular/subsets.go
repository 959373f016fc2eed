package regular

import (
	"cmp"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
)

// subsets is the subset construction. A state's key lists threads, or is one of
// two names.
type subsets struct {
	*Builder
	prog *syntax.Prog
	// anySuffix says that any text may follow a match.
	anySuffix bool
	// hasEndAnchor says that some thread may go on only at the end of the text.
	hasEndAnchor bool
	ahead        *lookaheads
	// keys has each key once, so that finding a known state allocates nothing.
	keys map[string]string
	// keysBytes is the memory of keys.
	keysBytes int

	// closures counts the calls of closure. metIn has, for each instruction, the last
	// one in which a thread with no lookahead reached it.
	closures int
	metIn    []int
	// These are reused from one state to the next.
	stack, readers, matches []thread
	keyBuffer               []byte
	cutsBuffer              []rune
}

// thread is an instruction, and the lookaheads passed on the way to it.
type thread struct {
	pc      uint32
	pending pendingID
}

// A list of threads takes at least two bytes, so it is neither of these.
const (
	startKey   = "^"
	matchedKey = "*"
)

// instructionBytes is the memory for one instruction of a program.
const instructionBytes = 128

func (b *Builder) determinize(pieces []string, anyPrefix, anySuffix bool) (*Language, error) {
	pattern, ahead, err := b.cutLookaheads(pieces)
	if err != nil {
		return nil, err
	}
	prog, groupNames, err := program(pattern, anyPrefix)
	if err != nil {
		return nil, err
	}
	ahead.groupNames = groupNames
	s := subsets{Builder: b, prog: prog, anySuffix: anySuffix, ahead: ahead, keys: map[string]string{}, metIn: make([]int, len(prog.Inst))}
	s.hasEndAnchor = slices.ContainsFunc(prog.Inst, func(inst syntax.Inst) bool {
		return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&syntax.EmptyEndText != 0
	})
	b.spend(2 * len(prog.Inst))
	b.meter.Use(instructionBytes * len(prog.Inst))
	l, err := explore(b, startKey, s.visit)
	b.meter.Free(instructionBytes*len(prog.Inst) + s.keysBytes)
	if b.isOverLimit() {
		return nil, errTooLarge
	}
	return l, err
}

func (s *subsets) visit(key string, add func(Range, string)) bool {
	if s.isOverLimit() {
		return false
	}
	s.closure(key, 0)
	if s.anySuffix {
		if key == matchedKey || slices.ContainsFunc(s.matches, func(t thread) bool { return t.pending == nothingPending }) {
			add(Range{0, unicode.MaxRune}, matchedKey)
			return true
		}
		// A match reads on until its lookaheads are settled.
		s.readers = append(s.readers, s.matches...)
	}
	cuts := s.cuts(s.readers)
	for i := 1; i < len(cuts) && !s.isOverLimit(); i++ {
		if next := s.after(cuts[i-1]); next != "" {
			add(Range{cuts[i-1], cuts[i] - 1}, next)
		}
	}
	if s.hasEndAnchor {
		s.closure(key, syntax.EmptyEndText)
	}
	return slices.ContainsFunc(s.matches, func(t thread) bool { return s.ahead.holdAtEnd(t.pending) })
}

// after returns the key of the state that follows when the readers read c.
func (s *subsets) after(c rune) string {
	s.spend(len(s.readers))
	key := s.keyBuffer[:0]
	for _, t := range s.readers {
		if inst := &s.prog.Inst[t.pc]; inst.Op != syntax.InstMatch {
			if !reads(inst, c) {
				continue
			}
			t.pc = inst.Out
		}
		if pending, ok := s.ahead.after(t.pending, c); ok {
			key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(t.pc)), uint64(pending))
		}
	}
	s.keyBuffer = key
	kept, ok := s.keys[string(key)]
	if !ok {
		const entryBytes = 48
		s.meter.Use(entryBytes + len(key))
		s.keysBytes += entryBytes + len(key)
		kept = string(key)
		s.keys[kept] = kept
	}
	return kept
}

func (s *subsets) appendThreads(threads []thread, key string) []thread {
	if key == startKey {
		return append(threads, thread{pc: uint32(s.prog.Start)})
	}
	s.keyBuffer = append(s.keyBuffer[:0], key...)
	for rest := s.keyBuffer; len(rest) > 1; {
		pc, pcBytes := binary.Uvarint(rest)
		pending, pendingBytes := binary.Uvarint(rest[pcBytes:])
		threads = append(threads, thread{uint32(pc), pendingID(pending)})
		rest = rest[pcBytes+pendingBytes:]
	}
	return threads
}

// closure follows all that reads no character, under the anchors that hold. It sets
// readers and matches.
func (s *subsets) closure(key string, anchors syntax.EmptyOp) {
	if key == startKey {
		anchors |= syntax.EmptyBeginText
	}
	s.closures++
	s.readers = s.readers[:0]
	s.matches = s.matches[:0]
	metWithLookaheads := map[thread]bool{}
	stack := s.appendThreads(s.stack[:0], key)
	for len(stack) > 0 && !s.isOverLimit() {
		s.spend(4)
		t := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		switch {
		case t.pending == nothingPending && s.metIn[t.pc] != s.closures:
			s.metIn[t.pc] = s.closures
		case t.pending != nothingPending && !metWithLookaheads[t]:
			metWithLookaheads[t] = true
		default:
			continue
		}
		switch inst := &s.prog.Inst[t.pc]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, thread{inst.Out, t.pending}, thread{inst.Arg, t.pending})
		case syntax.InstCapture:
			stack = append(stack, thread{inst.Out, s.ahead.entering(int(inst.Arg/2), t.pending)})
		case syntax.InstNop, syntax.InstEmptyWidth:
			if inst.Op == syntax.InstNop || syntax.EmptyOp(inst.Arg)&^anchors == 0 {
				stack = append(stack, thread{inst.Out, t.pending})
			}
		case syntax.InstMatch:
			s.matches = append(s.matches, t)
		case syntax.InstFail:
		default:
			s.readers = append(s.readers, t)
		}
	}
	s.stack = stack
	slices.SortFunc(s.readers, func(a, b thread) int { return cmp.Or(cmp.Compare(a.pc, b.pc), cmp.Compare(a.pending, b.pending)) })
}

// lineEnds are what a dot does not match in JavaScript, the strictest dialect.
var lineEnds = []rune{'\n', '\r', '\u2028', '\u2029'}

func reads(inst *syntax.Inst, c rune) bool {
	if inst.Op == syntax.InstRuneAnyNotNL {
		return !slices.Contains(lineEnds, c)
	}
	return inst.MatchRune(c)
}

// cuts returns the characters at which any reader's answer may change.
func (s *subsets) cuts(readers []thread) []rune {
	cuts := append(s.cutsBuffer[:0], 0, unicode.MaxRune+1)
	for _, t := range readers {
		if len(cuts) > maxEdges {
			// So many ranges would pass the limit on steps in visit.
			s.spend(maxPatternSteps)
			return nil
		}
		inst := &s.prog.Inst[t.pc]
		cuts = s.ahead.appendCuts(cuts, t.pending)
		var singles []rune
		var variants [4]rune
		switch {
		case inst.Op == syntax.InstRuneAnyNotNL:
			singles = lineEnds
		case len(inst.Rune) == 1:
			singles = appendCaseVariants(variants[:0], inst.Rune[0])
		}
		for _, c := range singles {
			cuts = append(cuts, c, c+1)
		}
		for i := 1; i < len(inst.Rune); i += 2 {
			cuts = append(cuts, inst.Rune[i-1], inst.Rune[i]+1)
		}
	}
	s.cutsBuffer = cuts
	s.spend(4 * len(cuts))
	slices.Sort(cuts)
	return slices.Compact(cuts)
}

func appendCaseVariants(variants []rune, c rune) []rune {
	variants = append(variants, c)
	for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
		variants = append(variants, other)
	}
	return variants
}
