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

type chatReply struct {
	reply
	// forced means that tool_choice demands a call, and named that it says which.
	forced, named bool
	// echo starts each choice's content.
	echo string
	// customNames is the set of the request's custom tools.
	customNames map[string]bool
	// calls follows the calls that each choice streams.
	calls []callWriter
	// decoders spell the tokens in each choice's logprobs.
	decoders []tokenizer.Decoder
}

// Chat serves /v1/chat/completions.
func Chat(s *generate.Service, x *wire.Exchange) (err error) {
	r := &chatReply{reply: newReply(s, x, "chatcmpl-", "chat.completion")}
	chat, options := readChat(x.Body), readChatOptions(s, x)
	r.forced = chat.ForcesCall()
	r.named = chat.ToolChoice == generate.ToolNamed
	r.customNames = customNames(chat.Tools)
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
		r.Object = "chat.completion.chunk"
		r.calls = slices.Repeat([]callWriter{{customNames: r.customNames}}, options.Choices)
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
	message := chatMessage{Role: "assistant", ToolCalls: wholeCalls(delta.Events, r.customNames)}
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
	changes := r.changes(delta)
	if len(changes) == 0 {
		if delta.Finish == nil && len(delta.Scores) == 0 && !r.tokenIDs {
			return
		}
		changes = []chatDelta{{}}
		if r.calls[delta.Choice].count == 0 {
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

// changes returns what the delta's events add to the message, in order.
func (r *chatReply) changes(delta generate.Delta) (changes []chatDelta) {
	calls := &r.calls[delta.Choice]
	addCalls := func(parts []toolCall) {
		for _, part := range parts {
			changes = append(changes, chatDelta{ToolCalls: []toolCall{part}})
		}
	}
	for _, event := range delta.Events {
		addCalls(calls.add(event))
		switch event.Kind {
		case parser.Content:
			changes = append(changes, chatDelta{Content: &event.Text})
		case parser.Reasoning:
			changes = append(changes, chatDelta{Reasoning: event.Text})
		}
	}
	if delta.Finish != nil {
		addCalls(calls.end())
	}
	return changes
}
