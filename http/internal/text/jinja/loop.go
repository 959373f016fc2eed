package jinja

type loop struct {
	target          target
	over, keep      expression
	body, otherwise []statement
}

// position is the variable named loop.
type position struct {
	items sequence
	index int
}

func (*position) typeName() string { return "LoopContext" }
func (*position) truth() bool      { return true }

func (l *loop) do(r *renderer) (ending flow) {
	at := &position{items: l.items(r)}
	for more := true; more && at.index < at.items.size(); at.index++ {
		r.within(r.scope, func() { more = l.pass(r, at) })
	}
	if at.items.size() == 0 {
		r.within(r.scope, func() { ending = r.run(l.otherwise) })
	}
	return ending
}

func (l *loop) items(r *renderer) sequence {
	over := r.eval(l.over)
	r.indexes(over)
	all := sequenceOf(over)
	if l.keep == nil {
		return all
	}
	kept := &list{}
	r.within(r.scope, func() {
		for i := range all.size() {
			if l.target.bind(r, all.at(i)); r.eval(l.keep).truth() {
				kept.items = append(kept.items, all.at(i))
			}
		}
	})
	r.built(kept)
	return kept
}

// pass runs the body once, and reports whether to go on.
//
// A pass that did nothing, and never looked at its item, would be repeated
// exactly by every later one. Ending there makes templates linear that scan
// ahead from each message and set a flag where they mean break, as Gemma's does.
func (l *loop) pass(r *renderer, at *position) bool {
	l.target.bind(r, at.items.at(at.index))
	r.scope.set("loop", at)
	written, assigned := len(r.out), r.namespaceWrites
	if r.run(l.body) == breakLoop {
		return false
	}
	return r.scope.read || len(r.out) != written || r.namespaceWrites != assigned
}

func (p *position) attribute(name string) value {
	size := p.items.size()
	switch name {
	case "index":
		return integer(p.index + 1)
	case "index0":
		return integer(p.index)
	case "revindex":
		return integer(size - p.index)
	case "revindex0":
		return integer(size - p.index - 1)
	case "first":
		return boolean(p.index == 0)
	case "last":
		return boolean(p.index == size-1)
	case "length":
		return integer(size)
	case "previtem":
		return itemOr(p.items, p.index-1, "loop.previtem")
	case "nextitem":
		return itemOr(p.items, p.index+1, "loop.nextitem")
	case "cycle":
		return &function{func(_ *renderer, a arguments) value { return a.at(p.index % max(len(a.positional), 1)) }}
	default:
		return undefined{"loop." + name}
	}
}
