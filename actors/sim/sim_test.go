package sim

import (
	"runtime/debug"
	"testing"

	"troupe/actors"
)

// The quick subset: the same seeds that must find every planted fault.
const (
	quickSeeds    = 150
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
	for seed := range uint64(quickSeeds) {
		report, err := Run(seed, quickRequests)
		if err != nil {
			t.Fatal(err)
		}
		total.Add(report)
	}
	t.Log("\n", total)
	for _, name := range []string{
		DeviceHits, HostHits, SplitHits, Preemptions, CancelledTransfers, AcceptedDrafts, SingledOut, CanariesLost, FirstMessageCrashes, GaveUp,
		PriorityPreemptions, TurnPreemptions, ShortPrompts, SharedStarts, ChainedDrafts, InlineRuns, AdoptedBlocks,
	} {
		if total.Counts[name] == 0 {
			t.Errorf("no %s happened", name)
		}
	}
	for _, at := range []crashPoint{beforeTransition, halfway, inCheck, afterTransition, inEffect} {
		if total.Counts["faults: panic "+string(at)] == 0 {
			t.Errorf("no actor crashed %s", at)
		}
	}
	for _, rare := range []string{"supervisor on Born", "supervisor on Halted", "scheduler on Born", "transfer on Cancel", "keeper on Quiesce"} {
		if total.Crashes[rare] == 0 {
			t.Errorf("there was no crash of the %s", rare)
		}
	}
	for _, table := range actors.Tables() {
		for _, row := range table.Rows {
			if total.Transitions[table.Actor][row] == 0 {
				t.Errorf("no record of the %s row %v", table.Actor, row)
			}
		}
	}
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
