package grammar

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/regular"
)

const (
	integerSyntax = `0|-?[1-9]\d*`
	// decimalSyntax has no exponent and no negative zero, so digits can be compared.
	decimalSyntax = `0(\.\d+)?|-?[1-9]\d*(\.\d+)?|-0\.0*[1-9]\d*`
	// numberSyntax keeps exponents short, so that values stay finite.
	numberSyntax = `-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,2})?`
)

// scalars returns the spellings of a shape's null, booleans or numbers.
func (s *schemaBuilder) scalars(sh shape, kind jsonvalue.Kind) *regular.Language {
	var l *regular.Language
	switch kind {
	case jsonvalue.Null:
		l = s.matching("null")
	case jsonvalue.Bool:
		l = s.matching("true|false")
	default:
		l = s.numbers(sh)
	}
	for _, rival := range sh.minus {
		l = s.scalarsBesides(l, rival, kind)
	}
	if !sh.enumerated {
		return l
	}
	var texts []string
	for _, v := range sh.constantsOf(kind) {
		if text := canonical(v); l.Has(text) {
			texts = append(texts, text)
		}
	}
	return s.literals(texts)
}

func (s *schemaBuilder) numbers(sh shape) *regular.Language {
	l, bounded := s.matching(decimalSyntax), false
	if sh.whole {
		l = s.matching(integerSyntax)
	}
	restrict := func(keyword string, bound string, build func(*regular.Builder, string) (*regular.Language, error)) {
		must := s.must(strconv.Quote(keyword))
		l, bounded = must(s.automata.Intersect(l, must(build(s.automata, bound)))), true
	}
	for _, part := range sh.parts {
		for _, side := range sides {
			for _, bound := range side.boundsIn(part, sh.whole) {
				restrict(side.inclusive, bound, side.language)
			}
		}
	}
	for _, step := range sh.values("multipleOf", jsonvalue.Number) {
		if f, _ := step.Float(); f <= 0 {
			refuse(`"multipleOf" must be above 0, not %.100s`, step)
		}
		restrict("multipleOf", plainDecimal(step), (*regular.Builder).MultiplesOf)
	}
	if !bounded && !sh.whole {
		return s.matching(numberSyntax)
	}
	return l
}

// side is one end of a range of numbers.
type side struct {
	inclusive, exclusive string
	inward               int
	language             func(b *regular.Builder, bound string) (*regular.Language, error)
}

var sides = []side{
	{"minimum", "exclusiveMinimum", 1, (*regular.Builder).AtLeast},
	{"maximum", "exclusiveMaximum", -1, (*regular.Builder).AtMost},
}

// boundsIn returns a part's bounds on this side, all made inclusive.
func (s side) boundsIn(part schema, whole bool) (bounds []string) {
	inclusive, exclusive := typed(part, s.inclusive, jsonvalue.Number), s.exclusiveIn(part)
	if !inclusive.IsNull() {
		bounds = append(bounds, plainDecimal(inclusive))
	}
	if !exclusive.IsNull() {
		bounds = append(bounds, s.justInside(exclusive, whole))
	}
	return bounds
}

// exclusiveIn also reads draft 4, where the keyword is a flag on the other bound.
func (s side) exclusiveIn(part schema) jsonvalue.Value {
	switch flag := part.Get(s.exclusive); {
	case flag.Kind() != jsonvalue.Bool:
		return typed(part, s.exclusive, jsonvalue.Number)
	case flag.Bool():
		return part.Get(s.inclusive)
	default:
		return jsonvalue.Value{}
	}
}

// justInside steps by a whole float64, so that a client that rounds the digits
// still finds the value inside the bound.
func (s side) justInside(bound jsonvalue.Value, whole bool) string {
	if n, ok := new(big.Int).SetString(plainDecimal(bound), 10); ok && whole {
		return n.Add(n, big.NewInt(int64(s.inward))).String()
	}
	f, _ := bound.Float()
	return strconv.FormatFloat(math.Nextafter(f, float64(s.inward)*math.MaxFloat64), 'f', -1, 64)
}

// plainDecimal spells a number with no exponent and no needless zeros.
func plainDecimal(v jsonvalue.Value) string {
	f, ok := v.Float()
	switch {
	case !ok:
		refuse("the number %.100s is too large", v)
	case f == 0:
		return "0"
	case !strings.ContainsAny(v.Text(), ".eE"):
		return v.Text()
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
