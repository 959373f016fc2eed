package grammar

import (
	"fmt"
	"strings"
	"sync"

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
	// Loose allows any object as its arguments, whatever Parameters says.
	Loose bool
}

// markers returns the texts around a call.
func (s CallSyntax) markers() (open, closing string) {
	if s == HermesCalls {
		return "<tool_call>", "</tool_call>"
	}
	return "<|tool_call>", "<tool_call|>"
}

// ToolCalls asks for a call to one of tools and nothing else, or with parallel
// for one or more.
func ToolCalls(syntax CallSyntax, tools []Tool, parallel bool) Spec {
	return Spec{"tool call", fmt.Sprint(parallel, describeTools(syntax, tools)), func(g *builder, end node) node {
		open, _ := syntax.markers()
		afterCall := g.Fork(end)
		start := g.Marker(open, g.openedCall(syntax, tools, afterCall))
		if parallel && syntax == HermesCalls {
			g.Link(afterCall, g.Text("\n", start))
		} else if parallel {
			g.Link(afterCall, start)
		}
		return start
	}}
}

// textWithCalls asks for free text in which each call is to one of tools.
func textWithCalls(syntax CallSyntax, tools []Tool) Spec {
	return Spec{"tool call", "in text " + describeTools(syntax, tools), func(g *builder, end node) node {
		open, _ := syntax.markers()
		w := g.watchFor([]string{open}, end)
		start := w.after(nil)
		g.Link(w.entries[open], g.openedCall(syntax, tools, start))
		return start
	}}
}

// describeTools returns all that the grammar of their calls depends on.
func describeTools(syntax CallSyntax, tools []Tool) string {
	var source strings.Builder
	source.WriteString(string(syntax))
	for _, tool := range tools {
		if tool.Loose {
			fmt.Fprintf(&source, " %q loose", tool.Name)
		} else {
			fmt.Fprintf(&source, " %q %s", tool.Name, tool.Parameters)
		}
	}
	return source.String()
}

// openedCall adds all of a call that follows its opening marker.
func (g *builder) openedCall(syntax CallSyntax, tools []Tool, next node) node {
	_, closing := syntax.markers()
	closed := g.Marker(closing, next)
	if syntax == HermesCalls {
		head := func(name string) string { return jsonvalue.NewString(name).String() + `, "arguments": ` }
		return g.Text("\n{\"name\": ", g.anyTool(jsonNotation{builder: g}, tools, head, g.Text("}\n", closed)))
	}
	return g.Text("call:", g.anyTool(gemmaNotation{g}, tools, func(name string) string { return name }, closed))
}

// anyTool adds a tool's head, which has its name, and then its arguments.
func (g *builder) anyTool(n notation, tools []Tool, head func(name string) string, next node) node {
	start := g.Fork()
	looseArguments := sync.OnceValue(func() node { return g.document(n, anyObject, next) })
	for _, tool := range tools {
		if tool.Loose {
			g.Link(start, g.literal(head(tool.Name), looseArguments()))
			continue
		}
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
