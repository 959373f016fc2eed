package grammar

import (
	"math/bits"
	"slices"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
	"troupe/http/internal/text/grammar/regular"
)

// uniqueItems adds the members of a set. They are told apart by the output's memory,
// which compares spellings. Constants can be counted and told apart by the grammar alone.
func (s *schemaBuilder) uniqueItems(sh shape, count extent, next node) node {
	if sh.leadingItems() > 0 {
		refuse(`the keyword "uniqueItems" cannot be enforced on a tuple; remove it`)
	}
	members := s.expand(sh.item(0))
	open := slices.ContainsFunc(members, func(m shape) bool { return !m.enumerated })
	nested := slices.ContainsFunc(members, func(m shape) bool { return m.kinds&^scalarKinds != 0 })
	if open || !nested && count.least <= 1 {
		return s.openSet(s.writtenShapes(sh.item(0)), count, next)
	}
	return s.constantSet(s.constantRules(sh), count, next)
}

// maxFreelyOrdered is the largest set of constants that may come in any order,
// which takes a node for each subset. A larger one follows the schema's order.
const maxFreelyOrdered = 8

func (s *schemaBuilder) constantSet(members []pushdown.Rule, count extent, next node) node {
	if len(members) > maxFreelyOrdered {
		return s.inOrder(members, make([]bool, len(members)), count, nil, next)
	}
	// after has the node that follows each subset of the members.
	after := make([]node, 1<<len(members))
	start := never
	for used := len(after) - 1; used >= 0; used-- {
		start = s.Fork()
		for i, member := range members {
			if used>>i&1 == 0 {
				s.Link(start, s.Call(member, after[used|1<<i]))
			}
		}
		if after[used] = s.comma(start); count.allows(bits.OnesCount(uint(used))) {
			after[used] = s.Either(after[used], next)
		}
	}
	return start
}

// constantRules returns a rule for each distinct value that an item can have.
func (s *schemaBuilder) constantRules(sh shape) (rules []pushdown.Rule) {
	seen := map[string]bool{}
	for _, item := range s.expand(sh.item(0)) {
		s.spend(3 * item.constantSteps)
		for _, v := range item.constants {
			if !seen[canonical(v)] {
				seen[canonical(v)] = true
				rules = append(rules, s.valueRule(append(sh.item(0), jsonvalue.NewObject().With("const", v))))
			}
		}
	}
	return rules
}

// Members are compared as text, so each number may have only one spelling. A
// model writes a set of floats as Python does, and ends whole ones with ".0".
const (
	floatMember  = `-?(0|[1-9]\d*)\.\d*[1-9]|(0|-?[1-9]\d*)\.0`
	numberMember = `-?(0|[1-9]\d*)\.\d*[1-9]|` + integerSyntax
)

// openSet adds a set whose members the output remembers.
func (s *schemaBuilder) openSet(members []shape, count extent, next node) node {
	numbers := floatMember
	if s.inSet || slices.ContainsFunc(members, func(m shape) bool { return m.kinds.has(jsonvalue.Number) && (m.whole || m.enumerated) }) {
		numbers = numberMember
	}
	inside := &schemaBuilder{documentState: s.documentState, notation: s.notation.inSet(), inSet: true}
	rule := s.NewRule()
	plenty := count.least <= 1
	for _, member := range members {
		s.spendOn(member)
		for kind := range (member.kinds & scalarKinds).all() {
			if kind == jsonvalue.String {
				s.Link(rule.Start, inside.ofKind(member, kind, rule.End))
				plenty = plenty || s.notation.quotable(s.exactStrings(member)).HasAtLeast(count.least)
				continue
			}
			l := s.scalars(member, kind)
			if kind == jsonvalue.Number {
				l = s.must(`"uniqueItems"`)(s.automata.Intersect(l, s.matching(numbers)))
			}
			s.Link(rule.Start, s.language(l, s.Character, rule.End))
			plenty = plenty || l.HasAtLeast(count.least)
		}
		if member.kinds &^= scalarKinds; member.kinds != 0 {
			s.Link(rule.Start, s.Call(inside.ruleFor(member), rule.End))
			plenty = plenty || s.hasPlentyOfObjects(member, count.least)
		}
	}
	if !plenty {
		refuse(`"uniqueItems" and "minItems" need %d different items of one type, and "items" allows fewer or cannot be counted`, count.least)
	}
	member := func(_ int, next node) node { return s.Call(rule, next) }
	return s.OpenSet(s.list(1, member, count, next))
}

// hasPlentyOfObjects reports whether a shape, if it has any object, has count of them.
// It looks for a required property with that many strings or numbers.
func (s *schemaBuilder) hasPlentyOfObjects(sh shape, count int) bool {
	if !sh.kinds.has(jsonvalue.Object) || sh.enumerated {
		return false
	}
	names, required := sh.propertyNames()
	return slices.ContainsFunc(names, func(name string) bool {
		return required[name] && slices.ContainsFunc(s.writtenShapes(s.property(sh, name)), func(value shape) bool {
			s.spendOn(value)
			return value.kinds.has(jsonvalue.String) && s.notation.quotable(s.exactStrings(value)).HasAtLeast(count) ||
				value.kinds.has(jsonvalue.Number) && s.soleNumbers(value).HasAtLeast(count)
		})
	})
}

// spelledScalars is scalars, with one spelling for each number inside a set.
func (s *schemaBuilder) spelledScalars(sh shape, kind jsonvalue.Kind) *regular.Language {
	if s.inSet && kind == jsonvalue.Number {
		return s.soleNumbers(sh)
	}
	return s.scalars(sh, kind)
}

func (s *schemaBuilder) soleNumbers(sh shape) *regular.Language {
	return s.must(`"uniqueItems"`)(s.automata.Intersect(s.scalars(sh, jsonvalue.Number), s.matching(numberMember)))
}

// rank puts names into an order that all objects inside sets agree on: that in which
// they were first met.
func (s *schemaBuilder) rank(names []string) {
	for _, name := range names {
		if _, ok := s.ranks[name]; !ok {
			s.ranks[name] = len(s.ranks)
		}
	}
	s.spend(8 * len(names))
	slices.SortFunc(names, func(a, b string) int { return s.ranks[a] - s.ranks[b] })
}

// othersInSet limits the properties that are not listed, since they could come in any
// order. An object inside a set may have one, and only if it lists none.
func othersInSet(other *pushdown.Rule, listed int, count extent) (*pushdown.Rule, extent) {
	if count.least > max(listed, 1) {
		refuse(`the keyword "minProperties" cannot be enforced on unlisted properties under "uniqueItems"; list them or lower it`)
	}
	if listed > 0 {
		return nil, count
	}
	if count.fits(1) {
		count.most = 1
	}
	return other, count
}
