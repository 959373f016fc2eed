package tree

import (
	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
)

// maxCrashes is how many times in a row a machine is told that it has crashed.
const maxCrashes = 5

// role is a machine and what ties it to the world. The functions may be nil.
type role struct {
	// machine makes every decision.
	machine machine.Machine
	// dispatch says which goroutine runs it.
	dispatch mail.Dispatch
	// observe runs after each transition, before its effects.
	observe func()
	// do carries out the machine's own effects.
	do func(effect mail.Message)
	// lost runs after such an effect has panicked, for those who wait for it.
	lost func(effect mail.Message)
}

// actor runs one machine.
type actor struct {
	role
	// tree is the one that made the actor.
	tree *Tree
	// address is the actor's.
	address mail.Address
	// out takes the records and effects of the present transition.
	out *machine.Out
	// probe is nil in the server.
	probe Probe
	// abandoned is set once the actor drops all its mail.
	abandoned bool
}

// receive makes the transition for a message and carries out its effects. After a
// panic in either, the machine is told before it gets any other mail.
func (a *actor) receive(message mail.Message) {
	if a.abandoned {
		return
	}
	first := a.attempt(message)
	crashed := first
	for told := 0; crashed != nil && !a.abandoned; told++ {
		if told == maxCrashes {
			a.abandon(first.Failure)
			return
		}
		crashed = a.attempt(*crashed)
	}
}

func (a *actor) abandon(failure mail.Failure) {
	a.abandoned = true
	a.tree.Front.Abandon(a.address, failure)
}

// attempt returns what the machine must be told next, or nil. A panic in one
// effect does not stop the others: their receivers may be waiting for them.
func (a *actor) attempt(message mail.Message) *mail.Crashed {
	a.tree.Tape.Hear(a.address, message)
	effects, failure := a.out.Run(a, message)
	if failure != nil {
		return &mail.Crashed{Failure: *failure, Lost: message}
	}
	first := a.out.Guard(func() {
		if a.observe != nil {
			a.reach(InObserve)
			a.observe()
		}
	})
	for _, effect := range effects {
		if repeatable(effect) {
			a.tryTwice(effect)
		} else if failure := a.tryOnce(effect); first == nil {
			first = failure
		}
	}
	if first == nil {
		return nil
	}
	return &mail.Crashed{Failure: *first}
}

// Step implements [machine.Machine]: it is the actor's machine, under its probe.
func (a *actor) Step(message mail.Message, out *machine.Out) {
	if a.probe != nil {
		a.probe.Handling(message)
	}
	a.machine.Step(message, out)
	a.reach(AfterTransition)
}

func (a *actor) reach(point Point) {
	if a.probe != nil {
		a.probe.Reach(point)
	}
}

// repeatable reports whether an effect that panicked may be tried again. A message
// qualifies because the last thing that sending does is to put it in the mailbox.
func repeatable(effect machine.Envelope) bool {
	switch effect.Message.(type) {
	case mail.Retire, mail.Depart, mail.Kill, mail.Status, mail.Loading, mail.Reloading, mail.StopScheduler, mail.StopCache, mail.Acknowledge:
		return true
	}
	return effect.To != mail.Address{}
}

func (a *actor) tryTwice(effect machine.Envelope) {
	failure := a.out.Guard(func() {
		a.reach(InRepeatableEffect)
		a.carryOut(effect)
	})
	if failure == nil {
		return
	}
	if a.out.Guard(func() { a.carryOut(effect) }) != nil {
		a.abandon(*failure)
		return
	}
	a.tree.Front.Repeated(a.address, *failure)
}

func (a *actor) tryOnce(effect machine.Envelope) *mail.Failure {
	failure := a.out.Guard(func() {
		a.reach(InOtherEffect)
		a.carryOut(effect)
	})
	if failure != nil && a.lost != nil && a.out.Guard(func() { a.lost(effect.Message) }) != nil {
		a.abandon(*failure)
	}
	return failure
}

func (a *actor) carryOut(effect machine.Envelope) {
	runtime := a.tree.Runtime
	switch {
	case effect.After > 0:
		runtime.After(effect.After, func() { runtime.Send(effect.To, effect.Message) })
	case effect.To != mail.Address{}:
		runtime.Send(effect.To, effect.Message)
	default:
		if _, retire := effect.Message.(mail.Retire); retire {
			a.tree.stop(a.address)
		}
		if a.do != nil {
			a.do(effect.Message)
		}
	}
}
