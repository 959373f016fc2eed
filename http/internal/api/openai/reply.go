package openai

import (
	"slices"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// header starts every reply and chunk.
type header struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
}

// wholeEnd follows the choices of a reply that is not streamed.
type wholeEnd struct {
	SystemFingerprint string     `json:"system_fingerprint"`
	Usage             wholeUsage `json:"usage"`
}

// chunkEnd follows the choices of a chunk.
type chunkEnd struct {
	Usage             *chunkUsage `json:"usage,omitempty"`
	SystemFingerprint string      `json:"system_fingerprint,omitempty"`
}

type wholeUsage struct {
	counts
	Details *promptDetails `json:"prompt_tokens_details"`
	Output  *outputDetails `json:"completion_tokens_details,omitempty"`
}

type chunkUsage struct {
	counts
	Details *promptDetails `json:"prompt_tokens_details,omitempty"`
	Output  *outputDetails `json:"completion_tokens_details,omitempty"`
}

type counts struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

func newCounts(prompt, completion int) counts { return counts{prompt, completion, prompt + completion} }

type promptDetails struct {
	CachedTokens int `json:"cached_tokens"`
}

type outputDetails struct {
	ReasoningTokens int `json:"reasoning_tokens"`
}

// ending is a choice's finish and stop reason. Both are nil until it has ended.
type ending struct {
	FinishReason *string `json:"finish_reason"`
	// StopReason is a string, a token id or null.
	StopReason *jsonvalue.Value `json:"stop_reason,omitempty"`
}

// newEnding gives tool_calls only to a choice that stopped by itself, so that a
// cut call never looks complete.
func newEnding(finish *generate.Finish, reportCalls bool) ending {
	if finish == nil {
		return ending{}
	}
	reason, stop := string(finish.Reason), jsonvalue.Value{}
	if finish.Reason == messages.ReasonStop && finish.Called && reportCalls {
		reason = "tool_calls"
	}
	if finish.StopString != "" {
		stop = jsonvalue.NewString(finish.StopString)
	} else if finish.StopToken >= 0 {
		stop = jsonvalue.NewInt(int(finish.StopToken))
	}
	return ending{&reason, &stop}
}

// reply is how one request wants its answer.
type reply struct {
	header
	scorer
	run *generate.Run

	streamed, finalUsage, runningUsage bool
	tokenIDs                           bool
	// countsReasoning means that the final usage says how many tokens were reasoning.
	countsReasoning bool
}

func newReply(s *generate.Service, x *wire.Exchange, idPrefix, object string) reply {
	r := reply{
		header:   header{ID: x.ReplyID(idPrefix), Object: object, Created: x.Arrived.Unix(), Model: s.Name()},
		scorer:   scorer{service: s, namesAreIDs: x.Body.Get("return_tokens_as_token_ids").Bool(s.TokensAsIDs)},
		streamed: x.Body.Get("stream").Bool(false),
		tokenIDs: x.Body.Get("return_token_ids").Bool(false),
	}
	options := x.Body.Get("stream_options")
	isSet := func(member jsonvalue.Member) bool { return !member.Value.IsNull() }
	if slices.ContainsFunc(options.Object().Members(), isSet) && !r.streamed {
		options.Fail("needs stream; set stream to true or leave stream_options out")
	}
	r.finalUsage = options.Get("include_usage").Bool(false) || s.ForceUsage
	r.runningUsage = options.Get("continuous_usage_stats").Bool(false) && r.finalUsage || s.ForceUsage
	return r
}

// ids returns tokens if the request asked for ids.
func (r *reply) ids(tokens []int32) wire.Numbers {
	if !r.tokenIDs {
		return nil
	}
	return tokens
}

// withIDs adds tokens to part of a chunk, if there are any and the request asked
// for ids.
func (r *reply) withIDs(object wire.Object, key string, tokens []int32) wire.Object {
	if len(r.ids(tokens)) == 0 {
		return object
	}
	return append(object, wire.Key(key, r.ids(tokens)))
}

func (r *reply) usage() wholeUsage {
	used := r.run.Usage()
	usage := wholeUsage{counts: newCounts(used.PromptTokens, used.OutputTokens)}
	if r.service.ShowCachedTokens && used.CachedTokens > 0 {
		usage.Details = &promptDetails{used.CachedTokens}
	}
	if r.countsReasoning {
		usage.Output = &outputDetails{used.ReasoningTokens}
	}
	return usage
}

// whole returns a reply that is not streamed. Each choice is made as it is sent.
func (r *reply) whole(deltas []generate.Delta, choice func(generate.Delta) wire.Object) wire.Object {
	choices := wire.List{Len: len(deltas), Item: func(i int) any { return choice(deltas[i]) }}
	return wire.Object{r.header, wire.Key("choices", choices), wholeEnd{SystemFingerprint: r.service.Fingerprint, Usage: r.usage()}}
}

// chunk returns a chunk of one choice, with that choice's running usage.
func (r *reply) chunk(choice wire.Object, promptTokens, generated int) wire.Object {
	chunk := wire.Object{&r.header, wire.Key("choices", wire.Items(choice))}
	if r.runningUsage {
		chunk = append(chunk, chunkEnd{Usage: &chunkUsage{counts: newCounts(promptTokens, generated)}})
	}
	return chunk
}

// stream sends each delta through send, then the usage or an error, then [DONE].
func (r *reply) stream(x *wire.Exchange, send func(*wire.Events, generate.Delta)) error {
	produce := func(events *wire.Events) error {
		return r.run.Stream(func(delta generate.Delta) error {
			send(events, delta)
			return events.Err()
		})
	}
	return x.Stream(produce, func(events *wire.Events, failure *wire.Error) {
		if failure != nil {
			events.Send("", wire.Envelope{Error: failure})
		} else if r.finalUsage {
			usage := chunkUsage(r.usage())
			events.Send("", wire.Object{r.header, wire.Key("choices", wire.Items()), chunkEnd{Usage: &usage, SystemFingerprint: r.service.Fingerprint}})
		}
		events.Done()
	})
}
