package grammar

import (
	"slices"

	"troupe/http/internal/jsonvalue"
)

// derive returns a subschema that the compiler has made to restate another. It
// constrains a value like any, but says nothing of what the author intended.
func (s *schemaBuilder) derive(keywords ...jsonvalue.Member) schema {
	s.spend(partSteps)
	s.meter.Use(shapeBytes * (1 + len(keywords)))
	part := jsonvalue.NewObject(keywords...)
	s.derived[part] = true
	return part
}

func keyword(name string, v jsonvalue.Value) jsonvalue.Member {
	return jsonvalue.Member{Key: name, Value: v}
}

func requiring(names ...jsonvalue.Value) jsonvalue.Member {
	return keyword("required", jsonvalue.NewArray(names...))
}

func withProperty(name string, value schema) jsonvalue.Member {
	return keyword("properties", jsonvalue.NewObject(keyword(name, value)))
}

func withoutProperty(name string) jsonvalue.Member {
	return withProperty(name, jsonvalue.NewBool(false))
}

// meeting is an allOf of those subschemas that are set.
func meeting(schemas ...schema) jsonvalue.Member {
	return keyword("allOf", jsonvalue.NewArray(slices.DeleteFunc(slices.Clone(schemas), schema.IsNull)...))
}

// conditionsOf restates if and the dependencies of a subschema as choices: either
// the condition fails, or it holds and so does what follows from it.
func (s *schemaBuilder) conditionsOf(part schema) []obligation {
	if known, ok := s.conditions[part]; ok {
		return known
	}
	var conditions []obligation
	test, then, otherwise := part.Get("if"), part.Get("then"), part.Get("else")
	if !test.IsNull() && (!then.IsNull() || !otherwise.IsNull()) {
		conditions = append(conditions, obligation{options: []schema{
			s.derive(meeting(test, then)),
			s.derive(keyword("not", test), meeting(otherwise)),
		}})
	}
	for _, name := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		for _, m := range typed(part, name, jsonvalue.Object).Members() {
			conditions = append(conditions, s.dependency(m.Key, m.Value))
		}
	}
	s.conditions[part] = conditions
	return conditions
}

// dependency says that an object with the trigger needs more: some other names, or
// to be valid under a subschema.
func (s *schemaBuilder) dependency(trigger string, needed jsonvalue.Value) obligation {
	names := []jsonvalue.Value{jsonvalue.NewString(trigger)}
	var subschema schema
	switch needed.Kind() {
	case jsonvalue.Array:
		s.meter.Use(entryBytes * len(needed.Items()))
		names = append(names, needed.Items()...)
	case jsonvalue.String:
		names = append(names, needed)
	default:
		subschema = needed
	}
	return obligation{options: []schema{
		s.derive(withoutProperty(trigger)),
		s.derive(keyword("type", jsonvalue.NewString("object")), requiring(names...), meeting(subschema)),
	}}
}
