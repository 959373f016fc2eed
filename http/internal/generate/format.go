package generate

import (
	"context"
	"errors"
	"strings"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar"
	"troupe/messages"
)

// Format is a shape that the output must have.
type Format struct {
	spec grammar.Spec
	// param is the field that asked for it.
	param string
	// mayCall means that the shape can hold tool calls.
	mayCall bool
	// source is the JSON that spec keeps alive.
	source jsonvalue.Value
}

// ReadFormat reads a response_format. The Responses and Messages APIs put a
// schema beside its type, where chat nests it under json_schema.
func (o *Options) ReadFormat(field *wire.Field) {
	if !field.Set() {
		return
	}
	format := &Format{param: field.Param(), source: field.Value()}
	switch field.Get("type").Required().OneOf("text", "json_object", "json_schema", "structural_tag") {
	case "text":
		return
	case "json_object":
		format.spec = grammar.JSONObject()
	case "json_schema":
		format.source = readSchema(field.Get("json_schema").Get("schema").Or(field.Get("schema")).Required())
		format.spec = grammar.JSONSchema(format.source)
	case "structural_tag":
		format.spec, format.mayCall = grammar.StructuralTag(field.Value()), true
	}
	if o.Format != nil {
		field.Fail("cannot be combined with %s; send one of them", o.Format.param)
	}
	o.Format = format
}

var structuredKinds = []string{"json", "regex", "choice", "grammar", "json_object", "structural_tag"}

func readStructuredOutputs(field *wire.Field) *Format {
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
	format := &Format{param: field.Param(), mayCall: kind == "structural_tag", source: field.Get(kind).Value()}
	if kind == "json" || kind == "structural_tag" {
		format.source = readSchema(field.Get(kind))
	}
	format.spec = readSpec(kind, field.Get(kind), format.source)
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

// callFormat returns the shape of the calls that chat demands.
func (m *Model) callFormat(chat *Chat) *Format {
	var tools []grammar.Tool
	for _, tool := range chat.Tools {
		if chat.ToolChoice == ToolsRequired || tool.Name == chat.ToolName {
			tools = append(tools, grammar.Tool{Name: tool.Name, Parameters: tool.Parameters})
		}
	}
	parallel := chat.ToolChoice == ToolsRequired && !chat.OneCall
	return &Format{spec: grammar.ToolCalls(grammar.CallSyntax(m.config.ToolCallParser), tools, parallel), param: "tools", mayCall: true}
}

// constrain compiles format. A model that thinks is free until it has done so.
func (m *Model) constrain(ctx context.Context, format *Format, prompt Prompt) (messages.Constraint, error) {
	constraint, err := m.grammars.Compile(ctx, format.spec)
	if errors.Is(err, grammar.ErrRefused) {
		return nil, wire.Invalid(format.param, "%s cannot be enforced: %v", format.param, err)
	}
	if err != nil {
		return nil, err
	}
	if open, closing, ok := m.dialect.ReasoningTokens(); ok && (prompt.inReasoning || prompt.mayReason) {
		constraint = m.grammars.AfterReasoning(constraint, grammar.Reasoning{Open: open, Close: closing, Opened: prompt.inReasoning})
	}
	return constraint, nil
}
