package mail

import (
	"time"

	"troupe/messages"
	"troupe/tracing"
)

// Messages to a request.
type (
	// Begin names the scheduler to which the request should submit itself.
	Begin struct {
		letter
		// Epoch is the scheduler's.
		Epoch uint64
		// Model is as in [chain.Root]. It is the same in every epoch.
		Model messages.Hash
	}
	// Wait says why the request is not being admitted.
	Wait struct {
		letter
		// Epoch is the scheduler's, or 0 if the supervisor says so.
		Epoch uint64
		// Reason is what it waits for.
		Reason tracing.WaitReason
	}
	// Admitted says that the request has its cached prefix, or a load for it.
	Admitted struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
		// Hit says what was found, and where.
		Hit tracing.Admitted
	}
	// Restored says that the request's load has ended. If it failed, the request
	// is back in the queue.
	Restored struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
		// OK is set if the copy succeeded.
		OK bool
	}
	// Stepped is the request's part of a step's result. If it has tokens, the
	// scheduler needs an answer: Continue, Pause or Leave.
	Stepped struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
		// Row is what the workers computed.
		Row *messages.Row
		// Result is what that produced.
		Result *messages.RowResult
		// Prefill is set unless the row was just a token and its drafts.
		Prefill bool
		// Elapsed is the time of the whole step.
		Elapsed time.Duration
	}
	// Preempted says that the request lost its blocks and is back in the queue.
	Preempted struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
	}
	// Interrupted says that a restart touched the request.
	Interrupted struct {
		letter
		// Epoch is the one that was interrupted.
		Epoch uint64
		// Incident is the incident's number.
		Incident uint64
		// Strike is set if the request may be the cause. Unless Forgotten, the
		// scheduler then needs an answer.
		Strike bool
		// Forgotten is set if the epoch is over. A Begin will follow.
		Forgotten bool
	}
	// Left answers Leave: the request holds nothing and is in no step.
	Left struct {
		letter
		// Epoch is the sender's.
		Epoch uint64
	}
	// Read reports how many tokens the client has taken in all.
	Read struct {
		letter
		// Tokens only grows.
		Tokens int
	}
	// Abort ends the request from outside.
	Abort struct {
		letter
		// Ending is what the client is told.
		Ending messages.Ending
	}
	// Move says that the request's engine is out, and that another could take it.
	Move struct {
		letter
		// GaveUp is set if waiting is of no use.
		GaveUp bool
	}
	// Depart is the effect that starts the request's next actor, on another engine.
	Depart struct{ letter }
	// Deliver is the effect that hands output to the client's stream.
	Deliver struct {
		letter
		// Output has new tokens, an ending or both.
		Output messages.Output
	}
)

// Fault is an injected fault, for the actor in which it is to happen.
type Fault struct {
	letter
	// Target names the fault.
	Target messages.FaultTarget
}
