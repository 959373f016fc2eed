package sim

import (
	"fmt"
	"runtime/debug"
	"testing"

	"troupe/actors"
)

// Every change to the engine deals the seeds anew. So a test that waits for something
// rare goes on past the quick seeds until it has seen it, up to mostSeeds.
const (
	quickSeeds    = 150
	mostSeeds     = 600
	quickRequests = 150
)

// gcPercent trades memory for time. A run has a small heap and makes much garbage.
const gcPercent = 400

func TestMain(m *testing.M) {
	debug.SetGCPercent(gcPercent)
	m.Run()
}

func TestQuickSeedsAreCleanAndReachEveryTransition(t *testing.T) {
	total := NewReport()
	seeds := uint64(0)
	for ; seeds < quickSeeds || seeds < mostSeeds && len(unseen(total)) > 0; seeds++ {
		report, err := Run(seeds, quickRequests)
		if err != nil {
			t.Fatal(err)
		}
		total.Add(report)
	}
	t.Logf("%d seeds:\n%s", seeds, total)
	for _, what := range unseen(total) {
		t.Errorf("never seen: %s", what)
	}
}

// unseen lists what the simulator should be able to cause, and has not.
func unseen(total *Report) (missing []string) {
	counted := []string{
		DeviceHits, HostHits, SplitHits, Preemptions, CancelledTransfers, AcceptedDrafts, SingledOut, CanariesLost, FirstMessageCrashes, GaveUp,
		Moves, CameBack, "routed by pinned", "routed by sibling", "routed by prefix", "routed by load",
		PriorityPreemptions, TurnPreemptions, ShortPrompts, SharedStarts, ChainedDrafts, masksInTime, lateMasks,
		InlineRuns, AdoptedBlocks, hungStarts, brokenDevices,
	}
	for _, at := range []crashPoint{beforeTransition, halfway, inCheck, afterTransition, inEffect} {
		counted = append(counted, "faults: panic "+string(at))
	}
	for _, name := range counted {
		if total.Counts[name] == 0 {
			missing = append(missing, name)
		}
	}
	for _, rare := range []string{"supervisor on Born", "supervisor on Halted", "scheduler on Born", "transfer on Cancel", "keeper on Quiesce"} {
		if total.Crashes[rare] == 0 {
			missing = append(missing, "a crash of the "+rare)
		}
	}
	for _, table := range actors.Tables() {
		for _, row := range table.Rows {
			if total.Transitions[table.Actor][row] == 0 {
				missing = append(missing, fmt.Sprintf("the %s row %v", table.Actor, row))
			}
		}
	}
	return missing
}

func TestASeedReplaysExactly(t *testing.T) {
	digests := map[uint64]bool{}
	for seed := range uint64(10) {
		first, _ := Run(seed, quickRequests)
		second, _ := Run(seed, quickRequests)
		if first.String() != second.String() {
			t.Errorf("seed %d gave\n%s\nand then\n%s", seed, first, second)
		}
		digests[first.Digest] = true
	}
	if len(digests) != 10 {
		t.Errorf("10 seeds gave %d digests", len(digests))
	}
}
