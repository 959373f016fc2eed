//go:build cuda

package attention

// #include "arguments.h"
import "C"

import (
	"fmt"
	"math"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// The scratch memory holds the spill slots, their owners, the counters, and then the partial results.
const (
	spillsBytes  = C.SPILL_SLOTS * C.SPILL_BYTES
	ownersBytes  = (C.SPILL_SLOTS*4 + 255) / 256 * 256
	counterBytes = 256
)

// partialBytes grows with the card, as the contexts that it can hold do. A batch that
// needs more gets the same results, from fewer blocks.
func partialBytes(d *driver.Device) int { return int(d.TotalBytes / 512) }

// ScratchBytes returns the size of the scratch memory that [Paged] needs on d.
func ScratchBytes(d *driver.Device) int {
	return spillsBytes + ownersBytes + counterBytes + partialBytes(d)
}

// Prepare queues the setting up of new scratch memory. Only [Paged] may use it afterwards.
func Prepare(s *driver.Stream, scratch driver.Ptr) {
	if most := C.SPILL_SLOTS / C.SPILLS_A_MULTIPROCESSOR; s.Device.Multiprocessors > most {
		s.Fail(fmt.Errorf("CUDA attention serves up to %d multiprocessors, and %s has %d", most, s.Device.Name, s.Device.Multiprocessors))
	}
	s.Fill(scratch.Add(spillsBytes), 0, ownersBytes+counterBytes)
}

// Paged is ops.Math.Attend. It leaves alone the rows that no sequence covers.
func Paged(s *driver.Stream, scratch driver.Ptr, dst, q ops.Tensor, batch *ops.Batch, kv ops.KV, scale float32) {
	if kv.HeadDim != 64 && kv.HeadDim != 128 && kv.HeadDim != 256 && kv.HeadDim != 512 {
		s.Fail(fmt.Errorf("CUDA attention has head sizes 64, 128, 256 and 512, not %d; use --device cpu", kv.HeadDim))
		return
	}
	keyScale, valueScale := kv.Scales()
	a := newArguments(dst, q, kv.Heads, kv.HeadDim, scale*keyScale)
	a.value_scale = C.float(valueScale)
	readFromPool(&a, batch, kv)
	a.spills = C.uint64_t(scratch)
	a.spill_owners = a.spills + spillsBytes
	a.counters = a.spill_owners + ownersBytes
	a.partials = a.counters + counterBytes
	ratio := int(a.ratio)

	if pairs := batch.ShortRows * ratio; batch.Short > 0 && pairs > 0 {
		k := chooseKernel(s.Device, kv, pairs)
		a.sequence_count = C.int(batch.Short)
		k.launch(s, work{a, batch.Short * k.tiles(pairs), pairs, partialBytes(s.Device)})
	}
	if len(batch.Long) > 0 {
		most := 0
		for _, sequence := range batch.Long {
			most = max(most, int(sequence.Rows)*ratio)
		}
		k := chooseKernel(s.Device, kv, most)
		tiles := 0
		for _, sequence := range batch.Long {
			tiles += k.tiles(int(sequence.Rows) * ratio)
		}
		a.sequences += C.uint64_t(batch.Short * ops.SequenceWords * ops.I32.Bytes())
		a.sequence_count = C.int(len(batch.Long))
		k.launch(s, work{a, tiles, most, partialBytes(s.Device)})
	}
}

// Dense is ops.Math.AttendAll. k and v must have the same stride.
func Dense(s *driver.Stream, dst, q, k, v ops.Tensor, headDim int, scale float32) {
	if headDim != 64 && headDim != 72 && headDim != 128 {
		s.Fail(fmt.Errorf("CUDA attention over images has head sizes 64, 72 and 128, not %d; use --device cpu", headDim))
		return
	}
	if k.Stride != v.Stride {
		s.Fail(fmt.Errorf("dense attention got keys of stride %d and values of stride %d", k.Stride, v.Stride))
		return
	}
	a := newArguments(dst, q, q.Cols/headDim, headDim, scale)
	a.keys = C.uint64_t(k.Addr)
	a.values = C.uint64_t(v.Addr)
	a.key_bytes = C.int(k.Stride * ops.BF16.Bytes())
	a.head_bytes = C.int(headDim * ops.BF16.Bytes())
	a.page_bytes = C.int64_t(a.key_bytes) * messages.BlockTokens
	a.dense_rows = C.int(q.Rows)
	wide := wideKernel(s.Device, headDim, ops.BF16)
	wide.launch(s, work{arguments: a, tiles: wide.tiles(q.Rows), pairs: q.Rows})
}

func newArguments(dst, q ops.Tensor, kvHeads, headDim int, scale float32) C.Arguments {
	ratio := q.Cols / headDim / kvHeads
	return C.Arguments{
		out:           C.uint64_t(dst.Addr),
		out_stride:    C.int(dst.Stride),
		q:             C.uint64_t(q.Addr),
		q_stride:      C.int(q.Stride),
		kv_heads:      C.int(kvHeads),
		ratio:         C.int(ratio),
		head_dim:      C.int(headDim),
		ratio_inverse: C.uint32_t((1<<31 + ratio - 1) / ratio),
		scale_log2:    C.float(scale * math.Log2E),
		value_scale:   1,
	}
}

// readFromPool points the arguments at a batch's keys and values.
func readFromPool(a *C.Arguments, batch *ops.Batch, kv ops.KV) {
	a.keys = C.uint64_t(kv.Pool) + C.uint64_t(kv.Offset)
	a.values = a.keys + C.uint64_t(kv.SlabBytes()/2)
	a.key_bytes = C.int(kv.HeadDim * kv.DType.Bytes())
	a.head_bytes = a.key_bytes * messages.BlockTokens
	a.page_bytes = C.int64_t(kv.PageBytes)
	a.group = C.int(kv.Group)
	a.pages_per_block = C.int(kv.PagesPerBlock)
	a.window = C.int(kv.WindowTokens)
	if batch.Deterministic && kv.WindowTokens == 0 {
		a.fixed_segments = 1
	}
	a.sequences = C.uint64_t(batch.Sequences.Addr)
	a.positions = C.uint64_t(batch.Positions.Addr)
	a.last_keys = C.uint64_t(batch.LastKeys[kv.Group].Addr)
	a.heap = C.uint64_t(batch.Heap) + C.uint64_t(kv.Page*ops.I32.Bytes())
}
