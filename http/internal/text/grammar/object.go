package grammar

import (
	"slices"
	"strconv"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
	"troupe/http/internal/text/grammar/regular"
)

// propertyNames returns the names that a shape lists, in order, and which are required.
func (sh shape) propertyNames() (names []string, required map[string]bool) {
	required = map[string]bool{}
	add := func(name string, isRequired bool) {
		if _, listed := required[name]; !listed {
			names = append(names, name)
		}
		required[name] = isRequired
	}
	for _, properties := range sh.values("properties", jsonvalue.Object) {
		for _, m := range properties.Members() {
			add(m.Key, false)
		}
	}
	for _, list := range sh.values("required", jsonvalue.Array) {
		for _, name := range list.Items() {
			add(name.Text(), true)
		}
	}
	if sh.tag != nil {
		add(*sh.tag, true)
	}
	return names, required
}

// takesOthers reports whether the output may have properties that are not
// listed. A schema that lists some must ask for others to get them.
func (sh shape) takesOthers() bool {
	asks := slices.ContainsFunc(sh.parts, func(part schema) bool {
		others := part.Get("additionalProperties")
		return others.Bool() || others.Kind() == jsonvalue.Object
	})
	return asks || !sh.uses("properties") && !sh.uses("patternProperties")
}

// property returns the subschemas of a listed property.
func (s *schemaBuilder) property(sh shape, name string) []schema {
	s.spend(len(sh.parts) * (2 + len(name)/bytesPerStep))
	return propertySchemas(sh, func(part schema) schema { return part.Get("properties").Get(name) },
		func(pattern string) bool { return s.has(s.containing(pattern), name) })
}

func propertySchemas(sh shape, listed func(part schema) schema, matches func(pattern string) bool) (schemas []schema) {
	for _, part := range sh.parts {
		before := len(schemas)
		if own := listed(part); !own.IsNull() {
			schemas = append(schemas, own)
		}
		for _, m := range part.Get("patternProperties").Members() {
			if matches(m.Key) {
				schemas = append(schemas, m.Value)
			}
		}
		if others := part.Get("additionalProperties"); len(schemas) == before && !others.IsNull() {
			schemas = append(schemas, others)
		}
	}
	return schemas
}

// object writes the listed properties in order, and then any others.
func (s *schemaBuilder) object(sh shape, next node) node {
	names, isRequired := sh.propertyNames()
	if s.inSet {
		s.rank(names)
	}
	s.notation.arrange(names)
	allowed, count := s.allowedNames(sh), sh.extent("Properties")
	members, required := make([]pushdown.Rule, len(names)), make([]bool, len(names))
	for i, name := range names {
		required[i] = isRequired[name]
		if slices.ContainsFunc(allowed, func(l *regular.Language) bool { return s.has(l, name) }) {
			members[i] = s.member(name, s.property(sh, name))
		} else {
			members[i] = s.NewRule()
		}
	}
	other := s.otherProperty(sh, names, allowed)
	if other != nil && count.least > len(names)+1 {
		refuse(`the keyword "minProperties" cannot be enforced on properties that are not listed; list them or lower it`)
	}
	if other != nil && s.inSet {
		other, count = othersInSet(other, len(names), count)
	}
	mayBeEmpty := count.allows(0) && !slices.Contains(required, true)
	return s.bracketed("{}", mayBeEmpty, func(next node) node { return s.inOrder(members, required, count, other, next) }, next)
}

// member returns the rule for one listed property. The shapes of an object mostly share it.
func (s *schemaBuilder) member(name string, schemas []schema) pushdown.Rule {
	key := strconv.FormatBool(s.inSet) + s.keyOfList(schemas) + ":" + name
	if _, ok := s.memberRules[key]; !ok {
		s.meter.Use(entryBytes + len(key))
		s.memberRules[key] = s.Define(func(end node) node { return s.notation.key(name, s.value(schemas, end)) })
	}
	return s.memberRules[key]
}

// allowedNames applies propertyNames. A name may be in any of the languages.
func (s *schemaBuilder) allowedNames(sh shape) (allowed []*regular.Language) {
	var schemas []schema
	for _, part := range sh.parts {
		if names := part.Get("propertyNames"); !names.IsNull() {
			schemas = append(schemas, names)
		}
	}
	var alternatives []shape
	for _, name := range s.expand(schemas) {
		if name.kinds &= 1 << jsonvalue.String; name.kinds != 0 {
			alternatives = append(alternatives, name)
		}
	}
	for _, name := range s.allExclusive(alternatives) {
		s.spendOn(name)
		allowed = append(allowed, s.exactStrings(name))
	}
	return allowed
}

// nameClass is the names that match exactly the same patternProperties.
type nameClass struct {
	names    *regular.Language
	patterns []string
}

// otherProperty returns a rule for one property that is not listed, or nil.
func (s *schemaBuilder) otherProperty(sh shape, listed []string, allowed []*regular.Language) *pushdown.Rule {
	if !sh.takesOthers() && !sh.uses("patternProperties") {
		return nil
	}
	rule := s.NewRule()
	for _, class := range s.nameClasses(sh, listed, allowed) {
		if class.patterns != nil || sh.takesOthers() {
			schemas := propertySchemas(sh, func(schema) schema { return schema{} },
				func(pattern string) bool {
					s.spend(1 + len(class.patterns)*(1+len(pattern)/bytesPerStep))
					return slices.Contains(class.patterns, pattern)
				})
			s.Link(rule.Start, s.notation.anyKey(class.names, s.value(schemas, rule.End)))
		}
	}
	return &rule
}

func (s *schemaBuilder) nameClasses(sh shape, listed []string, allowed []*regular.Language) (classes []nameClass) {
	must := s.must(`"additionalProperties" or "patternProperties"`)
	for _, names := range allowed {
		classes = append(classes, nameClass{names: must(s.automata.Subtract(names, s.literals(listed)))})
	}
	for _, patterns := range sh.values("patternProperties", jsonvalue.Object) {
		for _, m := range patterns.Members() {
			var split []nameClass
			for _, c := range classes {
				s.spend(len(c.patterns))
				s.meter.Use(16 * len(c.patterns))
				split = append(split,
					nameClass{must(s.automata.Intersect(c.names, s.containing(m.Key))), append(slices.Clip(c.patterns), m.Key)},
					nameClass{must(s.automata.Subtract(c.names, s.containing(m.Key))), c.patterns})
			}
			classes = slices.DeleteFunc(split, func(c nameClass) bool { return c.names.IsEmpty() })
		}
	}
	return classes
}

// inOrder adds a non-empty list with commas: some of members in their order,
// the required ones among them, and then any number of other, if not nil.
func (s *schemaBuilder) inOrder(members []pushdown.Rule, required []bool, count extent, other *pushdown.Rule, next node) node {
	if other == nil && count.fits(len(members)) {
		count.most = pushdown.Unlimited
	}
	// Counts past top behave alike. rest[n] writes what remains, after n entries.
	top := max(count.least, count.most, 1)
	s.checkLimits((len(members) + 1) * top)
	entry := func(rule pushdown.Rule, written int, rest node) node {
		if !count.fits(written + 1) {
			return never
		}
		if written == 0 {
			return s.Call(rule, rest)
		}
		return s.comma(s.Call(rule, rest))
	}
	rest := s.others(other, count, top, entry, next)
	for i, member := range slices.Backward(members) {
		s.checkLimits(0)
		for written := range rest {
			taken := entry(member, written, rest[min(written+1, top)])
			if required[i] {
				rest[written] = never
			}
			rest[written] = s.Either(taken, rest[written])
		}
	}
	return rest[0]
}

// others returns, for each count of listed entries, what may follow them. Other
// names can repeat, so only the first counts towards the least.
func (s *schemaBuilder) others(other *pushdown.Rule, count extent, top int, entry func(pushdown.Rule, int, node) node, next node) []node {
	rest := make([]node, top+1)
	for written := top; written >= 0; written-- {
		rest[written] = s.Fork()
		if written > 0 && count.allows(written) {
			s.Link(rest[written], next)
		}
		if other != nil && written+1 >= count.least {
			s.Link(rest[written], entry(*other, written, rest[min(written+1, top)]))
		}
	}
	return rest
}
