package grammar

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"troupe/http/internal/text/grammar/pushdown"
)

const maxGrammarNesting = 200

// ebnfParser reads GBNF or Lark into fragments, which are built once all the
// rules are known.
type ebnfParser struct {
	*builder
	scanner
	lark  bool
	depth int
	// names lists the rules in order.
	names  []string
	bodies map[string]fragment
	built  map[string]pushdown.Rule
	// ignored is what Lark's %ignore allows after each terminal. inTerminal is
	// set while a terminal's own definition is read.
	ignored    []fragment
	inTerminal bool
	// mayIgnore says that the source may have an %ignore, before or after this place.
	mayIgnore bool
}

func (g *builder) ebnf(source string, next node) node {
	p := &ebnfParser{
		builder: g, scanner: scanner{source, source}, lark: !gbnfRule.MatchString(source),
		mayIgnore: strings.Contains(source, "%ignore"),
		bodies:    map[string]fragment{}, built: map[string]pushdown.Rule{},
	}
	for p.skip(0); p.rest != ""; {
		p.statement()
	}
	if len(p.names) == 0 {
		refuse(`it has no rules; write root ::= … or start: …`)
	}
	for _, name := range p.names {
		p.Link(p.built[name].Start, p.bodies[name](p.built[name].End))
	}
	root := p.names[0]
	for _, name := range []string{"start", "root"} {
		if p.bodies[name] != nil {
			root = name
		}
	}
	return p.Call(p.built[root], next)
}

// countPiece reports the work of reading one piece of the source, at which several
// patterns are tried, and the memory of its fragment.
func (p *ebnfParser) countPiece() {
	const pieceSteps, pieceBytes = 48, 128
	p.spend(pieceSteps)
	p.meter.Use(pieceBytes)
}

func (p *ebnfParser) statement() {
	if head := p.match(ruleHead); head != nil {
		p.inTerminal = isTerminalName(head[1])
		p.define(head[1], p.alternatives())
	} else if imported := p.match(importLine); imported != nil {
		for name := range strings.SplitSeq(imported[1]+imported[3], ",") {
			p.importCommon(strings.TrimSpace(name), imported[2])
		}
	} else if p.accept("%ignore") {
		p.inTerminal = true
		p.ignored = append(p.ignored, p.alternatives())
	} else {
		p.fail("expected a rule, %%import common.NAME or %%ignore")
	}
}

func isTerminalName(name string) bool { return name == strings.ToUpper(name) }

func (p *ebnfParser) define(name string, body fragment) {
	if p.bodies[name] != nil {
		p.fail("the rule %.100q is defined twice", name)
	}
	p.countPiece()
	p.names = append(p.names, name)
	p.bodies[name] = body
	p.built[name] = p.NewRule()
}

// commonTerminals is Lark's common library, with white space bounded.
var commonTerminals = map[string]string{
	"DIGIT": `\d`, "HEXDIGIT": `[[:xdigit:]]`, "INT": `\d+`, "SIGNED_INT": `[+-]?\d+`, "DECIMAL": larkDecimal,
	"FLOAT": larkFloat, "SIGNED_FLOAT": `[+-]?` + larkFloat,
	"NUMBER": `\d+|` + larkFloat, "SIGNED_NUMBER": `[+-]?(\d+|` + larkFloat + `)`,
	"ESCAPED_STRING": `"(\\.|[^"\\\n])*"`, "LCASE_LETTER": `[a-z]`, "UCASE_LETTER": `[A-Z]`,
	"LETTER": `[a-zA-Z]`, "WORD": `[a-zA-Z]+`, "CNAME": `[a-zA-Z_]\w*`,
	"WS_INLINE": `[ \t]{1,40}`, "WS": `\s{1,40}`, "CR": `\r`, "LF": `\n`, "NEWLINE": `(\r?\n){1,4}`,
}

const (
	larkDecimal = `(\d+\.\d*|\.\d+)`
	larkFloat   = `(\d+[eE][+-]?\d+|` + larkDecimal + `([eE][+-]?\d+)?)`
)

func (p *ebnfParser) importCommon(name, as string) {
	pattern, ok := commonTerminals[name]
	if !ok {
		p.fail("common.%.100s is not supported; define it in the grammar", name)
	}
	p.define(cmp.Or(as, name), p.pattern(pattern))
}

func (p *ebnfParser) alternatives() fragment {
	if p.depth++; p.depth > maxGrammarNesting {
		p.fail("it nests more than %d levels deep", maxGrammarNesting)
	}
	defer func() { p.depth-- }()
	options := [][]piece{p.sequence()}
	for p.accept("|") {
		options = append(options, p.sequence())
	}
	return func(next node) node { return p.anyOf(options, next) }
}

func (p *ebnfParser) sequence() (pieces []piece) {
	p.countPiece()
	for p.rest != "" && !strings.ContainsAny(p.rest[:1], "|)]%") && !ruleHead.MatchString(p.rest) && p.match(alias) == nil {
		p.countPiece()
		before := p.rest
		add := p.repeated(p.atom())
		source := strings.TrimSpace(before[:len(before)-len(p.rest)])
		pieces = append(pieces, piece{source: source, add: add, text: p.plainText(source)})
	}
	return pieces
}

// plainText returns the text of a piece that is just a string, or "". In Lark's
// rules, something ignored may follow a string.
func (p *ebnfParser) plainText(source string) string {
	if quoted := quotedText.FindStringSubmatch(source); quoted != nil && quoted[1] == source && (p.inTerminal || !p.mayIgnore) {
		return unquote(source)
	}
	return ""
}

// repeated reads the suffixes ?, *, +, {m,n} and ~m..n.
func (p *ebnfParser) repeated(body fragment) fragment {
	for suffixes := 0; ; suffixes++ {
		count, ok := p.suffix()
		if !ok {
			return body
		}
		p.countPiece()
		if count.isEmpty() || suffixes == maxGrammarNesting {
			p.fail("a repetition is not valid")
		}
		body = p.times(body, count)
	}
}

func (p *ebnfParser) times(body fragment, count extent) fragment {
	return func(next node) node { return p.repeat(body, count.least, count.most, next) }
}

func (p *ebnfParser) suffix() (count extent, ok bool) {
	switch {
	case ruleHead.MatchString(p.rest): // The ? of Lark's "?rule:" is no suffix.
		return extent{}, false
	case p.accept("?"):
		return extent{0, 1}, true
	case p.accept("*"):
		return extent{0, pushdown.Unlimited}, true
	case p.accept("+"):
		return extent{1, pushdown.Unlimited}, true
	}
	groups := p.match(braceCount)
	if groups == nil {
		if groups = p.match(tildeCount); groups == nil {
			return extent{}, false
		}
	}
	count = extent{p.count(groups[1], 0), p.count(groups[3], pushdown.Unlimited)}
	if groups[2] == "" {
		count.most = count.least
	}
	return count, true
}

func (p *ebnfParser) count(digits string, fallback int) int {
	if digits == "" {
		return fallback
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n > maxNodes {
		p.fail("a repeat count is above the limit of %d", maxNodes)
	}
	return n
}

func (p *ebnfParser) atom() fragment {
	if terminal := p.terminal(); terminal != nil {
		return p.thenIgnored(terminal)
	}
	if name := p.match(ruleName); name != nil {
		return p.reference(name[0])
	}
	if p.accept("[") {
		optional := p.times(p.alternatives(), extent{0, 1})
		p.expect("]")
		return optional
	}
	if !p.accept("(") {
		p.fail("expected a string, a character class, a rule's name or a group")
	}
	group := p.alternatives()
	p.expect(")")
	return group
}

func (p *ebnfParser) reference(name string) fragment {
	call := func(next node) node {
		p.spend(len(name) / bytesPerStep)
		rule, ok := p.built[name]
		if !ok {
			refuse("the rule %.100q is used but not defined", name)
		}
		return p.Call(rule, next)
	}
	if isTerminalName(name) {
		return p.thenIgnored(call)
	}
	return call
}

// terminal reads a string, a range, a class or a regex, or returns nil.
func (p *ebnfParser) terminal() fragment {
	class := gbnfClass
	if p.lark {
		class = larkClass
		// A bracket that turns out to mean optional is read twice.
		p.spend(3 * bracketedBytes(p.rest))
	}
	if quoted := p.match(quotedText); quoted != nil {
		return p.text(unquote(quoted[1]), quoted[2] != "")
	} else if found := p.match(class); found != nil {
		return p.pattern(found[0])
	} else if found := p.match(slashed); found != nil {
		return p.pattern("(?" + found[2] + ":" + found[1] + ")")
	} else if p.accept(".") {
		return p.pattern(`(?s).`)
	}
	return nil
}

func (p *ebnfParser) text(text string, anyCase bool) fragment {
	if p.lark && p.accept("..") {
		last := p.match(quotedText)
		if last == nil || len([]rune(text)) != 1 || len([]rune(unquote(last[1]))) != 1 {
			p.fail(`a range joins two characters, as in "a".."z"`)
		}
		return p.pattern(fmt.Sprintf(`[\x{%x}-\x{%x}]`, []rune(text)[0], []rune(unquote(last[1]))[0]))
	}
	if anyCase {
		return p.pattern("(?i)" + regexp.QuoteMeta(text))
	}
	return func(next node) node { return p.literal(text, next) }
}

func (p *ebnfParser) pattern(pattern string) fragment {
	return func(next node) node { return p.regex(pattern, next) }
}

// thenIgnored lets one ignored piece follow a terminal that a rule uses.
func (p *ebnfParser) thenIgnored(terminal fragment) fragment {
	if p.inTerminal {
		return terminal
	}
	return func(next node) node {
		p.checkLimits(len(p.ignored))
		p.spend(4 * len(p.ignored))
		after := []node{next}
		for i, ignored := range p.ignored {
			after = append(after, p.shared(fmt.Sprint("ignored ", i), ignored, next))
		}
		return terminal(p.Either(after...))
	}
}
