//go:build cuda

package product

// #include "operands.h"
import "C"

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// RoundedBytes is a good size for [Product.Rounded]. The 31B's widest input fits for 3,072 tokens.
const RoundedBytes = 64 << 20

// Scratch is memory that a product may overwrite.
type Scratch struct {
	// Start is a multiple of 16.
	Start driver.Ptr
	Bytes int
}

// TakesFP8 reports whether products with m round their activations to fp8, with a scale for
// each token. That needs fp8 instructions, and weights whose scales can wait for the finished sum.
func TakesFP8(d *driver.Device, m ops.Matrix) bool {
	return d.Hopper && m.DType == ops.FP8 && m.HasRowScales()
}

// RoundedRowBytes returns what a row of so many inputs takes of [Product.Rounded], with its scale.
func RoundedRowBytes(inputs int) int { return roundUp(inputs, chunkBytes) + ops.F32.Bytes() }

// xFormat returns the format in which the kernels of w read x.
func (w Weights) xFormat() ops.DType {
	if w.decoder.name == "NATIVE8" {
		return ops.FP8
	}
	return ops.BF16
}

// runInFP8 rounds X and multiplies it, for as many tokens at a time as p.Rounded holds.
func (p Product) runInFP8(s *driver.Stream) {
	const tileTokens = 256
	turnTokens := p.Rounded.Bytes / RoundedRowBytes(p.X.Cols)
	if turnTokens < p.X.Rows {
		turnTokens = turnTokens / tileTokens * tileTokens
		if turnTokens == 0 || p.Groups != nil {
			s.Fail(fmt.Errorf("%d bytes are too few for %d rows of %d inputs in fp8", p.Rounded.Bytes, p.X.Rows, p.X.Cols))
			return
		}
	}
	for first := 0; first < p.X.Rows; first += turnTokens {
		tokens := min(turnTokens, p.X.Rows-first)
		turn := p
		turn.Out = p.Out.RowRange(first, tokens)
		turn.X = ops.Dense(ops.Addr(p.Rounded.Start), tokens, roundUp(p.X.Cols, chunkBytes), ops.FP8)
		scales := p.Rounded.Start.Add(turn.X.Bytes())
		quantize(s, turn.X, scales, p.X.RowRange(first, tokens))
		turn.launch(s, scales)
	}
}

// quantize queues the rounding of x into dst, and the writing of each row's scale.
func quantize(s *driver.Stream, dst ops.Tensor, scales driver.Ptr, x ops.Tensor) {
	// A thread is quickest with one chunk, but a block of over usualThreads does not fit beside a product.
	const warpThreads, usualThreads, mostThreads = 32, 384, 1024
	chunks := dst.Cols / chunkBytes
	threads := roundUp(max(min(chunks, usualThreads), driver.Blocks(chunks, C.QUANTIZE_CHUNKS)), warpThreads)
	if threads > mostThreads {
		s.Fail(fmt.Errorf("on this card an fp8 matrix has at most %d inputs, but one has %d; raise --tensor-parallel-size",
			mostThreads*C.QUANTIZE_CHUNKS*chunkBytes, x.Cols))
		return
	}
	kernel := driver.Kernel{Module: "quantize", Name: "quantize_x", Grid: driver.Grid{X: x.Rows}, Threads: threads, Overlap: true}
	driver.Launch(s, kernel, &C.QuantizeArguments{
		out: C.uint64_t(dst.Addr), scales: C.uint64_t(scales), x: C.uint64_t(x.Addr), x_stride: C.int32_t(x.Stride), inputs: C.int32_t(x.Cols),
	})
}
