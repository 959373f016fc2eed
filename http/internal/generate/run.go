package generate

import (
	"context"
	"math"
	"slices"
	"time"

	"troupe/http/internal/budget"
	"troupe/http/internal/panics"
	"troupe/http/internal/text/parser"
	"troupe/messages"
)

// Run is the choices of one reply, being generated. One goroutine reads it,
// once, with Stream or Whole.
type Run struct {
	// Prompts are as submitted, after truncation.
	Prompts []Prompt

	service *Service
	caller  Caller
	origin  Origin
	options Options
	rules   *parser.Rules
	choices []*choice
	// whole means that all output is kept until the last choice has ended.
	whole bool
	// leastWholeBytes is the least that all output takes.
	leastWholeBytes int
}

type choice struct {
	stream messages.Stream
	// parser is nil until the first output.
	parser                              *parser.Parser
	tokens, cachedTokens, thoughtTokens int
	// unsent counts the text that the parser holds back. It is nil until the first output.
	unsent *budget.Hold
	// progress is the only part that the choice's own goroutine changes.
	progress progress
}

// Delta is the next stretch of one choice.
type Delta struct {
	// Choice counts over all prompts.
	Choice int
	Prompt []int32
	First  bool

	Tokens               []int32
	Scores, PromptScores []messages.Score
	Events               []parser.Event
	// Generated is how many tokens the choice has so far.
	Generated int
	// Finish is set on a choice's last delta.
	Finish *Finish
}

// Finish is how a choice ended. Its reason is stop or length: any other ending
// is an error, so that a cut answer never looks complete.
type Finish struct {
	messages.Ending
	// StopToken is the token that ended the choice, or -1 if none did or it was
	// the tokenizer's own end of sequence.
	StopToken int32
	// Called means that the choice has tool calls.
	Called bool
}

// Usage counts a reply's tokens. A prompt counts once, whatever n is.
type Usage struct {
	PromptTokens, CachedTokens, OutputTokens int
	// ReasoningTokens are among OutputTokens.
	ReasoningTokens int
}

// Usage returns the counts so far.
func (r *Run) Usage() (usage Usage) {
	for i, c := range r.choices {
		if i%r.options.Choices == 0 {
			usage.PromptTokens += len(r.prompt(i))
			usage.CachedTokens += r.cachedTokens(i)
		}
		usage.OutputTokens += c.tokens
		usage.ReasoningTokens += c.thoughtTokens
	}
	return usage
}

// cachedTokens returns the fewest cached tokens among the choices of the prompt
// that starts at first. Any of them may have computed it for the others.
func (r *Run) cachedTokens(first int) int {
	fewest := math.MaxInt
	for _, c := range r.choices[first : first+r.options.Choices] {
		fewest = min(fewest, c.cachedTokens)
	}
	return fewest
}

func (r *Run) prompt(choice int) []int32 { return r.Prompts[choice/r.options.Choices].Tokens }

// Stream calls send with each delta as it comes, until every choice has
// finished or anything fails.
func (r *Run) Stream(send func(Delta) error) error {
	return r.read(1, r.service.StreamInterval, send)
}

// Whole waits for the end, and returns one delta for each choice.
func (r *Run) Whole() ([]Delta, error) {
	// A reply that is sure not to fit is refused before it is generated.
	least, err := budget.Admit(r.origin.Context, r.leastWholeBytes)
	if err != nil {
		return nil, err
	}
	least.Release()
	r.whole = true
	deltas := make([]Delta, len(r.choices))
	err = r.read(math.MaxInt, math.MaxInt, func(delta Delta) error {
		deltas[delta.Choice] = delta
		return nil
	})
	return deltas, err
}

func (r *Run) cancel() {
	for _, c := range r.choices {
		c.stream.Cancel()
	}
}

type arrival struct {
	choice int
	output messages.Output
	// err means that the output could not be kept.
	err error
}

// read parses on the caller's goroutine, so that a panic stays with the caller.
func (r *Run) read(firstTokens, laterTokens int, send func(Delta) error) error {
	arrivals := make(chan arrival)
	for i := range r.choices {
		go r.forward(i, firstTokens, laterTokens, arrivals)
	}
	keepAlive := time.NewTicker(KeepAliveEvery)
	defer keepAlive.Stop()
	for open := len(r.choices); open > 0; {
		select {
		case <-r.origin.Context.Done():
			return r.origin.Context.Err()
		case <-keepAlive.C:
			if err := r.caller.KeepAlive(); err != nil {
				return err
			}
		case a := <-arrivals:
			if err := r.deliver(a, send); err != nil {
				return err
			}
			if a.output.Ending != nil {
				open--
			}
		}
	}
	return nil
}

func (r *Run) deliver(a arrival, send func(Delta) error) error {
	if a.err != nil {
		return a.err
	}
	ending := a.output.Ending
	if ending == nil || ending.Reason != messages.ReasonError && ending.Reason != messages.ReasonAbort {
		return r.parseAndSend(a, send)
	}
	a.output.Ending = nil
	if len(a.output.Tokens) > 0 {
		if err := r.parseAndSend(a, send); err != nil {
			return err
		}
	}
	return &EngineError{Reason: ending.Reason, Cause: ending.Cause}
}

// freeTokens is the longest output that is parsed without a turn. It covers what
// a stream can be behind, so that a chunk never waits for a core.
const freeTokens = 256

func (r *Run) parseAndSend(a arrival, send func(Delta) error) error {
	var delta Delta
	if len(a.output.Tokens) <= freeTokens {
		delta = r.parse(a.choice, a.output)
	} else if err := budget.Work(r.origin.Context, 0, func(context.Context) error {
		delta = r.parse(a.choice, a.output)
		return nil
	}); err != nil {
		return err
	}
	if err := r.countUnsent(delta); err != nil {
		return err
	}
	return send(delta)
}

// forward passes on one choice's outputs, joined until they have enough tokens.
func (r *Run) forward(choice, wanted, laterTokens int, arrivals chan<- arrival) {
	ctx := r.origin.Context
	kept := budget.NewHold(ctx)
	var joined messages.Output
	for {
		output, err := r.choices[choice].stream.Next(ctx)
		if err != nil {
			return
		}
		r.choices[choice].progress.add(output, time.Now())
		join(&joined, output)
		err = panics.Protect(func() error { return kept.Grow(r.keptBytes(output)) })
		if err == nil && joined.Ending == nil && len(joined.Tokens) < max(wanted, 1) {
			continue
		}
		select {
		case arrivals <- arrival{choice: choice, output: joined, err: err}:
		case <-ctx.Done():
			return
		}
		if err != nil || joined.Ending != nil {
			return
		}
		joined = messages.Output{}
		wanted = laterTokens
	}
}

// join adds output to joined. A prompt's scores come whole and are not copied,
// because its choices share them.
func join(joined *messages.Output, output messages.Output) {
	joined.Tokens = append(joined.Tokens, output.Tokens...)
	joined.Scores = append(joined.Scores, output.Scores...)
	if output.PromptScores != nil {
		joined.PromptScores = output.PromptScores
	}
	joined.CachedTokens = max(joined.CachedTokens, output.CachedTokens)
	joined.Ending = output.Ending
}

func (r *Run) parse(index int, output messages.Output) Delta {
	c := r.choices[index]
	delta := Delta{
		Choice: index, Prompt: r.prompt(index), First: c.parser == nil,
		Tokens: output.Tokens, Scores: output.Scores, PromptScores: output.PromptScores,
	}
	if delta.First {
		c.parser = r.rules.NewParser()
		c.unsent = budget.NewHold(r.origin.Context)
	}
	if output.Ending == nil {
		delta.Events = c.parser.Push(output.Tokens)
	} else {
		delta.Events, delta.Finish = r.finish(c.parser, output)
	}
	if r.options.HideReasoning {
		delta.Events = slices.DeleteFunc(delta.Events, func(e parser.Event) bool { return e.Kind == parser.Reasoning })
	}
	c.tokens += len(output.Tokens)
	c.cachedTokens = max(c.cachedTokens, output.CachedTokens)
	c.thoughtTokens = c.parser.ReasoningTokens()
	delta.Generated = c.tokens
	return delta
}

func (r *Run) finish(p *parser.Parser, last messages.Output) ([]parser.Event, *Finish) {
	finish, tokens := &Finish{Ending: *last.Ending, StopToken: -1}, last.Tokens
	if end := len(tokens) - 1; finish.Reason == messages.ReasonStop && finish.StopString == "" && end >= 0 {
		if tokens[end] != r.service.mainEndToken {
			finish.StopToken = tokens[end]
		}
		if !r.options.KeepStop {
			tokens = tokens[:end]
		}
	}
	events := p.End(tokens, finish.Reason != messages.ReasonStop)
	// Text that was held to the end can still complete a stop string.
	if stop := p.Stopped(); stop != "" {
		finish.Reason = messages.ReasonStop
		finish.StopString = stop
		finish.StopToken = -1
	}
	finish.Called = p.Calls() > 0
	return events, finish
}
