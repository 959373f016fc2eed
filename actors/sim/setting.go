package sim

import (
	"math/rand/v2"
	"time"

	"troupe/actors/internal/cache"
	"troupe/messages"
)

const (
	workerTimeout = 400 * time.Millisecond
	maxRestarts   = 25
	// largestImage is within the smallest step budget that is drawn.
	largestImage = 24
)

// finale is how a run ends.
type finale string

const (
	// finish lets every request end, and then fills the whole pool with one.
	finish finale = "finish"
	// shutdown stops the engine under load.
	shutdown finale = "shutdown"
	// giveUp breaks a device for good, so that recovery must give up.
	giveUp finale = "give-up"
)

// setting is what a seed draws before the run.
type setting struct {
	cache.Config
	StallTokens, DraftBudgetTokens int
	LongStepTokens                 int
	Clients, CreditTokens          int
	// FaultEvery is the mean time between faults, or 0 for none.
	FaultEvery time.Duration
	// SparesKV leaves out the faults that damage KV, so that all of it must be kept.
	SparesKV bool
	// CrashOneIn is the odds against a panic on the first message of each kind, or 0 for none.
	CrashOneIn int
	// InlinePercent is how often a sender runs an idle inline actor itself.
	InlinePercent int
	// ParallelPercent is how often any other idle actor runs before its sender goes on.
	ParallelPercent int
	Finale          finale
	// Engines counts them. All but one may give up at any time, after FragileRestarts.
	Engines, FragileRestarts int
	// LongRecovery is how long requests wait for an engine before they move.
	LongRecovery time.Duration
}

// dice draws the run's random choices.
type dice struct{ *rand.Rand }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(most time.Duration) time.Duration { return time.Duration(d.Int64N(int64(most))) }

// delay is mostly short, and now and then longer than a step.
func (d dice) delay() time.Duration {
	if d.oneIn(40) {
		return d.upTo(8 * time.Millisecond)
	}
	return d.upTo(100 * time.Microsecond)
}

func drawSetting(d dice) setting {
	s := setting{
		Clients: oneOf(d, 1, 4, 8, 16, 32), CreditTokens: oneOf(d, 2, 8, 64),
		FaultEvery: oneOf(d, 0, 60*time.Millisecond, 300*time.Millisecond, time.Second),
		Finale:     oneOf(d, finish, finish, finish, finish, shutdown, giveUp),
	}
	s.ProgressTokens = oneOf(d, 32, 64, 4096)
	s.Overlap = !d.oneIn(3)
	s.LongStepTokens = oneOf(d, 0, 0, 64)
	s.Engines = oneOf(d, 1, 1, 1, 1, 2, 2, 3)
	s.FragileRestarts = oneOf(d, 1, 4, maxRestarts)
	s.LongRecovery = oneOf(d, 10*time.Millisecond, 100*time.Millisecond)
	s.SparesKV = d.oneIn(4)
	s.CrashOneIn = oneOf(d, 0, 20, 20, 6, 6, 3)
	s.InlinePercent = oneOf(d, 100, 100, 50, 0)
	s.ParallelPercent = oneOf(d, 0, 10, 50)
	s.Layout = messages.Layout{
		PageBytes: oneOf[int64](d, 1<<20, 32<<20), WindowTokens: oneOf(d, 16, 32, 34, 40, 64),
		PagesPerBlock: [messages.MaxGroups]int{1, oneOf(d, 1, 1, 5, 5, 10, 10, 0)},
	}
	s.Ranks, s.PrefixCaching = oneOf(d, 1, 1, 2, 2, 4), !d.oneIn(12)
	s.MaxStepTokens, s.MaxStepRows, s.StallTokens = oneOf(d, largestImage, 64, 256), oneOf(d, 2, 8, 32), oneOf(d, 0, 0, 16)
	s.DraftTokens, s.DraftBudgetTokens = oneOf(d, 0, 1, 4, 4, 8), oneOf(d, 16, 128)
	// From a pool that barely fits one request to one that fits a dozen.
	s.Pages[messages.Device] = s.Layout.PeakPages(oneOf(d, 128, 256), largestImage)*oneOf(d, 1, 1, 2, 3, 12) + d.IntN(10)
	s.Pages[messages.Host] = s.Pages[messages.Device] * oneOf(d, 0, 1, 4, 8, 32) / 2
	return s
}

// capacity returns the longest request with these images that fits the pool.
func (s *setting) capacity(images []messages.Image) int {
	return s.Layout.CapacityTokens(s.Pages[messages.Device], cache.PeakChunk(images, s.DraftTokens))
}
