package parser

import (
	"math"
	"strconv"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// typeSet is a set of JSON types, with a bit for each jsonvalue.Kind. Integers
// count as numbers.
type typeSet uint8

const (
	typeNull   typeSet = 1 << jsonvalue.Null
	typeNumber typeSet = 1 << jsonvalue.Number
	typeString typeSet = 1 << jsonvalue.String
)

var typesByName = map[string]typeSet{
	"null": typeNull, "boolean": 1 << jsonvalue.Bool, "integer": typeNumber, "number": typeNumber,
	"string": typeString, "array": 1 << jsonvalue.Array, "object": 1 << jsonvalue.Object,
}

func typeOf(value jsonvalue.Value) typeSet { return 1 << value.Kind() }

// maxBranches bounds how far references and unions are followed for one value.
const maxBranches = 256

// schema is what a tool's JSON Schema says of one value. It only settles the
// types of scalars; it validates nothing.
type schema struct {
	root jsonvalue.Value
	// branches are the subschemas that may apply, with unions flattened.
	branches []jsonvalue.Value
	// types is empty if the schema names none.
	types typeSet
}

func newSchema(root jsonvalue.Value) schema {
	s := schema{root: root}
	s.add(root)
	return s
}

func (s *schema) add(branch jsonvalue.Value) {
	if branch.Kind() != jsonvalue.Object || len(s.branches) == maxBranches {
		return
	}
	s.branches = append(s.branches, branch)
	s.types |= typesByName[strings.ToLower(branch.Get("type").Text())]
	for _, name := range branch.Get("type").Items() {
		s.types |= typesByName[strings.ToLower(name.Text())]
	}
	for _, value := range branch.Get("enum").Items() {
		s.types |= typeOf(value)
	}
	if value, ok := branch.Lookup("const"); ok {
		s.types |= typeOf(value)
	}
	if reference := branch.Get("$ref").Text(); reference != "" {
		target, _ := s.root.Resolve(reference) // One that is not found says nothing.
		s.add(target)
	}
	for _, union := range []string{"anyOf", "oneOf", "allOf"} {
		for _, member := range branch.Get(union).Items() {
			s.add(member)
		}
	}
}

func (s schema) property(key string) schema {
	child := schema{root: s.root}
	for _, branch := range s.branches {
		if property, ok := branch.Get("properties").Lookup(key); ok {
			child.add(property)
		} else {
			child.add(branch.Get("additionalProperties"))
		}
	}
	return child
}

func (s schema) item(index int) schema {
	child := schema{root: s.root}
	for _, branch := range s.branches {
		if tuple := branch.Get("prefixItems").Items(); index < len(tuple) {
			child.add(tuple[index])
		} else {
			child.add(branch.Get("items"))
		}
	}
	return child
}

// continuesKey reports whether separator is part of a declared key that starts
// with key, as the colon is in xml:lang.
func (s schema) continuesKey(key string, separator rune) bool {
	continues, longer := false, key+string(separator)
	for _, branch := range s.branches {
		for _, property := range branch.Get("properties").Members() {
			if property.Key == key {
				return false
			}
			continues = continues || strings.HasPrefix(property.Key, longer)
		}
	}
	return continues
}

func (s schema) allows(types typeSet) bool { return s.types == 0 || s.types&types != 0 }

// bare returns the value of a scalar written without quotes. It keeps its JSON
// type unless the schema wants a string instead. Null stays null, which is how
// models leave an optional argument out.
func (s schema) bare(text string) jsonvalue.Value {
	value, ok := s.literal(text)
	if ok && (value.IsNull() || s.allows(typeOf(value)) || !s.allows(typeString)) {
		return value
	}
	return jsonvalue.NewString(text)
}

// quoted returns the value of a string that the schema wants to be no string.
func (s schema) quoted(text string) jsonvalue.Value {
	if value, ok := s.literal(strings.TrimSpace(text)); ok && s.allows(typeOf(value)) {
		return value
	}
	return jsonvalue.NewString(text)
}

var pythonLiterals = map[string]jsonvalue.Value{
	"True": jsonvalue.NewBool(true), "False": jsonvalue.NewBool(false), "None": {},
}

// literal reads JSON. Where the schema asks for their type, it also reads
// Python's constants and numbers such as .5 and +1.
func (s schema) literal(text string) (jsonvalue.Value, bool) {
	if value, ok := pythonLiterals[text]; ok && s.types&typeOf(value) != 0 {
		return value, true
	}
	value, err := jsonvalue.Parse([]byte(text))
	if err != nil && s.types&typeNumber != 0 {
		if number, bad := strconv.ParseFloat(text, 64); bad == nil && !math.IsInf(number, 0) {
			value, err = jsonvalue.Parse(strconv.AppendFloat(nil, number, 'f', -1, 64))
		}
	}
	return value, err == nil
}
