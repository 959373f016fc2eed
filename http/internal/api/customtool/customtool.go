// Package customtool serves OpenAI's custom tools, whose calls are free text. The model
// knows only functions, so it is offered a function of one string.
//
// Chat and the Responses API share this package.
package customtool

import (
	"fmt"
	"strings"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// inputKey is the one parameter of the function that stands for a custom tool.
const inputKey = "input"

// parameters is that function's schema.
var parameters, _ = jsonvalue.Parse([]byte(
	`{"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"], "additionalProperties": false}`))

// Read returns the function for a custom tool. Its description also has the tool's grammar.
func Read(field *wire.Field) generate.Tool {
	function := read.Tool(field, "parameters")
	function.Parameters = parameters
	function.Custom = true

	format := field.Get("format")
	if format.Get("type").OneOf("text", "grammar") == "text" {
		return function
	}
	// Chat nests the grammar under its type, and the Responses API does not.
	grammar := format.Get("grammar").Or(format)
	description := fmt.Sprintf("%s\n\nThe input must match this %s grammar:\n%s", field.Get("description").Text(),
		grammar.Get("syntax").OneOf("lark", "regex"), grammar.Get("definition").Required().Text())
	function.Description = new(jsonvalue.NewString(strings.TrimSpace(description)))
	format.Warn("the grammar of a custom tool is shown to the model, but not enforced", function.Name)
	return function
}

// ReadArguments returns a past call's input as the arguments of that function.
func ReadArguments(call *wire.Field) jsonvalue.Value {
	input := jsonvalue.NewString(call.Get("input").Required().Text())
	return jsonvalue.NewObject().With(inputKey, input)
}
