package anthropic

import (
	"slices"
	"strings"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// clientToolTypes start the types that the client runs, but whose arguments only
// Anthropic's models know. To leave one out would take from an agent the means to work.
var clientToolTypes = []string{"bash_", "text_editor_", "computer_", "memory_"}

// toolbox follows which tools the model is offered, as a conversation loads and
// withdraws them. A template has one place for tools, so it gets those of the end.
type toolbox struct {
	// declared has every tool, in order.
	declared []generate.Tool
	// states has the state of each declared tool, by name.
	states map[string]toolState
	// hostedSearch means that a hosted tool was to load the deferred ones. Since it is
	// left out, they are all offered.
	hostedSearch bool
}

type toolState int

const (
	undeclared toolState = iota
	offered
	// deferred is a tool with defer_loading that nothing has referred to yet.
	deferred
	withdrawn
)

func readTools(field *wire.Field) *toolbox {
	t := &toolbox{states: map[string]toolState{}}
	for tool := range field.Items(generate.MaxTools) {
		t.declare(tool.Required())
	}
	return t
}

// declare adds a tool, or replaces the one of its name.
func (t *toolbox) declare(field *wire.Field) {
	field.Accept("cache_control", "eager_input_streaming")
	kind := field.Get("type").Text()
	if slices.ContainsFunc(clientToolTypes, func(prefix string) bool { return strings.HasPrefix(kind, prefix) }) {
		field.Fail("has the type %.40q, whose arguments only Anthropic's models know; declare it with an input_schema and no type", kind)
		return
	}
	if kind != "" && kind != "custom" {
		t.hostedSearch = t.hostedSearch || strings.HasPrefix(kind, "tool_search_tool")
		read.LeaveOutTool(field)
		return
	}
	tool := read.Tool(field, "input_schema")
	if t.states[tool.Name] == undeclared && len(t.states) == generate.MaxTools {
		field.Fail("is over the limit of %d tools in all; send fewer", generate.MaxTools)
	}
	t.declared = append(t.declared, tool)
	t.states[tool.Name] = offered
	if field.Get("defer_loading").Bool(false) {
		t.states[tool.Name] = deferred
	}
}

// set changes the state of a tool, if it was declared.
func (t *toolbox) set(name string, state toolState) {
	if t.states[name] != undeclared {
		t.states[name] = state
	}
}

// readReference loads the tool of a tool_reference, and returns what the model is told.
func (t *toolbox) readReference(block *wire.Field) string {
	return t.change(block.Get("tool_name").Or(block.Get("name")).Required().Text(), offered)
}

// readChange is the same for a tool_addition or a tool_removal. It returns "" for a
// hosted tool.
func (t *toolbox) readChange(block *wire.Field, state toolState) string {
	tool := block.Get("tool").Required()
	switch tool.Get("type").OneOf("tool_reference", "tool_definition", "mcp_tool_reference", "mcp_toolset_reference") {
	case "tool_reference":
		return t.change(tool.Get("name").Required().Text(), state)
	case "tool_definition":
		before := len(t.declared)
		t.declare(tool.Get("definition").Required())
		if len(t.declared) > before {
			return t.change(t.declared[before].Name, state)
		}
	default:
		read.LeaveOutTool(tool)
	}
	return ""
}

func (t *toolbox) change(name string, state toolState) string {
	t.set(name, state)
	if t.states[name] == offered {
		return "The tool " + name + " is now available."
	}
	return "The tool " + name + " is not available."
}

// offer returns the last declaration of each tool that the model may call.
func (t *toolbox) offer() (tools []generate.Tool) {
	taken := map[string]bool{}
	for _, tool := range slices.Backward(t.declared) {
		state := t.states[tool.Name]
		if !taken[tool.Name] && (state == offered || state == deferred && t.hostedSearch) {
			taken[tool.Name] = true
			tools = append(tools, tool)
		}
	}
	slices.Reverse(tools)
	return tools
}
