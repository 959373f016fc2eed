package jinja

type expression interface{ compute(*renderer) value }

func (r *renderer) eval(e expression) value {
	r.enter()
	v := e.compute(r)
	r.leave()
	return v
}

type (
	literal     struct{ value value }
	variable    string
	listDisplay struct {
		kind  listKind
		items []expression
	}
	dictDisplay struct{ keys, values []expression }
	choice      struct{ test, then, otherwise expression }
	// logical is "or" when stopAt is true, and "and" when it is false.
	logical struct {
		stopAt      bool
		left, right expression
	}
	negation struct{ operand expression }
	sign     struct {
		negative bool
		operand  expression
	}
	binary struct {
		operator    string
		left, right expression
	}
	// comparison is a chain such as a < b <= c.
	comparison struct {
		operators []string
		operands  []expression
	}
	member struct {
		of   expression
		name string
	}
	subscript struct{ of, key expression }
	slicing   struct{ of, start, stop, step expression }
	call      struct {
		callee    expression
		arguments argumentList
	}
	filtering struct {
		subject   expression
		name      string
		arguments argumentList
	}
	// check is "subject is name".
	check   filtering
	capture struct{ body []statement }
)

func (e literal) compute(*renderer) value    { return e.value }
func (e variable) compute(r *renderer) value { return r.lookup(string(e)) }
func (e negation) compute(r *renderer) value { return boolean(!r.eval(e.operand).truth()) }
func (e *member) compute(r *renderer) value  { return memberOf(r.eval(e.of), e.name) }

func (e *subscript) compute(r *renderer) value {
	of, key := r.eval(e.of), r.eval(e.key)
	r.indexes(of)
	r.compares(key)
	return elementOf(of, key)
}

func (e *listDisplay) compute(r *renderer) value {
	return r.built(&list{e.kind, mapped(e.items, r.eval)})
}

func (e *dictDisplay) compute(r *renderer) value {
	d := &dict{}
	for i := range e.keys {
		key := r.eval(e.keys[i])
		r.compares(key)
		d.set(key, r.eval(e.values[i]))
	}
	return r.built(d)
}

func (e *choice) compute(r *renderer) value {
	if r.eval(e.test).truth() {
		return r.eval(e.then)
	}
	return r.eval(e.otherwise)
}

func (e *logical) compute(r *renderer) value {
	if left := r.eval(e.left); left.truth() == e.stopAt {
		return left
	}
	return r.eval(e.right)
}

func (e *sign) compute(r *renderer) value {
	factor := integer(1)
	if e.negative {
		factor = -1
	}
	return calculate("*", factor, r.eval(e.operand))
}

func (e *binary) compute(r *renderer) value {
	return r.built(r.combine(e.operator, r.eval(e.left), r.eval(e.right)))
}

func (e *comparison) compute(r *renderer) value {
	left := r.eval(e.operands[0])
	for i, operator := range e.operators {
		right := r.eval(e.operands[i+1])
		if !r.holds(operator, left, right) {
			return boolean(false)
		}
		left = right
	}
	return boolean(true)
}

func (e *slicing) compute(r *renderer) value {
	return r.slice(r.eval(e.of), r.eval(e.start), r.eval(e.stop), r.eval(e.step))
}

func (e *call) compute(r *renderer) value {
	return r.built(as[*function](r.eval(e.callee)).call(r, e.arguments.eval(r)))
}

func (e *filtering) compute(r *renderer) value {
	return r.filter(e.name, r.eval(e.subject), e.arguments.eval(r))
}

func (e *check) compute(r *renderer) value {
	return boolean(r.test(e.name, r.eval(e.subject), e.arguments.eval(r)))
}

func (e *capture) compute(r *renderer) (captured value) {
	r.within(r.scope, func() { captured = r.captureOutput(e.body) })
	return r.built(captured)
}

// argumentList is a call's arguments as written.
type argumentList struct {
	positional, named []expression
	names             []string
	// spread has the dicts written after **.
	spread []expression
}

// arguments is a call's arguments as values.
type arguments struct {
	positional []value
	named      dict
}

func (l argumentList) eval(r *renderer) arguments {
	a := arguments{positional: mapped(l.positional, r.eval)}
	for i, name := range l.names {
		a.named.set(text(name), r.eval(l.named[i]))
	}
	for _, e := range l.spread {
		spread := as[*dict](r.eval(e))
		r.walks(spread)
		a.named.update(spread)
	}
	return a
}

// get returns the argument at a position, or under a name, or fallback.
func (a arguments) get(position int, name string, fallback value) value {
	if position < len(a.positional) {
		return a.positional[position]
	}
	return a.named.get(text(name), fallback)
}

// at returns a required argument.
func (a arguments) at(position int) value {
	if position >= len(a.positional) {
		fail("a call lacks its argument number %d", position+1)
	}
	return a.positional[position]
}

// after drops the first n positional arguments.
func (a arguments) after(n int) arguments {
	return arguments{a.positional[min(n, len(a.positional)):], a.named}
}
