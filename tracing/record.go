package tracing

import "time"

// Actor names a kind of state machine.
type Actor string

// The kinds of actor.
const (
	Supervisor Actor = "supervisor"
	Request    Actor = "request"
	Scheduler  Actor = "scheduler"
	BlockGroup Actor = "block-group"
	Transfer   Actor = "transfer"
	Worker     Actor = "worker"
	Keeper     Actor = "keeper"
)

// State is a condition that an actor or a block is in.
type State string

// Event is what moves an actor or a block from one state to the next.
type Event string

// New is the state before an actor's first transition.
const New State = "new"

// The states of a request. Finished and Failed are final.
const (
	Waiting    State = "waiting"
	Restoring  State = "restoring"
	Prefilling State = "prefilling"
	Decoding   State = "decoding"
	Paused     State = "paused"
	Preempted  State = "preempted"
	Recovering State = "recovering"
	Draining   State = "draining"
	Finished   State = "finished"
	Failed     State = "failed"
)

// The states of the scheduler, with Recovering. Halted is final.
const (
	Idle     State = "idle"
	Planning State = "planning"
	Stepping State = "stepping"
	// Overlapping has two steps in flight.
	Overlapping State = "overlapping"
	Halted      State = "halted"
)

// The states of a block. It begins and ends Free.
const (
	Free     State = "free"
	Reserved State = "reserved"
	Filling  State = "filling"
	Held     State = "held"
	Cached   State = "cached"
	Storing  State = "storing"
	Loading  State = "loading"
)

// The states of a transfer, with Failed. Committed and Failed are final.
const (
	Queued    State = "queued"
	Copying   State = "copying"
	Unwanted  State = "unwanted"
	Committed State = "committed"
)

// The states of a worker or keeper. It begins Dead, and each process's life
// runs from Starting to Dead.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Busy     State = "busy"
	Suspect  State = "suspect"
	Dead     State = "dead"
)

// The states of the supervisor, with Starting, Recovering and Failed.
const (
	Serving  State = "serving"
	Stopping State = "stopping"
	Stopped  State = "stopped"
)

// Record is one transition. The checker, spans, metrics and the flight
// recorder all read these and nothing else. A record with no Event is a note:
// it carries a Detail, and From and To are both the actor's present state.
type Record struct {
	// Time is set by the Recorder, since machines have no clock.
	Time time.Time
	// Epoch is the latest that the actor knows of.
	Epoch uint64
	// Actor is the kind of actor.
	Actor Actor
	// ID is the request's or transfer's number, the rank, or the group. Request,
	// transfer and block numbers start at 1.
	ID uint64
	// From is the state before.
	From State
	// Event is what happens.
	Event Event
	// To is the state after.
	To State
	// Detail may be nil.
	Detail Detail
}

// OnlyForChecker reports whether the record is a note that has nothing new but token
// ids. Arrived, Enqueued, Advanced and Placed tell the rest, so whoever keeps records can skip it.
func (r *Record) OnlyForChecker() bool {
	switch r.Detail.(type) {
	case *Prompted, *Submitted, *Delivered, *Found:
		return true
	}
	return false
}

// Transition is one row of a Table.
type Transition struct {
	// From is the state before.
	From State
	// Event is what happens.
	Event Event
	// To is the state after.
	To State
}

// Table lists every transition that one kind of actor can make.
type Table struct {
	// Actor is the kind of actor.
	Actor Actor
	// Rows has each transition once.
	Rows []Transition
}

// Checker judges records in the order they happen.
type Checker interface {
	// Check returns nil if the record breaks no invariant. A record that it
	// refuses did not happen.
	Check(record *Record) *Violation
}

// Violation reports a broken invariant.
type Violation struct {
	// Invariant is its number, from 1.
	Invariant int
	// Name is the invariant in a sentence.
	Name string
	// Problem says how it was broken.
	Problem string
	// Request is 0 if none is involved.
	Request uint64
	// Blocks are those that are involved.
	Blocks []BlockID
	// History has the recent transitions of that request and those blocks,
	// oldest first. The Recorder fills it.
	History []Record
}
