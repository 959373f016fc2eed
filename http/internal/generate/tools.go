package generate

import (
	"slices"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar"
)

// Tool is a function that the model may call.
type Tool struct {
	Name string
	// Description is nil if absent. A null one reaches the template, as it does
	// in transformers.
	Description *jsonvalue.Value
	Parameters  jsonvalue.Value
	// Strict means that its arguments must fit Parameters even if the call is not forced.
	Strict bool
	// Custom means that the client takes its calls as free text. To the model it is a function.
	Custom bool
}

// ToolChoice says whether the model may or must call a tool.
type ToolChoice uint8

// The choices.
const (
	ToolsAuto ToolChoice = iota
	ToolsNone
	ToolsRequired
	ToolNamed
)

// ForcesCall reports whether the reply must be a tool call.
func (c *Chat) ForcesCall() bool { return c.ToolChoice == ToolsRequired || c.ToolChoice == ToolNamed }

// leavesCallOpen reports whether the model decides if it calls a tool.
func (c *Chat) leavesCallOpen() bool { return c.ToolChoice == ToolsAuto && len(c.Tools) > 0 }

// limitsCalls reports whether a call that is not forced still needs a grammar.
func (c *Chat) limitsCalls() bool {
	return c.leavesCallOpen() && (len(c.AllowedTools) > 0 || slices.ContainsFunc(c.Tools, func(tool Tool) bool { return tool.Strict }))
}

// callable returns the tools that the reply may call. The schema of each is enforced
// if it is strict or the call is forced.
func (c *Chat) callable() (tools []grammar.Tool) {
	allowed := make(map[string]bool, len(c.AllowedTools))
	for _, name := range c.AllowedTools {
		allowed[name] = true
	}
	if c.ToolChoice == ToolNamed {
		allowed[c.ToolName] = true
	}
	for _, tool := range c.Tools {
		if len(allowed) == 0 || allowed[tool.Name] {
			tools = append(tools, grammar.Tool{Name: tool.Name, Parameters: tool.Parameters, Loose: !tool.Strict && !c.ForcesCall()})
		}
	}
	return tools
}

func (m *Model) checkTools(chat *Chat) error {
	names := make(map[string]bool, len(chat.Tools))
	for _, tool := range chat.Tools {
		names[tool.Name] = true
	}
	for _, name := range chat.AllowedTools {
		if !names[name] {
			return invalid("tool_choice", "tool_choice allows %.80q, which is not in tools; list only those that are", name)
		}
	}
	switch {
	case chat.ForcesCall() && len(chat.Tools) == 0:
		return invalid("tool_choice", "tool_choice demands a call, but there are no tools; add tools or leave tool_choice out")
	case chat.ToolChoice == ToolNamed && !names[chat.ToolName]:
		return invalid("tool_choice", "tool_choice names %.80q, which is not in tools; name one that is", chat.ToolName)
	case chat.ForcesCall() && m.config.ToolCallParser == "":
		return invalid("tool_choice", "tool_choice demands a call, which needs a server started with --tool-call-parser")
	case chat.leavesCallOpen() && !m.config.AutoToolChoice:
		return invalid("tool_choice", `tool_choice "auto" needs a server started with --enable-auto-tool-choice and --tool-call-parser`)
	}
	return nil
}
