package openai

import (
	"slices"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/parser"
	"troupe/http/internal/text/tokenizer"
)

type chatMessage struct {
	Role      string     `json:"role"`
	Content   *string    `json:"content"`
	Reasoning *string    `json:"reasoning"`
	Refusal   *string    `json:"refusal"`
	ToolCalls []toolCall `json:"tool_calls"`
}

type chatDelta struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content,omitempty"`
	Reasoning string     `json:"reasoning,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	// Index is set in a stream only.
	Index    *int         `json:"index,omitempty"`
	ID       string       `json:"id,omitempty"`
	Type     string       `json:"type,omitempty"`
	Function functionCall `json:"function"`
}

type functionCall struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

func newToolCall(name string) toolCall {
	return toolCall{ID: wire.NewID("chatcmpl-tool-"), Type: "function", Function: functionCall{Name: name}}
}

type chatReply struct {
	reply
	// forced means that tool_choice demands a call, and named that it says which.
	forced, named bool
	// echo starts each choice's content.
	echo string
	// calls counts the calls that each choice has streamed.
	calls []int
	// decoders spell the tokens in each choice's logprobs.
	decoders []tokenizer.Decoder
}

// Chat serves /v1/chat/completions.
func Chat(s *generate.Service, x *wire.Exchange) (err error) {
	r := &chatReply{reply: newReply(s, x, "chatcmpl-", "chat.completion")}
	chat, options := readChat(x.Body), readChatOptions(s, x)
	r.forced, r.named = chat.ForcesCall(), chat.ToolChoice == generate.ToolNamed
	r.countsReasoning = s.ParsesReasoning()
	if last := len(chat.Messages) - 1; x.Body.Get("echo").Bool(false) && last >= 0 && chat.Messages[last].Role == "assistant" {
		r.echo = chat.Messages[last].PlainText()
	}
	// Its JSON is made whole, for one choice at a time.
	if err := x.KeepEchoed(jsonvalue.NewString(r.echo)); err != nil {
		return err
	}
	if r.run, err = s.StartChat(x, r.ID, chat, options); err != nil {
		return err
	}
	r.decoders = slices.Repeat([]tokenizer.Decoder{r.newDecoder()}, options.Choices)
	if r.streamed {
		r.Object, r.calls = "chat.completion.chunk", make([]int, options.Choices)
		return r.stream(x, r.sendDelta)
	}
	deltas, err := r.run.Whole()
	if err != nil {
		return err
	}
	return x.Reply(append(r.whole(deltas, r.wholeChoice),
		wire.Key("prompt_logprobs", r.promptLogprobs(options.Sampling.PromptLogprobs.Wanted, deltas[0])),
		wire.Key("prompt_token_ids", r.ids(deltas[0].Prompt)),
	))
}

func (r *chatReply) wholeChoice(delta generate.Delta) wire.Object {
	return wire.Object{
		wire.Key("index", delta.Choice),
		wire.Key("message", r.message(delta)),
		wire.Key("logprobs", r.chatLogprobs(delta, &r.decoders[delta.Choice])),
		r.ending(delta),
		wire.Key("token_ids", r.ids(delta.Tokens)),
	}
}

// chunkChoice returns the choice of a chunk that makes change, and that has the
// tokens and the ending of delta.
func (r *chatReply) chunkChoice(change chatDelta, delta generate.Delta) wire.Object {
	return r.withIDs(wire.Object{
		wire.Key("index", delta.Choice),
		wire.Key("delta", change),
		wire.Key("logprobs", r.chatLogprobs(delta, &r.decoders[delta.Choice])),
		r.ending(delta),
	}, "token_ids", delta.Tokens)
}

func (r *chatReply) ending(delta generate.Delta) ending {
	return newEnding(delta.Finish, !r.named)
}

func (r *chatReply) message(delta generate.Delta) chatMessage {
	message := chatMessage{Role: "assistant", ToolCalls: []toolCall{}}
	for _, event := range delta.Events {
		switch event.Kind {
		case parser.CallName:
			message.ToolCalls = append(message.ToolCalls, newToolCall(event.Text))
		case parser.CallArguments:
			message.ToolCalls[len(message.ToolCalls)-1].Function.Arguments += event.Text
		}
	}
	if reasoning := parser.Join(delta.Events, parser.Reasoning); reasoning != "" {
		message.Reasoning = &reasoning
	}
	// As in vLLM, a parser gives null for no text, except beside a forced call.
	content := r.echo + parser.Join(delta.Events, parser.Content)
	if content != "" || r.forced || !r.service.ParsesOutput() {
		message.Content = &content
	}
	return message
}

// sendDelta sends a chunk for each event. The last carries what belongs to the
// tokens, and is sent empty if there is only that.
func (r *chatReply) sendDelta(events *wire.Events, delta generate.Delta) {
	noTokens := generate.Delta{Choice: delta.Choice}
	if delta.First {
		opening := r.chunkChoice(chatDelta{Role: "assistant", Content: &r.echo}, noTokens)
		events.Send("", r.withIDs(r.chunk(opening, len(delta.Prompt), 0), "prompt_token_ids", delta.Prompt))
	}
	changes := make([]chatDelta, len(delta.Events))
	for i, event := range delta.Events {
		changes[i] = r.eventDelta(delta.Choice, event)
	}
	if len(changes) == 0 {
		if delta.Finish == nil && len(delta.Scores) == 0 && !r.tokenIDs {
			return
		}
		changes = []chatDelta{{}}
		if r.calls[delta.Choice] == 0 {
			changes[0].Content = new("")
		}
	}
	for i, change := range changes {
		tokens := noTokens
		if i == len(changes)-1 {
			tokens = delta
		}
		events.Send("", r.chunk(r.chunkChoice(change, tokens), len(delta.Prompt), delta.Generated))
	}
}

func (r *chatReply) eventDelta(choice int, event parser.Event) chatDelta {
	var call toolCall
	switch event.Kind {
	case parser.Content:
		return chatDelta{Content: &event.Text}
	case parser.Reasoning:
		return chatDelta{Reasoning: event.Text}
	case parser.CallName:
		r.calls[choice]++
		call = newToolCall(event.Text)
	case parser.CallArguments:
		call.Function.Arguments = event.Text
	}
	call.Index = new(r.calls[choice] - 1)
	return chatDelta{ToolCalls: []toolCall{call}}
}
