//go:build cuda

package cuda

// #include "rows.h"
import "C"

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

const (
	warpThreads = 32
	// pieceCols is how many elements a thread reads at once.
	pieceCols = 8
)

// rows is a tensor of bfloat16 in a kernel's arguments.
type rows = C.Rows

// rowsOf checks that kernels can read t in whole pieces.
func (d *device) rowsOf(t ops.Tensor) rows {
	if t.Given() && (t.DType != ops.BF16 || t.Cols%pieceCols != 0 || t.Stride%pieceCols != 0 || t.Addr%(2*pieceCols) != 0) {
		d.stream.Fail(fmt.Errorf("CUDA needs aligned rows of bfloat16 whose width is a multiple of %d, not %d of %s; use --device cpu",
			pieceCols, t.Cols, t.DType))
	}
	return rows{base: C.uint64_t(t.Addr), stride: C.int64_t(t.Stride)}
}

// column is a list with one word for each row.
type column struct {
	base   ops.Addr
	stride int64
}

func columnOf(t ops.Tensor) column { return column{t.Addr, int64(t.Stride)} }

func launch[A any](d *device, module, name string, grid driver.Grid, threads int, arguments *A) {
	driver.Launch(d.stream, driver.Kernel{Module: module, Name: name, Grid: grid, Threads: threads, Overlap: true}, arguments)
}

// launchPieces runs a thread for each piece of each row.
func launchPieces[A any](d *device, module, name string, rows, pieces int, arguments *A) {
	const threads = 128
	launch(d, module, name, driver.Grid{X: rows, Y: driver.Blocks(pieces, threads)}, threads, arguments)
}
