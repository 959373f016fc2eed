package grammar

import (
	"errors"
	"slices"

	"troupe/http/internal/jsonvalue"
)

const (
	// maxCombined bounds the subschemas that apply to one value together.
	maxCombined = 256
	// maxChoices bounds the options tried for one value, which allOf multiplies.
	maxChoices = 50_000
	// maxExclusive bounds a oneOf, whose options are compared in pairs.
	maxExclusive = 1500
)

// obligation is a list of subschemas of which one must hold; with exclusive,
// only one.
type obligation struct {
	options   []schema
	exclusive bool
}

func allOf(schemas []schema) (obligations []obligation) {
	for _, one := range schemas {
		obligations = append(obligations, obligation{options: []schema{one}})
	}
	return obligations
}

// expand resolves $ref, allOf, anyOf, oneOf and conditions, and returns each way to satisfy
// all of schemas.
func (s *schemaBuilder) expand(schemas []schema) []shape {
	s.spend(1 + len(schemas))
	if len(schemas) == 1 {
		if shapes, ok := s.expansions[schemas[0]]; ok {
			return shapes
		}
	}
	e := expansion{schemaBuilder: s}
	e.fulfil(shape{kinds: allKinds}, allOf(schemas), 0)
	if len(schemas) == 1 {
		s.expansions[schemas[0]] = e.shapes
	} else {
		s.meter.Free(e.bytes)
	}
	return e.shapes
}

type expansion struct {
	*schemaBuilder
	shapes []shape
	// choices counts the options tried.
	choices int
	// bytes is the memory of shapes.
	bytes int
}

func (e *expansion) fulfil(sh shape, pending []obligation, depth int) {
	e.checkLimits(0)
	switch e.choices++; {
	case depth+len(pending) > maxCombined:
		refuse("more than %d subschemas apply to one value; shorten its allOf or its chain of $ref", maxCombined)
	case e.choices > maxChoices:
		refuse("anyOf, oneOf, if and dependencies give one value more than %d alternatives; simplify them", maxChoices)
	case sh.kinds == 0:
	case len(pending) == 0:
		e.meter.Use(sh.bytes())
		e.bytes += sh.bytes()
		e.shapes = append(e.shapes, sh)
	default:
		for i := range pending[0].options {
			e.spend(partSteps + len(sh.parts) + len(sh.exclusions) + len(pending))
			chosen, more := e.choose(sh, pending[0], i)
			e.fulfil(chosen, slices.Concat(more, pending[1:]), depth+1)
		}
	}
}

// choose adds one option to a shape, and returns the obligations that it brings.
func (e *expansion) choose(sh shape, o obligation, i int) (shape, []obligation) {
	if o.exclusive {
		sh = sh.excluding("oneOf", o.options[:i]).excluding("oneOf", o.options[i+1:])
	}
	if slices.Contains(sh.parts, o.options[i]) {
		return sh, nil
	}
	return e.with(sh, o.options[i]), e.obligationsOf(o.options[i])
}

func (s *schemaBuilder) obligationsOf(part schema) (obligations []obligation) {
	if ref := typed(part, "$ref", jsonvalue.String); !ref.IsNull() {
		obligations = allOf([]schema{s.resolve(ref.Text())})
	}
	obligations = append(obligations, allOf(typed(part, "allOf", jsonvalue.Array).Items())...)
	for _, keyword := range []string{"anyOf", "oneOf"} {
		options := typed(part, keyword, jsonvalue.Array)
		if keyword == "oneOf" && len(options.Items()) > maxExclusive {
			refuse(`a "oneOf" has more than %d options; use "enum" or "anyOf"`, maxExclusive)
		}
		if !options.IsNull() {
			obligations = append(obligations, obligation{options.Items(), keyword == "oneOf"})
		}
	}
	return append(obligations, s.conditionsOf(part)...)
}

func (s *schemaBuilder) resolve(ref string) schema {
	s.spend(len(ref) / 4)
	at, err := s.root.Resolve(ref)
	if errors.Is(err, jsonvalue.ErrForeignReference) {
		refuse(`$ref %.200q is not supported; point inside the schema, as in "#/$defs/Name"`, ref)
	} else if err != nil {
		refuse("$ref %.200q points to nothing in the schema", ref)
	}
	return at
}
