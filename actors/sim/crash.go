package sim

import (
	"reflect"
	"slices"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/tree"
	"troupe/tracing"
)

// crashPoint is where in the handling of a message an actor panics.
type crashPoint string

const (
	// beforeTransition loses the message.
	beforeTransition crashPoint = "before a transition"
	// halfway is at one of a transition's records, effects or checks.
	halfway crashPoint = "halfway through a transition"
	// inCheck refuses one of the records, after those before it have passed.
	inCheck crashPoint = "between two records of a check"
	// afterTransition loses the effects, but not the change of state.
	afterTransition crashPoint = "after a transition"
	// inEffect is in one of the effects, or as the actor shows its state.
	inEffect crashPoint = "in an effect"
)

// The machines of these actors change their state in place, and do not outlive a
// crash. Every other takes on its new state as the last thing that it does, once all
// its records have passed. So only these can crash inCheck or afterTransition.
var changeInPlace = []tracing.Actor{tracing.Scheduler, tracing.Cache}

// occasion is a kind of actor with a kind of message.
type occasion struct {
	actor   tracing.Actor
	message reflect.Type
}

func (o occasion) String() string { return string(o.actor) + " on " + o.message.Name() }

// probe crashes one actor now and then. It is a [tree.Probe].
type probe struct {
	engine  *engine
	address mail.Address
	// handling is the message of the latest transition.
	handling mail.Message
	// at is where that transition is to panic, or empty.
	at crashPoint
	// skip is how many such places it passes first.
	skip int
}

func (e *engine) newProbe(address mail.Address) tree.Probe {
	return &probe{engine: e, address: address}
}

// Handling implements [tree.Probe].
func (p *probe) Handling(message mail.Message) {
	e := p.engine
	if crashed, ok := message.(mail.Crashed); ok {
		e.keepRecording(crashed)
		e.requireInjected(&crashed.Failure)
	}
	p.handling = message
	p.at = ""
	e.transitioning = p
	if _, seen := e.crashes[p.occasion()]; !seen {
		e.crashes[p.occasion()] = 0
	}
	if !p.mayCrash() || !p.due() {
		return
	}
	p.at = oneOf(e.dice, beforeTransition, halfway, halfway, inEffect)
	p.skip = e.dice.IntN(oneOf(e.dice, 1, 3, 6))
	if slices.Contains(changeInPlace, p.address.Actor) {
		p.at = oneOf(e.dice, beforeTransition, halfway, halfway, inCheck, inCheck, afterTransition, inEffect)
		p.skip = e.dice.IntN(oneOf(e.dice, 1, 4, 16))
	}
	if p.at == beforeTransition {
		p.crash()
	}
}

func (p *probe) occasion() occasion { return occasion{p.address.Actor, reflect.TypeOf(p.handling)} }

// mayCrash reports whether the actor may panic now. One that does during the first
// start ends the engine, so that is left to the runs that are meant to fail.
func (p *probe) mayCrash() bool {
	e := p.engine
	if e.setting.SparesKV && !e.doomed && p.address.Actor == tracing.Keeper {
		// Its process would be killed, and the device's memory would go with that.
		return false
	}
	return e.setting.CrashOneIn > 0 && (e.doomed || e.served && e.mayStrike())
}

// due draws whether the present transition is to crash. The chance falls with each
// message of its kind, so rare messages get about as many crashes as common ones.
func (p *probe) due() bool {
	e := p.engine
	if crashed, ok := p.handling.(mail.Crashed); ok {
		_, repeats := crashed.FirstLost()
		return repeats < p.mostRepeats() && e.dice.oneIn(5)
	}
	key := p.occasion()
	e.occasions[key]++
	return e.dice.oneIn(e.setting.CrashOneIn * e.occasions[key])
}

// mostRepeats is how often the actor may crash again on being told of a crash. The
// supervisor is right to give up after one repeat.
func (p *probe) mostRepeats() int {
	if p.isSparedSupervisor() {
		return 0
	}
	return 2
}

// isSparedSupervisor reports whether this is the supervisor of an engine that must not give up.
func (p *probe) isSparedSupervisor() bool {
	return p.address == mail.Supervisor && !p.engine.mayGiveUp()
}

// Reach implements [tree.Probe].
func (p *probe) Reach(point tree.Point) {
	switch {
	case p.at == "":
	case point == tree.InTransition:
		if p.at == halfway {
			p.crashUnlessSkipped()
		}
	case point == tree.AfterTransition:
		if p.at == afterTransition {
			p.crash()
		}
	case point == tree.InOtherEffect && p.isSparedSupervisor():
	case p.at == inEffect:
		p.crashUnlessSkipped()
	}
}

func (p *probe) crashUnlessSkipped() {
	if p.skip == 0 {
		p.crash()
	}
	p.skip--
}

func (p *probe) crash() {
	p.countCrash()
	panic("injected panic")
}

func (p *probe) countCrash() {
	e := p.engine
	e.report.Counts["faults: panic "+string(p.at)]++
	e.crashes[p.occasion()]++
	switch p.handling.(type) {
	case mail.Born, mail.Start:
		e.report.Counts[FirstMessageCrashes]++
	}
	if c := e.clients[p.address.ID]; c != nil && p.address.Actor == tracing.Request {
		// A request that loses an effect fails with no incident.
		c.blamed++
	}
	p.at = ""
}

// Check implements [tracing.Checker]. It is the real checker, but for the sound
// records that it refuses as a fault.
func (e *engine) Check(record *tracing.Record) *tracing.Violation {
	if e.refuses(record) {
		return &tracing.Violation{Name: "none", Problem: "injected refusal"}
	}
	violation := e.checker.Check(record)
	if violation != nil {
		e.audit.accuse(violation)
	}
	return violation
}

func (e *engine) refuses(record *tracing.Record) bool {
	if blocks, ok := record.Detail.(*tracing.Blocks); ok && blocks.Action == e.refusedAction {
		e.refusedAction = ""
		return true
	}
	p := e.transitioning
	if p.at != inCheck {
		return false
	}
	if p.skip > 0 {
		p.skip--
		return false
	}
	p.countCrash()
	return true
}

// requireInjected fails the run unless it caused a failure itself.
func (e *engine) requireInjected(failure *mail.Failure) {
	if !e.expected(failure) {
		e.fail(failure.Cause+"\n"+failure.Stack, failure.Violation)
	}
}
