package actors

import (
	"fmt"
	"sync/atomic"

	"troupe/messages"
)

// What the engine holds for a request, in bytes, rounded up.
const (
	// choiceBytes covers a choice's actor, mailbox, job, stream and trace.
	choiceBytes = 8 << 10
	// promptTokenBytes covers a token and its part of its block's hash.
	promptTokenBytes = 16
	// outputTokenBytes adds the scheduler's copy, and the slack of growing slices.
	outputTokenBytes = 24
	// blockBytes is a choice's own pointer to one block's hash.
	blockBytes = 8
	// imageBytes is a choice's own note of where one image lies.
	imageBytes = 16
	// scoreBytes is a [messages.Score].
	scoreBytes = 40
	// candidateBytes is each of a score's best tokens.
	candidateBytes = 8
)

// queue bounds the live requests, running or waiting, by count and by bytes. The
// engine's lock guards it, except for [queue.outputTokens].
//
// A reply reserves all that is known on arrival. Its output is counted as it is
// made, because few requests come near their limit of tokens. So output can take
// the total past [queue.maxBytes], and the queue then takes nothing new.
type queue struct {
	// maxRequests bounds the choices.
	maxRequests int
	// maxBytes bounds their memory, or is 0 if that is not bounded.
	maxBytes int64

	// requests counts the choices that have reserved room.
	requests int
	// bytes is what they have reserved.
	bytes int64
	// outputTokens counts the output of live requests.
	outputTokens atomic.Int64
}

// reservation is one reply's room in the queue.
type reservation struct {
	// requests counts the choices that have not ended.
	requests int
	// bytes are given back with the last of them.
	bytes int64
}

// reserve takes room for a number of choices of each prompt, or says why not.
func (q *queue) reserve(prompts []messages.Request, choices int) (*reservation, error) {
	r := &reservation{requests: len(prompts) * choices, bytes: replyBytes(prompts, choices)}
	switch {
	case r.requests > q.maxRequests:
		return nil, fmt.Errorf("%w: it has %d choices, but only %d can run or wait at once; "+
			"lower n, send fewer prompts or raise --max-queued-requests", messages.ErrNeverFits, r.requests, q.maxRequests)
	case q.exceedsBytes(r.bytes):
		return nil, fmt.Errorf("%w: its tokens, scores and options need %d bytes, over the limit of %d; "+
			"lower n or logprobs, send less text or raise --max-queued-bytes", messages.ErrNeverFits, r.bytes, q.maxBytes)
	case q.requests+r.requests > q.maxRequests:
		return nil, fmt.Errorf("%w: %d requests are running or waiting, and %d more would pass the limit of %d; "+
			"try again later or raise --max-queued-requests", messages.ErrOverloaded, q.requests, r.requests, q.maxRequests)
	case q.exceedsBytes(q.heldBytes() + r.bytes):
		return nil, fmt.Errorf("%w: its requests hold %d bytes, and %d more would pass the limit of %d; "+
			"try again later or raise --max-queued-bytes", messages.ErrOverloaded, q.heldBytes(), r.bytes, q.maxBytes)
	}
	q.requests += r.requests
	q.bytes += r.bytes
	return r, nil
}

// addOutput counts tokens that a request has made. It needs no lock.
func (q *queue) addOutput(tokens int) { q.outputTokens.Add(int64(tokens)) }

// release gives back the room of one choice, which made outputTokens.
func (q *queue) release(r *reservation, outputTokens int) {
	q.addOutput(-outputTokens)
	q.requests--
	r.requests--
	if r.requests == 0 {
		q.bytes -= r.bytes
	}
}

// full reports whether even the smallest request would be refused.
func (q *queue) full() bool {
	return q.requests >= q.maxRequests || q.exceedsBytes(q.heldBytes()+choiceBytes)
}

func (q *queue) heldBytes() int64 { return q.bytes + q.outputTokens.Load()*outputTokenBytes }

func (q *queue) exceedsBytes(bytes int64) bool { return q.maxBytes > 0 && bytes > q.maxBytes }

// replyBytes counts the options once, a prompt and its scores once for all its
// choices, and for each choice the scores that its client may leave unread.
func replyBytes(prompts []messages.Request, choices int) int64 {
	bytes := prompts[0].Sampling.ListBytes()
	for i := range prompts {
		r := &prompts[i]
		bytes += len(r.Prompt)*promptTokenBytes + scoresBytes(r.Sampling.PromptLogprobs, len(r.Prompt))
		unread := scoresBytes(r.Sampling.Logprobs, min(r.MaxTokens, creditTokens))
		bytes += choices * (choiceBytes + messages.Blocks(len(r.Prompt))*blockBytes + len(r.Images)*imageBytes + unread)
	}
	return int64(bytes)
}

func scoresBytes(scoring messages.Scoring, tokens int) int {
	if !scoring.Wanted {
		return 0
	}
	return tokens * (scoreBytes + scoring.Top*candidateBytes)
}
