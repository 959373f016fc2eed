//go:build cuda

package cuda

// #include "elementwise.h"
import "C"

import (
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/ops"
)

func (d *device) Embed(dst ops.Tensor, table ops.Matrix, ids ops.Tensor, firstID int, scale float32) {
	rows := d.rowsOf(dst)
	if table.Quantized() {
		product.WeightsOf(d.gpu, table).Embed(d.stream, dst, ids, firstID, scale)
		return
	}
	launchPieces(d, "elementwise", "embed", dst.Rows, dst.Cols/pieceCols, &C.EmbedArguments{
		dst: rows, table: C.uint64_t(table.Addr),
		ids: C.uint64_t(ids.Addr), id_stride: C.int32_t(ids.Stride), first_id: C.int32_t(firstID),
		table_rows: C.int32_t(table.Rows), cols: C.int32_t(table.Cols), scale: C.float(scale),
	})
}

func (d *device) Gate(dst, gate, up ops.Tensor, act ops.Activation) {
	launchPieces(d, "elementwise", "gate", dst.Rows, dst.Cols/pieceCols, &C.GateArguments{
		dst: d.rowsOf(dst), gate: d.rowsOf(gate), up: d.rowsOf(up), cols: C.int32_t(dst.Cols), activation: C.int32_t(act),
	})
}

func (d *device) Clamp(dst, x ops.Tensor, low, high float32) {
	launchPieces(d, "elementwise", "clamp", dst.Rows, dst.Cols/pieceCols, &C.ClampArguments{
		dst: d.rowsOf(dst), x: d.rowsOf(x), cols: C.int32_t(dst.Cols), low: C.float(low), high: C.float(high),
	})
}

func (d *device) Pool(p ops.Pool) {
	launchPieces(d, "elementwise", "pool", p.Out.Rows, p.Out.Cols/pieceCols, &C.PoolArguments{
		out: d.rowsOf(p.Out), in: d.rowsOf(p.In), bias: C.uint64_t(p.Bias.Addr), gain: C.uint64_t(p.Gain.Addr),
		cols: C.int32_t(p.Out.Cols), width: C.int32_t(p.Width), side: C.int32_t(p.Side), scale: C.float(p.Scale),
	})
}

func (d *device) Copy(dst, src ops.Tensor) { d.Gather(dst, src, ops.Tensor{}) }

func (d *device) Gather(dst, src, rows ops.Tensor) {
	size := dst.DType.Bytes()
	var dstStride, srcStride int
	if dst.Rows > 1 || rows.Given() {
		dstStride = dst.Stride * size
		srcStride = src.Stride * size
	}
	pieceBytes := 16
	for (int(dst.Addr|src.Addr)|dstStride|srcStride|dst.Cols*size)%pieceBytes != 0 {
		pieceBytes /= 4
	}
	pieces := dst.Cols * size / pieceBytes
	launchPieces(d, "elementwise", "copy_rows", dst.Rows, pieces, &C.CopyArguments{
		dst: C.uint64_t(dst.Addr), src: C.uint64_t(src.Addr), dst_stride: C.int64_t(dstStride), src_stride: C.int64_t(srcStride),
		rows: C.uint64_t(rows.Addr), rows_stride: C.int64_t(rows.Stride), pieces: C.int32_t(pieces), piece_bytes: C.int32_t(pieceBytes),
	})
}
