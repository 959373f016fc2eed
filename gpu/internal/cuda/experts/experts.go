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
	// rowThreads is the size of a block that copies or adds up rows.
	rowThreads = 128
	// A tile has room for headroom times an expert's even share of the choices, since
	// real routing is skewed and a second tile reads the weights again.
	headroom = 3
	// Larger tiles than mostTileTokens would be left half empty too often.
	mostTileTokens = 128
)

// Mixture is an [ops.Experts] with its scratch divided up.
type Mixture struct {
	// arguments serve all the kernels of experts.cu.
	arguments C.ExpertsArguments
	// gateUp and down are the two grouped products.
	gateUp, down product.Product
}

// New prepares e, whose matrices are gateUp and down. It has at least one row, and the rows of
// e.In and e.Out start on multiples of 16 bytes.
func New(d *driver.Device, e ops.Experts, gateUp, down product.Weights) (*Mixture, error) {
	experts, rows, hidden, width := e.Logits.Cols, e.In.Rows, e.In.Cols, down.Cols
	if experts > C.MOST_EXPERTS || e.Chosen > C.MOST_CHOSEN {
		return nil, fmt.Errorf("CUDA chooses at most %d of %d experts, not %d of %d", C.MOST_CHOSEN, C.MOST_EXPERTS, e.Chosen, experts)
	}
	choices := rows * e.Chosen
	expected := min(rows, driver.Blocks(headroom*choices, experts), mostTileTokens)
	groups := &product.Groups{TileTokens: min(product.TileTokens(d, gateUp, expected), product.TileTokens(d, down, expected))}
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
	scratch := product.Scratch{Start: driver.Ptr(rounded.Addr), Bytes: rounded.Bytes()}
	return &Mixture{
		arguments: a,
		gateUp:    product.Product{Out: inner, X: sortedIn, Weights: gateUp, Gated: true, Activation: e.Activation, Groups: groups, Rounded: scratch},
		down:      product.Product{Out: sortedOut, X: inner, Weights: down, Groups: groups, Rounded: scratch},
	}, nil
}

// Route queues the choice of each row's experts, and the sorting of the rows by expert.
func (m *Mixture) Route(s *driver.Stream) {
	rows, experts := int(m.arguments.rows), int(m.arguments.experts)
	if rows <= C.FEW_ROWS {
		warps := max(rows, driver.Blocks(max(experts, rowThreads), warpThreads))
		m.launchRows(s, "experts_route_few", warps*warpThreads)
		return
	}
	sortingWarps := driver.Blocks(min(max(experts, rows*int(m.arguments.chosen)), C.MOST_EXPERTS), warpThreads)
	m.launch(s, "experts_route", driver.Grid{X: rows}, warpThreads)
	m.launch(s, "experts_sort", driver.Grid{X: 1}, sortingWarps*warpThreads)
	m.launchRows(s, "experts_gather", rowThreads)
}

// Run queues the rest. behindProduct says that one of package product's own kernels has
// been queued since Route, so that the experts are known before the first product starts.
func (m *Mixture) Run(s *driver.Stream, behindProduct bool) {
	m.gateUp.Groups.Settled = behindProduct
	m.gateUp.Run(s)
	m.down.Groups.Settled = true
	m.down.Run(s)
	m.launchRows(s, "experts_mix", rowThreads)
}

func (m *Mixture) launch(s *driver.Stream, name string, grid driver.Grid, threads int) {
	// C may not be given a pointer into a struct that holds Go's pointers.
	arguments := m.arguments
	driver.Launch(s, driver.Kernel{Module: "experts", Name: name, Grid: grid, Threads: threads, Overlap: true}, &arguments)
}

// launchRows runs a thread for every THREAD_COLS columns of each row.
func (m *Mixture) launchRows(s *driver.Stream, name string, threads int) {
	m.launch(s, name, driver.Grid{X: int(m.arguments.rows), Y: driver.Blocks(int(m.arguments.hidden), C.THREAD_COLS*threads)}, threads)
}
