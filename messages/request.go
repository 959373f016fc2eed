package messages

import (
	"context"
	"errors"
	"time"
)

// Errors with which the engine refuses a request. They arrive wrapped in a
// message that gives the numbers and the fix.
var (
	ErrTooLong    = errors.New("the request does not fit")
	ErrOverloaded = errors.New("the queue is full")
	ErrStopping   = errors.New("the server is stopping")
	// ErrNeverFits refuses a reply that even an empty queue has no room for, so
	// that trying again cannot help.
	ErrNeverFits = errors.New("the request is larger than the whole queue")
)

// Request is one choice to generate. The engine trusts its values: http has
// checked ids against the vocabulary and lengths against the context.
type Request struct {
	// ID is the id of the reply. The choices of one reply share it.
	ID string
	// Choices is how many choices the reply has.
	Choices int
	// Arrived is when the HTTP request came.
	Arrived time.Time
	// Route is the pattern that its path matched.
	Route string
	// Trace places the request in a trace.
	Trace TraceContext

	// Prompt has the prompt's token ids.
	Prompt []int32
	// Images are in prompt order.
	Images []Image
	// Sampling decides each token.
	Sampling Sampling
	// MaxTokens is at least 1.
	MaxTokens int
	// Stop matches stop strings. It may be nil.
	Stop StopRule
	// Constraint limits which token may come next. It may be nil.
	Constraint Constraint

	// CacheSalt keeps the request's blocks apart from those with another salt.
	CacheSalt string
	// Priority orders the queue: lower runs first, then earlier.
	Priority int
	// Engine is the data-parallel rank that the client asked for, or nil.
	Engine *int
}

// TraceContext places a request in a trace.
type TraceContext struct {
	// TraceID is always set: the client's, or a new one.
	TraceID [16]byte
	// ParentID is zero unless the client sent a traceparent header.
	ParentID [8]byte
	// ParentSampled is that header's sampled flag.
	ParentSampled bool
	// State is the client's tracestate header.
	State string
}

// Image is one resized picture and its place in the prompt.
type Image struct {
	// Hash covers the size and the pixels.
	Hash Hash
	// Start is the position in the prompt of the first soft token.
	Start int
	// Tokens counts the soft tokens.
	Tokens int
	// Width is in pixels.
	Width int
	// Height is in pixels.
	Height int
	// Pixels is [Height, Width, 3] RGB.
	Pixels []byte
}

// End returns the first position after the image's soft tokens.
func (i Image) End() int { return i.Start + i.Tokens }

// Sampling decides each token. The pick at a position depends only on these
// values and the tokens before it, so a replay gives the same output.
type Sampling struct {
	// Seed is always set: the client's, or one drawn on arrival.
	Seed uint64
	// Choice is the request's index among its prompt's choices. Each has other noise.
	Choice int
	// Temperature divides the logits. 0 is greedy.
	Temperature float32
	// TopP keeps the best tokens that together have this probability. 1 is off.
	TopP float32
	// MinP drops tokens below this share of the best one's probability. 0 is off.
	MinP float32
	// TopK keeps so many of the best tokens. 0 is off.
	TopK int
	// RepetitionPenalty scales down the logits of tokens in the prompt or the output. 1 is
	// off.
	RepetitionPenalty float32
	// FrequencyPenalty is taken from a token's logit for each time that it is in the output.
	FrequencyPenalty float32
	// PresencePenalty is taken from it once if it is there at all.
	PresencePenalty float32
	// Bias is added to the logits.
	Bias []TokenBias
	// Allowed, unless empty, lists the only tokens that may be picked.
	Allowed []int32
	// BadWords are token sequences that the output never completes.
	BadWords [][]int32
	// StopTokens end the output. They are masked until it has [Sampling.MinTokens].
	StopTokens []int32
	// MinTokens is the length before which nothing stops the output.
	MinTokens int

	// Logprobs asks for the scores of the output.
	Logprobs Scoring
	// PromptLogprobs asks for the scores of the prompt.
	PromptLogprobs Scoring
}

// ListBytes returns the memory that Bias, Allowed, BadWords and StopTokens take.
func (s *Sampling) ListBytes() int {
	const tokenBytes, biasBytes, sliceBytes = 4, 8, 24
	bytes := len(s.Bias)*biasBytes + (len(s.Allowed)+len(s.StopTokens))*tokenBytes
	for _, word := range s.BadWords {
		bytes += sliceBytes + len(word)*tokenBytes
	}
	return bytes
}

// Scoring asks for log-probabilities.
type Scoring struct {
	// Wanted is false if no scores are asked for.
	Wanted bool
	// Top is how many of the best tokens to list beside the actual one.
	Top int
}

// TokenBias is added to one token's logit.
type TokenBias struct {
	// Token is the token's id.
	Token int32
	// Bias is what is added.
	Bias float32
}

// StopRule is the state of stop-string matching after some output. It is a
// pure value: Next leaves its receiver unchanged.
type StopRule interface {
	// Next returns the state after token, and the stop string that token
	// completed or "".
	Next(token int32) (next StopRule, matched string)
}

// Constraint is the state of a grammar after some output. It is a pure value:
// Next leaves its receiver unchanged. Either method may be slow, and then
// delays only its own request.
type Constraint interface {
	// Next returns the state after token, or false if the mask forbids token.
	Next(token int32) (next Constraint, ok bool)
	// Mask returns the tokens that may come next, stop tokens included.
	Mask() Mask
}

// Mask allows token t when bit t%8 of byte t/8 is set. An empty mask allows
// every token; any other covers the model's whole vocabulary.
type Mask []byte

// Allows reports whether token may be picked.
func (m Mask) Allows(token int32) bool {
	return len(m) == 0 || m[token/8]>>(token%8)&1 == 1
}

// Score is a token's log-probability before penalties and temperature.
type Score struct {
	// Token is the token's id.
	Token int32
	// Logprob is the natural logarithm of its probability.
	Logprob float32
	// Rank is 1 for the most likely token.
	Rank int32
	// Top has the best tokens, best first.
	Top []Candidate
}

// Candidate is one of the best tokens at a position.
type Candidate struct {
	// Token is the token's id.
	Token int32
	// Logprob is the natural logarithm of its probability.
	Logprob float32
}

// Stream is the reading end of one request. One goroutine calls Next.
type Stream interface {
	// Next waits for output and returns all that is unread. Reading earns the
	// request credit to go on: one that is not read pauses. The last Output has
	// an Ending. The only error is ctx's.
	Next(ctx context.Context) (Output, error)
	// Cancel ends the request. Any goroutine may call it, at any time.
	Cancel()
}

// Output is a part of one request's answer.
type Output struct {
	// Tokens includes the token that ended the request, if one did.
	Tokens []int32
	// Scores has one entry for each token, if asked for.
	Scores []Score
	// PromptScores covers the prompt from its second token on, if asked for.
	// It comes whole, with the first token. The choices of a prompt share it, so
	// nobody may change it.
	PromptScores []Score
	// CachedTokens is how much of the prompt came from either cache tier.
	CachedTokens int
	// Ending is nil but in the last output.
	Ending *Ending
}

// Reason says why a request ended.
type Reason string

// The reasons, spelled as in vLLM's metrics.
const (
	ReasonStop   Reason = "stop"
	ReasonLength Reason = "length"
	ReasonAbort  Reason = "abort"
	ReasonError  Reason = "error"
)

// Ending is the one way in which a request ended.
type Ending struct {
	// Reason says why the request ended.
	Reason Reason
	// StopString is the stop string that matched. When it is empty and the reason is
	// [ReasonStop], the last token is a stop token.
	StopString string
	// Cause is a sentence for the client when the reason is [ReasonError] or [ReasonAbort].
	Cause string
}

// PlacedStream is a [Stream] that knows where its request runs.
type PlacedStream interface {
	// Engine returns the data-parallel rank of the one that has the request, or had it last.
	Engine() int
}
