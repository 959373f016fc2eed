package openai

import (
	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// Tokenize serves /tokenize. Its prompt may be longer than the context.
func Tokenize(s *generate.Service, x *wire.Exchange) error {
	withPieces := x.Body.Get("return_token_strs").Bool(false)
	prompt, err := tokenize(s, x)
	if err != nil {
		return err
	}
	tokens := prompt.Tokens
	if tokens == nil {
		tokens = []int32{}
	}
	pieces := wire.Key("token_strs", nil)
	if withPieces {
		pieces.Value = wire.List{Len: len(tokens), Item: func(i int) any { return s.Tokenizer.Piece(tokens[i]) }}
	}
	return x.Reply(wire.Object{
		wire.Key("count", len(tokens)),
		wire.Key("max_model_len", s.ContextTokens),
		wire.Key("tokens", wire.Numbers(tokens)),
		pieces,
	})
}

func tokenize(s *generate.Service, x *wire.Exchange) (generate.Prompt, error) {
	if x.Body.Get("messages").Set() {
		return s.ChatPrompt(x, readChat(x.Body), nil)
	}
	text, addSpecial := x.Body.Get("prompt").Required().Text(), x.Body.Get("add_special_tokens").Bool(true)
	// Clients that also work with llama.cpp, as ours do, repeat both fields under its names.
	x.Body.Accept("content")
	if x.Body.Get("add_special_tokens").Set() {
		x.Body.Accept("add_special")
	}
	if err := x.Body.Err(); err != nil {
		return generate.Prompt{}, err
	}
	prompt, err := s.TextPrompt(x, text, addSpecial, nil)
	if err != nil {
		return generate.Prompt{}, err
	}
	return prompt, x.Keep(prompt.Bytes())
}

// Detokenize serves /detokenize.
func Detokenize(s *generate.Service, x *wire.Exchange) error {
	tokens := read.Tokens(s.Model, x.Body.Get("tokens").Required(), wire.MaxBodyValues)
	if err := x.Body.Err(); err != nil {
		return err
	}
	text, err := s.Decode(x, tokens)
	if err != nil {
		return err
	}
	if err := x.Keep(len(text)); err != nil {
		return err
	}
	return x.Reply(wire.Object{wire.Key("prompt", wire.Text{text})})
}

// rendered returns the prompt that a request would run with.
func rendered(s *generate.Service, id string, prompt generate.Prompt) wire.Object {
	return wire.Object{wire.Key("request_id", id), wire.Key("model", s.Name()), wire.Key("token_ids", wire.Numbers(prompt.Tokens))}
}

// RenderChat serves /v1/chat/completions/render.
func RenderChat(s *generate.Service, x *wire.Exchange) error {
	id, options := x.ReplyID("chatcmpl-"), readChatOptions(s, x)
	prompt, err := s.ChatPrompt(x, readChat(x.Body), &options)
	if err != nil {
		return err
	}
	if _, err := s.Fit(&prompt, &options); err != nil {
		return err
	}
	return x.Reply(rendered(s, id, prompt))
}

// RenderCompletion serves /v1/completions/render.
func RenderCompletion(s *generate.Service, x *wire.Exchange) error {
	id := x.ReplyID("cmpl-")
	request, err := readCompletion(s, x)
	if err != nil {
		return err
	}
	return x.Reply(wire.List{Len: len(request.prompts), Item: func(i int) any { return rendered(s, id, request.prompts[i]) }})
}
