package anthropic

import (
	"slices"
	"strings"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

func readChat(body *wire.Field) *generate.Chat {
	chat := read.Chat(body)
	if system := readSystem(body.Get("system")); system != "" {
		chat.Messages = append(chat.Messages, generate.Message{Role: "system", Text: system})
	}
	for message := range body.Get("messages").Required().NotEmpty().Items(generate.MaxMessages) {
		chat.Messages = append(chat.Messages, readMessage(message.Required())...)
	}
	// A last message of the assistant's is the start of its answer.
	if last := len(chat.Messages) - 1; last >= 0 {
		message := chat.Messages[last]
		chat.Continue = message.Role == "assistant" && len(message.Calls) == 0 && message.PlainText() != ""
	}
	for tool := range body.Get("tools").Items(generate.MaxTools) {
		tool.Get("type").OneOf("custom")
		chat.Tools = append(chat.Tools, read.Tool(tool, "input_schema"))
	}
	readToolChoice(chat, body.Get("tool_choice"))
	if thinking := body.Get("thinking"); thinking.Set() {
		chat.Effort = "medium"
		if thinking.Get("type").OneOf("enabled", "adaptive", "disabled") == "disabled" {
			chat.Effort = "none"
		}
	}
	return chat
}

// billingPrefix starts a block that Claude Code puts first. It is not meant for
// the model, and since it varies, it would make every prompt miss the cache.
const billingPrefix = "x-anthropic-billing-header"

func readSystem(field *wire.Field) string {
	var system generate.Message
	read.Content(&system, field, readPart)
	system.Parts = slices.DeleteFunc(system.Parts, func(part generate.Part) bool { return strings.HasPrefix(part.Text, billingPrefix) })
	return system.PlainText()
}

// readMessage returns a tool message for each result in the message, then the
// message itself unless it held nothing else.
func readMessage(field *wire.Field) []generate.Message {
	var results []generate.Message
	message := generate.Message{Role: field.Get("role").Required().OneOf("user", "assistant", "system")}
	read.Content(&message, field.Get("content").Required(), func(message *generate.Message, block *wire.Field) {
		switch block.Get("type").Text() {
		case "thinking":
			message.AddThought(block.Get("thinking").Text())
		case "redacted_thinking":
		case "tool_use":
			message.Calls = append(message.Calls, read.Call(block.Get("id"), block.Get("name"), block.Get("input")))
		case "tool_result":
			result := generate.Message{Role: "tool", CallID: block.Get("tool_use_id").Text()}
			read.Content(&result, block.Get("content"), readPart)
			results = append(results, result)
		default:
			readPart(message, block)
		}
	})
	if len(results) > 0 && len(message.Parts) == 0 {
		return results
	}
	return append(results, message)
}

func readPart(message *generate.Message, block *wire.Field) {
	switch block.Get("type").Text() {
	case "text":
		read.TextPart(message, block.Get("text"))
	case "image":
		source := block.Get("source").Required()
		if source.Get("type").OneOf("base64", "url") == "url" {
			read.ImagePart(message, source.Get("url"))
			return
		}
		url := "data:" + source.Get("media_type").Text() + ";base64," + source.Get("data").Required().Text()
		message.Parts = append(message.Parts, generate.Part{ImageURL: url})
	default:
		read.RefusePart(block)
	}
}

func readToolChoice(chat *generate.Chat, field *wire.Field) {
	chat.OneCall = field.Get("disable_parallel_tool_use").Bool(false)
	switch field.Get("type").OneOf("auto", "any", "tool", "none") {
	case "any":
		chat.ToolChoice = generate.ToolsRequired
	case "tool":
		chat.ToolChoice, chat.ToolName = generate.ToolNamed, field.Get("name").Required().Text()
	case "none":
		chat.ToolChoice = generate.ToolsNone
	}
}

func readOptions(s *generate.Service, x *wire.Exchange) generate.Options {
	body := x.Body
	options := read.Options(s.Model, x)
	read.MaxTokens(&options, body.Get("max_tokens").Required())
	read.Stops(&options, body.Get("stop_sequences"))
	read.Format(&options, body.Get("output_config").Get("format").Or(body.Get("output_format")))
	return options
}
