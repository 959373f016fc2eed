package jinja

import (
	"slices"
	"strings"
)

// parser reads statements here, and expressions in parse_expression.go.
type parser struct {
	tokens []token
	depth  int
	inLoop bool
}

func parse(tokens []token) (body []statement, err error) {
	p := parser{tokens: tokens}
	defer catch(&err, func() int { return p.peek().line })
	body, _ = p.body()
	return body, nil
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t token) is(words ...string) bool {
	return (t.kind == symbolToken || t.kind == nameToken) && slices.Contains(words, t.text)
}

// accept consumes the given run of keywords or symbols, if it comes next.
func (p *parser) accept(run ...string) bool {
	for i, word := range run {
		if !p.tokens[i].is(word) {
			return false
		}
	}
	p.tokens = p.tokens[len(run):]
	return true
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		fail("expected %q, found %q", word, p.peek().text)
	}
}

func (p *parser) name() string {
	if p.peek().kind != nameToken {
		fail("expected a name, found %q", p.peek().text)
	}
	return p.next().text
}

// nest guards a level of recursion; call its result to leave.
func (p *parser) nest() func() {
	if p.depth++; p.depth > maxNesting {
		fail("the template nests more than %d levels deep", maxNesting)
	}
	return func() { p.depth-- }
}

// separated reads items with commas between them, up to and including closer.
func (p *parser) separated(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.peek().is(closer) {
			p.expect(",")
		}
	}
}

// body reads up to a tag named in enders, and returns that name.
func (p *parser) body(enders ...string) (body []statement, ender string) {
	defer p.nest()()
	for {
		switch t := p.next(); {
		case t.kind == endToken && len(enders) > 0:
			fail("the template ends before %s", strings.Join(enders, " or "))
		case t.kind == endToken:
			return body, ""
		case t.kind == dataToken:
			body = append(body, statement{t.line, output{literal{text(t.text)}}})
		case t.text == "{{":
			body = append(body, statement{t.line, output{p.tuple(p.expression)}})
			p.expect("}}")
		case p.peek().is(enders...):
			return body, p.next().text
		default:
			body = append(body, statement{t.line, p.action()})
			p.expect("%}")
		}
	}
}

// block closes the open tag, and reads the body that follows.
func (p *parser) block(enders ...string) ([]statement, string) {
	p.accept(":")
	p.expect("%}")
	return p.body(enders...)
}

// action reads a tag from its name up to the last %} that belongs to it.
func (p *parser) action() action {
	switch name := p.name(); name {
	case "if":
		return p.conditional()
	case "for":
		return p.loop()
	case "set":
		return p.assignment()
	case "macro":
		return p.macro()
	case "filter":
		return output{p.captured("endfilter", true)}
	case "generation":
		return output{p.captured("endgeneration", false)}
	case "break", "continue":
		if !p.inLoop {
			fail("%s is outside a loop", name)
		}
		return map[string]flow{"break": breakLoop, "continue": continueLoop}[name]
	default:
		fail("the tag %q is misplaced or not supported", name)
		return nil
	}
}

func (p *parser) conditional() action {
	var c conditional
	ender := "elif"
	for ender == "elif" {
		b := branch{test: p.tuple(p.or)}
		b.body, ender = p.block("elif", "else", "endif")
		c.branches = append(c.branches, b)
	}
	if ender == "else" {
		c.otherwise, _ = p.block("endif")
	}
	return &c
}

func (p *parser) loop() action {
	l := loop{target: p.target()}
	p.expect("in")
	l.over = p.tuple(p.or)
	if p.accept("if") {
		l.keep = p.expression()
	}
	var ender string
	p.withLoop(true, func() { l.body, ender = p.block("else", "endfor") })
	if ender == "else" {
		l.otherwise, _ = p.block("endfor")
	}
	return &l
}

func (p *parser) withLoop(inLoop bool, read func()) {
	outer := p.inLoop
	p.inLoop = inLoop
	read()
	p.inLoop = outer
}

func (p *parser) target() target {
	defer p.nest()()
	var parts []target
	for len(parts) == 0 || p.accept(",") {
		if p.accept("(") {
			parts = append(parts, p.target())
			p.expect(")")
		} else {
			parts = append(parts, target{name: p.name()})
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return target{parts: parts}
}

func (p *parser) assignment() action {
	a := assignment{target: p.target()}
	if p.accept(".") {
		a.attribute = p.name()
	}
	if p.accept("=") {
		a.source = p.tuple(p.expression)
	} else {
		a.source = p.captured("endset", p.accept("|"))
	}
	return &a
}

// captured reads a block whose output is a value, with any filters before it.
func (p *parser) captured(ender string, filtered bool) expression {
	c := &capture{}
	var result expression = c
	for ; filtered; filtered = p.accept("|") {
		result = p.filter(result)
	}
	p.withLoop(false, func() { c.body, _ = p.block(ender) })
	return result
}

func (p *parser) macro() action {
	m := macro{name: p.name()}
	p.expect("(")
	p.separated(")", func() {
		parameter := parameter{name: p.name()}
		if p.accept("=") {
			parameter.fallback = p.expression()
		}
		m.parameters = append(m.parameters, parameter)
	})
	p.withLoop(false, func() { m.body, _ = p.block("endmacro") })
	return &m
}
