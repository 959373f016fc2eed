package mail

import (
	"troupe/actors/internal/chain"
	"troupe/actors/internal/shared"
	"troupe/messages"
	"troupe/tracing"
)

// Job is a request's truth as the scheduler needs it.
type Job struct {
	// Request is the request's number.
	Request uint64
	// Priority is the request's. Lower runs first.
	Priority int
	// Prompt is what the request shares with the other choices of its prompt.
	Prompt *shared.Prompt
	// Tokens is the prompt and the output so far. The scheduler owns the output.
	Tokens chain.Tokens
	// Images are those of the prompt, in order.
	Images []messages.Image
	// Sampling says how tokens are picked.
	Sampling messages.Sampling
	// Root is where the chain of its hashes begins.
	Root chain.Root
	// Contents names the whole blocks of Tokens. The request computes it, so a
	// long prompt costs the scheduler no hashing.
	Contents []*tracing.Content
	// NoCacheReads computes every position afresh.
	NoCacheReads bool
	// Poison is the fault that this request causes (fault injection).
	Poison messages.FaultTarget
}

// Next is what a request brings to its next step.
type Next struct {
	// Drafts are the guesses for the step to verify.
	Drafts []int32
	// Masks is empty, or has one more entry than Drafts.
	Masks []messages.Mask
	// MaskPosition is that of the token after which the first of them applies.
	MaskPosition int
	// AloneUntil, if positive, gives the request steps of its own until one
	// brings it to that many positions. A cache hit that gets there does not count.
	AloneUntil int
	// PermitTokens is a standing permit. While the output is shorter than that, the
	// request will go on unless it stops, so its next row need not wait for its answer.
	PermitTokens int
}

// Messages to the scheduler.
type (
	// Enqueue submits a request. Next is nil while it is paused.
	Enqueue struct {
		letter
		// Job is the request with all that it has produced.
		Job Job
		// Next is what it brings to the step.
		Next *Next
	}
	// Continue makes a request ready for its next step.
	Continue struct {
		letter
		// Request is the request's number.
		Request uint64
		// Next is what it brings to the step.
		Next Next
	}
	// Pause says that the request will not Continue until its client reads.
	Pause struct {
		letter
		// Request is the request's number.
		Request uint64
	}
	// Leave gives up a request's place and blocks.
	Leave struct {
		letter
		// Request is the request's number.
		Request uint64
	}
	// StepDone is one rank's report of a step.
	StepDone struct {
		letter
		// Rank is the sender's.
		Rank int
		// Report is the frame that the process sent.
		Report *messages.StepDone
	}
	// GraceOver ends the wait for the answers to a step.
	GraceOver struct {
		letter
		// Step is the step's number.
		Step uint64
	}
	// WorkersLost says that every worker has been reaped.
	WorkersLost struct {
		letter
		// Incident is the incident's number.
		Incident uint64
		// DeviceFault is set if device KV cannot be trusted.
		DeviceFault bool
		// Distrust is then the number of the supervisor's note of that.
		Distrust uint64
	}
	// WorkersReady lets the scheduler send steps.
	WorkersReady struct {
		letter
		// Generation is that of the workers.
		Generation uint64
	}
	// Halt ends the epoch. The cache gets it too, after the scheduler has answered.
	Halt struct{ letter }
)

// Reports says whether the message is about a step of its epoch. A report from workers
// that have since been replaced is about none.
func (d StepDone) Reports(step *messages.Step) bool {
	return step.ID == d.Report.ID && step.Generation == d.Report.Generation
}
