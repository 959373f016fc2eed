package sim

import (
	"strings"
	"testing"

	"troupe/actors"
	"troupe/actors/internal/tape"
)

// The simulator crashes the scheduler and the cache at all kinds of moments, so its
// recordings have every cue. Only the faults that came by mail can come again.
func TestRecordingsReplayWithNoFaultOfTheirOwn(t *testing.T) {
	const seeds, shortSegment = 12, 100
	var exact, midEpoch int
	for seed := range uint64(seeds) {
		for _, segmentUnits := range []int{tape.SegmentUnits, shortSegment} {
			for i, crash := range Crashes(seed, quickRequests, segmentUnits) {
				recording := crash.Recording()
				replayed, err := actors.Replay(recording)
				if err != nil {
					t.Fatalf("seed %d, crash %d: %v", seed, i, err)
				}
				fault := replayed.Fault
				switch {
				case replayed.MidEpoch:
					midEpoch++
					if fault != nil && !isInjected(fault.Cause, recording) {
						t.Fatalf("seed %d, crash %d, from mid-epoch: %+v", seed, i, *fault)
					}
				case strings.Count(string(recording), tapeStart) > 1:
					// The epoch before ended in a panic that no replay has.
				case replayed.StepsAsRecorded != replayed.Steps:
					t.Fatalf("seed %d, crash %d: %d of %d steps were as recorded; %+v", seed, i, replayed.StepsAsRecorded, replayed.Steps, fault)
				case fault != nil && fault.Cause != crash.Cause && !isInjected(fault.Cause, recording):
					t.Fatalf("seed %d, crash %d was %q, and its replay %+v", seed, i, crash.Cause, *fault)
				case fault == nil && !strings.HasSuffix(crash.Cause, "injected panic") && !strings.HasSuffix(crash.Cause, "injected refusal"):
					t.Fatalf("seed %d, crash %d was %q, and its replay was clean", seed, i, crash.Cause)
				default:
					exact++
				}
			}
		}
	}
	t.Logf("%d recordings from an epoch's start, and %d from mid-epoch", exact, midEpoch)
	if exact < seeds || midEpoch < seeds {
		t.Error("too few to tell")
	}
}

const tapeStart = `"` + string(tape.StartCache) + `"`

// isInjected reports whether a recording asks for a fault with this cause.
func isInjected(cause string, recording []byte) bool {
	losesHold := strings.Contains(string(recording), `"invariant"`)
	return strings.HasPrefix(cause, "panic: injected fault") || losesHold && strings.HasPrefix(cause, "invariant")
}
