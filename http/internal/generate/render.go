package generate

import (
	"context"
	"slices"
	"strings"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/template"
)

// rendering is a chat in the form that its template takes.
type rendering struct {
	template *template.Template
	input    template.Chat
}

// newRendering chooses the template, and suits the chat to its habits.
func (m *Model) newRendering(x Caller, chat *Chat, variables jsonvalue.Value) (rendering, error) {
	t, err := m.chooseTemplate(x.Working(), chat)
	if err != nil {
		return rendering{}, err
	}
	messages := chat.Messages
	if t.PutsTextAfterResults() {
		messages = textBeforeCalls(messages, chat.Continue)
	}
	turns := make([]jsonvalue.Value, len(messages))
	for i, message := range messages {
		turns[i] = message.value(t.TakesParts(), m.config.ContentFormat)
	}
	tools := chat.Tools
	if !t.ShowsReferences() {
		if tools, err = inlineReferences(x, tools); err != nil {
			return rendering{}, err
		}
	}
	return rendering{template: t, input: template.Chat{
		Messages:             jsonvalue.NewArray(turns...),
		Tools:                toolsValue(tools),
		AddGenerationPrompt:  !chat.Continue && !chat.NoGenerationPrompt,
		ContinueFinalMessage: chat.Continue,
		Tokens:               m.Tokenizer.NamedTokens(),
		Variables:            variables,
	}}, nil
}

// text returns the prompt.
func (r rendering) text(ctx context.Context) (string, error) {
	text, err := r.template.Render(ctx, r.input)
	if err != nil {
		return "", budget.Blame(err, invalid("messages", "the chat template cannot render these messages: %v", err))
	}
	return text, nil
}

// textBeforeCalls makes two messages of each that has both text and calls. A last
// message that the model is to continue stays whole.
func textBeforeCalls(messages []Message, continues bool) (split []Message) {
	for i, message := range messages {
		if len(message.Calls) == 0 || strings.TrimSpace(message.PlainText()) == "" || continues && i == len(messages)-1 {
			split = append(split, message)
			continue
		}
		calls := Message{Role: message.Role, Name: message.Name, Calls: message.Calls}
		message.Calls = nil
		split = append(split, message, calls)
	}
	return split
}

// inlineReferences returns the tools as the template is to see them. Grammars and the
// parser follow references themselves.
func inlineReferences(x Caller, tools []Tool) ([]Tool, error) {
	tools = slices.Clone(tools)
	addedBytes := 0
	for i, tool := range tools {
		if err := budget.Yield(x.Working()); err != nil {
			return nil, err
		}
		inlined, added := template.InlineReferences(tool.Parameters, template.MaxInlinedBytes-addedBytes)
		tools[i].Parameters = inlined
		addedBytes += added
	}
	if addedBytes == 0 {
		return tools, nil
	}
	return tools, x.Reserve(0, inlinedPerByte*addedBytes)
}

func (m *Model) chooseTemplate(ctx context.Context, chat *Chat) (*template.Template, error) {
	switch {
	case chat.Template == "" && m.template == nil:
		return nil, invalid("messages", "this model has no chat template; use /v1/completions, or start the server with --chat-template")
	case chat.Template == "":
		return m.template, nil
	case !m.config.TrustRequestChatTemplate:
		return nil, invalid("chat_template", "chat_template needs a server started with --trust-request-chat-template; leave it out")
	}
	t, err := template.ParseUntrusted(ctx, chat.Template)
	if err != nil {
		return nil, budget.Blame(err, invalid("chat_template", "chat_template is not valid: %v", err))
	}
	return t, nil
}

// templateVariables layers the server's defaults, the reasoning effort and the
// request's own variables. Null and "auto" leave a default in place.
func (m *Model) templateVariables(chat *Chat) jsonvalue.Value {
	variables := m.variables
	if chat.Effort != "" {
		variables = variables.With("reasoning_effort", jsonvalue.NewString(chat.Effort))
	}
	// With no reasoning parser, a thought would become part of the answer.
	if chat.Effort == "none" || chat.Effort != "" && m.ParsesReasoning() {
		variables = variables.With("enable_thinking", jsonvalue.NewBool(chat.Effort != "none"))
	}
	own := slices.DeleteFunc(slices.Clone(chat.Variables.Members()), func(member jsonvalue.Member) bool {
		return member.Value.Text() == "auto"
	})
	return overlay(variables, jsonvalue.NewObject(own...))
}

// thinks reads the switch that the template saw, so that both agree.
func (m *Model) thinks(variables jsonvalue.Value) bool {
	value := variables.Get("enable_thinking")
	if value.IsNull() {
		return m.dialect.ThinksByDefault()
	}
	return !slices.Contains([]string{"false", "0", `""`}, value.String())
}

// object builds the JSON that a template reads.
type object []jsonvalue.Member

// with leaves null out, since templates tell an absent key from a null one.
func (o object) with(key string, value jsonvalue.Value) object {
	if value.IsNull() {
		return o
	}
	return append(o, jsonvalue.Member{Key: key, Value: value})
}

func (o object) text(key, text string) object { return o.with(key, jsonvalue.NewString(text)) }

func (o object) optional(key, text string) object {
	if text == "" {
		return o
	}
	return o.text(key, text)
}

func (o object) value() jsonvalue.Value { return jsonvalue.NewObject(o...) }

func (m Message) value(takesParts bool, contentFormat string) jsonvalue.Value {
	role := m.Role
	if role == "developer" && !takesParts {
		role = "system" // Text-only templates predate the role, and some drop it.
	}
	// Templates know the reasoning by either name.
	turn := object{}.text("role", role).with("content", m.content(takesParts, contentFormat)).
		optional("reasoning", m.Reasoning).optional("reasoning_content", m.Reasoning).
		optional("name", m.Name).optional("tool_call_id", m.CallID)
	if len(m.Calls) == 0 {
		return turn.value()
	}
	calls := make([]jsonvalue.Value, len(m.Calls))
	for i, call := range m.Calls {
		function := object{}.text("name", call.Name).with("arguments", call.Arguments)
		calls[i] = object{}.text("id", call.ID).text("type", "function").with("function", function.value()).value()
	}
	return turn.with("tool_calls", jsonvalue.NewArray(calls...)).value()
}

// content returns a string or a list of parts. An image needs a list, whatever the format.
func (m Message) content(takesParts bool, format string) jsonvalue.Value {
	switch format {
	case "string":
		takesParts = false
	case "openai":
		takesParts = true
		if len(m.Parts) == 0 && m.Text != "" {
			m.Parts = []Part{{Text: m.Text}}
		}
	}
	hasImage := slices.ContainsFunc(m.Parts, func(part Part) bool { return part.ImageURL != "" })
	if len(m.Parts) == 0 || !hasImage && (!takesParts || m.Role == "tool") {
		return jsonvalue.NewString(m.PlainText())
	}
	parts := make([]jsonvalue.Value, len(m.Parts))
	for i, part := range m.Parts {
		if part.ImageURL != "" {
			parts[i] = object{}.text("type", "image").value()
		} else {
			parts[i] = object{}.text("type", "text").text("text", part.Text).value()
		}
	}
	return jsonvalue.NewArray(parts...)
}

// PlainText returns the content, with a line for each part.
func (m Message) PlainText() string {
	if len(m.Parts) == 0 {
		return m.Text
	}
	lines := make([]string, len(m.Parts))
	for i, part := range m.Parts {
		lines[i] = part.Text
	}
	return strings.Join(lines, "\n")
}

func toolsValue(tools []Tool) jsonvalue.Value {
	if len(tools) == 0 {
		return jsonvalue.Value{}
	}
	values := make([]jsonvalue.Value, len(tools))
	for i, tool := range tools {
		function := object{}.text("name", tool.Name)
		if tool.Description != nil {
			function = append(function, jsonvalue.Member{Key: "description", Value: *tool.Description})
		}
		function = function.with("parameters", tool.Parameters)
		values[i] = object{}.text("type", "function").with("function", function.value()).value()
	}
	return jsonvalue.NewArray(values...)
}
