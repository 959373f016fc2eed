package sim

import (
	"fmt"
	"slices"

	"troupe/messages"
)

// These keys of [Report.Counts] count the chained rows of requests with a grammar.
const (
	masksInTime = "masks that followed their step"
	lateMasks   = "masks that came too late"
)

// maskWait is where a worker's step and its masks meet, whichever comes first.
type maskWait struct {
	// frames has the masks that have come and have not been used, oldest first.
	frames []*messages.Masks
	// awaiting is a step that can go no further without its masks, or nil.
	awaiting *messages.Step
	// resume goes on with that step.
	resume func()
}

func (r *rank) takeMasks(frame *messages.Masks) {
	r.masks.frames = append(r.masks.frames, frame)
	if r.masks.awaiting != nil {
		r.masks.awaiting = nil
		r.masks.resume()
	}
}

// afterMasks runs then once a step's rows have the masks that follow it.
func (r *rank) afterMasks(step *messages.Step, then func()) {
	if !step.AwaitsMasks() {
		then()
		return
	}
	if len(r.masks.frames) == 0 {
		r.masks.awaiting = step
		r.masks.resume = func() { r.afterMasks(step, then) }
		r.worker.later(workerTimeout*3/4, func() {
			if r.masks.awaiting == step && !slices.ContainsFunc(r.ranks, (*rank).holdsPeersUp) {
				r.fail(fmt.Sprintf("stranded step: step %d never got its masks", step.ID), nil)
			}
		})
		return
	}
	frame := r.masks.frames[0]
	r.masks.frames = r.masks.frames[1:]
	if frame.Step != step.ID || frame.Epoch != step.Epoch {
		r.fail(fmt.Sprintf("wrong masks: step %d got those of step %d", step.ID, frame.Step), nil)
		return
	}
	for _, given := range frame.Rows {
		for _, index := range given.Masks {
			step.Rows[given.Row].Masks = append(step.Rows[given.Row].Masks, frame.Distinct[index])
		}
	}
	r.report.Counts[masksInTime] += len(frame.Rows)
	for i := range step.Rows {
		if isLate(&step.Rows[i]) {
			r.report.Counts[lateMasks]++
		}
	}
	then()
}

// holdsPeersUp reports whether the rank will never report the step on which the next
// masks depend.
func (r *rank) holdsPeersUp() bool { return r.worker.frozen || !r.worker.alive }

// isLate reports whether the step's masks have come without the row's.
func isLate(row *messages.Row) bool { return row.MasksFollow && len(row.Masks) == 0 }
