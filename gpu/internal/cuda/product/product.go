//go:build cuda

package product

// #include "product.h"
import "C"

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// chunkBytes is the unit in which kernels read their operands.
const chunkBytes = 16

// Product is Out = X·Weightsᵀ.
type Product struct {
	// Out is BF16 or F32. X is BF16, and its rows start on multiples of 16 bytes.
	Out, X  ops.Tensor
	Weights Weights
	// Gated makes it Out = Activation(X·gateᵀ) ⊙ X·upᵀ in BF16, where Weights has the
	// gate's rows and then as many of up. Both products are rounded to BF16 first.
	Gated      bool
	Activation ops.Activation
	// Groups, if not nil, gives each run of X's rows its own part of Weights.
	Groups *Groups
	// Rounded is where X goes in fp8, if [TakesFP8] says so. With Groups it must hold all rows at once.
	Rounded Scratch
}

// Groups says which expert each row of X goes to. The experts' matrices lie one
// after another in the weights.
type Groups struct {
	// Tiles is a list of TokenTile (product.h) on the device, and Count its int32 length.
	Tiles, Count driver.Ptr
	// MostTiles bounds Count.
	MostTiles int
	// TileTokens bounds a tile's tokens. It comes from TileTokens.
	TileTokens int
	// Settled says that another product runs between the kernel that writes the list and this
	// one. The list is then complete when this one starts, so it can fetch weights early.
	Settled bool
}

// halves returns how many rows of the weights make one output.
func (p Product) halves() int {
	if p.Gated {
		return 2
	}
	return 1
}

func (p Product) xStrideBytes() int { return p.X.Stride * p.X.DType.Bytes() }

func (p Product) check() error {
	if p.Weights.rowBytes()%chunkBytes != 0 || p.xStrideBytes()%chunkBytes != 0 || p.X.Addr%chunkBytes != 0 {
		return fmt.Errorf("on CUDA a matrix's rows must be a multiple of %d bytes long, but one has %d; use --device cpu",
			chunkBytes, p.Weights.rowBytes())
	}
	if stacked := p.Weights.Rows > p.Out.Cols; stacked && p.Weights.quantized() && p.Out.Cols%BandRows != 0 {
		return fmt.Errorf("on CUDA a quantized gate or expert must have a multiple of %d outputs, but one has %d; use --device cpu",
			BandRows, p.Out.Cols)
	}
	storesPairs := p.Out.DType == ops.BF16 && !p.Gated
	if storesPairs && (p.Out.Cols%2 != 0 || p.Out.Stride%2 != 0 || p.Out.Addr%4 != 0) {
		return fmt.Errorf("on CUDA a layer must have an even number of outputs, but one has %d; use --device cpu", p.Out.Cols)
	}
	return nil
}

// Run queues the product on our own kernel.
func (p Product) Run(s *driver.Stream) {
	if p.X.Rows == 0 {
		return
	}
	if err := p.check(); err != nil {
		s.Fail(err)
		return
	}
	if p.Weights.xFormat() == ops.FP8 {
		p.runInFP8(s)
		return
	}
	p.launch(s, 0)
}

// launch queues the kernel, with X in the format that it reads. Only fp8 has tokenScales.
func (p Product) launch(s *driver.Stream, tokenScales driver.Ptr) {
	plan := p.plan(s.Device)
	a := C.ProductArguments{
		out: C.uint64_t(p.Out.Addr), out_stride: C.int32_t(p.Out.Stride), out_is_f32: flag(p.Out.DType == ops.F32),
		x: C.uint64_t(p.X.Addr), x_stride: C.int32_t(p.X.Stride), token_scales: C.uint64_t(tokenScales),
		weights: p.Weights.arguments(), record_places: p.Weights.recordPlaces(plan.kernel.depth),
		tokens: C.int32_t(p.X.Rows), outputs: C.int32_t(p.Out.Cols), inputs: C.int32_t(p.Weights.Cols),
		gated: flag(p.Gated), activation: C.int32_t(p.Activation),
		tile_tokens: C.int32_t(plan.tileTokens), tile_outputs: C.int32_t(plan.tileOutputs),
		slots: C.int32_t(plan.slots), slot_bytes: C.int32_t(plan.slotBytes), read_once: flag(plan.readOnce),
	}
	if p.Groups != nil {
		a.token_tiles = C.uint64_t(p.Groups.Tiles)
		a.token_tile_count = C.uint64_t(p.Groups.Count)
		a.tiles_are_settled = flag(p.Groups.Settled)
	}
	if s.Device.Hopper {
		p.setMaps(s, &a, plan)
	}
	driver.Launch(s, driver.Kernel{
		Module: fmt.Sprint("product_", p.Weights.bits), Name: plan.kernel.name,
		Grid: driver.Grid{X: plan.blocks}, Threads: 32 * (plan.kernel.teams*plan.kernel.warps + C.COPYING_WARPS),
		SharedBytes: plan.slots*plan.slotBytes + plan.kernel.fixedBytes(), Overlap: true,
	}, &a)
}

func flag(set bool) C.int32_t {
	if set {
		return 1
	}
	return 0
}
