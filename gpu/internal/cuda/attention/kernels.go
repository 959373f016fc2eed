//go:build cuda

package attention

// #include "arguments.h"
import "C"

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// A pair is one query row with one query head: see work.cuh.
const (
	decodePairs = 16
	widePairs   = 128
	// decodeMostBytes holds four of the largest steps. On an H200, more reads no faster.
	decodeMostBytes = 160 << 10
	// wideMostBytes holds four slots of the largest wide kernel.
	wideMostBytes = 148 << 10
	// reservedBytes is the shared memory that CUDA keeps for each block.
	reservedBytes = 1 << 10
)

// panelRowBytes is the width of what Hopper's copy engine swizzles: see ring.cuh.
const panelRowBytes = 128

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

// chooseKernel picks the kernel for sequences of up to so many pairs.
func chooseKernel(d *driver.Device, kv ops.KV, pairs int) kernel {
	// Two decode tiles run side by side and share their keys through the cache.
	mostDecodePairs := 2 * decodePairs
	if d.Hopper && kv.HeadDim == 512 {
		// Here the wide kernel is as fast, and faster in long contexts.
		mostDecodePairs = decodePairs
	}
	// The wide kernels of head size 256 have no registers left for a full layer's segments.
	if pairs <= mostDecodePairs || (kv.HeadDim == 256 && kv.WindowTokens == 0) {
		return decodeKernel(d, kv, pairs)
	}
	k := wideKernel(d, kv.HeadDim, kv.DType)
	k.usesPoolMap = k.family == "hopper" && kv.DType == ops.BF16 && poolIsRows(kv)
	if k.usesPoolMap && kv.HeadDim == 512 && pairs > k.tilePairs {
		k.suffix = "_twins"
		k.twins = true
		k.tilePairs *= 2
		k.resident /= 2
	}
	return k
}

// poolIsRows reports whether a tensor map can see the pool as rows of whole panels, one key to a row.
func poolIsRows(kv ops.KV) bool {
	keyBytes := int64(kv.HeadDim * kv.DType.Bytes())
	return keyBytes >= panelRowBytes && kv.PageBytes%keyBytes == 0
}

func decodeKernel(d *driver.Device, kv ops.KV, pairs int) kernel {
	k := kernel{
		family: "decode", variant: variant(kv.HeadDim, kv.DType), suffix: "_16",
		threads: C.DECODE_THREADS, sharedBytes: min(decodeMostBytes, d.SharedBytes),
		tilePairs: decodePairs, resident: d.Multiprocessors, usesPoolMap: d.Hopper && poolIsRows(kv),
	}
	if pairs <= decodePairs/2 {
		k.suffix = "_8"
	}
	if kv.HeadDim == 64 {
		// Steps are so small here that two blocks share a multiprocessor.
		k.sharedBytes = d.SharedBytes/2 - reservedBytes
		k.resident *= 2
	}
	return k
}

func wideKernel(d *driver.Device, headDim int, dtype ops.DType) kernel {
	k := kernel{
		family: "wide", variant: variant(headDim, dtype),
		threads: 256, sharedBytes: min(wideMostBytes, d.SharedBytes),
		tilePairs: widePairs, resident: d.Multiprocessors,
	}
	if headDim == 72 {
		// Three small blocks share a multiprocessor, so that one's softmax runs beside another's products.
		const blocks = 3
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
