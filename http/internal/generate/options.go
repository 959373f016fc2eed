package generate

import (
	"troupe/messages"
)

// Options say how to generate.
type Options struct {
	Sampling messages.Sampling
	Choices  int
	// MaxTokens is the client's limit, and MaxTokensField names it. Without one
	// it is 0, and DefaultMaxTokens, unless 0, applies as far as it fits.
	MaxTokens, DefaultMaxTokens int
	MaxTokensField              string
	// LowerMaxTokens makes MaxTokens a cap, which is lowered if it does not fit.
	LowerMaxTokens bool
	Stops          []string
	// Format is nil for free text.
	Format        *Format
	HideReasoning bool
	// ThinkingTokens bounds the reasoning if [Model.CanBoundThinking]. Nil means no bound.
	ThinkingTokens *int
	// KeepsText means that a stream repeats all its text at its end.
	KeepsText bool

	// Seeded means that Sampling has the client's seed. Otherwise one is drawn.
	Seeded bool
	// IgnoreEnd goes on past the model's end tokens.
	IgnoreEnd bool
	// KeepStop leaves the stop string or token in the text.
	KeepStop bool
	// KeepSpecial leaves special tokens in the text.
	KeepSpecial bool
	// Truncation says how to cut the prompt.
	Truncation Truncation
	// CacheSalt keeps the prompt's blocks from requests that have another.
	CacheSalt string
	// Priority orders the queue if the server allows that. The lower goes first.
	Priority int
}

// MaxLogprobs is the most alternatives that may be listed for a token; -1 means no cap.
func (m *Model) MaxLogprobs() int { return m.config.MaxLogprobs }

// ParsesReasoning reports whether reasoning is told from content.
func (m *Model) ParsesReasoning() bool { return m.config.ReasoningParser != "" }

// SchedulesByPriority reports whether [Options.Priority] orders the queue.
func (m *Model) SchedulesByPriority() bool { return m.config.PriorityScheduling }
