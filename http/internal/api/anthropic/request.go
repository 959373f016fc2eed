package anthropic

import (
	"cmp"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

func readChat(body *wire.Field) *generate.Chat {
	chat := read.Chat(body)
	if system := readSystem(body.Get("system")); system != "" {
		chat.Messages = append(chat.Messages, generate.Message{Role: "system", Text: system})
	}
	tools := readTools(body.Get("tools"))
	for message := range body.Get("messages").Required().NotEmpty().Items(generate.MaxMessages) {
		chat.Messages = append(chat.Messages, readMessage(message.Required(), tools)...)
	}
	// A last message of the assistant's is the start of its answer.
	if last := len(chat.Messages) - 1; last >= 0 {
		message := chat.Messages[last]
		chat.Continue = message.Role == "assistant" && len(message.Calls) == 0 && message.PlainText() != ""
	}
	readToolChoice(chat, body.Get("tool_choice"))
	tools.set(chat.ToolName, offered)
	chat.Tools = tools.offer()
	if thinking := body.Get("thinking"); thinking.Set() {
		chat.Effort = cmp.Or(body.Get("output_config").Get("effort").Text(), "medium")
		if thinking.Get("type").OneOf("enabled", "adaptive", "disabled") == "disabled" {
			chat.Effort = "none"
		}
	}
	return chat
}

func readToolChoice(chat *generate.Chat, field *wire.Field) {
	chat.OneCall = field.Get("disable_parallel_tool_use").Bool(false)
	switch field.Get("type").OneOf("auto", "any", "tool", "none") {
	case "any":
		chat.ToolChoice = generate.ToolsRequired
	case "tool":
		chat.ToolChoice = generate.ToolNamed
		chat.ToolName = field.Get("name").Required().Text()
	case "none":
		chat.ToolChoice = generate.ToolsNone
	}
}

func readOptions(s *generate.Service, x *wire.Exchange) generate.Options {
	body := x.Body
	options := read.Options(s.Model, x)
	options.LowerMaxTokens = true
	read.MaxTokens(&options, body.Get("max_tokens").Required())
	read.CheckThinking(s.Model, body.Get("thinking").Get("type"), "disabled")
	read.ThinkingBudget(&options, body.Get("thinking").Get("budget_tokens"))
	read.Stops(&options, body.Get("stop_sequences"))
	read.Format(&options, body.Get("output_config").Get("format").Or(body.Get("output_format")))
	return options
}
