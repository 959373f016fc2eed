package grammar

import (
	"fmt"

	"troupe/http/internal/jsonvalue"
)

// JSONSchema asks for JSON that is valid under schema.
func JSONSchema(schema jsonvalue.Value) Spec {
	return Spec{"JSON schema", schema.String(), func(g *builder, end node) node {
		return g.document(jsonNotation{builder: g}, schema, end)
	}}
}

// JSONObject asks for any JSON object.
func JSONObject() Spec { return JSONSchema(anyObject) }

var anyObject = jsonvalue.NewObject().With("type", jsonvalue.NewString("object"))

// Regex asks for text that pattern matches from start to end.
func Regex(pattern string) Spec {
	return Spec{"regex", pattern, func(g *builder, end node) node { return g.regex(pattern, end) }}
}

// Choice asks for exactly one of options.
func Choice(options []string) Spec {
	return Spec{"choice", fmt.Sprintf("%q", options), func(g *builder, end node) node {
		if len(options) == 0 {
			refuse("it is empty; list at least one option")
		}
		return g.language(g.literals(options), g.Character, end)
	}}
}

// EBNF asks for text in a grammar, written as GBNF (root ::= …) or as Lark
// (start: …).
func EBNF(source string) Spec {
	return Spec{"grammar", source, func(g *builder, end node) node {
		if len(source) > maxGrammarBytes {
			refuse("it has %d bytes; the limit is %d", len(source), maxGrammarBytes)
		}
		return g.ebnf(source, end)
	}}
}
