package grammar

import (
	"cmp"
	"slices"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/regular"
)

// maxProofDepth is how far into values a proof of exclusion looks.
const maxProofDepth = 3

// remainder is what is left of a shape once its exclusions are enforced.
type remainder struct {
	shapes []shape
	// doubt is the keyword, if any, for which valid values may have been given up.
	doubt string
}

// exclusive enforces oneOf and not. Mostly it can prove that nothing written for the
// shape fits an excluded schema. That may take requiring a tag, which pydantic leaves
// optional when it has a default. Otherwise it narrows the shape until that is so.
func (s *schemaBuilder) exclusive(sh shape) remainder {
	rivals, keyword := s.rivalsOf(sh)
	if len(rivals) == 0 {
		return remainder{shapes: []shape{sh}}
	}
	if tagged, ok := s.tagged(sh, rivals); ok {
		return remainder{shapes: []shape{tagged}}
	}
	c := subtraction{schemaBuilder: s, depth: maxProofDepth}
	c.subtract(sh, rivals)
	if !c.doubtful {
		keyword = ""
	}
	return remainder{c.shapes, keyword}
}

// allExclusive is exclusive for all the alternatives of one value. It refuses a value
// that is left with no shape, unless it is certain that none is valid.
func (s *schemaBuilder) allExclusive(alternatives []shape) (shapes []shape) {
	doubt := ""
	for _, sh := range alternatives {
		result := s.exclusive(sh)
		shapes = append(shapes, result.shapes...)
		doubt = cmp.Or(doubt, result.doubt)
	}
	switch {
	case len(shapes) > 0 || doubt == "":
	case doubt == "oneOf":
		refuse(`the keyword "oneOf" cannot be enforced when its options overlap like these; use "anyOf", or give each a const property`)
	default:
		refuse("the keyword %q cannot be enforced here; remove it", doubt)
	}
	return shapes
}

// rivalsOf returns the excluded shapes that a value of sh might fit, and the keyword
// that excludes the first. That is "" if only the compiler's own narrowing does.
func (s *schemaBuilder) rivalsOf(sh shape) (rivals []shape, keyword string) {
	for _, e := range sh.exclusions {
		for i := range e.schemas {
			for _, other := range s.expand(e.schemas[i : i+1]) {
				if !s.avoidsShape(sh, other, maxProofDepth) {
					rivals = append(rivals, other)
					keyword = cmp.Or(keyword, e.keyword)
				}
			}
		}
	}
	return rivals, keyword
}

// tagged looks for a constant property that, if required, keeps sh from all its rivals.
func (s *schemaBuilder) tagged(sh shape, rivals []shape) (shape, bool) {
	s.spendOn(sh)
	names, _ := sh.propertyNames()
	for _, name := range names {
		if tag := s.expand(s.property(sh, name)); len(tag) == 1 && tag[0].enumerated {
			sh.tag = &name
			if !slices.ContainsFunc(rivals, func(rival shape) bool { return !s.avoidsShape(sh, rival, maxProofDepth) }) {
				return sh, true
			}
		}
	}
	return sh, false
}

// avoids reports whether it is certain that nothing written for a shape is
// valid under all of schemas.
func (s *schemaBuilder) avoids(written shape, schemas []schema, depth int) bool {
	return !slices.ContainsFunc(s.expand(schemas), func(other shape) bool { return !s.avoidsShape(written, other, depth) })
}

func (s *schemaBuilder) avoidsShape(written, other shape, depth int) bool {
	s.spend(1)
	if written.enumerated && other.enumerated && !s.sharesConstant(written, other) {
		return true
	}
	for kind := range (written.kinds & other.kinds).all() {
		if !s.differs(written, other, kind, depth) {
			return false
		}
	}
	return true
}

// sharesConstant is the quick test for the usual options, which have one const each.
func (s *schemaBuilder) sharesConstant(a, b shape) bool {
	s.spend(a.constantSteps + b.constantSteps)
	if len(a.constants) == 1 && len(b.constants) == 1 {
		return canonical(a.constants[0]) == canonical(b.constants[0])
	}
	a.restrictValues(b.constants)
	return len(a.constants) > 0
}

func (s *schemaBuilder) allAvoid(written, schemas []schema, depth int) bool {
	return depth >= 0 && !slices.ContainsFunc(s.expand(written), func(sh shape) bool {
		return !s.avoids(sh.asIntended(), schemas, depth)
	})
}

func (s *schemaBuilder) differs(written, other shape, kind jsonvalue.Kind, depth int) bool {
	s.spendOn(written)
	s.spendOn(other)
	if written.enumerated && kind > jsonvalue.String {
		return !slices.ContainsFunc(written.constantsOf(kind), func(constant jsonvalue.Value) bool {
			return !s.differs(s.restated(written, constant), other, kind, depth)
		})
	}
	disjoint := func(a, b *regular.Language) bool { return s.must(`"oneOf"`)(s.automata.Intersect(a, b)).IsEmpty() }
	switch kind {
	case jsonvalue.String:
		if !written.enumerated && !other.enumerated && written.extent("Length").isApartFrom(other.extent("Length")) {
			return true
		}
		return disjoint(s.strings(written), s.strings(other))
	case jsonvalue.Array:
		count, otherCount := written.extent("Items"), other.extent("Items")
		return count.isApartFrom(otherCount) ||
			max(count.least, otherCount.least) > 0 && s.allAvoid(written.item(0), other.item(0), depth-1)
	case jsonvalue.Object:
		return s.objectsDiffer(written, other, depth)
	default:
		return disjoint(s.scalars(written, kind), s.scalars(other, kind))
	}
}

func (e extent) isApartFrom(other extent) bool { return !e.fits(other.least) || !other.fits(e.least) }

// objectsDiffer looks for a property that tells two shapes apart.
func (s *schemaBuilder) objectsDiffer(written, other shape, depth int) bool {
	names, always := written.propertyNames()
	otherNames, needed := other.propertyNames()
	closed := !written.takesOthers() && !written.uses("patternProperties")
	return slices.ContainsFunc(slices.Concat(names, otherNames), func(name string) bool {
		if _, listed := always[name]; !listed {
			return needed[name] && closed
		}
		return (always[name] || needed[name]) && s.allAvoid(s.property(written, name), s.property(other, name), depth-1)
	})
}
