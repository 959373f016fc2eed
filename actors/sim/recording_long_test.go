//go:build long

package sim

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"troupe/actors"
	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/tape"
	"troupe/actors/sim/planted"
	"troupe/messages"
	"troupe/tracing"
)

// tally counts crashes, and those that came again in a replay.
type tally struct {
	crashes int
	// sameKind may have other numbers for its requests and blocks, and same has not.
	sameKind, same int
}

// TestReplaysReachThePlantedBugs replays from an epoch's start, and from mid-epoch with
// segments of a few dozen steps. Even the first may miss a crash that needed a panic of the
// simulator's, or a colliding hash in the snapshot. Without the bug every replay must be clean.
func TestReplaysReachThePlantedBugs(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
	const shortSegment = 400
	program := planted.Build(t, "./testdata/replays")
	var fromStart, fromMidEpoch tally
	for _, bug := range planted.ViolationsOfSchedulerAndCache() {
		t.Run(bug.Name, func(t *testing.T) {
			exact := replayCrashes(t, program, bug, tape.SegmentUnits, &fromStart)
			near := replayCrashes(t, program, bug, shortSegment, &fromMidEpoch)
			t.Logf("from an epoch's start %+v, from mid-epoch %+v", exact, near)
			if exact.sameKind == 0 {
				t.Error("no replay reached it")
			}
		})
	}
	t.Logf("from an epoch's start %+v, from mid-epoch %+v", fromStart, fromMidEpoch)
	if fromStart.same < fromStart.crashes*95/100 || fromMidEpoch.sameKind < fromMidEpoch.crashes*80/100 {
		t.Error("too few came again")
	}
}

// replayCrashes adds its result to total.
func replayCrashes(t *testing.T, program string, bug planted.Bug, segmentUnits int, total *tally) (result tally) {
	const seeds, crashes = 60, 5
	folder := t.TempDir()
	search := exec.Command(program, "-report="+bug.Report, "-save="+folder, fmt.Sprint("-seeds=", seeds),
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

// TestABusyServersRecordingIsSmall fills both segments of a server's tape over a cache of
// 200,000 blocks with the 31B's layout. Its pages and numbers are then shuffled, as after
// weeks of serving, which makes them as hard to compress as they can be.
func TestABusyServersRecordingIsSmall(t *testing.T) {
	const leastBlocks, mostBytes = 200_000, 19 << 20 // The story takes less than the other MiB.
	if testing.Short() {
		t.Skip("filling the tape takes half a minute")
	}
	recording := recordBusyServer(t)
	dice := rand.New(rand.NewPCG(1, 2))
	pages := [messages.Tiers][]int{dice.Perm(recording.Cache.Pages[messages.Device]), dice.Perm(recording.Cache.Pages[messages.Host])}
	const idsApart = 1000
	for i, id := range dice.Perm(len(recording.Blocks)) {
		b := &recording.Blocks[i]
		b.ID = tracing.BlockID(1 + id*idsApart + dice.IntN(idsApart))
		recording.LastBlock = max(recording.LastBlock, b.ID)
		for at, page := range b.Pages {
			b.Pages[at] = messages.Page(pages[b.Tier][page])
		}
	}
	encoded, err := json.Marshal(recording)
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(encoded) // A buffer takes everything.
	_ = packer.Close()
	t.Logf("%d blocks, %d jobs and %d cues take %.1f MiB", len(recording.Blocks), len(recording.Jobs), len(recording.Cues), float64(packed.Len())/(1<<20))
	if !recording.MidEpoch || len(recording.Blocks) < leastBlocks || packed.Len() > mostBytes {
		t.Errorf("want %d blocks from mid-epoch in %d bytes", leastBlocks, mostBytes)
	}

	began := time.Now()
	replayed, err := actors.Replay(encoded)
	t.Logf("the replay took %s, and %d of %d steps were as recorded", time.Since(began), replayed.StepsAsRecorded, replayed.Steps)
	if err != nil || replayed.Fault == nil || !strings.Contains(replayed.Fault.Cause, "injected fault in the scheduler") {
		t.Errorf("got %v, %+v", err, replayed.Fault)
	}
}

func recordBusyServer(t *testing.T) *tape.Recording {
	const longPrompts, promptTokens, requests, lastRequests = 280, 5000, 30_000, 500
	w := newWorld(0, requests)
	w.setting = setting{Engines: 1, Clients: 1, CreditTokens: 64, DraftBudgetTokens: 1024, InlinePercent: 100, Finale: finish, Config: cache.Config{
		Layout: messages.Layout{PageBytes: 1 << 20, PagesPerBlock: [messages.MaxGroups]int{1, 10}, WindowTokens: 64},
		Pages:  [messages.Tiers]int{1_000_000, 400_000}, Ranks: 1, PrefixCaching: true,
		MaxStepTokens: 4096, MaxStepRows: 64, DraftTokens: 4, ProgressTokens: 4096,
	}}
	runUntil := func(done func() bool) {
		for !done() {
			if !w.clock.advance() || w.failure != nil {
				t.Fatal(w.failure)
			}
		}
	}
	w.start()
	runUntil(func() bool { return w.served })
	for range longPrompts {
		w.users++
		w.submit(&messages.Request{Prompt: w.words(promptTokens), MaxTokens: 1})
	}
	runUntil(func() bool { return w.left < lastRequests })
	w.engines[0].Send(mail.Scheduler(w.engines[0].status.Epoch), mail.Fault{Target: messages.FaultScheduler})
	runUntil(func() bool { return len(w.recorded) > 0 })
	recording := &tape.Recording{}
	if err := json.Unmarshal(w.recorded[0].Recording(), recording); err != nil {
		t.Fatal(err)
	}
	return recording
}
