//go:build cuda

package experts

// #include "experts.h"
import "C"

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/ops"
)

const (
	warpThreads = 32
	// A tile has room for headroom times an expert's even share of the choices, since
	// real routing is skewed and a second tile reads the weights again.
	headroom = 3
	// Larger tiles than mostTileTokens would be left half empty too often.
	mostTileTokens = 128
)

// Run queues e, whose matrices are gateUp and down. The rows of e.In and e.Out start
// on multiples of 16 bytes.
func Run(s *driver.Stream, e ops.Experts, gateUp, down product.Weights) {
	experts, rows, hidden, width := e.Logits.Cols, e.In.Rows, e.In.Cols, down.Cols
	if experts > C.MOST_EXPERTS || e.Chosen > C.MOST_CHOSEN {
		s.Fail(fmt.Errorf("CUDA chooses at most %d of %d experts, not %d of %d", C.MOST_CHOSEN, C.MOST_EXPERTS, e.Chosen, experts))
		return
	}
	choices := rows * e.Chosen
	if choices == 0 {
		return
	}
	expected := min(rows, driver.Blocks(headroom*choices, experts), mostTileTokens)
	groups := product.Groups{TileTokens: min(product.TileTokens(s.Device, gateUp, expected), product.TileTokens(s.Device, down, expected))}
	groups.MostTiles = min(choices, experts+choices/groups.TileTokens)

	// The scratch has 8 bytes for each choice and hidden column, of which this takes 4,
	// and 12 for each inner column, of which it takes 2. That leaves room for a
	// product's input in fp8, and for the lists.
	next := e.Scratch.Addr
	take := func(rows, cols int, dtype ops.DType) ops.Tensor {
		t := ops.Dense(next, rows, cols, dtype)
		next += ops.Addr(t.Bytes())
		return t
	}
	list := func(words int) C.uint64_t { return C.uint64_t(take(words, 1, ops.I32).Addr) }
	sortedIn := take(choices, hidden, ops.BF16)
	sortedOut := take(choices, hidden, ops.BF16)
	inner := take(choices, width, ops.BF16)
	rounded := take(choices, product.RoundedRowBytes(max(hidden, width)), ops.FP8)
	a := C.ExpertsArguments{
		out: C.uint64_t(e.Out.Addr), out_stride: C.int32_t(e.Out.Stride),
		in: C.uint64_t(e.In.Addr), in_stride: C.int32_t(e.In.Stride),
		logits: C.uint64_t(e.Logits.Addr), logit_stride: C.int32_t(e.Logits.Stride), scales: C.uint64_t(e.Scales.Addr),
		sorted_in: C.uint64_t(sortedIn.Addr), sorted_out: C.uint64_t(sortedOut.Addr),
		chosen_experts: list(choices), shares: list(choices), places: list(choices),
		tiles: list(groups.MostTiles * C.sizeof_TokenTile / ops.I32.Bytes()), tile_count: list(1),
		rows: C.int32_t(rows), hidden: C.int32_t(hidden), experts: C.int32_t(experts), chosen: C.int32_t(e.Chosen),
		tile_tokens: C.int32_t(groups.TileTokens),
	}
	groups.Tiles = driver.Ptr(a.tiles)
	groups.Count = driver.Ptr(a.tile_count)

	launch := func(name string, grid driver.Grid, threads int) {
		driver.Launch(s, driver.Kernel{Module: "experts", Name: name, Grid: grid, Threads: threads, Overlap: true}, &a)
	}
	const rowThreads = 128
	eachRow := driver.Grid{X: rows, Y: driver.Blocks(hidden, C.THREAD_COLS*rowThreads)}
	sortingWarps := driver.Blocks(min(max(experts, choices), C.MOST_EXPERTS), warpThreads)
	launch("experts_route", driver.Grid{X: rows}, warpThreads)
	launch("experts_sort", driver.Grid{X: 1}, sortingWarps*warpThreads)
	launch("experts_gather", eachRow, rowThreads)
	scratch := product.Scratch{Start: driver.Ptr(rounded.Addr), Bytes: rounded.Bytes()}
	product.Product{Out: inner, X: sortedIn, Weights: gateUp, Gated: true, Activation: e.Activation, Groups: &groups, Rounded: scratch}.Run(s)
	product.Product{Out: sortedOut, X: inner, Weights: down, Groups: &groups, Rounded: scratch}.Run(s)
	launch("experts_mix", eachRow, rowThreads)
}
