package actors

import (
	"fmt"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/fleet"
	"troupe/actors/internal/shared"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

var errStopping = fmt.Errorf("%w or has not started; try again or use another replica", messages.ErrStopping)

// Submit starts one choice, which shares nothing with any other. During a
// recovery it waits; it does not fail.
func (e *Engine) Submit(r messages.Request) (messages.Stream, error) {
	streams, err := e.submit([]messages.Request{r}, 1)
	if err != nil {
		return nil, err
	}
	return streams[0], nil
}

// SubmitAll starts every choice of one reply, or none. It takes a request for
// each prompt, and returns a stream for each choice: all of the first prompt's,
// then the next one's.
//
// The first request gives the number of choices for each prompt, and what they
// all share: the pin to an engine, the priority, and the sampling's Bias, Allowed, BadWords and
// StopTokens. Together the choices take turns with other replies.
func (e *Engine) SubmitAll(prompts []messages.Request) ([]messages.Stream, error) {
	if len(prompts) == 0 {
		return nil, nil
	}
	return e.submit(prompts, max(1, prompts[0].Choices))
}

func (e *Engine) submit(prompts []messages.Request, choices int) ([]messages.Stream, error) {
	requests, place, err := e.accept(prompts, choices)
	if err != nil {
		return nil, err
	}
	streams := make([]messages.Stream, 0, len(requests)*choices)
	first := e.fleet.TakeNumbers(len(requests) * choices)
	promptTokens := 0
	for _, r := range requests {
		promptTokens += len(r.Prompt)
	}
	number := first
	for _, r := range requests {
		prompt := &shared.Prompt{Number: number, Reply: first}
		siblings := &fleet.Siblings{}
		for range choices {
			choice := tree.Choice{Number: number, Request: r, Prompt: prompt, ReplyPromptTokens: promptTokens}
			streams = append(streams, e.start(choice, siblings, place))
			number++
			r.Sampling.Choice++
		}
	}
	return streams, nil
}

// accept checks the prompts and takes room in the queue for all their choices.
// It returns the first choice of each prompt.
func (e *Engine) accept(prompts []messages.Request, choices int) ([]messages.Request, *reservation, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.healthy() {
		return nil, nil, errStopping
	}
	if err := e.checkRank(prompts[0].Engine); err != nil {
		return nil, nil, err
	}
	requests := make([]messages.Request, len(prompts))
	for i, r := range prompts {
		capacity, err := e.fit(&r)
		if err != nil {
			return nil, nil, err
		}
		// The last token needs no KV. Output that outgrows the pool ends with length.
		r.MaxTokens = min(r.MaxTokens, min(capacity+1, e.config.Setup.MaxContextTokens)-len(r.Prompt))
		shareOptions(&r, &prompts[0])
		requests[i] = r
	}
	place, err := e.queue.reserve(requests, choices)
	return requests, place, err
}

// shareOptions gives r what all the choices of a reply have in common.
func shareOptions(r, first *messages.Request) {
	r.Priority = first.Priority
	r.Engine = first.Engine
	r.Sampling.Bias = first.Sampling.Bias
	r.Sampling.Allowed = first.Sampling.Allowed
	r.Sampling.BadWords = first.Sampling.BadWords
	r.Sampling.StopTokens = first.Sampling.StopTokens
}

// start gives one choice to an engine.
func (e *Engine) start(choice tree.Choice, siblings *fleet.Siblings, place *reservation) *stream {
	r := &choice.Request
	s := &stream{
		engine: e, number: choice.Number, id: r.ID, choice: r.Sampling.Choice, place: place,
		state: tracing.Waiting, wake: make(chan struct{}, 1),
	}
	choice.Poison = e.takePoison(r.ID)
	s.ticket = e.fleet.NewTicket(choice, siblings, &client{stream: s})
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.draining {
		// The drain began after the reply was accepted, and may be over by now.
		e.queue.release(place, 0)
		s.deliver(messages.Output{Ending: new(supervisor.Stopping)})
		return s
	}
	e.requests[s.number] = s
	s.ticket.Start()
	return s
}

// checkRank refuses a data-parallel rank that does not exist. It may be nil.
func (e *Engine) checkRank(rank *int) error {
	if rank != nil && (*rank < 0 || *rank >= len(e.members)) {
		return fmt.Errorf("there is no engine %d; use a data-parallel rank from 0 to %d", *rank, len(e.members)-1)
	}
	return nil
}

// fit returns how many positions r may have, or why its prompt can never run.
func (e *Engine) fit(r *messages.Request) (int, error) {
	setup := &e.config.Setup
	if image := cache.PeakChunk(r.Images, 0); image > setup.MaxStepTokens {
		return 0, fmt.Errorf("%w: an image of %d tokens must be computed in one step of at most %d; "+
			"lower max_soft_tokens or raise --max-num-batched-tokens", messages.ErrTooLong, image, setup.MaxStepTokens)
	}
	capacity := e.config.Layout.CapacityTokens(e.capacity.DevicePages, cache.PeakChunk(r.Images, setup.DraftTokens))
	if len(r.Prompt) > capacity {
		return 0, fmt.Errorf("%w: your prompt contains %d input tokens, but with this KV cache the maximum context length is %d tokens; "+
			"shorten the prompt, or raise --gpu-memory-utilization or --kv-cache-memory-bytes", messages.ErrTooLong, len(r.Prompt), capacity)
	}
	if len(r.Prompt) >= setup.MaxContextTokens {
		return 0, fmt.Errorf("%w: your prompt contains %d input tokens, but the maximum context length is %d tokens, output included; "+
			"shorten the prompt or raise --max-model-len", messages.ErrTooLong, len(r.Prompt), setup.MaxContextTokens)
	}
	return capacity, nil
}
