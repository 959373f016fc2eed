// Package runner turns a Step into ops on one rank's device.
//
// A round (forward, sample, accept, draft) takes one upload and one download.
// Between them the ops depend only on the round's shape, so a device that can
// capture them replays a graph. Sampling keeps no state on the device: the host
// works out each pick's masks and edits, drafts included, from the slot's tokens.
//
// Memory is fixed when a Runner is made. A step whose tables, edits or scores do
// not fit in it is run as several rounds.
package runner

import (
	"errors"
	"fmt"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Runner runs the steps of one rank. It belongs to its device's goroutine.
type Runner struct {
	device    ops.Device
	model     *model.Model
	setup     messages.Setup
	poolPages int
	pass      model.Pass

	slots   []slot
	inputs  inputs
	outputs outputs
	images  imageCache
	graphs  graphs
}

// New takes WorkerBytes from device, and checks that the ranks can add.
func New(device ops.Device, m *model.Model, setup messages.Setup, rank, poolPages int) (*Runner, error) {
	sizes := measure(m, setup)
	base, err := device.Allocate(sizes.total())
	if err != nil {
		return nil, fmt.Errorf("allocate %d MiB for a step: %w; lower --max-num-batched-tokens or --gpu-memory-utilization",
			sizes.total()>>20, err)
	}
	r := assemble(device, m, setup, sizes, base)
	r.poolPages, r.slots = poolPages, make([]slot, setup.MaxStepRows)
	r.inputs.words = make([]int32, 0, sizes.inputWords)
	if capturer, can := device.(ops.Capturer); can && !setup.Eager {
		r.graphs = graphs{capturer: capturer, known: map[shape]func(){}}
	}
	return r, r.checkRanks(rank)
}

// work is a row on its way through a round.
type work struct {
	*messages.Row
	slot   *slot
	result *messages.RowResult
	// sequence is the row's place in the round, once it is packed.
	sequence ops.Sequence
}

// Step returns a result for each row, once the device has finished. It fills in
// the step's chained rows. After an error the Runner is of no further use.
func (r *Runner) Step(step *messages.Step) ([]messages.RowResult, error) {
	if step.Fault {
		r.device.Fault()
		return nil, errors.Join(r.device.Download(nil, 0), &ops.Fault{Cause: "an injected device fault", Damage: messages.DamageDevice})
	}
	if step.CanaryTokens > 0 {
		return nil, r.fullCanary(step.CanaryTokens)
	}
	if err := r.checkStep(step); err != nil {
		return nil, fmt.Errorf("step %d: %w", step.ID, err)
	}
	results, rows := make([]messages.RowResult, len(step.Rows)), make([]work, len(step.Rows))
	for i := range step.Rows {
		row := &step.Rows[i]
		if err := r.admit(row); err != nil {
			return nil, fmt.Errorf("step %d, request %d: %w", step.ID, row.Request, err)
		}
		rows[i] = work{Row: row, slot: &r.slots[row.Slot], result: &results[i]}
	}
	if err := r.run(rows, step.DraftTokens); err != nil {
		return nil, err
	}
	for _, w := range rows {
		w.slot.sequel = sequelOf(w.Row, w.result)
	}
	return results, nil
}

func (r *Runner) run(rows []work, drafts int) error {
	if len(rows) == 0 {
		return nil
	}
	s, replayable := r.shapeOf(rows, drafts)
	if !r.pack(s, rows) {
		if len(rows) == 1 {
			return fmt.Errorf("the inputs of request %d alone overflow the worker's buffer", rows[0].Request)
		}
		if err := r.run(rows[:len(rows)/2], drafts); err != nil {
			return err
		}
		return r.run(rows[len(rows)/2:], drafts)
	}
	r.device.Upload(r.inputs.base, ops.BytesOf(r.inputs.words))
	if replayable {
		if err := r.graphs.run(s, func() { r.round(s, r.embed(s, nil)) }); err != nil {
			return err
		}
		return r.collect(s, rows)
	}
	x := r.embed(s, rows[s.short:])
	if err := r.placeImages(x, rows); err != nil {
		return err
	}
	hidden := r.round(s, x)
	if err := r.collect(s, rows); err != nil {
		return err
	}
	return r.scorePrompts(hidden, rows)
}
