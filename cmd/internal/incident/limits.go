package incident

import (
	"fmt"
	"runtime/metrics"
	"time"
)

// Limits bound the reading and the replay of a file. A small file can ask for any amount of
// work, and a bug that is replayed may itself be a loop.
type Limits struct {
	// Time is how long it may take.
	Time time.Duration
	// MemoryGiB is how much the process may hold.
	MemoryGiB float64
}

// watchEvery is how often the memory is looked at.
const watchEvery = 10 * time.Millisecond

// Run returns the error of work, or its own once a limit is passed. Nothing can stop the
// work then, so the process must exit.
func (l Limits) Run(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	timeout := time.After(l.Time)
	watch := time.Tick(watchEvery)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for {
		select {
		case err := <-done:
			return err
		case <-timeout:
			return fmt.Errorf("gave up on the file after %s; if you trust it, raise --timeout", l.Time)
		case <-watch:
			metrics.Read(heap)
			if float64(heap[0].Value.Uint64()) > l.MemoryGiB*(1<<30) {
				return fmt.Errorf("gave up on the file, which needs over %g GiB of memory; if you trust it, raise --max-memory", l.MemoryGiB)
			}
		}
	}
}
