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
	kind := field.Get("type").Required().OneOf("text", "json_object", "json_schema", "structural_tag")
	switch kind {
	case "text":
		return
	case "json_object":
		format.Spec = grammar.JSONObject()
	case "json_schema":
		// A schema is always enforced, so strict changes nothing.
		field.Get("json_schema").Or(field).Accept("name", "strict")
		format.Source = readSchema(field.Get("json_schema").Get("schema").Or(field.Get("schema")).Required())
		format.Spec = grammar.JSONSchema(format.Source)
	case "structural_tag":
		field.AcceptAll()
		format.Spec = grammar.StructuralTag(field.Value())
		format.MayCall = true
	}
	switch {
	case o.Format == nil:
		o.Format = format
	case !strings.HasPrefix(o.Format.Param, guidedPrefix):
		field.Fail("cannot be combined with %s; send one of them", o.Format.Param)
	case kind != "json_object":
		// Clients that serve several versions of vLLM send both. Only json_object says less.
		o.Format = format
	}
}

// guidedPrefix starts the fields that vLLM had before structured_outputs.
const guidedPrefix = "guided_"

// readOwnFormat reads vLLM's structured_outputs, or else the fields that it replaced.
func readOwnFormat(body *wire.Field) (format *generate.Format) {
	if field := body.Get("structured_outputs"); field.Set() {
		return readStructuredOutputs(field)
	}
	for _, kind := range []string{"json", "regex", "choice", "grammar"} {
		field := body.Get(guidedPrefix + kind)
		if !field.Set() {
			continue
		}
		if format != nil {
			field.Fail("cannot be combined with %s; send one of them", format.Param)
		}
		body.Get(guidedPrefix + "whitespace_pattern").Refuse("leave it out")
		format = readKind(kind, field)
	}
	return format
}

var structuredKinds = []string{"json", "regex", "choice", "grammar", "json_object", "structural_tag"}

func readStructuredOutputs(field *wire.Field) *generate.Format {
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
	return readKind(kinds[0], field.Get(kinds[0]))
}

// readKind reads a format of one of the structuredKinds.
func readKind(kind string, field *wire.Field) *generate.Format {
	format := &generate.Format{Param: field.Param(), MayCall: kind == "structural_tag", Source: field.Value()}
	if kind == "json" || kind == "structural_tag" {
		format.Source = readSchema(field)
	}
	format.Spec = readSpec(kind, field, format.Source)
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
