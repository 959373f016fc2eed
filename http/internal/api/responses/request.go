package responses

import (
	"strings"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

const sendHistory = "nothing is stored, so send the whole conversation in input"

func readChat(body *wire.Field) *generate.Chat {
	for _, stateful := range []string{"previous_response_id", "conversation", "prompt"} {
		body.Get(stateful).Refuse(sendHistory)
	}
	body.Get("background").Refuse("stream the reply instead")

	chat := read.Chat(body)
	if instructions := body.Get("instructions").Text(); instructions != "" {
		chat.Messages = append(chat.Messages, generate.Message{Role: "system", Text: instructions})
	}
	if input := body.Get("input").Required(); input.Is(jsonvalue.String) {
		chat.Messages = append(chat.Messages, generate.Message{Role: "user", Text: input.Text()})
	} else {
		for item := range input.NotEmpty().Items(generate.MaxMessages) {
			readItem(chat, item.Required())
		}
	}
	for tool := range body.Get("tools").Items(generate.MaxTools) {
		tool.Get("type").OneOf("function")
		chat.Tools = append(chat.Tools, read.Tool(tool.Get("function").Or(tool), "parameters"))
	}
	read.OpenAIToolChoice(chat, body)
	chat.Effort = body.Get("reasoning").Get("effort").Text()
	return chat
}

// readItem adds an item to the chat. The reasoning, text and calls of one turn
// come as separate items, and templates want them as one message.
func readItem(chat *generate.Chat, item *wire.Field) {
	switch item.Get("type").OneOf("message", "reasoning", "function_call", "function_call_output") {
	case "message":
		message := generate.Message{Role: item.Get("role").Required().NotEmpty().Text()}
		read.Content(&message, item.Get("content"), read.OpenAIPart)
		if turn := openTurn(chat); turn != nil && message.Role == "assistant" && turn.PlainText() == "" {
			turn.Text, turn.Parts = message.Text, message.Parts
		} else {
			chat.Messages = append(chat.Messages, message)
		}
	case "reasoning":
		chat.Messages = append(chat.Messages, generate.Message{Role: "assistant", Reasoning: readReasoning(item)})
	case "function_call":
		if openTurn(chat) == nil {
			chat.Messages = append(chat.Messages, generate.Message{Role: "assistant"})
		}
		turn := openTurn(chat)
		turn.Calls = append(turn.Calls, read.Call(item.Get("call_id"), item.Get("name"), item.Get("arguments")))
	case "function_call_output":
		result := generate.Message{Role: "tool", CallID: item.Get("call_id").Text()}
		read.Content(&result, item.Get("output"), read.OpenAIPart)
		chat.Messages = append(chat.Messages, result)
	}
}

// openTurn returns the last message if it is the assistant's.
func openTurn(chat *generate.Chat) *generate.Message {
	if last := len(chat.Messages) - 1; last >= 0 && chat.Messages[last].Role == "assistant" {
		return &chat.Messages[last]
	}
	return nil
}

func readReasoning(item *wire.Field) string {
	parts := item.Get("content")
	if parts.Len() == 0 {
		parts = item.Get("summary")
	}
	var text strings.Builder
	for part := range parts.Items(generate.MaxParts) {
		text.WriteString(part.Get("text").Text())
	}
	return text.String()
}

func readOptions(s *generate.Service, x *wire.Exchange) generate.Options {
	body := x.Body
	options := read.Options(s.Model, x)
	options.KeepsText = true
	read.MaxTokens(&options, body.Get("max_output_tokens"))
	read.Stops(&options, body.Get("stop"))
	read.Format(&options, body.Get("text").Get("format"))
	if body.Get("truncation").OneOf("disabled", "auto") == "auto" {
		options.TruncateToFit()
	}
	for extra := range body.Get("include").Items(generate.MaxParts) {
		if extra.Text() == "message.output_text.logprobs" {
			extra.Fail("asks for logprobs, which this route does not give; use /v1/chat/completions")
		}
	}
	return options
}
