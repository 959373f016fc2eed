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
		Epoch uint64
		// Model is as in [chain.Root]. It is the same in every epoch.
		Model messages.Hash
	}
	// Wait says why the request is not being admitted.
	Wait struct {
		letter
		Epoch  uint64
		Reason tracing.WaitReason
	}
	// Admitted says that the request has its cached prefix, or a load for it.
	Admitted struct {
		letter
		Epoch uint64
		Hit   tracing.Admitted
	}
	// Restored says that the request's load has ended. If it failed, the request
	// is back in the queue.
	Restored struct {
		letter
		Epoch uint64
		OK    bool
	}
	// Stepped is the request's part of a step's result. If it has tokens, the
	// scheduler needs an answer: Continue, Pause or Leave.
	Stepped struct {
		letter
		Epoch   uint64
		Row     *messages.Row
		Result  *messages.RowResult
		Prefill bool
		Elapsed time.Duration
	}
	// Preempted says that the request lost its blocks and is back in the queue.
	Preempted struct {
		letter
		Epoch uint64
	}
	// Interrupted says that a restart touched the request.
	Interrupted struct {
		letter
		Epoch, Incident uint64
		// Strike is set if the request may be the cause. Unless Forgotten, the
		// scheduler then needs an answer.
		Strike bool
		// Forgotten is set if the epoch is over. A Begin will follow.
		Forgotten bool
	}
	// Left answers Leave: the request holds nothing and is in no step.
	Left struct {
		letter
		Epoch uint64
	}
	// Read reports how many tokens the client has taken in all.
	Read struct {
		letter
		Tokens int
	}
	// Abort ends the request from outside.
	Abort struct {
		letter
		Ending messages.Ending
	}
	// Deliver is the effect that hands output to the client's stream.
	Deliver struct {
		letter
		Output messages.Output
	}
)

// Fault is an injected fault, for the actor that it strikes.
type Fault struct {
	letter
	Target messages.FaultTarget
}
