// Package mail holds what the engine's actors send each other, and the effects
// that a machine asks of its own actor. Nothing is changed once sent.
//
// Each mailbox is first in, first out, and a send is in the mailbox when it
// returns. So if A writes to C and then to B, and B then writes to C, C reads
// A's message first. Restarts rely on that.
package mail

import "troupe/tracing"

// Message is anything that a machine receives or emits.
type Message interface{ message() }

// letter makes the struct that embeds it a Message.
type letter struct{}

func (letter) message() {}

// Address names an actor. The cache, the scheduler and transfers live for one epoch, which
// is part of their address, so mail for an old one reaches nobody.
type Address struct {
	// Actor is the kind of actor.
	Actor tracing.Actor
	// ID is the request's or transfer's number, or the rank.
	ID uint64
	// Epoch is 0 for an actor that outlives epochs.
	Epoch uint64
}

// Supervisor is the address of the one supervisor.
var Supervisor = Address{Actor: tracing.Supervisor}

// Scheduler returns the address of an epoch's scheduler.
func Scheduler(epoch uint64) Address { return Address{Actor: tracing.Scheduler, Epoch: epoch} }

// Cache returns the address of an epoch's cache.
func Cache(epoch uint64) Address { return Address{Actor: tracing.Cache, Epoch: epoch} }

// Transfer returns the address of a transfer.
func Transfer(epoch, number uint64) Address {
	return Address{Actor: tracing.Transfer, ID: number, Epoch: epoch}
}

// Request returns the address of a request.
func Request(number uint64) Address { return Address{Actor: tracing.Request, ID: number} }

// Worker returns the address of a rank's worker.
func Worker(rank int) Address { return Address{Actor: tracing.Worker, ID: uint64(rank)} }

// Keeper returns the address of a rank's keeper.
func Keeper(rank int) Address { return Address{Actor: tracing.Keeper, ID: uint64(rank)} }

// Dispatch says which goroutine handles an actor's mail.
type Dispatch uint8

const (
	// Alone gives the actor a goroutine whenever it has mail, so it may be slow.
	Alone Dispatch = iota
	// Inline has whoever sends to the idle mailbox run the actor. That is for quick
	// actors between two steps, where each wake-up of a thread leaves the GPU idle.
	// Nobody may send to one while holding a lock that it takes.
	Inline
	// Shared has the actor take turns with its like on a few goroutines. That is for
	// hundreds of quick actors that all get mail at once. All side by side, they would
	// only queue for the recorder's lock, and the scheduler behind them.
	Shared
)

// Born is every machine's first message.
type Born struct{ letter }

// Crashed tells a machine that its last transition panicked or broke an
// invariant, and so had no effects. Or one of its effects was lost to a panic, and
// only the others happened. A message to another actor is never lost that way.
type Crashed struct {
	letter
	// Failure says what went wrong.
	Failure Failure
	// Lost is the message that it was handling. It is nil if the transition was
	// made, and carrying out one of its effects panicked.
	Lost Message
}

// FirstLost returns the message that began a series of crashes, and how many
// times the machine has crashed again on being told.
func (c Crashed) FirstLost() (lost Message, repeats int) {
	if again, ok := c.Lost.(Crashed); ok {
		lost, repeats = again.FirstLost()
		return lost, repeats + 1
	}
	return c.Lost, 0
}

// Failure describes a panic.
type Failure struct {
	// Cause is for people to read.
	Cause string
	// Stack is set after a panic.
	Stack string
	// Violation is set if an invariant was broken.
	Violation *tracing.Violation
	// Output is the last that a child printed before it ended.
	Output string
}

// Retire is the effect that ends a machine's own actor.
type Retire struct{ letter }
