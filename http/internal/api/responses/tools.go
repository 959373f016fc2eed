package responses

import (
	"strings"

	"troupe/http/internal/api/customtool"
	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// clientToolTypes are run by the client, but only OpenAI's models know their arguments.
// To leave one out would take from an agent the means to do its work.
var clientToolTypes = map[string]bool{
	"local_shell": true, "shell": true, "apply_patch": true, "computer": true, "computer_use_preview": true,
}

// maxNamespaceBytes bounds a name that is repeated for each of its tools.
const maxNamespaceBytes = 256

// callee is a tool as the client knows it.
type callee struct {
	// namespace is empty for a tool that is in none.
	namespace string
	name      string
	// callType is the type of the items that call it.
	callType string
}

// The types of call.
const (
	functionCall = "function_call"
	// customCall has free text instead of JSON.
	customCall = "custom_tool_call"
	// searchCall asks the client for more tools.
	searchCall = "tool_search_call"
)

// searchName is the function that stands for a client's tool search, which has no name.
const searchName = "tool_search"

// flatName returns a name that tells a tool from those of other namespaces.
func flatName(namespace, name string) string {
	if namespace == "" || strings.HasSuffix(namespace, "__") {
		return namespace + name
	}
	return namespace + "__" + name
}

// readFlatName reads the tool that a past call or a tool_choice names.
func readFlatName(field *wire.Field) string {
	return flatName(field.Get("namespace").ShortText(maxNamespaceBytes), field.Get("name").Required().Text())
}

// toolbox turns a client's tools into functions, and finds the tool of each call.
type toolbox struct {
	// callees has each tool under its flat name.
	callees map[string]callee
	// flatNames has the flat name for each tool's own name, or "" if two tools have it.
	flatNames map[string]string
}

func newToolbox() *toolbox {
	return &toolbox{callees: map[string]callee{}, flatNames: map[string]string{}}
}

// resolve returns the flat name that name stands for. The namespace may be left out
// where only one tool can be meant.
func (t *toolbox) resolve(name string) string {
	if _, exact := t.callees[name]; !exact && t.flatNames[name] != "" {
		return t.flatNames[name]
	}
	return name
}

// shortName returns the name by which the model knows a tool. It is the tool's own if
// that is enough, since prompts and descriptions speak of it so.
func (t *toolbox) shortName(flat string) string {
	if tool, known := t.callees[flat]; known && t.resolve(tool.name) == flat {
		return tool.name
	}
	return flat
}

// shortenNames replaces the flat names in a chat. It must follow the last tool, since
// any tool may take another's short name away.
func (t *toolbox) shortenNames(chat *generate.Chat) {
	for i, tool := range chat.Tools {
		chat.Tools[i].Name = t.shortName(tool.Name)
	}
	for _, message := range chat.Messages {
		for i, call := range message.Calls {
			message.Calls[i].Name = t.shortName(call.Name)
		}
	}
}

// readChosen returns the short name of a tool in tool_choice.
func (t *toolbox) readChosen(tool *wire.Field) string {
	tool.Get("type").OneOf("function", "custom")
	return t.shortName(t.resolve(readFlatName(tool.Get("function").Or(tool))))
}

// find returns the tool that the model has called. An unknown name stays as it is.
func (t *toolbox) find(name string) callee {
	if found, known := t.callees[t.resolve(name)]; known {
		return found
	}
	return callee{name: name, callType: functionCall}
}

// read adds a list of tools to the chat.
func (t *toolbox) read(chat *generate.Chat, tools *wire.Field) {
	for tool := range tools.Items(generate.MaxTools) {
		switch kind := tool.Required().Get("type").Text(); {
		case kind == "" || kind == "function" || kind == "custom":
			t.readTool(chat, "", tool)
		case kind == "tool_search" && runsOnClient(tool):
			function := generate.Tool{Name: searchName, Parameters: tool.Get("parameters").Object()}
			describe(&function, tool.Get("description").Text(), "")
			t.add(chat, callee{name: searchName, callType: searchCall}, function, tool)
		case kind == "namespace":
			t.readNamespace(chat, tool)
		case clientToolTypes[kind]:
			tool.Fail("has the type %q, whose arguments only OpenAI's models know; declare it as a function or a custom tool", kind)
		default:
			read.LeaveOutTool(tool)
		}
	}
}

// runsOnClient tells a client's tool search, or an item of it, from a hosted one.
func runsOnClient(field *wire.Field) bool { return field.Get("execution").Text() == "client" }

// readNamespace puts the namespace's description before that of its first tool.
func (t *toolbox) readNamespace(chat *generate.Chat, field *wire.Field) {
	namespace := field.Get("name").Required().NotEmpty().ShortText(maxNamespaceBytes)
	first := len(chat.Tools)
	for tool := range field.Get("tools").Required().Items(generate.MaxTools) {
		t.readTool(chat, namespace, tool.Required())
	}
	if about := field.Get("description").Text(); about != "" && first < len(chat.Tools) {
		describe(&chat.Tools[first], about, description(chat.Tools[first]))
	}
}

func (t *toolbox) readTool(chat *generate.Chat, namespace string, field *wire.Field) {
	if field.Get("type").OneOf("function", "custom") == "custom" {
		function := customtool.Read(field)
		t.add(chat, callee{namespace: namespace, name: function.Name, callType: customCall}, function, field)
		return
	}
	function := read.Tool(field.Get("function").Or(field), "parameters")
	t.add(chat, callee{namespace: namespace, name: function.Name, callType: functionCall}, function, field)
}

// add offers function for the tool that field declares. A tool that comes again, as in
// two searches, is offered once.
func (t *toolbox) add(chat *generate.Chat, tool callee, function generate.Tool, field *wire.Field) {
	function.Name = flatName(tool.namespace, tool.name)
	if other, taken := t.callees[function.Name]; taken {
		if other != tool {
			field.Fail("would reach the model as %q, as another tool does; rename one of them", function.Name)
		}
		return
	}
	if len(chat.Tools) == generate.MaxTools {
		field.Fail("is over the limit of %d tools in all; send fewer", generate.MaxTools)
	}
	chat.Tools = append(chat.Tools, function)
	t.callees[function.Name] = tool
	if _, taken := t.flatNames[tool.name]; taken {
		t.flatNames[tool.name] = ""
	} else {
		t.flatNames[tool.name] = function.Name
	}
}

func description(tool generate.Tool) string {
	if tool.Description == nil {
		return ""
	}
	return tool.Description.Text()
}

// describe sets a tool's description to two paragraphs, of which one may be empty.
func describe(tool *generate.Tool, first, second string) {
	tool.Description = new(jsonvalue.NewString(strings.TrimSpace(first + "\n\n" + second)))
}
