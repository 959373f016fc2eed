package tape

import (
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// Kind is what a cue says has happened.
type Kind string

// The kinds. Most stand for the message of the same name.
const (
	// StartCache begins an epoch, and StartScheduler follows if its cache gets ready.
	StartCache     Kind = "start-cache"
	StartScheduler Kind = "start-scheduler"

	Enqueue   Kind = "enqueue"
	Continue  Kind = "continue"
	Pause     Kind = "pause"
	Leave     Kind = "leave"
	Unpark    Kind = "unpark"
	GraceOver Kind = "grace-over"

	StepDone     Kind = "step-done"
	WorkersLost  Kind = "workers-lost"
	WorkersReady Kind = "workers-ready"
	RunCanary    Kind = "run-canary"

	// Ordered follows the cue on which the cache ordered a transfer.
	Ordered         Kind = "ordered"
	CopyDone        Kind = "copy-done"
	Cancel          Kind = "cancel"
	TransferCrashed Kind = "transfer-crashed"
	TransferEnded   Kind = "transfer-ended"

	// Distrusted is the supervisor's note of spoiled KV.
	Distrusted Kind = "distrusted"
	ForgetAll  Kind = "forget-all"
	HostGrew   Kind = "host-grew"
	Fault      Kind = "fault"
)

// Cue is one thing that happened to the scheduler, the cache or a transfer.
type Cue struct {
	// Kind says which of the other fields count.
	Kind Kind `json:"cue"`
	// Request is the one that it concerns, or 0.
	Request uint64 `json:"request,omitzero"`
	// Next is set for Enqueue and Continue.
	Next Next `json:"next,omitzero"`
	// Detail is nil for the cues of each token, which so take little memory.
	*Detail
}

// Next is a [mail.Next] with no drafts or masks.
type Next struct {
	// Drafts counts the drafts.
	Drafts int16 `json:"drafts,omitzero"`
	// Masked is set if it had masks.
	Masked bool `json:"masked,omitzero"`
	// These are as in [mail.Next].
	AloneUntil   int32 `json:"alone_until,omitzero"`
	PermitTokens int32 `json:"permit,omitzero"`
}

func describeNext(next mail.Next) Next {
	return Next{
		Drafts: int16(len(next.Drafts)), Masked: len(next.Masks) > 0,
		AloneUntil: int32(next.AloneUntil), PermitTokens: int32(next.PermitTokens),
	}
}

// Detail is the rest of a cue. Each kind has only a few of the fields.
type Detail struct {
	// Micros is the time, counted from the start of the recording.
	Micros int64 `json:"micros"`
	// Number is that of the epoch, the generation, the transfer or the distrust.
	Number uint64 `json:"number,omitzero"`
	// Rank is the one that reported a step or a copy.
	Rank int `json:"rank,omitzero"`
	// Failed is set if a copy did, or if the workers were lost to a device fault.
	Failed bool `json:"failed,omitzero"`

	// Job is the one that is enqueued.
	Job int `json:"job,omitzero"`
	// job is the same, until the cue goes into a recording.
	job *job
	// Paused is set if it is enqueued with no [Next].
	Paused bool `json:"paused,omitzero"`
	// Tokens is the length of a job that is enqueued or leaves, or the positions of a step.
	Tokens int `json:"tokens,omitzero"`
	// Rows counts a step's rows.
	Rows int `json:"rows,omitzero"`
	// NonFinite has the requests whose rows had non-finite logits.
	NonFinite []uint64 `json:"non_finite,omitzero"`

	// Pages is how many host pages are pinned, or for a new cache are resident.
	Pages int `json:"pages,omitzero"`
	// Scope is what is distrusted.
	Scope tracing.DistrustScope `json:"scope,omitzero"`
	// Target is that of an injected fault.
	Target messages.FaultTarget `json:"target,omitzero"`
}
