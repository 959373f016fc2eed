package read

import (
	"strings"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar"
)

// Format reads a response_format. The Responses and Messages APIs put a
// schema beside its type, where chat nests it under json_schema.
func Format(o *generate.Options, field *wire.Field) {
	if !field.Set() {
		return
	}
	format := &generate.Format{Param: field.Param(), Source: field.Value()}
	switch field.Get("type").Required().OneOf("text", "json_object", "json_schema", "structural_tag") {
	case "text":
		return
	case "json_object":
		format.Spec = grammar.JSONObject()
	case "json_schema":
		format.Source = readSchema(field.Get("json_schema").Get("schema").Or(field.Get("schema")).Required())
		format.Spec = grammar.JSONSchema(format.Source)
	case "structural_tag":
		format.Spec, format.MayCall = grammar.StructuralTag(field.Value()), true
	}
	if o.Format != nil {
		field.Fail("cannot be combined with %s; send one of them", o.Format.Param)
	}
	o.Format = format
}

var structuredKinds = []string{"json", "regex", "choice", "grammar", "json_object", "structural_tag"}

func readStructuredOutputs(field *wire.Field) *generate.Format {
	if !field.Set() {
		return nil
	}
	var kinds []string
	for _, kind := range structuredKinds {
		if value := field.Get(kind); value.Set() && (kind != "json_object" || value.Bool(false)) {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) != 1 {
		field.Fail("must have exactly one of %s", strings.Join(structuredKinds, ", "))
		return nil
	}
	field.Get("whitespace_pattern").Refuse("leave it out")
	field.Get("disable_additional_properties").Refuse("set additionalProperties to false in the schema")
	kind := kinds[0]
	format := &generate.Format{Param: field.Param(), MayCall: kind == "structural_tag", Source: field.Get(kind).Value()}
	if kind == "json" || kind == "structural_tag" {
		format.Source = readSchema(field.Get(kind))
	}
	format.Spec = readSpec(kind, field.Get(kind), format.Source)
	return format
}

func readSpec(kind string, field *wire.Field, schema jsonvalue.Value) grammar.Spec {
	switch kind {
	case "json":
		return grammar.JSONSchema(schema)
	case "regex":
		return grammar.Regex(field.Text())
	case "grammar":
		return grammar.EBNF(field.NotEmpty().Text())
	case "structural_tag":
		return grammar.StructuralTag(schema)
	case "choice":
		var choices []string
		for choice := range field.NotEmpty().Items(wire.MaxBodyValues) {
			choices = append(choices, choice.Required().Text())
		}
		return grammar.Choice(choices)
	}
	return grammar.JSONObject()
}

// readSchema takes an object, or its JSON in a string.
func readSchema(field *wire.Field) jsonvalue.Value {
	if field.Is(jsonvalue.Bool) {
		return field.Value()
	}
	if !field.Is(jsonvalue.String) {
		return field.Object()
	}
	schema, err := field.ParseText()
	if err != nil {
		field.Fail("is a string that does not hold JSON (%v); send the object itself", err)
	}
	return schema
}
