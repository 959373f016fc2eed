package actors

import (
	"context"
	"sync"

	"troupe/actors/internal/mail"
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
	// number is the engine's number for the request.
	number uint64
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
				s.engine.mailboxes.Send(mail.Request(s.number), mail.Read{Tokens: s.read})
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

func (s *stream) Cancel() {
	ending := messages.Ending{Reason: messages.ReasonAbort, Cause: "the request was cancelled"}
	s.engine.mailboxes.Send(mail.Request(s.number), mail.Abort{Ending: ending})
}
