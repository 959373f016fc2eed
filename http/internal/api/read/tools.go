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
		Strict:     function.Get("strict").Bool(false),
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
// choice's settings under its type, and the Responses API does not. ReadName returns the
// name by which the model knows a tool that the choice mentions.
func OpenAIToolChoice(chat *generate.Chat, body *wire.Field, readName func(tool *wire.Field) string) {
	chat.OneCall = !body.Get("parallel_tool_calls").Bool(true)
	field := body.Get("tool_choice")
	if field.Is(jsonvalue.Object) {
		if field.Get("type").Text() == "allowed_tools" {
			allowedTools(chat, field.Get("allowed_tools").Or(field), readName)
			return
		}
		chat.ToolChoice = generate.ToolNamed
		chat.ToolName = readName(field)
		return
	}
	switch field.OneOf("auto", "none", "required") {
	case "none":
		chat.ToolChoice = generate.ToolsNone
	case "required":
		chat.ToolChoice = generate.ToolsRequired
	}
}

// ChatToolName is [OpenAIToolChoice]'s readName for chat.
func ChatToolName(tool *wire.Field) string {
	tool.Get("type").OneOf("function", "custom")
	return toolName(tool).Required().ShortText(maxNameBytes)
}

func toolName(tool *wire.Field) *wire.Field {
	return tool.Get("function").Or(tool.Get("custom")).Get("name").Or(tool.Get("name"))
}

// allowedTools reads a choice that narrows the tools to call, while the model sees all.
func allowedTools(chat *generate.Chat, field *wire.Field, readName func(*wire.Field) string) {
	required := field.Get("mode").OneOf("auto", "required") == "required"
	for tool := range field.Get("tools").Required().Items(generate.MaxTools) {
		// A hosted service's tool has no name, and cannot be called here.
		if kind := tool.Get("type").Text(); kind == "function" || toolName(tool).Set() {
			chat.AllowedTools = append(chat.AllowedTools, readName(tool))
		}
	}
	switch {
	case required && len(chat.AllowedTools) == 0:
		field.Get("tools").Fail("names no function, but the mode demands a call; list at least one")
	case required:
		chat.ToolChoice = generate.ToolsRequired
	case len(chat.AllowedTools) == 0:
		chat.ToolChoice = generate.ToolsNone
	}
}
