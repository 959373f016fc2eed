// Search runs seeds until one gives a wanted report, and prints that. On other
// seeds, a bug's side effects may trip a different check first.
package main

import (
	"flag"
	"fmt"
	"runtime/debug"
	"strings"

	"troupe/actors/sim"
)

func main() {
	report := flag.String("report", "", "how the report begins")
	seeds := flag.Uint64("seeds", 0, "how many seeds to try")
	requests := flag.Int("requests", 0, "requests for each seed")
	gcPercent := flag.Int("gc-percent", 100, "as GOGC")
	flag.Parse()
	debug.SetGCPercent(*gcPercent)
	for seed := range *seeds {
		if _, err := sim.Run(seed, *requests); err != nil && strings.Contains(err.Error(), "failed: "+*report) {
			fmt.Println(err)
			return
		}
	}
}
