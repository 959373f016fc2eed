//go:build cuda

package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"troupe/gpu/internal/cuda/attention"
	"troupe/gpu/internal/ops"
)

// heads is Heads in heads.cu.
type heads struct {
	q, k, v                                  rows
	qGain, kGain, frequencies                ops.Addr
	qHeads, kvHeads, headDim, rotated, normV int32
	run                                      int32
	eps                                      float32
}

func (d *device) headsOf(h ops.Heads) heads {
	queries, keys, run := h.Q.Cols/h.HeadDim, h.K.Cols/h.HeadDim, 1
	// Many rows fill the card anyway, so a warp saves work by taking several heads.
	const manyRows, longestRun = 128, 4
	for h.Q.Rows > manyRows && run < longestRun && (queries|keys)%(2*run) == 0 {
		run *= 2
	}
	return heads{
		d.rowsOf(h.Q), d.rowsOf(h.K), d.rowsOf(h.V), h.QGain.Addr, h.KGain.Addr, h.Frequencies.Addr,
		int32(queries), int32(keys), int32(h.HeadDim), int32(h.Frequencies.Cols), asWord(h.NormV), int32(run), h.Eps,
	}
}

func asWord(set bool) int32 {
	if set {
		return 1
	}
	return 0
}

// launchHeads runs a warp for each run of heads in each row, with the smallest of
// the kernel's compiled sizes that holds a head.
func launchHeads[A any](d *device, name string, sizes []int, rows int, h heads, arguments *A) {
	fit := slices.IndexFunc(sizes, func(size int) bool { return size >= int(h.headDim) })
	if fit < 0 || h.headDim%pieceCols != 0 {
		d.stream.Fail(fmt.Errorf("on CUDA such a head's size is a multiple of %d up to %d, not %d; use --device cpu",
			pieceCols, slices.Max(sizes), h.headDim))
		return
	}
	launchPieces(d, "heads", fmt.Sprint(name, "_", sizes[fit]), rows, int((h.qHeads+2*h.kvHeads)/h.run)*warpThreads, arguments)
}

type writeKVArgs struct {
	heads                           heads
	positions, owners, tables, heap ops.Addr
	slabs                           ops.Addr
	pageBytes                       int64
	pagesPerBlock, page, isFP8      int32
	keyFactor, valueFactor          float32
}

func (d *device) WriteKV(h ops.Heads, batch *ops.Batch, kv ops.KV) {
	tables := batch.Sequences.Addr + ops.Addr(unsafe.Offsetof(ops.Sequence{}.Tables)) + 4*ops.Addr(kv.Group)
	keyScale, valueScale := kv.Scales()
	a := writeKVArgs{
		d.headsOf(h), batch.Positions.Addr, batch.Owners.Addr, tables, batch.Heap, kv.Pool + ops.Addr(kv.Offset),
		kv.PageBytes, int32(kv.PagesPerBlock), int32(kv.Page), asWord(kv.DType == ops.FP8), 1 / keyScale, 1 / valueScale,
	}
	launchHeads(d, "write_kv", []int{256, 512}, h.Q.Rows, a.heads, &a)
}

type rotatePatchesArgs struct {
	heads heads
	width int32
}

func (d *device) RotatePatches(h ops.Heads, width int) {
	a := rotatePatchesArgs{d.headsOf(h), int32(width)}
	launchHeads(d, "rotate_patches", []int{128}, h.Q.Rows, a.heads, &a)
}

func (d *device) Attend(dst, q ops.Tensor, batch *ops.Batch, kv ops.KV, scale float32) {
	attention.Paged(d.stream, d.scratch.attention, dst, q, batch, kv, scale)
}

func (d *device) AttendAll(dst, q, k, v ops.Tensor, headDim int, scale float32) {
	attention.Dense(d.stream, dst, q, k, v, headDim, scale)
}
