package template

import (
	"slices"

	"troupe/http/internal/jsonvalue"
)

// Limits on inlining. References that refer to each other can multiply a schema without
// bound. docs/text.md lists these.
const (
	// maxInlineDepth is how many references deep a schema is filled in.
	maxInlineDepth = 8
	// maxInlineGrowth is how many times its own size one schema may gain.
	maxInlineGrowth = 16
	// MaxInlinedBytes is how much all the schemas of one request may gain.
	MaxInlinedBytes = 1 << 20
)

// InlineReferences returns schema with each local $ref replaced by its target, and about
// how many bytes of JSON that added, which is at most mostBytes. It is for a template
// that does not [Template.ShowsReferences].
//
// A reference gets only its target's type if it lies inside that target, or so deep that
// filling in all references of its depth would pass a limit.
func InlineReferences(schema jsonvalue.Value, mostBytes int) (inlined jsonvalue.Value, addedBytes int) {
	mostBytes = min(mostBytes, maxInlineGrowth*schema.PrintedBytes())
	inlined = schema
	for depth := 0; depth <= maxInlineDepth; depth++ {
		pass := inliner{root: schema, depth: depth, leftBytes: mostBytes, path: []jsonvalue.Value{schema}}
		result := pass.schema(schema)
		if pass.leftBytes < 0 || pass.replaced == 0 {
			break
		}
		inlined = result
		addedBytes = mostBytes - pass.leftBytes
		if !pass.stoppedShort {
			break
		}
	}
	return inlined, addedBytes
}

// inliner is one pass over a schema.
type inliner struct {
	// root is the whole schema, which references point into.
	root jsonvalue.Value
	// path has the root and then the targets that are being filled in.
	path []jsonvalue.Value
	// depth is the most targets that the path may have.
	depth int
	// leftBytes is how much may still be added. Below zero, the pass is of no use.
	leftBytes int
	// replaced counts the references that have been replaced.
	replaced int
	// stoppedShort means that a deeper pass would fill in more.
	stoppedShort bool
}

// schema returns a copy with the references replaced, and without the definitions.
func (in *inliner) schema(schema jsonvalue.Value) jsonvalue.Value {
	if schema.Kind() != jsonvalue.Object || in.leftBytes < 0 {
		return schema
	}
	// The schema's own keywords, such as a description, win over those that it takes in.
	var taken, own []jsonvalue.Member
	for _, member := range schema.Members() {
		before := in.replaced
		switch member.Key {
		case "$defs", "definitions":
			continue
		case "$ref":
			if target, ok := in.target(member.Value.Text()); ok {
				taken = append(taken, target.Members()...)
				continue
			}
		case "properties", "patternProperties":
			member.Value = in.properties(member.Value)
		case "items", "prefixItems", "additionalProperties":
			member.Value = in.schemaOrList(member.Value)
		case "allOf", "anyOf", "oneOf":
			member.Value = in.schemaOrList(member.Value)
			if only, ok := onlyOption(member.Value); ok && in.replaced > before {
				taken = append(taken, only.Members()...)
				continue
			}
		}
		own = append(own, member)
	}
	return jsonvalue.NewObject(append(taken, own...)...)
}

// target returns what replaces a reference, or false if it points to no schema here.
func (in *inliner) target(reference string) (jsonvalue.Value, bool) {
	target, err := in.root.Resolve(reference)
	if err != nil || target.Kind() != jsonvalue.Object {
		return target, false
	}
	in.replaced++
	if recursive := slices.Contains(in.path, target); recursive || len(in.path) > in.depth {
		in.stoppedShort = in.stoppedShort || !recursive
		kind := target.Get("type")
		if kind.IsNull() {
			return jsonvalue.NewObject(), true
		}
		in.leftBytes -= kind.PrintedBytes()
		return jsonvalue.NewObject().With("type", kind), true
	}
	in.leftBytes -= target.PrintedBytes()
	in.path = append(in.path, target)
	target = in.schema(target)
	in.path = in.path[:len(in.path)-1]
	return target, true
}

func (in *inliner) properties(properties jsonvalue.Value) jsonvalue.Value {
	if properties.Kind() != jsonvalue.Object {
		return properties
	}
	members := slices.Clone(properties.Members())
	for i, member := range members {
		members[i].Value = in.schema(member.Value)
	}
	return jsonvalue.NewObject(members...)
}

func (in *inliner) schemaOrList(value jsonvalue.Value) jsonvalue.Value {
	if value.Kind() != jsonvalue.Array {
		return in.schema(value)
	}
	items := slices.Clone(value.Items())
	for i, item := range items {
		items[i] = in.schema(item)
	}
	return jsonvalue.NewArray(items...)
}

// onlyOption returns the one schema of a list that has at most null besides. Pydantic
// wraps a reference so when its field is optional or has a description.
func onlyOption(list jsonvalue.Value) (only jsonvalue.Value, ok bool) {
	options := slices.DeleteFunc(slices.Clone(list.Items()), func(option jsonvalue.Value) bool {
		return option.Get("type").Text() == "null"
	})
	if len(options) != 1 {
		return only, false
	}
	if len(list.Items()) > 1 {
		return options[0].With("nullable", jsonvalue.NewBool(true)), true
	}
	return options[0], true
}
