package generate

import (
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
	// AllowedTools, unless empty, names the only tools that may be called.
	AllowedTools []string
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
