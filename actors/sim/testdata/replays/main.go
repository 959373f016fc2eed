// Replays runs seeds until a bug has crashed the scheduler or the cache in some of them.
// It replays each such crash, prints how many came out the same, and saves the recordings.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"troupe/actors"
	"troupe/actors/sim"
)

var numbers = regexp.MustCompile(`[0-9]+`)

// kindOf leaves out the numbers of a cause, but for the invariant's.
func kindOf(cause string) string {
	invariant, problem, _ := strings.Cut(cause, ":")
	return invariant + numbers.ReplaceAllString(problem, "")
}

func main() {
	report := flag.String("report", "", "how the cause of a wanted crash begins")
	seeds := flag.Uint64("seeds", 0, "how many seeds to try")
	wanted := flag.Int("crashes", 0, "how many crashes to find")
	requests := flag.Int("requests", 0, "requests for each seed")
	segmentUnits := flag.Int("segment", 0, "the size of the tape's segments")
	midEpoch := flag.Bool("mid-epoch", false, "take only recordings that begin in mid-epoch")
	folder := flag.String("save", "", "where to save the recordings")
	flag.Parse()
	var found, sameKind, same int
	for seed := uint64(0); seed < *seeds && found < *wanted; seed++ {
		crashes := sim.Crashes(seed, *requests, *segmentUnits)
		if len(crashes) == 0 || !strings.HasPrefix(crashes[len(crashes)-1].Cause, *report) {
			continue
		}
		crash := crashes[len(crashes)-1]
		recording := crash.Recording()
		replayed, err := actors.Replay(recording)
		if err != nil {
			log.Fatalf("seed %d: %v", seed, err)
		}
		if replayed.MidEpoch != *midEpoch || strings.Contains(string(recording), `"invariant"`) {
			// Where a lost hold was injected, the crash may not be the bug's.
			continue
		}
		found++
		if fault := replayed.Fault; fault != nil && kindOf(fault.Cause) == kindOf(crash.Cause) {
			sameKind++
			if fault.Cause == crash.Cause {
				same++
			}
		}
		if err := os.WriteFile(filepath.Join(*folder, fmt.Sprint(seed)), recording, 0o600); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(found, sameKind, same)
}
