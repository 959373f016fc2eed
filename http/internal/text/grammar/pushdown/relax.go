package pushdown

import "slices"

// relaxedState returns a state with the same mask as s, and its counts reset
// where no token can reach a bound. So a long string with a maxLength needs one
// mask, not one for each character.
func (p parser) relaxedState(s *state) *state {
	if !p.hasCounters() {
		return s
	}
	p.meter.Spend(len(s.items))
	seeds := make([]item, len(s.items))
	for i, it := range s.items {
		seeds[i] = p.relaxedItem(it)
	}
	if relaxed := p.transitionFor(seeds).to; relaxed != nil {
		return relaxed
	}
	return s
}

func (p parser) relaxedItem(it item) item {
	it.origin = p.relaxedFrame(it.origin)
	limits := p.counters[it.counter]
	reach := int(it.count) + p.vocabulary.longestToken + 1
	switch {
	case limits.most != Unlimited && reach+limits.largestReserve >= limits.most:
	case int(it.count) >= limits.least:
		it.count = min(it.count, int32(max(limits.least, 1)))
	case reach < limits.least:
		it.count = 1
	}
	return it
}

func (p parser) relaxedFrame(f *frame) *frame {
	if f == outermost {
		return f
	}
	if known := f.relaxed.Load(); known != nil {
		return known
	}
	p.meter.Spend(len(f.outer))
	outer := make([]caller, len(f.outer))
	for i, c := range f.outer {
		outer[i] = caller{c.rule, p.relaxedItem(c.resume)}
	}
	slices.SortFunc(outer, caller.compare)
	relaxed := p.frameFor(slices.Compact(outer))
	f.relaxed.Store(relaxed)
	return relaxed
}
