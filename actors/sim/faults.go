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

// faults is the trouble that a run makes for the engine.
type faults struct {
	// doomed is set when the engine is meant to give up, and stopping once it has
	// been told to stop.
	doomed, stopping bool
	// nonFinite makes the next row find NaN in its first block.
	nonFinite bool
	// refusedAction, unless empty, makes the checker refuse the next record of it.
	refusedAction tracing.BlockAction
	// occasions counts the messages of each kind on which an actor could have crashed.
	occasions map[occasion]int
	// crashes counts those on which it did. It has a key for each kind that was handled.
	crashes map[occasion]int
	// transitioning is the probe of the actor whose transition is the latest.
	transitioning *probe
	// brokenAfter is how many requests came before a device broke for good.
	brokenAfter uint64
	// canaryInFlight is set while the step is a full canary.
	canaryInFlight bool
	// droppedHolds is how many injected faults the checker may still report.
	droppedHolds int
	// chaos is set if faults come from outside, and not only from poisoned requests.
	chaos bool
}

// troubled reports whether faults may still happen.
func (w *world) troubled() bool {
	return w.setting.FaultEvery > 0 && w.left > w.calmAt && !w.stopping
}

type fault struct {
	name  string
	cause func(w *world, r *rank)
}

func injected(target messages.FaultTarget) fault {
	return fault{string(target), func(w *world, _ *rank) {
		if target == messages.FaultInvariant {
			w.droppedHolds++
		}
		w.Send(mail.Scheduler(w.status.Epoch), mail.Fault{Target: target})
	}}
}

func reported(name string, damage messages.Damage) fault {
	return fault{name, func(_ *world, r *rank) {
		r.keeper.later(0, func() { r.keeper.say(&messages.Failure{Cause: "injected " + name, Damage: damage}) })
	}}
}

// harmlessFaults damage no KV.
var harmlessFaults = []fault{
	{"worker killed", func(_ *world, r *rank) { r.worker.Kill() }},
	{"refused record", func(w *world, _ *rank) {
		w.refusedAction = oneOf(w.dice, tracing.Allocate, tracing.Commit, tracing.Publish, tracing.Withdraw, tracing.Evict, tracing.Adopt)
	}},
	{"worker stopped", func(_ *world, r *rank) { r.worker.frozen = true }},
	{"panic in any request", func(w *world, _ *rank) {
		if live := slices.Sorted(maps.Keys(w.clients)); len(live) > 0 {
			w.Send(mail.Request(oneOf(w.dice, live...)), mail.Fault{})
		}
	}},
	injected(messages.FaultRequest), injected(messages.FaultScheduler), injected(messages.FaultBlockGroup),
	injected(messages.FaultTransfer), injected(messages.FaultInvariant),
}

// allFaults has those that do, too.
var allFaults = append([]fault{
	{"keeper killed", func(_ *world, r *rank) { r.keeper.Kill() }},
	{"keeper stopped", func(_ *world, r *rank) { r.keeper.frozen = true }},
	{"non-finite logits", func(w *world, _ *rank) { w.nonFinite = true }},
	{"cache reset", func(w *world, _ *rank) { w.Send(mail.Supervisor, mail.ResetCache{Done: func() {}}) }},
	{"device broken for a while", func(w *world, r *rank) { r.breakDevice(1 + w.dice.IntN(5)) }},
	reported("Xid event", messages.DamageDevice), reported("memory error", messages.DamageMemory), injected(messages.FaultDevice),
}, harmlessFaults...)

// followNaN now and then crashes the scheduler just before it reads of a NaN.
// Left to chance, that would hardly ever happen.
func (w *world) followNaN(done *messages.StepDone) {
	if slices.ContainsFunc(done.Rows, func(row messages.RowResult) bool { return row.NonFinite }) && w.mayStrike() && w.dice.oneIn(3) {
		w.Send(mail.Scheduler(w.status.Epoch), mail.Fault{Target: messages.FaultScheduler})
	}
}

// followDeviceFault now and then crashes the scheduler under a step that has faulted.
func (w *world) followDeviceFault() {
	if w.mayStrike() && w.dice.oneIn(6) {
		w.Send(mail.Scheduler(w.status.Epoch), mail.Fault{Target: messages.FaultScheduler})
	}
}

// mayStrike allows faults during recoveries too, but not so many that the engine
// would be right to give up.
func (w *world) mayStrike() bool {
	return w.troubled() && w.chaos && w.clock.now-w.progressAt < 200*time.Millisecond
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
		if w.mayStrike() {
			kind := w.drawFault()
			w.report.Counts["faults: "+kind.name]++
			kind.cause(w, oneOf(w.dice, w.ranks...))
		}
		w.scheduleFault()
	})
}

func (w *world) drawFault() fault {
	if w.setting.SparesKV {
		return oneOf(w.dice, harmlessFaults...)
	}
	return oneOf(w.dice, allFaults...)
}

// troubleStart now and then crashes an actor, breaks a device or stops the engine,
// as it first starts.
func (w *world) troubleStart() {
	w.chaos = !w.dice.oneIn(5)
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
			w.ranks[0].keeper.Kill()
		}
		w.clock.after(w.dice.upTo(10*time.Millisecond), w.stop)
		return
	}
	w.brokenAfter = uint64(len(w.sent))
	oneOf(w.dice, w.ranks...).breakDevice(0)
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
func (w *world) expected(failure *mail.Failure) bool {
	if v := failure.Violation; v != nil && w.droppedHolds > 0 && (strings.Contains(v.Problem, "uses full blocks 0 to") ||
		strings.Contains(v.Problem, "full block 0 points") || v.Invariant == 2 && w.lostHoldUnderStep(v)) {
		w.droppedHolds--
		return true
	}
	return strings.Contains(failure.Cause, "injected")
}

// lostHoldUnderStep reports whether a violation is the injected loss of a request's
// first full block, met while an earlier step still had that request.
func (w *world) lostHoldUnderStep(v *tracing.Violation) bool {
	refused, ok := v.History[len(v.History)-1].Detail.(*tracing.Blocks)
	return ok && w.setting.Overlap && refused.Action == tracing.Release && refused.Group == messages.Full && len(refused.Blocks) == 1
}

// blame notes who may fail for an incident. With only poisoned requests about,
// nobody else may: they must fail alone.
func (w *world) blame(record *tracing.Record, incident *tracing.Incident) {
	for number, c := range w.clients {
		if c.poison != "" || w.chaos && (incident.Scope != tracing.ScopeRequest || number == record.ID) {
			c.blamed++
		}
	}
}

// checkVerdict fails the run if a request is blamed for a device that was broken
// for good before it came.
func (w *world) checkVerdict(request uint64, ended *tracing.Ended) {
	if ended.Culprit && w.doomed && w.setting.Finale == giveUp && request > w.brokenAfter {
		w.fail(fmt.Sprintf("wrong blame: request %d failed as the culprit on a broken device", request), nil)
	}
}
