package responses

import (
	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// readChat also returns the tools as the client knows them.
func readChat(body *wire.Field, items []*wire.Field) (*generate.Chat, *toolbox) {
	body.Get("conversation").Refuse("use previous_response_id, or send the whole conversation in input")
	body.Get("prompt").Refuse("send its text in instructions")
	body.Get("background").Refuse("stream the reply instead")

	chat := read.Chat(body)
	tools := newToolbox()
	tools.read(chat, body.Get("tools"))
	if instructions := body.Get("instructions").Text(); instructions != "" {
		chat.Messages = append(chat.Messages, generate.Message{Role: "system", Text: instructions})
	}
	for item := range body.Each(items) {
		readItem(chat, tools, item)
	}
	joinInstructions(chat)
	tools.shortenNames(chat)
	read.OpenAIToolChoice(chat, body, tools.readChosen)
	chat.Effort = body.Get("reasoning").Get("effort").Text()
	return chat, tools
}

func readOptions(s *generate.Service, x *wire.Exchange) generate.Options {
	body := x.Body
	options := read.Options(s.Model, x)
	options.KeepsText = true
	options.LowerMaxTokens = true
	read.MaxTokens(&options, body.Get("max_output_tokens"))
	read.CheckThinking(s.Model, body.Get("reasoning").Get("effort"), "none")
	read.Stops(&options, body.Get("stop"))
	read.Format(&options, body.Get("text").Get("format"))
	if body.Get("truncation").OneOf("disabled", "auto") == "auto" {
		options.TruncateToFit()
	}
	for extra := range body.Get("include").Items(generate.MaxParts) {
		if extra.Text() == "message.output_text.logprobs" {
			extra.Fail("asks for logprobs, which this route does not give; use /v1/chat/completions")
		}
		extra.Warn("left out what include asks for, which only a hosted service has", extra.Text())
	}
	return options
}
