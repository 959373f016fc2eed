package grammar

import (
	"slices"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
	"troupe/http/internal/text/grammar/regular"
)

// maxNarrowings bounds the shapes that one shape is cut into. Further ones are left out.
const maxNarrowings = 48

// subtraction cuts a shape into narrower ones, none of whose values fits a rival.
//
// Take oneOf: [{required: [a]}, {required: [b]}]. The shape of the first option has
// the second as its rival. An object can fail that only by lacking b, so the result
// is one shape, with a and without b.
type subtraction struct {
	*schemaBuilder
	// depth is how far into values it looks to see whether a narrowing leaves any.
	depth int
	// shapes are the results so far.
	shapes []shape
	// doubtful says that some valid values may have been given up, because the keyword
	// that they break cannot be negated.
	doubtful bool
}

func (c *subtraction) subtract(sh shape, rivals []shape) {
	for len(rivals) > 0 && c.avoidsShape(sh, rivals[0], maxProofDepth) {
		rivals = rivals[1:]
	}
	if len(rivals) == 0 {
		c.meter.Use(sh.bytes())
		c.shapes = append(c.shapes, sh)
		return
	}
	if len(sh.parts)+len(sh.minus) > maxCombined {
		c.doubtful = true
		return
	}
	rival := rivals[0]
	c.doubtful = c.doubtful || len(rival.exclusions) > 0
	apart := sh
	for kind := range (sh.kinds & rival.kinds).all() {
		if c.differs(sh, rival, kind, maxProofDepth) {
			continue
		}
		apart.kinds &^= 1 << kind
		overlapping := sh
		overlapping.kinds = 1 << kind
		for _, narrowed := range c.narrowings(overlapping, rival, kind) {
			if len(c.shapes) < maxNarrowings {
				c.subtract(narrowed, rivals[1:])
			}
		}
	}
	if apart.kinds != 0 {
		c.subtract(apart, rivals[1:])
	}
}

// narrowings returns the ways in which a value of one kind can fail the rival.
func (c *subtraction) narrowings(sh, rival shape, kind jsonvalue.Kind) (shapes []shape) {
	c.spendOn(sh)
	c.spendOn(rival)
	var ways []schema
	switch kind {
	case jsonvalue.Object:
		ways = c.objectWays(sh, rival)
	case jsonvalue.Array:
		ways = c.arrayWays(sh, rival)
	default:
		return c.withoutScalars(sh, rival, kind)
	}
	for _, way := range ways {
		shapes = append(shapes, c.with(sh, way))
	}
	return shapes
}

func (c *subtraction) withoutScalars(sh, rival shape, kind jsonvalue.Kind) []shape {
	sh.minus = append(slices.Clip(sh.minus), rival)
	sh.keywordSteps += rival.keywordSteps + rival.constantSteps
	var left *regular.Language
	if kind == jsonvalue.String {
		c.doubtful = c.doubtful || rival.uses("format")
		left = c.strings(sh)
	} else {
		left = c.scalars(sh, kind)
	}
	if left.IsEmpty() {
		return nil
	}
	return []shape{sh}
}

// objectWays gives up a property that the rival needs, or insists on one whose value
// it rejects, or leaves its range of sizes.
func (c *subtraction) objectWays(sh, rival shape) (ways []schema) {
	names, always := sh.propertyNames()
	rivalNames, needed := rival.propertyNames()
	for _, name := range rivalNames {
		if needed[name] && !always[name] {
			ways = append(ways, c.derive(withoutProperty(name)))
		}
		_, listed := always[name]
		switch {
		case listed:
		case sh.takesOthers():
			names = append(names, name)
		case len(c.expand(c.property(sh, name))) > 0:
			// The schema allows the property, but the output never has it.
			c.doubtful = true
		}
	}
	for _, name := range names {
		if breaking, ok := c.breaking(c.property(sh, name), c.property(rival, name)); ok {
			ways = append(ways, c.derive(requiring(jsonvalue.NewString(name)), withProperty(name, breaking)))
		}
	}
	c.doubtful = c.doubtful || rival.enumerated || rival.uses("propertyNames") ||
		(sh.takesOthers() || sh.uses("patternProperties")) && (rival.uses("additionalProperties") || rival.uses("patternProperties"))
	return append(ways, c.sizeWays(sh, rival, "Properties")...)
}

// arrayWays insists on a first item that the rival rejects, or leaves its range of sizes.
func (c *subtraction) arrayWays(sh, rival shape) (ways []schema) {
	if breaking, ok := c.breaking(sh.item(0), rival.item(0)); ok {
		first := keyword("prefixItems", jsonvalue.NewArray(breaking))
		if sh.uses("uniqueItems") {
			first = keyword("items", breaking) // A set cannot be a tuple.
		}
		ways = append(ways, c.derive(keyword("minItems", jsonvalue.NewInt(1)), first))
	}
	c.doubtful = c.doubtful || rival.enumerated || rival.uses("uniqueItems") || rival.leadingItems() > 0
	return append(ways, c.sizeWays(sh, rival, "Items")...)
}

func (c *subtraction) sizeWays(sh, rival shape, noun string) (ways []schema) {
	own, theirs := sh.extent(noun), rival.extent(noun)
	if own.least < theirs.least {
		ways = append(ways, c.derive(keyword("max"+noun, jsonvalue.NewInt(theirs.least-1))))
	}
	if theirs.most != pushdown.Unlimited && own.fits(theirs.most+1) {
		ways = append(ways, c.derive(keyword("min"+noun, jsonvalue.NewInt(theirs.most+1))))
	}
	return ways
}

// breaking returns a subschema that keeps a value of own from being valid under all
// of theirs, or false if no such value is in sight.
func (c *subtraction) breaking(own, theirs []schema) (schema, bool) {
	if !slices.ContainsFunc(theirs, func(part schema) bool { return !slices.Contains(own, part) }) {
		return schema{}, false
	}
	if c.depth == 0 {
		c.doubtful = true
		return schema{}, false
	}
	rivals := c.expand(theirs)
	inner := subtraction{schemaBuilder: c.schemaBuilder, depth: c.depth - 1}
	for _, sh := range c.expand(own) {
		if len(inner.shapes) == 0 {
			inner.subtract(sh.asIntended(), rivals)
		}
	}
	c.doubtful = c.doubtful || inner.doubtful
	if len(inner.shapes) == 0 {
		return schema{}, false
	}
	return c.negationOf(theirs), true
}

// negationOf gives the same subschema for the same list, so that recursive schemas
// lead back to shapes that have been built.
func (s *schemaBuilder) negationOf(schemas []schema) schema {
	key := s.keyOfList(schemas)
	if _, ok := s.negations[key]; !ok {
		s.negations[key] = s.derive(keyword("not", s.derive(meeting(schemas...))))
	}
	return s.negations[key]
}

// Dialects differ on whether patterns match these characters, and readers on the value
// of a number with many digits. So neither is written where a value must fail a rival.
const (
	unambiguousText   = `[^\x00-\x1f\x7f-\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}]*`
	unambiguousNumber = `-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9]|` + integerSyntax
)

// stringsBesides returns the strings of l that a rival rejects. A format is spelled
// too narrowly to tell what it rejects, so it counts as accepting all.
func (s *schemaBuilder) stringsBesides(l *regular.Language, rival shape) *regular.Language {
	must := s.must(`"oneOf" or "not"`)
	if rival.uses("pattern") {
		l = must(s.automata.Intersect(l, s.matching(unambiguousText)))
	}
	rival.anyFormat = true
	return must(s.automata.Subtract(l, s.exactStrings(rival)))
}

// scalarsBesides returns the spellings in l whose values a rival rejects.
func (s *schemaBuilder) scalarsBesides(l *regular.Language, rival shape, kind jsonvalue.Kind) *regular.Language {
	must := s.must(`"oneOf" or "not"`)
	if kind == jsonvalue.Number {
		l = must(s.automata.Intersect(l, s.matching(unambiguousNumber)))
	}
	return must(s.automata.Subtract(l, s.scalars(rival, kind)))
}
