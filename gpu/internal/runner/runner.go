// Package runner turns a Step into ops on one rank's device.
//
// A round has two halves, and each takes one upload. The first is the forward pass.
// The second samples, accepts and drafts, and ends with the one download. The ops of
// each depend only on the round's shape, so a device that can capture them replays
// a graph.
//
// The host's work for each half is done while the device runs the half before. The
// forward pass is queued behind the last round, from whose picks the device fills in
// its chained rows. While it runs, the host reads those picks, gets the grammars' masks,
// and works out each pick's noise and edits from the slot's tokens. So sampling keeps
// no state on the device.
//
// Memory is fixed when a Runner is made. A step whose tables or scores do not fit in it
// is run as several rounds, and picks whose masks and edits do not fit go in turns.
package runner

import (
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

	// rounds counts those that have been prepared.
	rounds uint64
	// forwardInputs and samplingInputs are what the two halves of a round read.
	forwardInputs, samplingInputs inputs

	slots   []slot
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
	r.forwardInputs.words = make([]int32, 0, sizes.forwardWords)
	r.samplingInputs.words = make([]int32, 0, sizes.samplingWords)
	if capturer, can := device.(ops.Capturer); can && !setup.Eager {
		r.graphs = graphs{capturer: capturer, known: map[shape]*captured{}}
	}
	return r, r.checkRanks(rank)
}
