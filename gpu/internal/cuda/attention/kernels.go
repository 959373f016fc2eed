//go:build cuda

package attention

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// A pair is one query row with one query head: see work.cuh.
const (
	narrowPairs = 16
	widePairs   = 128
	// narrowLeastBytes holds two slots of the largest narrow kernel.
	narrowLeastBytes = 74 << 10
	// wideMostBytes holds four slots of the largest wide kernel.
	wideMostBytes = 148 << 10
)

// kernel is one compiled shape of attention. All add in the order of order.cuh, so the
// choice among them is a matter of speed.
type kernel struct {
	// family names the source file, and variant the head size and format in it.
	family, variant string
	// suffix ends the name of a kernel that is tuned for one kind of load.
	suffix string
	// threads and sharedBytes are a block's.
	threads, sharedBytes int
	// tilePairs is the most pairs in a tile.
	tilePairs int
	// resident is how many tiles the whole device works on at once.
	resident int
	// usesPoolMap has Hopper's copy engine fetch the keys.
	usesPoolMap bool
	// twins gives each tile a cluster of two blocks.
	twins bool
}

// chooseKernel picks the kernel for some sequences of up to so many pairs. Two narrow
// tiles run side by side and share their keys through the cache.
func chooseKernel(d *driver.Device, kv ops.KV, sequences, pairs int, fixedSegments bool) kernel {
	// The wide kernels of head size 256 have no registers left for a full layer's segments.
	if pairs <= 2*narrowPairs || (kv.HeadDim == 256 && kv.WindowTokens == 0) {
		return narrowKernel(d, kv, sequences*driver.Blocks(pairs, narrowPairs), fixedSegments)
	}
	k := wideKernel(d, kv.HeadDim, kv.DType)
	wholeRows := kv.PageBytes%int64(kv.HeadDim*kv.DType.Bytes()) == 0
	k.usesPoolMap = k.family == "hopper" && kv.DType == ops.BF16 && wholeRows
	if k.usesPoolMap && kv.HeadDim == 512 && pairs > k.tilePairs {
		k.suffix = "_twins"
		k.twins = true
		k.tilePairs *= 2
		k.resident /= 2
	}
	return k
}

// narrowKernel runs several blocks on a multiprocessor, so that some stream keys
// while another starts or ends. BenchmarkDecode timed the choices on an H200, where
// two blocks already read as fast as three or four smaller ones.
func narrowKernel(d *driver.Device, kv ops.KV, tiles int, fixedSegments bool) kernel {
	const neighbourBytes = 3 << 10
	k := kernel{
		family: "narrow", variant: variant(kv.HeadDim, kv.DType),
		threads: min(128, kv.HeadDim), sharedBytes: max(narrowLeastBytes, d.SharedBytes/2-neighbourBytes),
		tilePairs: narrowPairs, resident: 2 * d.Multiprocessors,
	}
	switch {
	case d.Hopper && k.variant == "256_fp8" && tiles*kv.Heads > k.resident:
		// Widening bounds this kernel, and more warps with fewer registers hide more of it.
		k.suffix = "_crowded"
		k.sharedBytes = narrowLeastBytes
		k.resident = 3 * d.Multiprocessors
	case blocksAreLone(d, kv, tiles, fixedSegments):
		k.suffix = "_lone"
		k.threads *= 2
		k.sharedBytes = d.SharedBytes
		k.resident = d.Multiprocessors
	}
	return k
}

// blocksAreLone reports whether narrow tiles should get the kernel for one block on a multiprocessor.
func blocksAreLone(d *driver.Device, kv ops.KV, tiles int, fixedSegments bool) bool {
	if kv.WindowTokens > 0 {
		return kv.HeadDim == 256 && tiles*kv.Heads <= d.Multiprocessors
	}
	// A context of 1,024 keys has so many fixed segments, and each gets a block. With fp8, one block
	// on a multiprocessor would widen a long context too slowly.
	const usualSegments = 4
	return fixedSegments && kv.HeadDim == 512 && kv.DType == ops.BF16 && usualSegments*tiles*kv.Heads <= d.Multiprocessors
}

func wideKernel(d *driver.Device, headDim int, dtype ops.DType) kernel {
	k := kernel{
		family: "wide", variant: variant(headDim, dtype),
		threads: 256, sharedBytes: min(wideMostBytes, d.SharedBytes),
		tilePairs: widePairs, resident: d.Multiprocessors,
	}
	if headDim == 72 {
		// Three small blocks share a multiprocessor, so that one's softmax runs beside another's products.
		const blocks, reservedBytes = 3, 1 << 10
		k.threads /= 2
		k.tilePairs /= 2
		k.sharedBytes = d.SharedBytes/blocks - reservedBytes
		k.resident *= blocks
	}
	if headDim == 512 {
		k.tilePairs /= 2
	}
	if d.Hopper && headDim >= 256 {
		const ringBytes, barrierBytes = 224 << 10, 128
		k.family = "hopper"
		k.threads = 384
		k.sharedBytes = ringBytes + barrierBytes
	}
	return k
}

func variant(headDim int, dtype ops.DType) string {
	if dtype == ops.FP8 {
		return fmt.Sprint(headDim, "_fp8")
	}
	return fmt.Sprint(headDim)
}

func (k kernel) tiles(pairs int) int { return driver.Blocks(pairs, k.tilePairs) }
