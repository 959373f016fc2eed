package jinja

import "strings"

var constants = map[string]value{
	"true": boolean(true), "false": boolean(false), "none": none{},
	"True": boolean(true), "False": boolean(false), "None": none{},
}

// arithmeticLevels lists the binary operators, loosest first.
var arithmeticLevels = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

// tuple reads one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expression) expression {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	t := &listDisplay{kind: tupleKind, items: []expression{first}}
	for p.accept(",") && !p.peek().is(")", "}}", "%}") {
		t.items = append(t.items, item())
	}
	return t
}

func (p *parser) expression() expression {
	defer p.nest()()
	e := p.or()
	for p.accept("if") {
		c := &choice{then: e, test: p.or(), otherwise: literal{undefined{"the missing else"}}}
		if p.accept("else") {
			c.otherwise = p.expression()
		}
		e = c
	}
	return e
}

func (p *parser) or() expression {
	e := p.and()
	for p.accept("or") {
		e = &logical{stopAt: true, left: e, right: p.and()}
	}
	return e
}

func (p *parser) and() expression {
	e := p.not()
	for p.accept("and") {
		e = &logical{stopAt: false, left: e, right: p.not()}
	}
	return e
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.nest()()
	return negation{p.not()}
}

func (p *parser) comparison() expression {
	c := comparison{operands: []expression{p.arithmetic(0)}}
	for {
		switch {
		case p.peek().is("==", "!=", "<", "<=", ">", ">=", "in"):
			c.operators = append(c.operators, p.next().text)
		case p.accept("not", "in"):
			c.operators = append(c.operators, "not in")
		case len(c.operators) == 0:
			return c.operands[0]
		default:
			return &c
		}
		c.operands = append(c.operands, p.arithmetic(0))
	}
}

func (p *parser) arithmetic(level int) expression {
	if level == len(arithmeticLevels) {
		return p.piped(p.signed())
	}
	e := p.arithmetic(level + 1)
	for p.peek().is(arithmeticLevels[level]...) {
		e = &binary{operator: p.next().text, left: e, right: p.arithmetic(level + 1)}
	}
	return e
}

func (p *parser) signed() expression {
	if !p.peek().is("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.nest()()
	return &sign{negative: p.next().text == "-", operand: p.signed()}
}

func (p *parser) primary() expression {
	switch t := p.next(); {
	case t.kind == nameToken && constants[t.text] != nil:
		return literal{constants[t.text]}
	case t.kind == nameToken:
		return variable(t.text)
	case t.kind == numberToken:
		return literal{parseNumber(strings.ReplaceAll(t.text, "_", ""))}
	case t.kind == stringToken:
		parts := []string{unquote(t.text)}
		for p.peek().kind == stringToken {
			parts = append(parts, unquote(p.next().text))
		}
		return literal{text(strings.Join(parts, ""))}
	case t.is("("):
		return p.parenthesized()
	case t.is("["):
		l := &listDisplay{}
		p.separated("]", func() { l.items = append(l.items, p.expression()) })
		return l
	case t.is("{"):
		return p.dictDisplay()
	default:
		fail("expected an expression, found %q", t.text)
		return nil
	}
}

func (p *parser) parenthesized() expression {
	if p.accept(")") {
		return &listDisplay{kind: tupleKind}
	}
	e := p.tuple(p.expression)
	p.expect(")")
	return e
}

func (p *parser) dictDisplay() expression {
	d := &dictDisplay{}
	p.separated("}", func() {
		d.keys = append(d.keys, p.expression())
		p.expect(":")
		d.values = append(d.values, p.expression())
	})
	return d
}

func (p *parser) postfix(e expression) expression {
	for {
		switch {
		case p.accept("."):
			if p.peek().kind == numberToken {
				e = &subscript{e, p.primary()}
			} else {
				e = &member{e, p.name()}
			}
		case p.accept("["):
			e = p.subscript(e)
		case p.peek().is("("):
			e = &call{e, p.arguments()}
		default:
			return e
		}
	}
}

func (p *parser) subscript(of expression) expression {
	var bounds []expression
	for len(bounds) == 0 || len(bounds) < 3 && p.accept(":") {
		if p.peek().is(":", "]") {
			bounds = append(bounds, literal{none{}})
		} else {
			bounds = append(bounds, p.expression())
		}
	}
	p.expect("]")
	if len(bounds) == 1 {
		return &subscript{of, bounds[0]}
	}
	bounds = append(bounds, literal{none{}})
	return &slicing{of, bounds[0], bounds[1], bounds[2]}
}

// arguments reads a list in parentheses, if one comes next.
func (p *parser) arguments() (list argumentList) {
	if !p.accept("(") {
		return list
	}
	p.separated(")", func() {
		switch {
		case p.accept("**"):
			list.spread = append(list.spread, p.expression())
		case p.peek().kind == nameToken && p.tokens[1].is("="):
			list.names = append(list.names, p.name())
			p.expect("=")
			list.named = append(list.named, p.expression())
		default:
			list.positional = append(list.positional, p.expression())
		}
	})
	return list
}

// piped reads the filters and tests that follow e.
func (p *parser) piped(e expression) expression {
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is", "not"):
			e = negation{p.test(e)}
		case p.accept("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

func (p *parser) filter(subject expression) expression {
	return &filtering{subject, p.name(), p.arguments()}
}

func (p *parser) test(subject expression) expression {
	t := &check{subject: subject, name: p.name()}
	switch next := p.peek(); {
	case next.is("("):
		t.arguments = p.arguments()
	case next.is("[", "{") || next.kind >= nameToken && !next.is("else", "or", "and"):
		t.arguments.positional = []expression{p.postfix(p.primary())}
	}
	return t
}
