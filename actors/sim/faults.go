package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// faults is the trouble that a run makes for the engines.
type faults struct {
	// doomed is set when every engine is meant to give up, and stopping once they have
	// been told to stop.
	doomed, stopping bool
	// occasions counts the messages of each kind on which an actor could have crashed.
	occasions map[occasion]int
	// crashes counts those on which it did. It has a key for each kind that was handled.
	crashes map[occasion]int
	// brokenAfter is how many requests came before a device broke for good.
	brokenAfter uint64
	// chaos is set if faults come from outside, and not only from poisoned requests.
	chaos bool
}

// engineFaults is the part of that which concerns one engine.
type engineFaults struct {
	// nonFinite makes the next row find NaN in its first block.
	nonFinite bool
	// refusedAction, unless empty, makes the checker refuse the next record of it.
	refusedAction tracing.BlockAction
	// transitioning is the probe of the actor whose transition is the latest.
	transitioning *probe
	// canaryInFlight is set while the step is a full canary.
	canaryInFlight bool
	// droppedHolds is how many injected faults the checker may still report.
	droppedHolds int
}

// troubled reports whether faults may still happen.
func (w *world) troubled() bool {
	return w.setting.FaultEvery > 0 && w.left > w.calmAt && !w.stopping
}

type fault struct {
	name  string
	cause func(e *engine, r *rank)
}

func injected(target messages.FaultTarget) fault {
	return fault{string(target), func(e *engine, _ *rank) {
		if target == messages.FaultInvariant {
			e.droppedHolds++
		}
		e.Send(mail.Scheduler(e.status.Epoch), mail.Fault{Target: target})
	}}
}

func reported(name string, damage messages.Damage) fault {
	return fault{name, func(_ *engine, r *rank) {
		r.keeper.later(0, func() { r.keeper.say(&messages.Failure{Cause: "injected " + name, Damage: damage}) })
	}}
}

// harmlessFaults damage no KV.
var harmlessFaults = []fault{
	{"worker killed", func(_ *engine, r *rank) { r.worker.Kill() }},
	{"refused record", func(e *engine, _ *rank) {
		e.refusedAction = oneOf(e.dice, tracing.Allocate, tracing.Commit, tracing.Publish, tracing.Withdraw, tracing.Evict, tracing.Adopt)
	}},
	{"worker stopped", func(_ *engine, r *rank) { r.worker.frozen = true }},
	{"panic in any request", func(e *engine, _ *rank) {
		if live := slices.Sorted(maps.Keys(e.clients)); len(live) > 0 {
			c := e.clients[oneOf(e.dice, live...)]
			c.engine.Send(mail.Request(c.number), mail.Fault{})
		}
	}},
	injected(messages.FaultRequest), injected(messages.FaultScheduler), injected(messages.FaultBlockGroup),
	injected(messages.FaultTransfer), injected(messages.FaultInvariant),
}

// allFaults has those that do, too.
var allFaults = append([]fault{
	{"keeper killed", func(_ *engine, r *rank) { r.keeper.Kill() }},
	{"keeper stopped", func(_ *engine, r *rank) { r.keeper.frozen = true }},
	{"non-finite logits", func(e *engine, _ *rank) { e.nonFinite = true }},
	{"cache reset", func(e *engine, _ *rank) { e.Send(mail.Supervisor, mail.ResetCache{Done: func() {}}) }},
	{"device broken for a while", func(e *engine, r *rank) { r.breakDevice(1 + e.dice.IntN(5)) }},
	reported("Xid event", messages.DamageDevice), reported("memory error", messages.DamageMemory), injected(messages.FaultDevice),
}, harmlessFaults...)

// outages may make an engine give up.
var outages = []fault{
	{"device out for a while", func(_ *engine, r *rank) { r.takeOut() }},
	{"engine stalled", func(e *engine, _ *rank) { e.fleet.GiveUp(e.index, "gave up because of an injected stall") }},
}

// followNaN now and then crashes the scheduler just before it reads of a NaN.
// Left to chance, that would hardly ever happen.
func (e *engine) followNaN(done *messages.StepDone) {
	if slices.ContainsFunc(done.Rows, func(row messages.RowResult) bool { return row.NonFinite }) && e.mayStrike() && e.dice.oneIn(3) {
		e.Send(mail.Scheduler(e.status.Epoch), mail.Fault{Target: messages.FaultScheduler})
	}
}

// followDeviceFault now and then crashes the scheduler under a step that has faulted.
func (e *engine) followDeviceFault() {
	if e.mayStrike() && e.dice.oneIn(6) {
		e.Send(mail.Scheduler(e.status.Epoch), mail.Fault{Target: messages.FaultScheduler})
	}
}

// mayStrike allows faults during recoveries too, but not so many that the engine
// would be right to give up.
func (e *engine) mayStrike() bool {
	progressAt := e.servedAt
	if e.expendable {
		progressAt = e.progressAt
	}
	return e.troubled() && e.chaos && e.clock.now-progressAt < 200*time.Millisecond
}

func (w *world) scheduleFault() {
	if !w.troubled() {
		return
	}
	wait := w.dice.upTo(2 * w.setting.FaultEvery)
	if w.dice.oneIn(4) {
		wait = w.dice.upTo(30 * time.Millisecond)
	}
	w.clock.after(wait, func() {
		if e := oneOf(w.dice, w.engines...); e.mayStrike() {
			kind := e.drawFault()
			w.report.Counts["faults: "+kind.name]++
			kind.cause(e, oneOf(w.dice, e.ranks...))
		}
		w.scheduleFault()
	})
}

func (e *engine) drawFault() fault {
	if e.expendable && e.dice.oneIn(3) {
		return oneOf(e.dice, outages...)
	}
	if e.setting.SparesKV {
		return oneOf(e.dice, harmlessFaults...)
	}
	return oneOf(e.dice, allFaults...)
}

// troubleStart now and then crashes an actor, breaks a device or stops the engine,
// as it first starts.
func (w *world) troubleStart() {
	w.chaos = !w.dice.oneIn(5)
	for _, e := range w.engines {
		if e.expendable && w.dice.oneIn(6) {
			oneOf(w.dice, e.ranks...).takeOut()
		}
	}
	if w.setting.Finale == finish || !w.dice.oneIn(4) {
		return
	}
	w.doomed = true
	if !w.dice.oneIn(3) {
		w.setting.CrashOneIn = 2
	}
	w.clock.after(w.dice.upTo(10*time.Millisecond), w.beginFinale)
}

func (w *world) beginFinale() {
	w.doomed = true
	if w.setting.Finale == shutdown {
		if w.dice.oneIn(2) {
			w.engines[0].ranks[0].keeper.Kill()
		}
		w.clock.after(w.dice.upTo(10*time.Millisecond), w.stop)
		return
	}
	w.brokenAfter = uint64(len(w.sent))
	for _, e := range w.engines {
		oneOf(w.dice, e.ranks...).breakDevice(0)
	}
}

func (w *world) drawPoison() messages.FaultTarget {
	if !w.troubled() || !w.dice.oneIn(100) {
		return ""
	}
	if !w.setting.SparesKV && w.dice.oneIn(4) {
		return messages.FaultDevice
	}
	return oneOf(w.dice, messages.FaultRequest, messages.FaultScheduler, messages.FaultBlockGroup)
}

// expected reports whether a failure is one that the run caused.
func (e *engine) expected(failure *mail.Failure) bool {
	if v := failure.Violation; v != nil && e.droppedHolds > 0 && (strings.Contains(v.Problem, "uses full blocks 0 to") ||
		strings.Contains(v.Problem, "full block 0 points")) {
		e.droppedHolds--
		return true
	}
	return strings.Contains(failure.Cause, "injected")
}

// blame notes who may fail for an incident. With only poisoned requests about,
// nobody else may: they must fail alone.
func (e *engine) blame(record *tracing.Record, incident *tracing.Incident) {
	for number, c := range e.clients {
		if c.poison != "" || e.chaos && c.engine == e && (incident.Scope != tracing.ScopeRequest || number == record.ID) {
			c.blamed++
		}
	}
}

// checkVerdict fails the run if a request is blamed for a device that was broken
// for good before it came.
func (e *engine) checkVerdict(request uint64, ended *tracing.Ended) {
	if ended.Culprit && e.doomed && e.setting.Finale == giveUp && request > e.brokenAfter {
		e.fail(fmt.Sprintf("wrong blame: request %d failed as the culprit on a broken device", request), nil)
	}
}
