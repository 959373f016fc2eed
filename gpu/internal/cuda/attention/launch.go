//go:build cuda

package attention

// #include "arguments.h"
import "C"

import (
	"fmt"
	"math"
	"unsafe"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// work is the sequences that one launch serves.
type work struct {
	// arguments lacks only how the work is divided.
	arguments C.Arguments
	// tiles is the most tiles that there can be for a KV head.
	tiles int
	// pairs is the most that one sequence has.
	pairs int
	// partialBytes is the room for partial results.
	partialBytes int
}

// launch queues the kernel, and then the merging of the tiles that it splits.
func (k kernel) launch(s *driver.Stream, w work) {
	if w.tiles == 0 {
		return
	}
	blocks := k.divide(&w)
	a := &w.arguments
	if k.launchThinWindow(s, w) {
		return
	}
	cluster := 1
	if k.twins {
		cluster = 2
	}
	grid := driver.Grid{X: cluster * int(a.kv_heads), Y: blocks}
	tiling := panelTiling
	if k.family == "decode" {
		// Its blocks take one job after another.
		a.jobs = C.int(blocks) * a.kv_heads
		grid = driver.Grid{X: min(int(a.jobs), k.resident)}
		tiling = blockTiling
	}
	if k.usesPoolMap {
		a.has_pool_map = 1
		*(*driver.TensorMap)(unsafe.Pointer(&a.pool_map)) = s.TensorMap(tiling(a))
	}
	driver.Launch(s, driver.Kernel{
		Module: "attention_" + k.family, Name: "attention_" + k.family + "_" + k.variant + k.suffix,
		Grid: grid, Cluster: cluster,
		Threads: k.threads, SharedBytes: k.sharedBytes, Overlap: true,
	}, a)
	if a.split_blocks > 0 {
		launchMerge(s, a, min(w.tiles, int(a.split_blocks)/2))
	}
}

// launchMerge queues the adding up of at most so many split tiles.
func launchMerge(s *driver.Stream, a *C.Arguments, tiles int) {
	// A thread takes one element if the card then runs all blocks at once, and otherwise four.
	const residentThreads = C.MERGE_RESIDENT_BLOCKS * C.MERGE_THREADS
	const warpThreads = 32
	elements := 1
	if tiles*int(a.kv_heads*a.slot_pairs*a.head_dim) > residentThreads*s.Device.Multiprocessors {
		elements = 4
	}
	pairThreads := max(warpThreads, int(a.head_dim)/elements)
	threads := min(pairThreads, C.MERGE_THREADS)
	driver.Launch(s, driver.Kernel{
		Module: "attention_merge", Name: fmt.Sprint("attention_merge_", elements),
		Grid:    driver.Grid{X: int(a.slot_pairs) * pairThreads / threads, Y: int(a.kv_heads), Z: tiles},
		Threads: threads, Overlap: true,
	}, a)
}

// divide says in the arguments how the work is shared out, and returns the most
// blocks that there can be for a KV head.
func (k kernel) divide(w *work) (blocks int) {
	a := &w.arguments
	a.tile_pairs = C.int(k.tilePairs)
	a.slot_pairs = C.int(min(w.pairs, k.tilePairs))
	oneTileEach := w.pairs <= k.tilePairs && w.tiles == int(a.sequence_count)
	if oneTileEach {
		a.one_tile_each = 1
	}
	splitBlocks := k.resident / int(a.kv_heads)
	// Only a full layer has several segments.
	if dense := a.sequences == 0; dense || a.window > 0 || splitBlocks < 2 {
		if oneTileEach {
			a.even_blocks = 1
		}
		return w.tiles
	}
	slotBytes := int(a.kv_heads*a.slot_pairs*(a.head_dim+C.PARTIAL_EXTRA)) * ops.F32.Bytes()
	a.split_blocks = C.int(splitBlocks)
	a.partial_slots = C.int(w.partialBytes / slotBytes)
	if oneTileEach && w.tiles == 1 {
		a.even_blocks = a.split_blocks
	}
	return w.tiles + splitBlocks - 1
}

// panelTiling sees the pool as rows of one key each, with no known end. A box is
// one panel of one block.
func panelTiling(a *C.Arguments) driver.Tiling {
	return driver.Tiling{
		Base: driver.Ptr(a.keys), ElementBytes: 1, SwizzleBytes: panelRowBytes,
		Sizes: []int{int(a.key_bytes), math.MaxInt32}, StrideBytes: []int{int(a.key_bytes)},
		Box: []int{panelRowBytes, messages.BlockTokens},
	}
}

// blockTiling has the same rows. A box is all the panels of one block, one after another.
func blockTiling(a *C.Arguments) driver.Tiling {
	panels := int(a.key_bytes) / panelRowBytes
	return driver.Tiling{
		Base: driver.Ptr(a.keys), ElementBytes: 1, SwizzleBytes: panelRowBytes,
		Sizes: []int{panelRowBytes, math.MaxInt32, panels}, StrideBytes: []int{int(a.key_bytes), panelRowBytes},
		Box: []int{panelRowBytes, messages.BlockTokens, panels},
	}
}
