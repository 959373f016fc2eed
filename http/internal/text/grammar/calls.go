package grammar

import (
	"fmt"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// CallSyntax is how a model writes tool calls.
type CallSyntax string

const (
	// Gemma4Calls is <|tool_call>call:NAME{key:<|"|>text<|"|>}<tool_call|>.
	Gemma4Calls CallSyntax = "gemma4"
	// HermesCalls is <tool_call>\n{"name": "NAME", "arguments": {…}}\n</tool_call>.
	HermesCalls CallSyntax = "hermes"
)

// Tool is a function that the model may call.
type Tool struct {
	Name string
	// Parameters is the JSON Schema of its arguments, or null if it has none.
	Parameters jsonvalue.Value
}

// ToolCalls asks for a call to one of tools and nothing else, or with parallel
// for one or more.
func ToolCalls(syntax CallSyntax, tools []Tool, parallel bool) Spec {
	var source strings.Builder
	fmt.Fprintf(&source, "%s %t", syntax, parallel)
	for _, tool := range tools {
		fmt.Fprintf(&source, " %q %s", tool.Name, tool.Parameters)
	}
	return Spec{"forced tool call", source.String(), func(g *builder, end node) node {
		afterCall := g.Fork(end)
		call, separator := g.gemmaCall, ""
		if syntax == HermesCalls {
			call, separator = g.hermesCall, "\n"
		}
		start := call(tools, afterCall)
		if parallel {
			g.Link(afterCall, g.Text(separator, start))
		}
		return start
	}}
}

func (g *builder) gemmaCall(tools []Tool, next node) node {
	named := g.anyTool(gemmaNotation{g}, tools, func(name string) string { return name }, g.Marker("<tool_call|>", next))
	return g.Marker("<|tool_call>", g.Text("call:", named))
}

func (g *builder) hermesCall(tools []Tool, next node) node {
	head := func(name string) string { return jsonvalue.NewString(name).String() + `, "arguments": ` }
	named := g.anyTool(jsonNotation{builder: g}, tools, head, g.Text("}\n", g.Marker("</tool_call>", next)))
	return g.Marker("<tool_call>", g.Text("\n{\"name\": ", named))
}

// anyTool adds a tool's head, which has its name, and then its arguments.
func (g *builder) anyTool(n notation, tools []Tool, head func(name string) string, next node) node {
	start := g.Fork()
	for _, tool := range tools {
		g.subject = fmt.Sprintf("in the parameters of %.64q, ", tool.Name)
		parameters := tool.Parameters
		if len(parameters.Members()) == 0 {
			parameters = jsonvalue.NewObject().With("properties", jsonvalue.NewObject())
		}
		g.Link(start, g.literal(head(tool.Name), g.document(n, parameters, next, anyObject)))
	}
	g.subject = ""
	return start
}
