package generate

import (
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// Chat is a conversation, whichever API it came through.
type Chat struct {
	Messages []Message
	Tools    []Tool
	// ToolName is the tool that ToolNamed demands.
	ToolChoice ToolChoice
	ToolName   string
	// OneCall keeps only the first call of a reply.
	OneCall bool

	// Effort is a reasoning effort, or empty.
	Effort string
	// Continue has the model go on with the last message. Otherwise it starts a
	// new one, unless NoGenerationPrompt.
	Continue, NoGenerationPrompt bool

	// Variables is an object of the request's own variables for the template, or null.
	Variables jsonvalue.Value
	// Template is Jinja that replaces the model's template, or empty.
	Template string
	// AddSpecial has the tokenizer add its own first and last tokens.
	AddSpecial bool
	// SoftTokens bounds the tokens of each image. Zero means the model's default.
	SoftTokens int
}

// Message is one turn. Its content is Parts if there are any, and else Text.
type Message struct {
	Role      string
	Text      string
	Parts     []Part
	Reasoning string
	Calls     []Call
	// Name is the speaker's or the tool's; CallID is the call that a tool answers.
	Name, CallID string

	// thoughts are the parts that have yet to be joined to Reasoning.
	thoughts []string
}

// AddThought adds a part to the reasoning. It takes effect with [Message.JoinThoughts],
// since appending each part would copy all before it.
func (m *Message) AddThought(text string) { m.thoughts = append(m.thoughts, text) }

// JoinThoughts appends the parts that [Message.AddThought] was given to the reasoning.
func (m *Message) JoinThoughts() {
	m.Reasoning += strings.Join(m.thoughts, "")
	m.thoughts = nil
}

// Part is text, or an image if ImageURL is set.
type Part struct {
	Text, ImageURL string
}

// Call is a tool call in the history.
type Call struct {
	ID, Name  string
	Arguments jsonvalue.Value
}

// Tool is a function that the model may call.
type Tool struct {
	Name string
	// Description is nil if absent. A null one reaches the template, as it does
	// in transformers.
	Description *jsonvalue.Value
	Parameters  jsonvalue.Value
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

func (m *Model) checkTools(chat *Chat) error {
	named := func(tool Tool) bool { return tool.Name == chat.ToolName }
	switch {
	case chat.ForcesCall() && len(chat.Tools) == 0:
		return invalid("tool_choice", "tool_choice demands a call, but there are no tools; add tools or leave tool_choice out")
	case chat.ToolChoice == ToolNamed && !slices.ContainsFunc(chat.Tools, named):
		return invalid("tool_choice", "tool_choice names %.80q, which is not in tools; name one that is", chat.ToolName)
	case chat.ForcesCall() && m.config.ToolCallParser == "":
		return invalid("tool_choice", "tool_choice demands a call, which needs a server started with --tool-call-parser")
	case chat.ToolChoice == ToolsAuto && len(chat.Tools) > 0 && !m.config.AutoToolChoice:
		return invalid("tool_choice", `tool_choice "auto" needs a server started with --enable-auto-tool-choice and --tool-call-parser`)
	}
	return nil
}
