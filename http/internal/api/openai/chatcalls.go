package openai

import (
	"troupe/http/internal/api/customtool"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/text/parser"
)

// toolCall is a call, or in a stream a part of one. It has either Function or Custom.
type toolCall struct {
	// Index is set in a stream only.
	Index *int `json:"index,omitempty"`
	// ID and Type are set in a call's first part only.
	ID       string        `json:"id,omitempty"`
	Type     string        `json:"type,omitempty"`
	Function *functionCall `json:"function,omitempty"`
	Custom   *customCall   `json:"custom,omitempty"`
}

type functionCall struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

type customCall struct {
	Name  string `json:"name,omitempty"`
	Input string `json:"input"`
}

// customNames returns the set of the custom tools' names.
func customNames(tools []generate.Tool) map[string]bool {
	names := map[string]bool{}
	for _, tool := range tools {
		if tool.Custom {
			names[tool.Name] = true
		}
	}
	return names
}

// callWriter turns the events of one choice into the parts of its calls.
type callWriter struct {
	// customNames is the set of the request's custom tools.
	customNames map[string]bool
	// count is the number of calls that have begun.
	count int
	// input is set while a call of a custom tool is open.
	input *customtool.Input
}

// add returns the parts that an event of any kind gives.
func (w *callWriter) add(event parser.Event) []toolCall {
	switch {
	case event.Kind == parser.CallName:
		parts := w.end()
		return append(parts, w.begin(event.Text))
	case event.Kind != parser.CallArguments:
		return w.end()
	case w.input != nil:
		return w.inputParts(w.input.Add(event.Text))
	}
	return []toolCall{{Index: w.index(), Function: &functionCall{Arguments: event.Text}}}
}

func (w *callWriter) begin(name string) toolCall {
	w.count++
	call := toolCall{Index: w.index(), ID: wire.NewID("chatcmpl-tool-")}
	if w.customNames[name] {
		w.input = &customtool.Input{}
		call.Type = "custom"
		call.Custom = &customCall{Name: name}
	} else {
		call.Type = "function"
		call.Function = &functionCall{Name: name}
	}
	return call
}

// end returns what an open call of a custom tool has held back.
func (w *callWriter) end() []toolCall {
	if w.input == nil {
		return nil
	}
	rest := w.input.End()
	w.input = nil
	return w.inputParts(rest)
}

func (w *callWriter) inputParts(text string) []toolCall {
	if text == "" {
		return nil
	}
	return []toolCall{{Index: w.index(), Custom: &customCall{Input: text}}}
}

func (w *callWriter) index() *int { return new(w.count - 1) }

// wholeCalls returns the calls in all the events of a choice.
func wholeCalls(events []parser.Event, customNames map[string]bool) []toolCall {
	writer := callWriter{customNames: customNames}
	var parts []toolCall
	for _, event := range events {
		parts = append(parts, writer.add(event)...)
	}
	calls := []toolCall{}
	for _, part := range append(parts, writer.end()...) {
		switch last := len(calls) - 1; {
		case part.ID != "":
			part.Index = nil
			calls = append(calls, part)
		case part.Custom != nil:
			calls[last].Custom.Input += part.Custom.Input
		default:
			calls[last].Function.Arguments += part.Function.Arguments
		}
	}
	return calls
}
