package openai

import (
	"cmp"
	"math"
	"slices"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/parser"
	"troupe/messages"
)

// defaultCompletionTokens is OpenAI's default for max_tokens.
const defaultCompletionTokens = 16

// completionRequest is a body of /v1/completions.
type completionRequest struct {
	options generate.Options
	prompts []generate.Prompt
	// texts has each prompt's text if it is to be echoed, and else "".
	texts []string
	// scoreOnly is echo with max_tokens 0: the one token generated is dropped.
	echo, scoreOnly bool
}

func readCompletion(s *generate.Service, x *wire.Exchange) (*completionRequest, error) {
	body := x.Body
	c := &completionRequest{options: readOptions(s, x), echo: body.Get("echo").Bool(false)}
	body.Get("suffix").Refuse("put all the text in prompt")
	if c.options.ThinkingTokens != nil {
		body.Get("thinking_token_budget").Fail("needs a reply whose reasoning is parsed; use /v1/chat/completions")
	}
	limit := body.Get("max_tokens").Or(body.Get("max_completion_tokens"))
	c.scoreOnly = c.echo && limit.Int(1, 0, math.MaxInt) == 0
	if c.scoreOnly {
		c.options.DefaultMaxTokens = 1
	} else {
		c.options.DefaultMaxTokens = defaultCompletionTokens
		read.MaxTokens(&c.options, limit)
	}
	sampling := &c.options.Sampling
	if logprobs := body.Get("logprobs"); logprobs.Is(jsonvalue.Bool) {
		sampling.Logprobs.Wanted = logprobs.Bool(false)
	} else {
		sampling.Logprobs = read.Scoring(s.Model, logprobs)
	}
	if c.echo && !sampling.PromptLogprobs.Wanted {
		sampling.PromptLogprobs = sampling.Logprobs
	}
	if err := c.readPrompts(s, x); err != nil {
		return nil, err
	}
	return c, x.Keep(c.options.Bytes())
}

// readPrompts takes text, token ids, or a list of either.
func (c *completionRequest) readPrompts(s *generate.Service, x *wire.Exchange) error {
	body := x.Body
	field := body.Get("prompt").Required()
	sources := []*wire.Field{field}
	if items := field.Value().Items(); len(items) > 0 && items[0].Kind() != jsonvalue.Number {
		sources = nil
		for item := range field.Items(generate.MaxBatchChoices / c.options.Choices) {
			sources = append(sources, item.Required())
		}
	}
	addSpecial := body.Get("add_special_tokens").Bool(true)
	for _, source := range sources {
		if err := c.addPrompt(s, x, source, addSpecial); err != nil {
			return err
		}
	}
	return body.Err()
}

// addPrompt also fits the prompt, so that one that is too long is refused before
// the others are tokenized.
func (c *completionRequest) addPrompt(s *generate.Service, x *wire.Exchange, source *wire.Field, addSpecial bool) (err error) {
	var prompt generate.Prompt
	switch {
	case source.Err() != nil:
	case source.Is(jsonvalue.String):
		prompt, err = s.TextPrompt(x, source.Text(), addSpecial, &c.options)
	case source.Is(jsonvalue.Array):
		prompt.Tokens = read.Tokens(s.Model, source, wire.MaxBodyValues)
	default:
		source.Want("a string or a list of token ids")
	}
	if err := cmp.Or(source.Err(), err); err != nil {
		return err
	}
	if _, err := s.Fit(&prompt, &c.options); err != nil {
		return err
	}
	text := ""
	switch {
	case !c.echo:
	case source.Is(jsonvalue.String) && !prompt.Truncated && source.Text() != "":
		text = source.Text()
	default:
		if text, err = s.Echo(x, prompt.Tokens); err != nil {
			return err
		}
	}
	c.prompts = append(c.prompts, prompt)
	c.texts = append(c.texts, text)
	return x.Keep(prompt.Bytes() + len(text))
}

type completionReply struct {
	reply
	*completionRequest
	// cursors say how far each choice's logprobs have covered its text.
	cursors []cursor
}

// Completion serves /v1/completions.
func Completion(s *generate.Service, x *wire.Exchange) (err error) {
	r := &completionReply{reply: newReply(s, x, "cmpl-", "text_completion")}
	if r.completionRequest, err = readCompletion(s, x); err != nil {
		return err
	}
	if r.run, err = s.Start(x, r.ID, r.prompts, r.options); err != nil {
		return err
	}
	r.cursors = slices.Repeat([]cursor{{decoder: r.newDecoder()}}, len(r.prompts)*r.options.Choices)
	if r.streamed {
		return r.stream(x, r.sendDelta)
	}
	deltas, err := r.run.Whole()
	if err != nil {
		return err
	}
	return x.Reply(r.whole(deltas, r.wholeChoice))
}

func (r *completionReply) wholeChoice(delta generate.Delta) wire.Object {
	choice := r.choice(&delta)
	return append(choice,
		wire.Key("prompt_logprobs", r.promptLogprobs(r.options.Sampling.PromptLogprobs.Wanted, delta)),
		wire.Key("prompt_token_ids", r.ids(delta.Prompt)),
		wire.Key("token_ids", r.ids(delta.Tokens)),
	)
}

func (r *completionReply) sendDelta(events *wire.Events, delta generate.Delta) {
	choice := r.choice(&delta)
	if delta.First {
		choice = r.withIDs(choice, "prompt_token_ids", delta.Prompt)
	}
	choice = r.withIDs(choice, "token_ids", delta.Tokens)
	events.Send("", r.chunk(choice, len(delta.Prompt), delta.Generated))
}

// choice also drops the delta's output if only the prompt was to be scored.
func (r *completionReply) choice(delta *generate.Delta) wire.Object {
	if r.scoreOnly {
		delta.Tokens = nil
		delta.Scores = nil
		delta.Events = nil
		delta.Finish = &generate.Finish{Ending: messages.Ending{Reason: messages.ReasonLength}, StopToken: -1}
	}
	scored := scoredText{scorer: r.scorer, output: delta.Scores, keepSpecial: r.options.KeepSpecial, finish: delta.Finish}
	if r.echo && delta.First {
		scored.echoed = r.texts[delta.Choice/r.options.Choices]
		scored.first = delta.Prompt[:1]
		scored.prompt = delta.PromptScores
	}
	logprobs := wire.Key("logprobs", nil)
	if r.options.Sampling.Logprobs.Wanted {
		logprobs.Value = scored.logprobs(&r.cursors[delta.Choice])
	}
	return wire.Object{
		wire.Key("index", delta.Choice),
		wire.Key("text", wire.Text{scored.echoed, parser.Join(delta.Events, parser.Content)}),
		logprobs,
		newEnding(delta.Finish, false),
	}
}
