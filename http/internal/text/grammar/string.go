package grammar

import (
	"fmt"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
	"troupe/http/internal/text/grammar/regular"
)

// string counts characters instead of unrolling them, so a large maxLength is free.
func (s *schemaBuilder) string(sh shape, next node) node {
	l, length := s.strings(sh), sh.extent("Length")
	if l != regular.Any && length.least > 0 {
		// A pattern may not be able to go on, so the counter cannot ask it to.
		l, length.least = s.must(`"minLength" with a pattern`)(s.automata.OfLength(l, length.least, pushdown.Unlimited)), 0
	}
	l = s.notation.quotable(l)
	s.spend(l.Size())
	if length.isEmpty() || !length.fits(l.Distances()[0]) {
		return never
	}
	return s.Call(s.Define(func(end node) node {
		counter := s.NewCounter(length.least, length.most)
		return s.notation.quote(s.countedLanguage(l, s.notation.character, counter, s.notation.quote(end)))
	}), next)
}

// strings returns the strings that fit a shape, if their length does.
func (s *schemaBuilder) strings(sh shape) *regular.Language {
	l := regular.Any
	for _, pattern := range sh.values("pattern", jsonvalue.String) {
		l = s.must(`"pattern"`)(s.automata.Intersect(l, s.containing(pattern.Text())))
	}
	// Formats are written in a narrow spelling, which must not rule out a constant.
	for _, format := range sh.values("format", jsonvalue.String) {
		if pattern, ok := formats[format.Text()]; ok && !sh.enumerated && !sh.anyFormat {
			l = s.must(`"format"`)(s.automata.Intersect(l, s.matching(pattern)))
		}
	}
	for _, rival := range sh.minus {
		l = s.stringsBesides(l, rival)
	}
	if !sh.enumerated {
		return l
	}
	var texts []string
	length := sh.extent("Length")
	for _, v := range sh.constantsOf(jsonvalue.String) {
		if l.Has(v.Text()) && length.allows(utf8.RuneCountInString(v.Text())) {
			texts = append(texts, v.Text())
		}
	}
	return s.literals(texts)
}

// exactStrings is strings with the lengths built in.
func (s *schemaBuilder) exactStrings(sh shape) *regular.Language {
	length := sh.extent("Length")
	return s.must(`"minLength" or "maxLength"`)(s.automata.OfLength(s.strings(sh), length.least, length.most))
}

func (s *schemaBuilder) containing(pattern string) *regular.Language {
	s.spend(len(pattern) / 4)
	return s.remembered(fmt.Sprintf(`"pattern" %q`, pattern), func() (*regular.Language, error) {
		return s.automata.Containing(pattern)
	})
}
