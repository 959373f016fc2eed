package generate

import (
	"context"
	"errors"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar"
	"troupe/messages"
)

// Format is a shape that the output must have.
type Format struct {
	// Spec is the shape.
	Spec grammar.Spec
	// Param is the field that asked for it.
	Param string
	// MayCall means that the shape can hold tool calls.
	MayCall bool
	// Source is the JSON that Spec keeps alive.
	Source jsonvalue.Value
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
	return &Format{Spec: grammar.ToolCalls(grammar.CallSyntax(m.config.ToolCallParser), tools, parallel), Param: "tools", MayCall: true}
}

// constrain compiles format. A model that thinks is free until it has done so.
func (m *Model) constrain(ctx context.Context, format *Format, prompt Prompt) (messages.Constraint, error) {
	constraint, err := m.grammars.Compile(ctx, format.Spec)
	if errors.Is(err, grammar.ErrRefused) {
		return nil, invalid(format.Param, "%s cannot be enforced: %v", format.Param, err)
	}
	if err != nil {
		return nil, err
	}
	if m.config.FormatInReasoning {
		return constraint, nil
	}
	if open, closing, ok := m.dialect.ReasoningTokens(); ok && (prompt.inReasoning || prompt.mayReason) {
		constraint = m.grammars.AfterReasoning(constraint, grammar.Reasoning{Open: open, Close: closing, Opened: prompt.inReasoning})
	}
	return constraint, nil
}
