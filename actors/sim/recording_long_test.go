//go:build long

package sim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"troupe/actors"
	"troupe/actors/internal/tape"
	"troupe/actors/sim/planted"
)

// tally counts crashes, and those that came again in a replay.
type tally struct {
	crashes int
	// sameKind may have other numbers for its requests and blocks, and same has not.
	sameKind, same int
}

// TestReplaysReachThePlantedBugs replays from an epoch's start, which must be exact, and from
// mid-epoch with segments of a few dozen steps. Without the bug every replay must be clean.
func TestReplaysReachThePlantedBugs(t *testing.T) {
	const shortSegment = 400
	bugs := planted.ViolationsOfSchedulerAndCache()
	crashes := 5
	if testing.Short() {
		bugs = bugs[:1]
	}
	program := planted.Build(t, "./testdata/replays")
	var fromStart, fromMidEpoch tally
	for _, bug := range bugs {
		t.Run(bug.Name, func(t *testing.T) {
			exact := replayCrashes(t, program, bug, crashes, tape.SegmentUnits, &fromStart)
			near := replayCrashes(t, program, bug, crashes, shortSegment, &fromMidEpoch)
			t.Logf("from an epoch's start %+v, from mid-epoch %+v", exact, near)
			if exact.sameKind == 0 {
				t.Error("no replay reached it")
			}
		})
	}
	t.Logf("from an epoch's start %+v, from mid-epoch %+v", fromStart, fromMidEpoch)
}

// replayCrashes adds its result to total.
func replayCrashes(t *testing.T, program string, bug planted.Bug, crashes, segmentUnits int, total *tally) (result tally) {
	folder := t.TempDir()
	search := exec.Command(program, "-report="+bug.Report, "-save="+folder, fmt.Sprint("-seeds=", 60),
		fmt.Sprint("-requests=", quickRequests), fmt.Sprint("-crashes=", crashes),
		fmt.Sprint("-segment=", segmentUnits), fmt.Sprint("-mid-epoch=", segmentUnits != tape.SegmentUnits))
	search.Env = append(os.Environ(), planted.Variable+"="+bug.Name, fmt.Sprint("GOGC=", gcPercent))
	output, err := search.CombinedOutput()
	if _, unread := fmt.Sscan(string(output), &result.crashes, &result.sameKind, &result.same); err != nil || unread != nil {
		t.Fatalf("%v: %s", err, output)
	}
	total.crashes += result.crashes
	total.sameKind += result.sameKind
	total.same += result.same

	saved, _ := filepath.Glob(filepath.Join(folder, "*")) // The pattern is well formed.
	for _, path := range saved {
		recording, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		replayed, err := actors.Replay(recording)
		if err != nil || replayed.Fault != nil && !isInjected(replayed.Fault.Cause, recording) {
			t.Errorf("without the bug, seed %s gave %v, %+v", filepath.Base(path), err, replayed.Fault)
		}
	}
	return result
}
