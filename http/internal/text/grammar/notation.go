package grammar

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/regular"
)

// notation is what differs between JSON and the arguments of Gemma's calls.
type notation interface {
	// name tells the notations' shared rules apart.
	name() string
	quote(next node) node
	// character is the spelling inside quotes.
	character(set regular.Set, next node) node
	// inSet returns the notation with one spelling for each character.
	inSet() notation
	// quotable returns the strings of l that can stand inside quotes.
	quotable(l *regular.Language) *regular.Language
	// key adds one property's name, and anyKey any of a language. Both add the colon.
	key(name string, next node) node
	anyKey(names *regular.Language, next node) node
	// gap is the optional white space inside brackets and after commas.
	gap(next node) node
	// arrange puts properties into the order in which the model writes them.
	arrange(names []string)
}

type jsonNotation struct {
	*builder
	// sole allows only the escapes that a string needs.
	sole bool
}

// Escapes cost nodes, so only a string that may hold anything gets all of them.
const (
	anyEscape = `\\(["\\/bfnrt]|u([0-9a-cA-CefEF][[:xdigit:]]{3}|[dD][0-7][[:xdigit:]]{2}|` +
		`[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}))`
)

var (
	needsEscape = regular.Set{{Lo: 0, Hi: 0x1f}, {Lo: '"', Hi: '"'}, {Lo: '\\', Hi: '\\'}}
	needsNone   = regular.Set{{Lo: ' ', Hi: '"' - 1}, {Lo: '"' + 1, Hi: '\\' - 1}, {Lo: '\\' + 1, Hi: utf8.MaxRune}}
)

func (j jsonNotation) name() string                                 { return "json " + strconv.FormatBool(j.sole) }
func (j jsonNotation) inSet() notation                              { return jsonNotation{j.builder, true} }
func (jsonNotation) arrange([]string)                               {}
func (jsonNotation) quotable(l *regular.Language) *regular.Language { return l }
func (j jsonNotation) quote(next node) node                         { return j.Text(`"`, next) }
func (j jsonNotation) colon(next node) node                         { return j.Text(":", j.gap(next)) }

// gap has no line break or indent, on which a model could spend its output.
func (j jsonNotation) gap(next node) node {
	if j.compactJSON {
		return next
	}
	return j.Either(j.Text(" ", next), next)
}

func (j jsonNotation) key(name string, next node) node {
	return j.literal(jsonvalue.NewString(name).String(), j.colon(next))
}

func (j jsonNotation) anyKey(names *regular.Language, next node) node {
	return j.quote(j.language(names, j.character, j.quote(j.colon(next))))
}

func (j jsonNotation) character(set regular.Set, next node) node {
	if j.sole || !slices.Equal(set, regular.Characters) {
		return j.soleCharacter(set, next)
	}
	escape := j.shared("escape", func(end node) node { return j.regex(anyEscape, end) }, next)
	return j.Either(j.Character(set.Within(needsNone), next), escape)
}

func (j jsonNotation) soleCharacter(set regular.Set, next node) node {
	plain, escaped := j.Character(set.Within(needsNone), next), set.Within(needsEscape)
	if len(escaped) == 0 {
		return plain
	}
	return j.Either(plain, j.shared(fmt.Sprint("escape ", escaped), func(end node) node {
		return j.language(j.escapesOf(escaped), j.Character, end)
	}, next))
}

func (j jsonNotation) escapesOf(set regular.Set) *regular.Language {
	var escapes []string
	for _, r := range set {
		for c := r.Lo; c <= r.Hi; c++ {
			quoted := jsonvalue.NewString(string(c)).String()
			escapes = append(escapes, quoted[1:len(quoted)-1])
		}
	}
	return j.literals(escapes)
}

// gemmaNotation has bare keys, no white space, and strings with no escapes
// between two <|"|> tokens.
type gemmaNotation struct{ *builder }

const (
	gemmaQuote = `<|"|>`
	keyWord    = `[^\x00-\x20\pZ\x85:,{}\[\]<"']+`
	bareKey    = keyWord + `( ` + keyWord + `)*`
)

func (gemmaNotation) name() string                                { return "gemma" }
func (gemmaNotation) gap(next node) node                          { return next }
func (g gemmaNotation) quote(next node) node                      { return g.Marker(gemmaQuote, next) }
func (g gemmaNotation) character(set regular.Set, next node) node { return g.Character(set, next) }

// inSet needs the quote to be a token, which is how a set finds the ends of strings.
func (g gemmaNotation) inSet() notation {
	if !g.IsMarker(gemmaQuote) {
		refuse(`the keyword "uniqueItems" cannot be enforced, since the model has no %s token; remove it`, gemmaQuote)
	}
	return g
}

// arrange sorts as the chat template does, which is how the model saw the tool.
func (gemmaNotation) arrange(names []string) {
	slices.SortStableFunc(names, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
}

// quotable keeps the quote out even when it is spelled with ordinary tokens.
func (g gemmaNotation) quotable(l *regular.Language) *regular.Language {
	return g.must("a string")(g.automata.Subtract(l, g.matching(`(?s).*`+regexp.QuoteMeta(gemmaQuote)+`.*`)))
}

func (g gemmaNotation) key(name string, next node) node {
	if g.matching(bareKey).Has(name) {
		return g.literal(name+":", next)
	}
	return g.anyKey(g.literals([]string{name}), next)
}

func (g gemmaNotation) anyKey(names *regular.Language, next node) node {
	must, colon := g.must("a property's name"), g.Text(":", next)
	bare := must(g.automata.Intersect(names, g.matching(bareKey)))
	quoted := g.quotable(must(g.automata.Subtract(names, g.matching(bareKey))))
	return g.Either(g.language(bare, g.Character, colon), g.quote(g.language(quoted, g.Character, g.quote(colon))))
}
