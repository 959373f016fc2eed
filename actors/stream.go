package actors

import (
	"context"
	"sync"
	"time"

	"troupe/actors/internal/fleet"
	"troupe/actors/internal/request"
	"troupe/messages"
	"troupe/tracing"
)

const (
	// creditTokens is how far a request may run ahead of its client.
	creditTokens = 256
	// reportTokens is how much a client reads before its request is told.
	reportTokens = creditTokens / 4
)

// stream buffers a request's output for its client.
type stream struct {
	// engine runs the request.
	engine *Engine
	// number is the first that the request had.
	number uint64
	// ticket leads to the request's actor.
	ticket *fleet.Ticket
	// id is that of the reply.
	id string
	// choice is the request's index among its prompt's choices.
	choice int
	// wake tells [stream.Next] that there is more to read.
	wake chan struct{}
	// place is the room that the request's reply has in the queue.
	place *reservation
	// outputTokens counts the tokens delivered. Only the request's actor uses it.
	outputTokens int
	// read counts the tokens that the client has taken. Only [stream.Next] uses it.
	read int
	// reported is the count of read tokens that the request was last told.
	reported int

	// mu guards the fields below.
	mu sync.Mutex
	// unread is the output that the client has not taken.
	unread messages.Output
	// state is the request's, after its last transition.
	state tracing.State
	// member is the engine that has the request.
	member *member
	// suspect is as in [messages.RequestState].
	suspect bool
}

func (s *stream) deliver(output messages.Output) {
	s.outputTokens += len(output.Tokens)
	s.engine.queue.addOutput(len(output.Tokens))
	s.mu.Lock()
	s.unread.Tokens = append(s.unread.Tokens, output.Tokens...)
	s.unread.Scores = append(s.unread.Scores, output.Scores...)
	if output.PromptScores != nil {
		s.unread.PromptScores = output.PromptScores
	}
	s.unread.CachedTokens = output.CachedTokens
	s.unread.Ending = output.Ending
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) hasEnding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unread.Ending != nil
}

// take empties the buffer, but for the ending: a further Next returns it again.
func (s *stream) take() messages.Output {
	s.mu.Lock()
	defer s.mu.Unlock()
	output := s.unread
	s.unread = messages.Output{CachedTokens: output.CachedTokens, Ending: output.Ending}
	return output
}

func (s *stream) Next(ctx context.Context) (messages.Output, error) {
	for {
		if output := s.take(); len(output.Tokens) > 0 || output.Ending != nil {
			s.read += len(output.Tokens)
			if s.read-s.reported >= reportTokens {
				s.reported = s.read
				s.ticket.Read(s.read)
			}
			return output, nil
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return messages.Output{}, ctx.Err()
		}
	}
}

// Engine implements [messages.PlacedStream].
func (s *stream) Engine() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.member == nil {
		// A shutdown ended the request before it was placed.
		return 0
	}
	return s.member.number
}

func (s *stream) Cancel() {
	s.ticket.Abort(messages.Ending{Reason: messages.ReasonAbort, Cause: "the request was cancelled"})
}

// client is a stream as its request's actor sees it: a [fleet.Client].
type client struct {
	// stream takes the request's output.
	stream *stream
	// watchdog is that of the request's engine.
	watchdog *watchdog
	// last is what a watchdog last heard of the request.
	last watched
}

func (c *client) Placed(engine int, _ uint64) {
	s := c.stream
	m := s.engine.members[engine]
	c.watchdog = &m.watchdog
	s.mu.Lock()
	defer s.mu.Unlock()
	s.member = m
}

func (c *client) Observe(m *request.Machine) {
	s := c.stream
	c.watchdog.follow(&c.last, watched{wantsStep: m.WantsStep(), steps: m.Steps()}, time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = m.State()
	s.suspect = m.Suspect()
}

func (c *client) Deliver(output messages.Output) {
	c.stream.deliver(output)
	if output.Ending != nil {
		c.stream.engine.wake()
	}
}

func (c *client) Retire() {
	s := c.stream
	e := s.engine
	// An abandoned actor has not told the watchdog of its end.
	c.watchdog.follow(&c.last, watched{}, time.Now())
	e.update(func() {
		if e.requests[s.number] != nil {
			delete(e.requests, s.number)
			e.queue.release(s.place, s.outputTokens)
		}
	})
}
