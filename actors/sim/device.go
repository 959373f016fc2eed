package sim

import (
	"time"

	"troupe/messages"
)

// defect is a way in which a rank's device is broken.
type defect string

const (
	// faultsAlways fails even a worker's short canary.
	faultsAlways defect = "every step faults"
	// faultsUnderLoad passes that, and fails every step after it.
	faultsUnderLoad defect = "every real step faults"
	// losesMemory passes it too. Its errors cost the keeper, so no request gets a strike.
	losesMemory defect = "every real step meets a memory error"
	// spoilsLogits passes it too, and then gives non-finite logits.
	spoilsLogits defect = "every real step gives NaN"
	// hangsAtStart never lets a child finish its start, though it sends heartbeats.
	hangsAtStart defect = "every start hangs"
	// weightsChanged makes a new keeper refuse for good.
	weightsChanged defect = "the weights have changed"
)

// defects are those that may mend.
var defects = []defect{faultsAlways, faultsUnderLoad, losesMemory, spoilsLogits, hangsAtStart}

// These keys of [Report.Counts] count defects.
const (
	hungStarts    = "faults: start that hangs"
	brokenDevices = "faults: device broken for good"
)

// device is the condition of a rank's device.
type device struct {
	// defect is empty if it works.
	defect defect
	// mendsAfter is how many more times the defect shows, or 0 if it stays.
	mendsAfter int
}

// shows reports whether the device has a defect, and counts that towards mending.
func (d *device) shows(kind defect) bool {
	if d.defect != kind {
		return false
	}
	if d.mendsAfter > 0 {
		d.mendsAfter--
		if d.mendsAfter == 0 {
			d.defect = ""
		}
	}
	return true
}

// breakDevice gives a rank a defect that shows so many times, or for good if that
// is 0. A defect in starting shows only once a child is replaced, so it kills one.
func (r *rank) breakDevice(times int) {
	if r.doomed && times > 0 {
		return
	}
	r.device = device{defect: oneOf(r.dice, defects...), mendsAfter: times}
	if times == 0 {
		r.report.Counts[brokenDevices]++
	}
	if times == 0 && r.dice.oneIn(8) {
		r.device.defect = weightsChanged
	}
	switch r.device.defect {
	case spoilsLogits:
		// Only rank 0 reports logits.
		r.ranks[0].device, r.device = r.device, r.ranks[0].device
	case hangsAtStart:
		oneOf(r.dice, &r.worker, &r.keeper).Kill()
	case weightsChanged:
		r.keeper.Kill()
	}
}

// takeOut breaks a rank's device as if for good, and mends its engine a while later.
func (r *rank) takeOut() {
	if r.doomed {
		return
	}
	r.breakDevice(0)
	r.clock.after(r.dice.upTo(time.Second), func() {
		for _, other := range r.ranks {
			if !r.doomed {
				other.device = device{}
			}
		}
	})
}

// keeperStarts reports whether a new keeper gets as far as being ready.
func (r *rank) keeperStarts() bool {
	switch {
	case r.device.shows(hangsAtStart):
		r.report.Counts[hungStarts]++
		r.keeper.hang()
	case r.device.shows(weightsChanged):
		r.keeper.say(&messages.Failure{Cause: string(weightsChanged), Permanent: true})
	default:
		return true
	}
	return false
}

// hang sends the heartbeats of a start that gets nowhere.
func (p *process) hang() {
	p.say(&messages.Progress{Stage: "hanging"})
	p.later(messages.HeartbeatEvery, p.hang)
}

// startWorker runs the short canary, if it gets that far.
func (r *rank) startWorker() {
	r.slots = map[int]*slot{}
	r.faultedAtStart = false
	r.steps = nil
	r.masks = maskWait{}
	switch {
	case r.device.shows(hangsAtStart):
		r.report.Counts[hungStarts]++
		r.worker.hang()
	case r.device.shows(faultsAlways):
		r.faultedAtStart = true
		r.deviceFault(time.Millisecond, messages.DamageDevice)
	default:
		r.worker.say(&messages.WorkerReady{})
	}
}

// faults reports whether a step ends the rank's worker.
func (r *rank) faults(step *messages.Step) bool {
	return step.Fault && r.number == int(step.ID)%len(r.ranks) ||
		r.device.shows(faultsAlways) || r.device.shows(faultsUnderLoad) ||
		step.CanaryTokens > 0 && r.device.shows(spoilsLogits)
}
