package sim

import (
	"math/rand/v2"
	"time"

	"troupe/actors/internal/fleet"
	"troupe/actors/internal/tree"
	"troupe/tracing"
)

// world is one run. It stands in for package actors.
type world struct {
	seed    uint64
	dice    dice
	setting setting
	clock   clock

	// engines is indexed by data-parallel rank.
	engines []*engine
	// fleet is the server's own code for choosing among them.
	fleet *fleet.Fleet
	// latest is the one that made the latest record.
	latest *engine

	report *Report
	// failure is the first thing that went wrong, or nil.
	failure *Failure
	// segmentUnits is the size of the tape's segments, or 0 for a server's.
	segmentUnits int
	// recorded has the crashes of the scheduler and the cache.
	recorded []Crash

	workload
	faults
}

func newWorld(seed uint64, requests int) *world {
	w := &world{seed: seed, dice: dice{rand.New(rand.NewPCG(seed, 0))}, report: NewReport()}
	w.setting = drawSetting(w.dice)
	w.workload = workload{left: requests, calmAt: requests / 5, clients: map[uint64]*client{}}
	w.occasions = map[occasion]int{}
	w.crashes = map[occasion]int{}
	return w
}

func (w *world) time() time.Time { return time.Unix(0, int64(w.clock.now)).UTC() }

func (w *world) start() {
	sturdy := w.dice.IntN(w.setting.Engines)
	var trees []*tree.Tree
	var recorders []*tracing.Recorder
	for index := range w.setting.Engines {
		e := newEngine(w, index, index != sturdy)
		w.engines = append(w.engines, e)
		trees = append(trees, e.tree)
		recorders = append(recorders, e.recorder)
	}
	w.latest = w.engines[0]
	w.fleet = fleet.New(trees, recorders)
	for _, t := range trees {
		t.Start()
	}
	w.troubleStart()
}
