package jinja

import "slices"

type statement struct {
	line   int
	action action
}

type action interface{ do(*renderer) flow }

// flow says how a statement ended. As an action, it is break or continue.
type flow uint8

const (
	onward flow = iota
	breakLoop
	continueLoop
)

func (f flow) do(*renderer) flow { return f }

func (r *renderer) run(body []statement) flow {
	r.enter()
	defer r.leave()
	for _, s := range body {
		r.line = s.line
		r.spend(1 + len(r.scope.names)/8)
		if f := s.action.do(r); f != onward {
			return f
		}
	}
	return onward
}

// scope holds the names set in a template, a macro call, a captured block or
// one pass of a loop.
type scope struct {
	parent *scope
	names  []string
	values []value
	// read records that a lookup ended here.
	read bool
}

func (s *scope) set(name string, v value) {
	if i := slices.Index(s.names, name); i >= 0 {
		s.values[i] = v
		return
	}
	s.names, s.values = append(s.names, name), append(s.values, v)
}

func (r *renderer) lookup(name string) value {
	for s := r.scope; s != nil; s = s.parent {
		r.spend((1 + len(s.names)) * (comparedBytes + len(name)) / (8 * comparedBytes))
		if i := slices.Index(s.names, name); i >= 0 {
			s.read = true
			return s.values[i]
		}
	}
	if v := r.globals.get(text(name), nil); v != nil {
		return v
	}
	if f, ok := globalFunctions[name]; ok {
		return f
	}
	return undefined{name}
}

// within runs do in a new scope under parent.
func (r *renderer) within(parent *scope, do func()) {
	outer := r.scope
	r.scope = &scope{parent: parent}
	do()
	r.scope = outer
}

type output struct{ source expression }

func (o output) do(r *renderer) flow {
	s := r.str(r.eval(o.source))
	r.uses(len(r.out) + len(s))
	r.spend(len(s) / comparedBytes)
	r.out = append(r.out, s...)
	return onward
}

// captureOutput runs body and returns its output instead of keeping it.
func (r *renderer) captureOutput(body []statement) value {
	start, line := len(r.out), r.line
	r.run(body)
	captured := text(r.out[start:])
	r.out, r.line = r.out[:start], line
	return captured
}

type branch struct {
	test expression
	body []statement
}

type conditional struct {
	branches  []branch
	otherwise []statement
}

func (c *conditional) do(r *renderer) flow {
	for _, b := range c.branches {
		if r.eval(b.test).truth() {
			return r.run(b.body)
		}
	}
	return r.run(c.otherwise)
}

// target is a name, or several targets that unpack a sequence.
type target struct {
	name  string
	parts []target
}

// bind sets the names in the present scope.
func (t target) bind(r *renderer, v value) {
	if t.parts == nil {
		r.spend(1 + len(r.scope.names)/8)
		r.scope.set(t.name, v)
		return
	}
	r.walks(v)
	items := itemsOf(v)
	if len(items) != len(t.parts) {
		fail("cannot unpack %d values into %d names", len(items), len(t.parts))
	}
	for i, part := range t.parts {
		part.bind(r, items[i])
	}
}

type assignment struct {
	target target
	// attribute, if set, is the field of a namespace to assign.
	attribute string
	source    expression
}

func (a *assignment) do(r *renderer) flow {
	v := r.eval(a.source)
	if a.attribute == "" {
		a.target.bind(r, v)
		return onward
	}
	as[*namespace](r.lookup(a.target.name)).fields.set(text(a.attribute), v)
	r.namespaceWrites++
	return onward
}

type parameter struct {
	name     string
	fallback expression
}

type macro struct {
	name       string
	parameters []parameter
	body       []statement
}

func (m *macro) do(r *renderer) flow {
	home := r.scope
	home.set(m.name, &function{func(r *renderer, a arguments) (result value) {
		r.within(home, func() {
			m.bind(r, a)
			result = r.captureOutput(m.body)
		})
		return result
	}})
	return onward
}

func (m *macro) bind(r *renderer, a arguments) {
	used := 0
	for i, p := range m.parameters {
		r.spend(1 + i/8)
		v := a.get(i, p.name, nil)
		switch {
		case v != nil:
			used++
		case p.fallback != nil:
			v = r.eval(p.fallback)
		default:
			v = undefined{p.name}
		}
		r.scope.set(p.name, v)
	}
	if used < len(a.positional)+len(a.named.keys) {
		fail("the macro %s got arguments that it does not take", m.name)
	}
}
