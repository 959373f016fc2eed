package budget

import (
	"slices"
	"time"
)

const (
	// tinyWorkBytes is enough for an ordinary body, which so never queues behind
	// grammars or images.
	tinyWorkBytes = 2 << 20
	// SmallWorkBytes is the most that a turn may reserve and still queue with the
	// small ones, as an ordinary schema or mask does.
	SmallWorkBytes = 4 << 20
	// mediumBodyBytes is the longest body that arrives apart from the large ones.
	mediumBodyBytes = 4 << 20
	// lastBodiesBytes covers the two bodies that may arrive beyond their parts.
	lastBodiesBytes = mediumBodyBytes + 64<<20
	// UsualBytes is the least memory at which every limit on one request has its
	// full size. With less, the parts of the budget shrink in proportion.
	UsualBytes = 1536 << 20
	// leastBytes is the least memory that is planned for.
	leastBytes = 512 << 20
	// baseBytes is set aside for what no request owns: the tokenizer, the engine's
	// tables, the connections and the runtime. Of those, Gemma 4's tokenizer takes
	// about 70 MiB, and the tape at most 40.
	baseBytes = 192 << 20
)

// Limits are the sizes of a budget's parts. docs/api.md lists them.
type Limits struct {
	// Cores is how many turns run at once.
	Cores int
	// Patience is how long a request waits for memory before it gets [ErrBusy].
	Patience time.Duration

	// ArrivingBytes bounds the medium and the large bodies that are arriving or
	// waiting to be parsed. One more of each may arrive in full.
	ArrivingBytes [2]int
	// WorkBytes is the working memory of the tiny, the small, the medium and the
	// large turns. The last is also the most that one turn can have.
	WorkBytes [4]int
	// HeldBytes bounds all holds together. One request may have half.
	HeldBytes int
	// CacheBytes is the size of each of the two caches, of grammars and of images.
	CacheBytes int
	// StoreBytes bounds the stored responses. It is 0 if there is no store.
	StoreBytes int
}

// HeapBytes returns how large the Go heap may grow in a front that may use
// memoryBytes. The rest is for the program's code and for the collector's lag.
func HeapBytes(memoryBytes int) int { return memoryBytes / 8 * 7 }

// GarbageBytes returns how much garbage such a front lets gather between collections.
func GarbageBytes(memoryBytes int) int { return memoryBytes / 8 }

// NewLimits divides a front's memory and cores.
func NewLimits(memoryBytes, cores int) Limits {
	heapBytes := HeapBytes(max(memoryBytes, leastBytes))
	const fixedBytes = baseBytes + lastBodiesBytes
	scale := float64(heapBytes-fixedBytes) / float64(HeapBytes(UsualBytes)-fixedBytes)
	// part gives the size of a part that has usualMiB at UsualBytes, and stops
	// growing at mostMiB.
	part := func(usualMiB, mostMiB int) int { return min(int(scale*float64(usualMiB)), mostMiB) << 20 }
	limits := Limits{
		Cores:         max(1, cores-1),
		Patience:      time.Minute,
		ArrivingBytes: [2]int{part(16, 64), part(32, 128)},
		WorkBytes:     [4]int{part(16, 64), max(part(32, 128), 2*SmallWorkBytes), part(96, 384), part(512, 1536)},
		CacheBytes:    part(48, 256),
	}
	limits.HeldBytes = heapBytes - fixedBytes - 2*limits.CacheBytes
	for _, bytes := range slices.Concat(limits.ArrivingBytes[:], limits.WorkBytes[:]) {
		limits.HeldBytes -= bytes
	}
	return limits
}

// WithStore returns limits in which stored responses have a quarter of the holds' memory.
func (l Limits) WithStore() Limits {
	l.StoreBytes = l.HeldBytes / 4
	l.HeldBytes -= l.StoreBytes
	return l
}

// MostWorkBytes returns the most that one turn can reserve.
func (l Limits) MostWorkBytes() int { return l.WorkBytes[len(l.WorkBytes)-1] }

// MostHeldBytes returns the most that one request can hold.
func (l Limits) MostHeldBytes() int { return l.HeldBytes / 2 }
