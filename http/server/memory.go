package server

import (
	"math"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"troupe/http/internal/budget"
)

// Without GOMEMLIMIT, the front takes a share of the memory, because the keepers
// may need nearly all of it for the host tier.
const (
	memoryShare      = 16
	mostDefaultBytes = 8 << 30
)

// LimitMemory returns the most memory that this process may use, for
// [ModelConfig], and makes the garbage collector keep below it. That is GOMEMLIMIT
// if it is set. Otherwise it is a share of the cgroup's limit or of the machine's memory.
func LimitMemory() int { return limitMemory() }

var limitMemory = sync.OnceValue(func() int {
	bytes := int(debug.SetMemoryLimit(-1))
	if bytes == math.MaxInt {
		bytes = defaultMemory(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem))
	}
	debug.SetMemoryLimit(int64(budget.HeapBytes(bytes)))
	go boundGarbage(budget.GarbageBytes(bytes))
	return bytes
})

func defaultMemory(available memlimit.Provider) int {
	bytes, err := available()
	if err != nil {
		return budget.UsualBytes
	}
	return int(min(bytes, max(budget.UsualBytes, bytes/memoryShare), mostDefaultBytes))
}
