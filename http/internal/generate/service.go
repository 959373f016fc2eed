package generate

import (
	"cmp"
	"context"
	"encoding/hex"
	"log/slog"
	"math/rand/v2"
	"slices"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/parser"
	"troupe/messages"
)

// Service is a model that is ready to generate. It never changes.
type Service struct {
	*Model
	// Submit takes a request for each prompt, and starts all their choices or none.
	Submit        func([]messages.Request) ([]messages.Stream, error)
	ContextTokens int
	// Names has at least one name; the first goes in replies.
	Names       []string
	Fingerprint string

	ForceUsage, ShowCachedTokens bool
	StreamInterval               int
	// TokensAsIDs names tokens by their ids in logprobs, unless a request says otherwise.
	TokensAsIDs bool
	// RequestLog, if set, gets a line for each generation.
	RequestLog *slog.Logger
}

// Name returns the model's name in replies.
func (s *Service) Name() string { return s.Names[0] }

// StartChat makes a prompt of chat and starts it.
func (s *Service) StartChat(x Caller, id string, chat *Chat, options Options) (*Run, error) {
	if err := cmp.Or(x.BodyErr(), s.checkTools(chat)); err != nil {
		return nil, err
	}
	if chat.ForcesCall() {
		options.Format = s.callFormat(chat)
	}
	prompt, err := s.ChatPrompt(x, chat, &options)
	if err != nil {
		return nil, err
	}
	return s.Start(x, id, []Prompt{prompt}, options)
}

// Start submits every choice of every prompt, or none. The prompts are one chat
// or any number of raw ones; the caller has counted them and the options
// in the budget. It releases the body, and the run keeps only what the reply
// needs, since it may wait and stream for long.
func (s *Service) Start(x Caller, id string, prompts []Prompt, options Options) (*Run, error) {
	x.ReleaseBody()
	run := &Run{service: s, caller: x, origin: x.Origin(), options: options, Prompts: prompts}
	requests, err := run.prepare(id)
	if err != nil {
		return nil, err
	}
	run.leastWholeBytes = leastOutputBytes(requests)
	streams, err := s.Submit(requests)
	if err != nil {
		return nil, err
	}
	for _, stream := range streams {
		run.choices = append(run.choices, &choice{stream: stream})
	}
	context.AfterFunc(run.origin.Context, run.cancel)
	x.Started(run)
	s.logRequest(requests[0], run)
	return run, nil
}

// prepare returns a request for each prompt. The grammar comes last, so that any
// other refusal saves compiling it.
func (r *Run) prepare(id string) (requests []messages.Request, err error) {
	ctx := r.origin.Context
	err = budget.Work(ctx, 0, func(context.Context) (err error) {
		r.rules = r.service.rules(r.Prompts[0], r.options)
		requests, err = r.requests(id)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := keep(ctx, r.choicesBytes(requests)); err != nil {
		return nil, err
	}
	constraint, err := r.constraint(ctx)
	for i := range requests {
		requests[i].Constraint = constraint
	}
	return requests, err
}

func (s *Service) rules(prompt Prompt, o Options) *parser.Rules {
	options := parser.Options{
		Stops: o.Stops, MinTokens: o.Sampling.MinTokens, KeepStop: o.KeepStop, KeepSpecial: o.KeepSpecial,
		InReasoning: prompt.inReasoning, Constrained: o.Format != nil,
	}
	chat := prompt.chat
	if chat == nil {
		return parser.Plain(s.Tokenizer).Rules(options)
	}
	switch {
	case len(chat.Tools) == 0 || o.Format != nil && !o.Format.MayCall && chat.ToolChoice == ToolsNone:
		options.Calls = parser.CallsAsText
	case chat.ToolChoice == ToolsNone:
		options.Calls = parser.DiscardCalls
	case chat.OneCall:
		options.Calls = parser.FirstCall
	default:
		options.Calls = parser.AllCalls
	}
	options.Parameters = make(map[string]jsonvalue.Value, len(chat.Tools))
	for _, tool := range chat.Tools {
		options.Parameters[tool.Name] = tool.Parameters
	}
	return s.dialect.Rules(options)
}

// requests returns a request for each prompt, with no grammar yet.
func (r *Run) requests(id string) ([]messages.Request, error) {
	shared, err := r.sharedRequest(id)
	if err != nil {
		return nil, err
	}
	var requests []messages.Request
	for i := range r.Prompts {
		request, prompt := shared, &r.Prompts[i]
		if request.MaxTokens, err = r.service.Fit(prompt, &r.options); err != nil {
			return nil, err
		}
		if minTokens := request.Sampling.MinTokens; minTokens > request.MaxTokens {
			return nil, invalid("min_tokens", "min_tokens is %d, but the reply may have only %d tokens; lower it or raise max_tokens", minTokens, request.MaxTokens)
		}
		request.Prompt, request.Images = prompt.Tokens, prompt.images
		if !r.options.Seeded {
			request.Sampling.Seed = rand.Uint64()
		}
		requests = append(requests, request)
	}
	return requests, nil
}

// sharedRequest returns what all the run's choices have in common.
func (r *Run) sharedRequest(id string) (request messages.Request, err error) {
	o := r.options
	request = messages.Request{
		ID: id, Choices: o.Choices, Arrived: r.origin.Arrived, Route: r.origin.Route, Trace: r.origin.Trace,
		Sampling: o.Sampling, Stop: r.rules.StopRule(), CacheSalt: o.CacheSalt, Engine: r.origin.Engine,
	}
	if r.service.config.PriorityScheduling {
		request.Priority = o.Priority
	}
	request.Sampling.BadWords = slices.Concat(o.Sampling.BadWords, r.service.defaults.suppressed)
	// A finished format allows nothing but an end token, so those must work.
	if !o.IgnoreEnd || o.Format != nil {
		request.Sampling.StopTokens = slices.Concat(r.service.defaults.endTokens, o.Sampling.StopTokens)
	}
	if o.Format != nil && o.Sampling.MinTokens > 0 {
		return request, invalid("min_tokens", "min_tokens cannot be combined with %s, which decides where the reply ends; leave it out", o.Format.Param)
	}
	if masked := r.maskedBy(); masked != "" && len(o.Sampling.Allowed) > 0 {
		return request, invalid("allowed_token_ids", "allowed_token_ids cannot be combined with %s, since together they may allow no token; leave it out", masked)
	}
	return request, checkAllowed(request.Sampling)
}

// maskedBy names a part of the request that masks tokens, or returns "".
func (r *Run) maskedBy() string {
	switch chat := r.Prompts[0].chat; {
	case r.options.Format != nil:
		return r.options.Format.Param
	case chat != nil && chat.limitsCalls():
		return "strict tools or allowed_tools"
	case r.boundsThinking():
		return "a thinking budget"
	}
	return ""
}

// checkAllowed refuses allowed tokens that the other fields all rule out.
func checkAllowed(s messages.Sampling) error {
	banned := map[int32]bool{}
	for _, word := range s.BadWords {
		banned[word[0]] = banned[word[0]] || len(word) == 1
	}
	for _, token := range s.StopTokens {
		banned[token] = banned[token] || s.MinTokens > 0
	}
	if len(s.Allowed) == 0 || slices.ContainsFunc(s.Allowed, func(token int32) bool { return !banned[token] }) {
		return nil
	}
	return invalid("allowed_token_ids", "allowed_token_ids has only tokens that bad_words, min_tokens or the model's suppress_tokens rule out; allow another")
}

func (s *Service) logRequest(first messages.Request, run *Run) {
	if s.RequestLog == nil {
		return
	}
	sampling := first.Sampling
	s.RequestLog.Info("request received",
		"request_id", first.ID, "trace_id", hex.EncodeToString(first.Trace.TraceID[:]),
		"prompt_tokens", run.Usage().PromptTokens, "images", len(first.Images), "choices", len(run.choices),
		"max_tokens", first.MaxTokens, "temperature", sampling.Temperature, "top_p", sampling.TopP,
		"top_k", sampling.TopK, "seed", sampling.Seed, "constrained", first.Constraint != nil)
}
