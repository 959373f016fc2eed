package grammar

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
)

// kindKeywords lists the keywords that constrain each kind of value.
var kindKeywords = map[jsonvalue.Kind][]string{
	jsonvalue.Number: {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
	jsonvalue.String: {"minLength", "maxLength", "pattern", "format"},
	jsonvalue.Array:  {"items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"},
	jsonvalue.Object: {
		"properties", "required", "additionalProperties", "patternProperties", "propertyNames",
		"minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas",
	},
}

var constraintKeywords = slices.Concat([]string{"type", "enum", "const"}, slices.Concat(slices.Collect(maps.Values(kindKeywords))...))

// refusedKeywords need more than a grammar. Any other unknown keyword is an
// annotation, as the standard says.
var refusedKeywords = []string{"contains", "unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"}

type kindSet uint8

const (
	allKinds    kindSet = 1<<(jsonvalue.Object+1) - 1
	scalarKinds kindSet = 1<<(jsonvalue.String+1) - 1
)

func (k kindSet) has(kind jsonvalue.Kind) bool { return k>>kind&1 == 1 }

func (k kindSet) all() iter.Seq[jsonvalue.Kind] {
	return func(yield func(jsonvalue.Kind) bool) {
		for kind := jsonvalue.Null; kind <= jsonvalue.Object; kind++ {
			if k.has(kind) && !yield(kind) {
				return
			}
		}
	}
}

// shape is one way to satisfy a schema: plain subschemas that all hold.
type shape struct {
	parts []schema
	// stated are the parts that the author wrote, and the compiler did not derive.
	stated []schema
	kinds  kindSet
	// whole allows only integers among the numbers.
	whole bool
	// constants, if enumerated, are the only values allowed.
	enumerated bool
	constants  []jsonvalue.Value
	// narrowed says that constants is a list of the shape's own, not the schema's.
	narrowed   bool
	exclusions []exclusion
	// minus has shapes whose strings, numbers and booleans are taken away.
	minus []shape
	// anyFormat says that formats are ignored.
	anyFormat bool
	// tag, if set, is a property required only to keep the exclusions.
	tag *string
	// keywordSteps is the work of reading the parts' keywords once, but for their constants.
	keywordSteps int
	// constantSteps is the most work that reading constants once can be.
	constantSteps int
}

// exclusion is subschemas that must not hold, and the keyword that says so. That
// is "" if the compiler derived it.
type exclusion struct {
	keyword string
	schemas []schema
}

func (sh shape) excluding(keyword string, schemas []schema) shape {
	sh.exclusions = append(slices.Clip(sh.exclusions), exclusion{keyword, schemas})
	return sh
}

// with adds the keywords of part that need no expanding.
func (sh shape) with(part schema, derived bool) shape {
	switch {
	case part.Kind() == jsonvalue.Bool && part.Bool():
		return sh
	case part.Kind() == jsonvalue.Bool:
		return shape{}
	case part.Kind() != jsonvalue.Object:
		refuse("%.100s is not a schema; a schema is an object, true or false", part)
	}
	for _, keyword := range refusedKeywords {
		if v := part.Get(keyword); !v.IsNull() {
			refuse("the keyword %q cannot be enforced; remove it", keyword)
		}
	}
	sh.parts = append(slices.Clip(sh.parts), part)
	if !derived {
		sh.stated = append(slices.Clip(sh.stated), part)
	}
	sh.restrictType(part.Get("type"))
	if values := typed(part, "enum", jsonvalue.Array); !values.IsNull() {
		sh.restrictValues(values.Items())
	}
	if constant, ok := part.Lookup("const"); ok {
		sh.restrictValues([]jsonvalue.Value{constant})
	}
	switch not := part.Get("not"); {
	case not.IsNull():
	case not.Bool() || not.Kind() == jsonvalue.Object && len(not.Members()) == 0:
		return shape{}
	case derived:
		return sh.excluding("", []schema{not})
	default:
		return sh.excluding("not", []schema{not})
	}
	return sh
}

var typeNames = map[string]jsonvalue.Kind{
	"null": jsonvalue.Null, "boolean": jsonvalue.Bool, "integer": jsonvalue.Number, "number": jsonvalue.Number,
	"string": jsonvalue.String, "array": jsonvalue.Array, "object": jsonvalue.Object,
}

func (sh *shape) restrictType(types jsonvalue.Value) {
	if types.IsNull() {
		return
	}
	names := types.Items()
	if types.Kind() != jsonvalue.Array {
		names = []jsonvalue.Value{types}
	}
	kinds, whole := kindSet(0), true
	for _, name := range names {
		// Gemini's tool declarations spell types in capitals.
		kind, ok := typeNames[strings.ToLower(name.Text())]
		if !ok {
			refuse(`"type" is %.100s; use null, boolean, integer, number, string, array or object`, name)
		}
		kinds, whole = kinds|1<<kind, whole && !strings.EqualFold(name.Text(), "number")
	}
	sh.kinds, sh.whole = sh.kinds&kinds, sh.whole || whole
}

func (sh *shape) restrictValues(values []jsonvalue.Value) {
	if sh.enumerated {
		allowed := map[string]bool{}
		for _, v := range values {
			allowed[canonical(v)] = true
		}
		values = slices.DeleteFunc(slices.Clone(sh.constants), func(v jsonvalue.Value) bool { return !allowed[canonical(v)] })
		values = slices.Clone(values)
		sh.narrowed = true
	}
	kinds := kindSet(0)
	for _, v := range values {
		kinds |= 1 << v.Kind()
	}
	sh.enumerated, sh.constants, sh.kinds = true, values, sh.kinds&kinds
}

// canonical is equal for values that JSON Schema calls equal.
func canonical(v jsonvalue.Value) string {
	if v.Kind() == jsonvalue.Number {
		return plainDecimal(v)
	}
	return string(appendCanonical(nil, v))
}

func appendCanonical(text []byte, v jsonvalue.Value) []byte {
	switch v.Kind() {
	case jsonvalue.Number:
		return append(text, plainDecimal(v)...)
	case jsonvalue.Array:
		text = append(text, '[')
		for _, item := range v.Items() {
			text = append(appendCanonical(text, item), ',')
		}
		return append(text, ']')
	case jsonvalue.Object:
		text = append(text, '{')
		byKey := func(a, b jsonvalue.Member) int { return strings.Compare(a.Key, b.Key) }
		for _, m := range slices.SortedFunc(slices.Values(v.Members()), byKey) {
			text = append(appendCanonical(jsonvalue.AppendQuoted(text, m.Key), m.Value), ',')
		}
		return append(text, '}')
	default:
		return append(text, v.String()...)
	}
}

// asIntended narrows a shape that names no type to the kinds that its keywords
// are about. {"properties": …} admits a number, but its author wants an object.
func (sh shape) asIntended() shape {
	if sh.kinds != allKinds || sh.enumerated {
		return sh
	}
	intended := kindSet(0)
	for kind, keywords := range kindKeywords {
		if slices.ContainsFunc(keywords, sh.uses) {
			intended |= 1 << kind
		}
	}
	if intended != 0 {
		sh.kinds = intended
	}
	return sh
}

// uses reports whether the author wrote a keyword.
func (sh shape) uses(keyword string) bool {
	return slices.ContainsFunc(sh.stated, func(part schema) bool { return !part.Get(keyword).IsNull() })
}

func (sh shape) constantsOf(kind jsonvalue.Kind) []jsonvalue.Value {
	return slices.DeleteFunc(slices.Clone(sh.constants), func(v jsonvalue.Value) bool { return v.Kind() != kind })
}

// values returns a keyword's value in each part that sets it.
func (sh shape) values(keyword string, kind jsonvalue.Kind) (values []jsonvalue.Value) {
	for _, part := range sh.parts {
		if v := typed(part, keyword, kind); !v.IsNull() {
			values = append(values, v)
		}
	}
	return values
}

// typed returns a keyword's value, which must be of a kind, or null if unset.
func typed(part schema, keyword string, kind jsonvalue.Kind) jsonvalue.Value {
	v := part.Get(keyword)
	if !v.IsNull() && v.Kind() != kind {
		refuse("%q must be of type %s, not %.100s", keyword, kind, v)
	}
	return v
}

// extent is a range of lengths or counts. Its most may be pushdown.Unlimited.
type extent struct{ least, most int }

func (e extent) allows(n int) bool { return n >= e.least && e.fits(n) }
func (e extent) fits(n int) bool   { return e.most == pushdown.Unlimited || n <= e.most }
func (e extent) isEmpty() bool     { return !e.fits(e.least) }

// extent reads the keywords min<noun> and max<noun>.
func (sh shape) extent(noun string) extent {
	// No output reaches this size, so a larger most is no limit.
	const huge = math.MaxInt32 / 2
	e := extent{most: huge}
	count := func(keyword string, v jsonvalue.Value) int {
		f, ok := v.Float()
		if !ok || f < 0 || f != math.Trunc(f) {
			refuse("%q must be a whole number from 0, not %.100s", keyword, v)
		}
		return int(min(f, huge))
	}
	for _, v := range sh.values("min"+noun, jsonvalue.Number) {
		e.least = max(e.least, count("min"+noun, v))
	}
	for _, v := range sh.values("max"+noun, jsonvalue.Number) {
		e.most = min(e.most, count("max"+noun, v))
	}
	if e.most == huge {
		e.most = pushdown.Unlimited
	}
	return e
}
