package pushdown

import "troupe/messages"

// The limits on one mask. Only a very ambiguous grammar reaches them, and then goes
// on with one-byte tokens. They count what the mask would take with nothing cached,
// so it is the same mask whatever other requests have done.
const (
	maxMaskSteps = 10_000_000
	maxMaskBytes = 24 << 20
	// cheapSteps is the most that a transition may take and not be counted. Those
	// of ordinary grammars are cheap, and the trie's size bounds their sum.
	cheapSteps = 128
)

// trieNodesPerStep is how many nodes a warm walk passes in the time of one step.
const trieNodesPerStep = 8

// mask returns the tokens that may follow s. The caller must not change it.
func (p parser) mask(s *state) messages.Mask {
	if mask := s.mask.Load(); mask != nil {
		return *mask
	}
	relaxed := p.relaxedState(s)
	mask := relaxed.mask.Load()
	if mask == nil {
		mask = new(p.computeMask(relaxed))
	}
	p.addMask(s, relaxed, mask)
	return *mask
}

func (p parser) computeMask(s *state) messages.Mask {
	w := walk{parser: p, followed: map[choice]*transition{}, transitions: map[digest]*transition{}, counted: map[digest]bool{}}
	mask := p.shortMask(s)
	finished := w.allowTokens(s, mask)
	p.meter.Free(w.bytes)
	if !finished {
		return p.shortMask(s)
	}
	return mask
}

// shortMask allows the one-byte tokens, markers and stop tokens that may follow s.
// It takes no parsing.
func (m *Machine) shortMask(s *state) messages.Mask {
	v := m.vocabulary
	mask := v.newMask()
	for i := int32(0); int(i) < len(v.trie); i = v.trie[i].skip {
		if n := &v.trie[i]; n.token >= 0 && s.allows(int(m.alphabet.byteClass[n.label])) {
			allow(mask, n.token)
		}
	}
	for id, class := range m.alphabet.markerClass {
		if s.allows(class) {
			allow(mask, id)
		}
	}
	for _, id := range v.stops {
		if s.complete {
			allow(mask, id)
		}
	}
	return mask
}

// walk is one pass of the vocabulary's trie through the parser. It keeps the
// transitions that are not cheap, so it builds and counts each of them once even
// if the cache drops it.
type walk struct {
	parser
	// followed has the transition that each choice leads to.
	followed map[choice]*transition
	// transitions has the same ones by their own digests.
	transitions map[digest]*transition
	// counted has the states and frames that they lead to.
	counted map[digest]bool
	// steps and bytes are the counts so far.
	steps, bytes int
}

// choice is a class of symbols in a state.
type choice struct {
	from  digest
	class int
}

// allowTokens adds every ordinary token that may follow s to mask, skipping each
// subtree whose first byte is rejected. It returns false at a limit.
func (w *walk) allowTokens(s *state, mask messages.Mask) bool {
	const batchNodes = 1024
	trie := w.vocabulary.trie
	path := make([]*state, w.vocabulary.longestToken+1)
	path[0] = s
	for i, visited := int32(0), 1; int(i) < len(trie); visited++ {
		if visited%batchNodes == 0 {
			w.meter.Spend(batchNodes / trieNodesPerStep)
		}
		n := &trie[i]
		from := path[n.depth]
		class := int(w.alphabet.byteClass[n.label])
		next := from.next[class].Load()
		if next == rejected {
			i = n.skip
			continue
		}
		if n.token >= 0 {
			allow(mask, n.token)
		}
		i++
		if i == n.skip {
			continue // No token goes on from here, so the next state is not needed.
		}
		if next == nil || !isCheap(from, next) {
			next = w.follow(from, class)
			if next.to == nil || w.steps > maxMaskSteps || w.bytes > maxMaskBytes {
				return false
			}
		}
		path[n.depth+1] = next.to
	}
	return true
}

func isCheap(from *state, t *transition) bool {
	return t.to != nil && from.width+t.steps+t.to.calls.steps <= cheapSteps
}

// follow returns a transition, and counts whatever of it is new to this walk.
func (w *walk) follow(from *state, class int) *transition {
	key := choice{from.id, class}
	if known := w.followed[key]; known != nil {
		return known
	}
	t := w.after(from, class)
	if t.to == nil || isCheap(from, t) {
		return t
	}
	w.count(from.width, objectBytes)
	if w.transitions[t.id] == nil {
		w.transitions[t.id] = t
		w.count(t.steps, objectBytes)
		w.countOnce(t.to.id, 0, w.stateBytes(t.to))
		w.countOnce(t.to.calls.id, t.to.calls.steps, t.to.calls.bytes())
	}
	w.followed[key] = w.transitions[t.id]
	return w.followed[key]
}

func (w *walk) countOnce(id digest, steps, bytes int) {
	if !w.counted[id] {
		w.counted[id] = true
		w.count(steps, bytes)
	}
}

func (w *walk) count(steps, bytes int) {
	w.steps += steps
	w.bytes += bytes
	w.meter.Use(bytes)
}
