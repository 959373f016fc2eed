//go:build cuda

package store

import (
	"fmt"
	"time"
)

const (
	// usualContextBytes stands in for a context's size where NVML cannot see this
	// process, as in a container.
	usualContextBytes = 640 << 20
	// The driver may still be freeing the memory of a keeper that was just killed.
	freeingTime = 2 * time.Second
)

// Budget implements ops.Store.
func (s *Store) Budget() (bytes int64, limited bool, err error) {
	id, sharers := s.setup.DeviceIDs[s.rank], int64(0)
	for _, other := range s.setup.AllDevices() {
		if other == id {
			sharers++
		}
	}
	contextBytes := s.ownBytes()
	for deadline := time.Now().Add(freeingTime); ; time.Sleep(20 * time.Millisecond) {
		free, total, err := s.memory()
		if err != nil {
			return 0, true, err
		}
		// The keeper's context is already counted in what is not free.
		part := int64(s.setup.MemoryShare*float64(total))/sharers - contextBytes
		// A fixed pool takes the place of the share, so that need not be free.
		if part <= free || s.setup.KVBytes > 0 {
			return max(0, part-contextBytes-s.needs.WorkerBytes), true, nil
		}
		if time.Now().After(deadline) {
			return 0, true, fmt.Errorf("GPU %d has %.1f of %.1f GiB free, but --gpu-memory-utilization %g needs %.1f GiB for rank %d; "+
				"lower it or stop other programs on the card", id, gib(free), gib(total), s.setup.MemoryShare, gib(part), s.rank)
		}
	}
}

func gib(bytes int64) float64 { return float64(bytes) / (1 << 30) }
