package sim

import (
	"maps"
	"slices"
	"testing"
)

// The quick seeds meet each lasting defect only once or twice, so short runs add more.
func TestTheEngineGivesUpOnEveryLastingDefect(t *testing.T) {
	const mostSeeds, requests, runsEach = 2000, 10, 4
	missing := map[defect]int{weightsChanged: runsEach}
	for _, kind := range defects {
		missing[kind] = runsEach
	}
	for seed := uint64(0); len(missing) > 0; seed++ {
		if seed == mostSeeds {
			t.Fatalf("the engine gave up too seldom on %q", slices.Sorted(maps.Keys(missing)))
		}
		w := newWorld(seed, requests)
		if w.setting.Finale != giveUp || w.setting.Engines > 1 {
			continue
		}
		w.run()
		if w.failure != nil {
			t.Fatal(w.failure)
		}
		for _, r := range w.engines[0].ranks {
			missing[r.device.defect] -= w.report.Counts[GaveUp]
		}
		maps.DeleteFunc(missing, func(_ defect, runs int) bool { return runs <= 0 })
	}
}
