package read

import (
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// Tool reads a function whose schema is under the key parameters.
func Tool(function *wire.Field, parameters string) generate.Tool {
	tool := generate.Tool{
		Name:       function.Get("name").Required().NotEmpty().ShortText(maxNameBytes),
		Parameters: function.Get(parameters).Object(),
	}
	if description, present := function.Value().Lookup("description"); present {
		function.Get("description").Text() // Checks its type.
		tool.Description = &description
	}
	return tool
}

// Call reads a past call. Its arguments are an object, or its JSON in a string.
// Anything else counts as no arguments, since a client sends back what a model once wrote.
func Call(id, name, arguments *wire.Field) generate.Call {
	call := generate.Call{ID: id.Text(), Name: name.Required().Text(), Arguments: arguments.Value()}
	if arguments.Is(jsonvalue.String) {
		call.Arguments, _ = arguments.ParseText()
	}
	if call.Arguments.Kind() != jsonvalue.Object {
		call.Arguments = jsonvalue.NewObject()
	}
	return call
}

// OpenAIToolChoice reads a body's tool_choice and parallel_tool_calls. Chat nests a
// name under function, and the Responses API does not.
func OpenAIToolChoice(chat *generate.Chat, body *wire.Field) {
	chat.OneCall = !body.Get("parallel_tool_calls").Bool(true)
	field := body.Get("tool_choice")
	if field.Is(jsonvalue.Object) {
		field.Get("type").OneOf("function")
		chat.ToolChoice = generate.ToolNamed
		chat.ToolName = field.Get("function").Get("name").Or(field.Get("name")).Required().Text()
		return
	}
	switch field.OneOf("auto", "none", "required") {
	case "none":
		chat.ToolChoice = generate.ToolsNone
	case "required":
		chat.ToolChoice = generate.ToolsRequired
	}
}
