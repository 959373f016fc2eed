package grammar

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
)

type schema = jsonvalue.Value

// schemaBuilder compiles one schema document. A value is described by a list of
// subschemas that must all hold. That expands into alternatives, each a shape,
// and each distinct shape becomes a rule.
type schemaBuilder struct {
	*documentState
	notation notation
	// inSet says that values are inside a member of a set, and have one spelling each.
	inSet bool
}

// documentState is what all the parts of one schema document share.
type documentState struct {
	*builder
	root schema
	// identities numbers the arrays and objects of the document.
	identities map[schema]int
	// shapeRules has a rule for each shape, and memberRules for each property.
	shapeRules, memberRules map[string]pushdown.Rule
	// expansions remembers the shapes of single subschemas.
	expansions map[schema][]shape
	// weights remembers the result of weigh.
	weights map[schema]weight
	// derived has the subschemas that the compiler made.
	derived map[schema]bool
	// conditions and negations remember the results of conditionsOf and negationOf.
	conditions map[schema][]obligation
	negations  map[string]schema
	// restatements has the schema of each constant array or object.
	restatements map[jsonvalue.Value]schema
	// ranks orders the names of properties inside sets.
	ranks map[string]int
	// unbuilt has the rules still without a body, so references need no recursion.
	unbuilt []func()
}

// document adds a value that is valid under root and under also.
func (g *builder) document(n notation, root schema, next node, also ...schema) node {
	s := &schemaBuilder{notation: n, documentState: &documentState{
		builder:      g,
		root:         root,
		identities:   map[schema]int{},
		shapeRules:   map[string]pushdown.Rule{},
		memberRules:  map[string]pushdown.Rule{},
		expansions:   map[schema][]shape{},
		weights:      map[schema]weight{},
		derived:      map[schema]bool{},
		conditions:   map[schema][]obligation{},
		negations:    map[string]schema{},
		restatements: map[jsonvalue.Value]schema{},
		ranks:        map[string]int{},
	}}
	start := s.value(append(also, root), next)
	for ; len(s.unbuilt) > 0; s.unbuilt = s.unbuilt[1:] {
		s.unbuilt[0]()
	}
	return start
}

func (s *schemaBuilder) value(schemas []schema, next node) node {
	var options []node
	for _, sh := range s.writtenShapes(schemas) {
		options = append(options, s.Call(s.ruleFor(sh), next))
	}
	return s.Either(options...)
}

// writtenShapes returns the shapes that a value under schemas is written in.
func (s *schemaBuilder) writtenShapes(schemas []schema) []shape {
	alternatives := slices.Clone(s.expand(schemas))
	for i, sh := range alternatives {
		alternatives[i] = sh.asIntended()
	}
	return s.allExclusive(alternatives)
}

// valueRule is value for a part that several places use.
func (s *schemaBuilder) valueRule(schemas []schema) pushdown.Rule {
	return s.Define(func(end node) node { return s.value(schemas, end) })
}

func (s *schemaBuilder) ruleFor(sh shape) pushdown.Rule {
	key, selfContained := s.keyOf(sh)
	s.spend(partSteps*len(sh.parts) + len(key)/4)
	rules := s.shapeRules
	if selfContained {
		rules = s.rules
	}
	if _, ok := rules[key]; !ok {
		s.meter.Use(len(key) + sh.bytes())
		rule := s.NewRule()
		rules[key] = rule
		s.unbuilt = append(s.unbuilt, func() { s.Link(rule.Start, s.shape(sh, rule.End)) })
	}
	return rules[key]
}

// keyOf is equal for shapes with the same constraints, whatever their titles. A
// self-contained key means the same in every document.
func (s *schemaBuilder) keyOf(sh shape) (key string, selfContained bool) {
	selfContained = true
	parts := []string{s.notation.name(), strconv.FormatBool(s.inSet), strconv.Itoa(int(sh.kinds))}
	for _, rival := range sh.minus {
		rivalKey, _ := s.keyOf(rival)
		parts = append(parts, "minus("+rivalKey+")")
		selfContained = false
	}
	if sh.tag != nil {
		parts = append(parts, fmt.Sprintf("tag=%q", *sh.tag))
	}
	for _, part := range sh.parts {
		var fields []string
		for _, keyword := range constraintKeywords {
			v, ok := part.Lookup(keyword)
			switch {
			case !ok:
			case v.Kind() == jsonvalue.Array || v.Kind() == jsonvalue.Object:
				fields = append(fields, fmt.Sprint(keyword, "#", s.identityOf(v)))
				selfContained = false
			default:
				fields = append(fields, keyword+"="+v.String())
			}
		}
		if fields != nil {
			parts = append(parts, strings.Join(fields, ","))
		}
	}
	return strings.Join(parts, ";"), selfContained
}

func (s *schemaBuilder) identityOf(v jsonvalue.Value) int {
	if _, ok := s.identities[v]; !ok {
		s.identities[v] = len(s.identities)
	}
	return s.identities[v]
}

// keyOfList is equal for lists of the very same subschemas.
func (s *schemaBuilder) keyOfList(schemas []schema) string {
	s.spend(2 * len(schemas))
	var key []byte
	for _, part := range schemas {
		key = append(strconv.AppendInt(key, int64(s.identityOf(part)), 10), ' ')
	}
	return string(key)
}

func (s *schemaBuilder) shape(sh shape, next node) node {
	s.checkLimits(0)
	var options []node
	for kind := range sh.kinds.all() {
		options = append(options, s.ofKind(sh, kind, next))
	}
	return s.Either(options...)
}

func (s *schemaBuilder) ofKind(sh shape, kind jsonvalue.Kind, next node) node {
	s.spendOn(sh)
	switch {
	case kind == jsonvalue.String:
		return s.string(sh, next)
	case kind < jsonvalue.String:
		return s.language(s.spelledScalars(sh, kind), s.Character, next)
	case sh.enumerated:
		return s.enumeratedContainers(sh, kind, next)
	case kind == jsonvalue.Array:
		return s.array(sh, next)
	default:
		return s.object(sh, next)
	}
}

func (s *schemaBuilder) enumeratedContainers(sh shape, kind jsonvalue.Kind, next node) node {
	var options []node
	for _, constant := range sh.constantsOf(kind) {
		options = append(options, s.ofKind(s.restated(sh, constant), kind, next))
	}
	return s.Either(options...)
}

// restated returns the shape of one constant array or object. The constant becomes a
// schema, so that the shape's other keywords apply to it too.
func (s *schemaBuilder) restated(sh shape, constant jsonvalue.Value) shape {
	s.spend(partSteps * sizeOf(constant))
	if _, ok := s.restatements[constant]; !ok {
		s.meter.Use(shapeBytes * (8 + len(constant.Items()) + len(constant.Members())))
		s.restatements[constant] = schemaOfConstant(constant)
	}
	first := []schema{s.restatements[constant]}
	return shape{parts: slices.Concat(first, sh.parts), stated: slices.Concat(first, sh.stated), tag: sh.tag, keywordSteps: sh.keywordSteps}
}

func schemaOfConstant(v jsonvalue.Value) schema {
	constant := func(v jsonvalue.Value) schema { return jsonvalue.NewObject().With("const", v) }
	var items, names []jsonvalue.Value
	var properties []jsonvalue.Member
	for _, item := range v.Items() {
		items = append(items, constant(item))
	}
	for _, m := range v.Members() {
		names = append(names, jsonvalue.NewString(m.Key))
		properties = append(properties, jsonvalue.Member{Key: m.Key, Value: constant(m.Value)})
	}
	return jsonvalue.NewObject().
		With("prefixItems", jsonvalue.NewArray(items...)).With("items", jsonvalue.NewBool(false)).
		With("minItems", jsonvalue.NewInt(len(items))).
		With("properties", jsonvalue.NewObject(properties...)).With("additionalProperties", jsonvalue.NewBool(false)).
		With("required", jsonvalue.NewArray(names...))
}
