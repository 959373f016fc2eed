package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"troupe/actors/sim"
	"troupe/cmd/internal/flags"
)

// simulateGCPercent trades memory for time. A run has a small heap and makes much garbage.
const simulateGCPercent = 400

// simulate runs seeds on all cores.
func simulate(args []string) error {
	first, seeds, requests, keepGoing := uint64(0), uint64(1), 1000, false
	command := flags.Command{
		Usage: "Usage: troupe simulate [flags]\n\nRuns the engine's state machines under simulated load and faults. A seed replays exactly.",
		Groups: []flags.Group{{Title: "Run", Flags: []flags.Flag{
			{Name: "seed", Arg: "N", Value: flags.Int(&first, 0, math.MaxInt64), Help: "The first seed"},
			{Name: "seeds", Arg: "N", Value: flags.Int(&seeds, 1, math.MaxInt32), Help: "How many seeds to run"},
			{Name: "requests", Arg: "N", Value: flags.Int(&requests, 1, 1<<20), Help: "Requests for each seed"},
			{Name: "keep-going", Value: flags.Bool(&keepGoing), Help: "Print one line for each seed that fails, instead of stopping at the first"},
		}}},
	}
	if err := parse(command, args); err != nil {
		return err
	}
	debug.SetGCPercent(simulateGCPercent)
	// adding guards total and failed.
	var adding sync.Mutex
	total, failed := sim.NewReport(), 0
	runs, ctx := errgroup.WithContext(context.Background())
	runs.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed < first+seeds && ctx.Err() == nil; seed++ {
		runs.Go(func() error {
			report, err := sim.Run(seed, requests)
			if err != nil && !keepGoing {
				return fmt.Errorf("%w\nreplay it with: troupe simulate --seed %d --requests %d", err, seed, requests)
			}
			adding.Lock()
			defer adding.Unlock()
			total.Add(report)
			if err != nil {
				failed++
				headline, _, _ := strings.Cut(err.Error(), "\n")
				fmt.Println(headline)
			}
			return nil
		})
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	fmt.Print(total)
	if failed > 0 {
		return fmt.Errorf("%d of %d seeds failed; replay one with: troupe simulate --seed N --requests %d", failed, seeds, requests)
	}
	fmt.Printf("seeds %d to %d: no violation, wrong read or hang, and no block wrongly kept or lost\n", first, first+seeds-1)
	return nil
}
