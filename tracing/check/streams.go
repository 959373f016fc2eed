package check

import (
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// stream is a request as its client sees it.
type stream struct {
	// sequence is nil until the request gives its prompt.
	sequence *sequence
	// delivered counts the tokens that the client was given: by the Delivered records
	// if there is a sequence, and otherwise by the Advanced records.
	delivered int
	// ended is set once the request has its ending, or has left for another engine.
	ended bool
	// joinedAt counts the tokens that the client had when the request came from another engine.
	joinedAt int
	// epoch is the newest that the request has been in.
	epoch uint64
	evidence
}

// startOver follows a submission. Picks that the request never took are lost, and
// the workers may pick differently next time.
func (s *stream) startOver(canaries int) {
	s.evidence = evidence{canaries: canaries}
	if s.sequence != nil {
		s.sequence.picks = s.sequence.picks[:s.delivered]
	}
}

func (c *Checker) checkStream(record *tracing.Record) *tracing.Violation {
	s := c.streams[record.ID]
	if record.From == tracing.New {
		s = &stream{}
	}
	if violation := c.judgeStream(s, record); violation != nil {
		return violation
	}
	switch detail := record.Detail.(type) {
	case *tracing.Joined:
		s.joinedAt = detail.OutputTokens
	case *tracing.Prompted:
		s.sequence = &sequence{prompt: detail, picks: slices.Clone(detail.Output)}
		s.delivered = len(detail.Output)
	case *tracing.Submitted:
		s.evidence = evidence{canaries: c.canaries}
	case *tracing.Advanced:
		if s.sequence == nil {
			s.delivered += detail.Delivered
		}
	case *tracing.Delivered:
		s.delivered += len(detail.Tokens)
	case *tracing.Ended, *tracing.Departed:
		s.ended = true
	}
	s.epoch = max(s.epoch, record.Epoch)
	if isLast(record) {
		delete(c.streams, record.ID)
	} else if record.From == tracing.New {
		c.streams[record.ID] = s
	}
	return nil
}

func isLast(record *tracing.Record) bool {
	return record.To == tracing.Finished || record.To == tracing.Failed || record.To == tracing.Moved
}

func (c *Checker) judgeStream(s *stream, record *tracing.Record) *tracing.Violation {
	request := record.ID
	if s == nil {
		return broken(tokensOnce, request, nil, "request %d acted after its end", request)
	}
	switch detail := record.Detail.(type) {
	case *tracing.Prompted:
		if s.sequence != nil || s.delivered > 0 {
			return broken(tokensOnce, request, nil, "request %d changed its prompt", request)
		}
	case *tracing.Submitted:
		// A handover is judged here, since a request whose first records are refused cannot even fail.
		if s.sequence != nil && len(s.sequence.prompt.Output) != s.joinedAt {
			return broken(tokensOnce, request, nil, "request %d goes on from token %d after a move, but its client had %d",
				request, len(s.sequence.prompt.Output), s.joinedAt)
		}
	case *tracing.Departed:
		if s.ended || detail.OutputTokens != s.delivered {
			return broken(tokensOnce, request, nil, "request %d moved with %d tokens, having delivered %d (ended: %t)",
				request, detail.OutputTokens, s.delivered, s.ended)
		}
	case *tracing.Advanced:
		if record.Epoch < s.epoch {
			return broken(staleIsInert, request, nil, "request %d took a result of epoch %d in epoch %d", request, record.Epoch, s.epoch)
		}
		if s.ended || detail.Before != s.delivered {
			return broken(tokensOnce, request, nil, "request %d delivered from token %d, having delivered %d (ended: %t)",
				request, detail.Before, s.delivered, s.ended)
		}
	case *tracing.Delivered:
		if violation := s.judgeDelivery(request, detail.Tokens); violation != nil {
			return violation
		}
	case *tracing.Ended:
		return c.judgeEnding(s, request, detail)
	}
	if isLast(record) && !s.ended {
		return broken(tokensOnce, request, nil, "request %d went with no ending", request)
	}
	return nil
}

// judgeDelivery checks that tokens are the next that the workers picked. Its
// report names no token, since it goes to the log.
func (s *stream) judgeDelivery(request uint64, tokens []int32) *tracing.Violation {
	if s.ended {
		return broken(tokensOnce, request, nil, "request %d delivered tokens after its ending", request)
	}
	var undelivered []int32
	if s.sequence != nil {
		undelivered = s.sequence.picks[s.delivered:]
	}
	if len(tokens) > len(undelivered) || !slices.Equal(tokens, undelivered[:len(tokens)]) {
		return broken(tokensOnce, request, nil, "after %d tokens, request %d delivered %d that are not the workers' next picks",
			s.delivered, request, len(tokens))
	}
	return nil
}

func (c *Checker) judgeEnding(s *stream, request uint64, ended *tracing.Ended) *tracing.Violation {
	// A request that has lost count must still be able to end with an error.
	complete := ended.Reason == messages.ReasonStop || ended.Reason == messages.ReasonLength
	switch {
	case s.ended:
		return broken(tokensOnce, request, nil, "request %d ended twice", request)
	case complete && s.sequence != nil && ended.OutputTokens != s.delivered:
		return broken(tokensOnce, request, nil, "request %d ended with %d tokens, having delivered %d", request, ended.OutputTokens, s.delivered)
	case ended.Culprit:
		return c.judgeCulprit(request, s.evidence)
	}
	return nil
}
