package generate

import (
	"slices"
	"strings"

	"troupe/http/internal/api/wire"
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

	variables  jsonvalue.Value
	template   string
	addSpecial bool
	softTokens int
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

// ReadChat reads the template's settings, which every API spells alike.
func ReadChat(body *wire.Field) *Chat {
	chat := &Chat{
		variables:  body.Get("chat_template_kwargs").Object(),
		template:   body.Get("chat_template").Text(),
		addSpecial: body.Get("add_special_tokens").Bool(false),
		softTokens: body.Get("mm_processor_kwargs").Get("max_soft_tokens").Int(0, 1, 1<<20),
	}
	if documents := body.Get("documents"); documents.Set() {
		chat.variables = chat.variables.With("documents", documents.Value())
	}
	return chat
}

// ReadTool reads a function whose schema is under the key parameters.
func ReadTool(function *wire.Field, parameters string) Tool {
	tool := Tool{
		Name:       function.Get("name").Required().NotEmpty().ShortText(maxNameBytes),
		Parameters: function.Get(parameters).Object(),
	}
	if description, present := function.Value().Lookup("description"); present {
		function.Get("description").Text() // Checks its type.
		tool.Description = &description
	}
	return tool
}

// ReadArguments reads a past call's arguments: an object, or its JSON in a
// string. Anything else counts as no arguments, since a client sends back what
// a model once wrote.
func ReadArguments(field *wire.Field) jsonvalue.Value {
	value := field.Value()
	if field.Is(jsonvalue.String) {
		value, _ = field.ParseText()
	}
	if value.Kind() != jsonvalue.Object {
		return jsonvalue.NewObject()
	}
	return value
}

// ReadContent sets the message's content from a string or a list of parts.
func (m *Message) ReadContent(field *wire.Field, readPart func(*Message, *wire.Field)) {
	switch {
	case field.Is(jsonvalue.Array):
		for part := range field.Items(MaxParts) {
			if part.Is(jsonvalue.String) {
				m.AddText(part)
			} else {
				readPart(m, part.Required())
			}
		}
		m.Reasoning += strings.Join(m.thoughts, "")
		m.thoughts = nil
	case field.Is(jsonvalue.String):
		m.Text = field.Text()
	case field.Set():
		field.Want("a string or a list of parts")
	}
}

// AddText adds a text part. Some clients leave an empty text out.
func (m *Message) AddText(text *wire.Field) {
	m.Parts = append(m.Parts, Part{Text: text.Text()})
}

// AddThinking adds a part to the reasoning. The parts are joined once, at the end
// of [Message.ReadContent], since appending each would copy all before it.
func (m *Message) AddThinking(text *wire.Field) {
	m.thoughts = append(m.thoughts, text.Text())
}

// AddImage adds the image at a URL, which may be wrapped as {"url": ...}.
func (m *Message) AddImage(url *wire.Field) {
	if url.Is(jsonvalue.Object) {
		url = url.Get("url")
	}
	m.Parts = append(m.Parts, Part{ImageURL: url.Required().NotEmpty().Text()})
}

// RefusePart records that a content part has a type that no model here takes.
func RefusePart(part *wire.Field) {
	part.Fail("has the type %.40q; audio, video and files are not supported, so send text or images", part.Get("type").Required().Text())
}

// ForcesCall reports whether the reply must be a tool call.
func (c *Chat) ForcesCall() bool { return c.ToolChoice == ToolsRequired || c.ToolChoice == ToolNamed }

func (m *Model) checkTools(chat *Chat) error {
	named := func(tool Tool) bool { return tool.Name == chat.ToolName }
	switch {
	case chat.ForcesCall() && len(chat.Tools) == 0:
		return wire.Invalid("tool_choice", "tool_choice demands a call, but there are no tools; add tools or leave tool_choice out")
	case chat.ToolChoice == ToolNamed && !slices.ContainsFunc(chat.Tools, named):
		return wire.Invalid("tool_choice", "tool_choice names %.80q, which is not in tools; name one that is", chat.ToolName)
	case chat.ForcesCall() && m.config.ToolCallParser == "":
		return wire.Invalid("tool_choice", "tool_choice demands a call, which needs a server started with --tool-call-parser")
	case chat.ToolChoice == ToolsAuto && len(chat.Tools) > 0 && !m.config.AutoToolChoice:
		return wire.Invalid("tool_choice", `tool_choice "auto" needs a server started with --enable-auto-tool-choice and --tool-call-parser`)
	}
	return nil
}

// ReadToolChoice reads OpenAI's tool_choice. Chat nests a name under function,
// and the Responses API does not.
func (c *Chat) ReadToolChoice(field *wire.Field) {
	if field.Is(jsonvalue.Object) {
		field.Get("type").OneOf("function")
		c.ToolChoice, c.ToolName = ToolNamed, field.Get("function").Get("name").Or(field.Get("name")).Required().Text()
		return
	}
	switch field.OneOf("auto", "none", "required") {
	case "none":
		c.ToolChoice = ToolsNone
	case "required":
		c.ToolChoice = ToolsRequired
	}
}
