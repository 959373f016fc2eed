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

// callFormat returns the shape of a reply that is nothing but calls.
func (m *Model) callFormat(chat *Chat) *Format {
	parallel := chat.ToolChoice != ToolNamed && !chat.OneCall
	return &Format{Spec: grammar.ToolCalls(m.callSyntax(), chat.callable(), parallel), Param: "tools", MayCall: true}
}

func (m *Model) callSyntax() grammar.CallSyntax { return grammar.CallSyntax(m.config.ToolCallParser) }

// constraint returns all that limits the run's tokens, or nil.
func (r *Run) constraint(ctx context.Context) (constraint messages.Constraint, err error) {
	m := r.service.Model
	prompt := r.Prompts[0]
	switch {
	case r.options.Format != nil:
		constraint, err = m.formatConstraint(ctx, r.options.Format, prompt)
	case prompt.chat != nil && prompt.chat.limitsCalls():
		constraint, err = m.grammars.CompileOptionalCalls(ctx, m.callSyntax(), prompt.chat.callable())
		err = blameStrictTool(err)
		if err == nil && !m.dialect.CallsAreTokens() {
			constraint = m.afterReasoning(constraint, prompt)
		}
	}
	if err != nil {
		return nil, err
	}
	if r.boundsThinking() {
		constraint = r.rules.BoundThinking(constraint, *r.options.ThinkingTokens, m.VocabularySize())
	}
	return constraint, nil
}

func (r *Run) boundsThinking() bool {
	// A format that applies inside the reasoning would not let it close.
	if r.options.Format != nil && r.service.config.FormatInReasoning {
		return false
	}
	return r.options.ThinkingTokens != nil && r.service.CanBoundThinking()
}

// CanBoundThinking reports whether a thought can be closed at a budget. That takes a
// reasoning parser whose markers are tokens of the model.
func (m *Model) CanBoundThinking() bool {
	_, closing, ok := m.dialect.ReasoningTokens()
	return ok && m.HasToken(closing)
}

// formatConstraint compiles format. A model that may call tools can do that instead.
func (m *Model) formatConstraint(ctx context.Context, format *Format, prompt Prompt) (messages.Constraint, error) {
	constraint, err := m.compile(ctx, format)
	if err != nil {
		return nil, err
	}
	if chat := prompt.chat; chat != nil && chat.leavesCallOpen() && !format.MayCall {
		calls, err := m.grammars.Compile(ctx, m.callFormat(chat).Spec)
		if err != nil {
			return nil, blameStrictTool(err)
		}
		constraint = grammar.Either(constraint, calls)
	}
	return m.afterReasoning(constraint, prompt), nil
}

func (m *Model) compile(ctx context.Context, format *Format) (messages.Constraint, error) {
	constraint, err := m.grammars.Compile(ctx, format.Spec)
	return constraint, blameRefusal(err, format.Param)
}

// blameRefusal makes a grammar's refusal the mistake of the field param.
func blameRefusal(err error, param string) error {
	if errors.Is(err, grammar.ErrRefused) {
		return invalid(param, "%s cannot be enforced: %v", param, err)
	}
	return err
}

// blameStrictTool is [blameRefusal] for calls that are not forced. Only a strict tool's
// schema is enforced then.
func blameStrictTool(err error) error {
	if errors.Is(err, grammar.ErrRefused) {
		return invalid("tools", "tools cannot be enforced: %v; a tool whose strict is false may have any schema", err)
	}
	return err
}

// afterReasoning leaves a model that thinks free until it has done so.
func (m *Model) afterReasoning(answer messages.Constraint, prompt Prompt) messages.Constraint {
	open, closing, ok := m.dialect.ReasoningTokens()
	if !ok || m.config.FormatInReasoning || !prompt.inReasoning && !prompt.mayReason {
		return answer
	}
	return m.grammars.AfterReasoning(answer, grammar.Reasoning{Open: open, Close: closing, Opened: prompt.inReasoning})
}
