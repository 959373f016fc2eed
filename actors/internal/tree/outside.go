package tree

import (
	"time"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/request"
	"troupe/messages"
)

// Runtime has the mailboxes and the clock.
type Runtime interface {
	// Open makes a mailbox. Receive gets [mail.Born] and then the mail, in order and
	// one at a time, but nothing on the stack of Open's caller.
	Open(address mail.Address, dispatch mail.Dispatch, receive func(mail.Message))
	// Send puts a message in a mailbox. Mail for an address that has none is dropped.
	Send(to mail.Address, message mail.Message)
	// Close drops a mailbox and its mail, if it is open.
	Close(address mail.Address)
	// After runs work once wait has passed.
	After(wait time.Duration, work func())
}

// Launcher starts the processes of workers and keepers.
type Launcher interface {
	// Launch starts the process of the actor at address. Unless it fails, report gets
	// Launched, any number of Received, and Exited, in that order.
	Launch(address mail.Address, launch mail.Launch, report func(mail.Message)) (Process, error)
}

// Process is one worker or keeper process. Neither method waits for it.
type Process interface {
	Write(frame messages.Frame)
	Kill()
}

// Front is what the engine as a whole reports to. Any actor may call it.
type Front interface {
	// Describe has an actor fill in its part of the engine's state.
	Describe(describe func(*messages.EngineState))
	// Publish takes the supervisor's state whenever it changes.
	Publish(status mail.Status)
	// Loading takes the progress of the first load of the weights.
	Loading(progress mail.Loading)
	// Reloading says that a recovery has loaded more weights.
	Reloading()
	// Repeated says that an effect panicked, and then worked.
	Repeated(address mail.Address, failure mail.Failure)
	// Abandon says that an actor is of no further use. It must not wait for any actor.
	Abandon(address mail.Address, failure mail.Failure)
}

// Client is the reading end of one request. Only that request's actor calls it.
type Client interface {
	// Observe runs after each of the request's transitions, before its effects.
	Observe(m *request.Machine)
	// Deliver takes some output.
	Deliver(output messages.Output)
	// Depart says that the request goes on elsewhere, from a handover. It may come twice.
	Depart(handover *request.Handover)
	// Retire says that the request holds nothing and its actor is gone. It may come twice.
	Retire()
}

// Point is a place in an actor's work at which a [Probe] is called.
type Point uint8

// The points.
const (
	// InTransition is before each record, effect and check of a transition.
	InTransition Point = iota
	// AfterTransition is when the machine has returned, before its last check.
	AfterTransition
	// InObserve is where the actor shows its state to the [Front] or the [Client].
	InObserve
	// InRepeatableEffect is in the first try of an effect that may be repeated.
	InRepeatableEffect
	// InOtherEffect is in an effect that is tried only once.
	InOtherEffect
)

// Probe follows one actor, and may panic in it. Only the simulator has any.
type Probe interface {
	// Handling is called before each transition.
	Handling(message mail.Message)
	// Reach is called at each [Point].
	Reach(point Point)
}
