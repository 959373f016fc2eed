// Package report holds what the debug routes show, as plain data. None of it
// has prompt or output text. A request's id is the only text that a client chose.
package report

import "time"

// Source answers the debug routes. Its answers are copies, bounded in size.
type Source interface {
	// Incidents returns the latest incidents, newest first.
	Incidents() []Incident
	// Requests returns the live and latest requests, newest first. If search is
	// not empty, it returns those whose id or trace id contains it.
	Requests(search string) []Request
	// Timeline returns the root span of the request with that number, or false
	// if the request is unknown or forgotten.
	Timeline(number uint64) (Span, bool)
	Activity() Activity
}

// Incident is one restart.
type Incident struct {
	// ID counts the incidents of all scopes and all engines from 1.
	ID uint64 `json:"id"`
	// Engine is the data-parallel rank of the one that had it.
	Engine int `json:"engine"`
	// Time is when it began.
	Time time.Time `json:"time"`
	// Scope is "request", "worker" or "engine".
	Scope string `json:"scope"`
	// Cause says what failed.
	Cause string `json:"cause"`
	// Invariant is 0 unless a broken one was the cause.
	Invariant int `json:"invariant"`
	// InvariantName is that invariant's short name.
	InvariantName string `json:"invariant_name"`
	// Outcome says how the incident ended, or that it has not.
	Outcome Outcome `json:"outcome"`
	// RecoverySeconds is the time so far while the incident is open.
	RecoverySeconds float64 `json:"recovery_seconds"`
	// PauseSeconds is the longest silence that it caused any client. That begins at the last
	// token before the fault, so it covers a hang, and ends at the first token after it.
	PauseSeconds float64 `json:"pause_seconds"`
	// RequestsTouched counts the requests that it interrupted.
	RequestsTouched int `json:"requests_touched"`
	// Requests lists the first of those.
	Requests []Touched `json:"requests"`
	// Cache is nil unless the incident led to a new epoch.
	Cache *Adoption `json:"cache,omitempty"`
	// Advice says what an operator should do.
	Advice string `json:"advice"`
	// TraceID is that of the restart's trace.
	TraceID string `json:"trace_id"`
	// Stack is set after a panic.
	Stack string `json:"stack,omitempty"`
	// Output is the last that a child printed, if its end was the cause.
	Output string `json:"output,omitempty"`
	// History has the transitions of what a broken invariant names, oldest first.
	History []string `json:"history,omitempty"`
	// Transitions has the last ones of the whole engine, oldest first.
	Transitions []string `json:"transitions"`
}

// Adoption says what became of the findable blocks, in both tiers, when an epoch began.
type Adoption struct {
	// KeptBlocks counts those that can still be found.
	KeptBlocks int `json:"kept_blocks"`
	// LostBlocks counts those that could not be trusted.
	LostBlocks int `json:"lost_blocks"`
}

// Outcome says how an incident ended.
type Outcome string

// The outcomes.
const (
	Open      Outcome = "recovering"
	Recovered Outcome = "recovered"
	// Failed means that the request failed, or that the engine gave up.
	Failed Outcome = "failed"
)

// Touched names a request that an incident interrupted.
type Touched struct {
	// Number is the engine's number for the request.
	Number uint64 `json:"number"`
	// ID is that of its reply.
	ID string `json:"id"`
	// TraceID is that of its trace.
	TraceID string `json:"trace_id"`
}

// Request sums up one choice of one reply, or a request that was refused.
type Request struct {
	// Number is unique, unlike [Request.ID]. It is its first engine's, but for a refusal.
	Number uint64 `json:"number"`
	// ID is that of the reply.
	ID string `json:"id"`
	// Choice is the request's index among its prompt's choices.
	Choice int `json:"choice"`
	// TraceID is that of its trace.
	TraceID string `json:"trace_id"`
	// Arrived is when the HTTP request came.
	Arrived time.Time `json:"arrived"`
	// Route is the pattern that its path matched, or "none".
	Route string `json:"route"`
	// Engine is the data-parallel rank of the one that has it, or had it last. It is nil for a refusal.
	Engine *int `json:"engine,omitempty"`
	// State is that of its actor, or "refused".
	State string `json:"state"`
	// Reason is empty until the request has its ending.
	Reason string `json:"reason"`
	// Outcome is empty until then, too.
	Outcome RequestOutcome `json:"outcome"`
	// Status is the HTTP status of a refusal, or 0.
	Status int `json:"status,omitempty"`
	// Refusal says why it was refused, or is empty.
	Refusal string `json:"refusal,omitempty"`
	// PromptTokens is the length of its prompt.
	PromptTokens int `json:"prompt_tokens"`
	// CachedTokens is how much of that came from either tier.
	CachedTokens int `json:"cached_tokens"`
	// OutputTokens counts the tokens that were delivered.
	OutputTokens int `json:"output_tokens"`
	// Preemptions counts the times that it gave up its blocks.
	Preemptions int `json:"preemptions"`
	// Restarts counts the incidents that interrupted it.
	Restarts int `json:"restarts"`
	// Moves counts the times that it went on in another engine.
	Moves int `json:"moves"`
	// FirstTokenSeconds is 0 until there is a token.
	FirstTokenSeconds float64 `json:"first_token_seconds"`
	// LongestGapSeconds is the longest silence after a token, the present one included.
	LongestGapSeconds float64 `json:"longest_gap_seconds"`
	// SilentSeconds runs from its last token, or its arrival, to now. It is 0 once it has ended.
	SilentSeconds float64 `json:"silent_seconds"`
	// Stalls counts its long gaps, the present one included.
	Stalls int `json:"stalls"`
	// Seconds runs from its arrival to its ending, or to now.
	Seconds float64 `json:"seconds"`
}

// RequestOutcome says how a request ended.
type RequestOutcome string

// The outcomes of a request.
const (
	// RequestFinished got its whole reply.
	RequestFinished RequestOutcome = "finished"
	// RequestAborted lost its client, or was cut short by a shutdown.
	RequestAborted RequestOutcome = "aborted"
	// RequestFailed was taken, and then ended with an error.
	RequestFailed RequestOutcome = "failed"
	// RequestRefused was turned away before it had any output.
	RequestRefused RequestOutcome = "refused"
)

// Span is a period of time in a request's life, as its trace has it.
type Span struct {
	// Name says what happened.
	Name string `json:"name"`
	// Start is when it began.
	Start time.Time `json:"start"`
	// Seconds is how long it took.
	Seconds float64 `json:"seconds"`
	// Error is empty unless it failed.
	Error string `json:"error,omitempty"`
	// Attributes describe it.
	Attributes map[string]string `json:"attributes,omitempty"`
	// Links has the trace ids of the restarts that touched it, or of a stall's cause.
	Links []string `json:"links,omitempty"`
	// Events are spans of no length.
	Events []Span `json:"events,omitempty"`
	// Children lie within it.
	Children []Span `json:"children,omitempty"`
}

// Activity says what is served, and how that has been going.
type Activity struct {
	// Model is the name under which the model is served.
	Model string `json:"model"`
	// Version is troupe's.
	Version string `json:"version"`
	// PagesPerBlock has the full group, then the window group.
	PagesPerBlock []int `json:"pages_per_block"`
	// Samples has the last few minutes, oldest first.
	Samples []Sample `json:"samples"`
}

// Sample is the work of all engines in one second.
type Sample struct {
	// Time is the end of the second.
	Time time.Time `json:"time"`
	// PromptTokens leaves out cached tokens.
	PromptTokens int `json:"prompt_tokens"`
	// OutputTokens counts the tokens that were delivered.
	OutputTokens int `json:"output_tokens"`
	// FirstTokenSeconds is the mean time to a first token, or 0 if there was none.
	FirstTokenSeconds float64 `json:"first_token_seconds"`
	// TokenGapSeconds is the mean time between later ones, or 0 if there was none.
	TokenGapSeconds float64 `json:"token_gap_seconds"`
	// Running counts the requests that were running at the end.
	Running int `json:"running"`
	// Waiting counts those that were waiting.
	Waiting int `json:"waiting"`
}
