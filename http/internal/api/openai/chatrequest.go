package openai

import (
	"cmp"

	"troupe/http/internal/api/customtool"
	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

func readChat(body *wire.Field) *generate.Chat {
	chat := read.Chat(body)
	for message := range body.Get("messages").Required().NotEmpty().Items(generate.MaxMessages) {
		chat.Messages = append(chat.Messages, readMessage(message.Required()))
	}
	for tool := range body.Get("tools").NotEmpty().Items(generate.MaxTools) {
		chat.Tools = append(chat.Tools, readTool(tool))
	}
	read.OpenAIToolChoice(chat, body, read.ChatToolName)
	chat.Effort = body.Get("reasoning_effort").Text()

	chat.Continue = body.Get("continue_final_message").Bool(false)
	addPrompt := body.Get("add_generation_prompt").Bool(!chat.Continue)
	chat.NoGenerationPrompt = !addPrompt
	if chat.Continue && addPrompt {
		body.Get("continue_final_message").Fail("cannot be combined with add_generation_prompt; set that to false")
	}
	return chat
}

func readMessage(field *wire.Field) generate.Message {
	message := generate.Message{
		Role:      field.Get("role").Required().NotEmpty().Text(),
		Reasoning: cmp.Or(field.Get("reasoning").Text(), field.Get("reasoning_content").Text()),
		Name:      field.Get("name").Text(),
		CallID:    field.Get("tool_call_id").Text(),
	}
	read.Content(&message, field.Get("content"), read.OpenAIPart)
	for call := range field.Get("tool_calls").Items(generate.MaxParts) {
		message.Calls = append(message.Calls, readCall(call))
	}
	return message
}

func readTool(field *wire.Field) generate.Tool {
	if field.Get("type").OneOf("function", "custom") == "custom" {
		return customtool.Read(field.Get("custom").Required())
	}
	return read.Tool(field.Get("function").Required(), "parameters")
}

func readCall(field *wire.Field) generate.Call {
	field.Accept("type", "index")
	if custom := field.Get("custom"); custom.Set() {
		return generate.Call{ID: field.Get("id").Text(), Name: custom.Get("name").Required().Text(), Arguments: customtool.ReadArguments(custom)}
	}
	function := field.Get("function").Required()
	return read.Call(field.Get("id"), function.Get("name"), function.Get("arguments"))
}

// readOptions reads what chat and completions share.
func readOptions(s *generate.Service, x *wire.Exchange) generate.Options {
	body := x.Body
	options := read.Options(s.Model, x)
	read.Choices(&options, body.Get("n"))
	read.Stops(&options, body.Get("stop"))
	read.Format(&options, body.Get("response_format"))

	field := body.Get("prompt_logprobs")
	options.Sampling.PromptLogprobs = read.Scoring(s.Model, field)
	if body.Get("stream").Bool(false) {
		if options.Sampling.PromptLogprobs.Top > 0 {
			field.Fail("cannot be streamed; set stream to false")
		} else if field.Set() {
			field.Warn("ignored what only a whole reply has", field.Path())
		}
		options.Sampling.PromptLogprobs = messages.Scoring{}
	}
	return options
}

func readChatOptions(s *generate.Service, x *wire.Exchange) generate.Options {
	body := x.Body
	options := readOptions(s, x)
	read.MaxTokens(&options, body.Get("max_completion_tokens").Or(body.Get("max_tokens")))
	read.CheckThinking(s.Model, body.Get("reasoning_effort"), "none")
	options.HideReasoning = !body.Get("include_reasoning").Bool(true)

	scoring := read.Scoring(s.Model, body.Get("top_logprobs"))
	scoring.Wanted = body.Get("logprobs").Bool(false)
	if scoring.Top > 0 && !scoring.Wanted {
		body.Get("top_logprobs").Fail("needs logprobs; set logprobs to true")
	}
	options.Sampling.Logprobs = scoring
	if body.Get("functions").Is(jsonvalue.Array) {
		body.Get("functions").Refuse("send them as tools")
	}
	return options
}
