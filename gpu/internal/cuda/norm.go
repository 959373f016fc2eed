//go:build cuda

package cuda

// #include "norm.h"
import "C"

import (
	"fmt"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// threadsFor returns the size of a block that holds a row of x.
func (d *device) threadsFor(x ops.Tensor) int {
	threads := driver.Blocks(x.Cols, C.PIECES*pieceCols*warpThreads) * warpThreads
	if threads > C.MOST_NORM_THREADS {
		d.stream.Fail(fmt.Errorf("a hidden size of %d is over the limit of %d on CUDA", x.Cols, C.PIECES*pieceCols*C.MOST_NORM_THREADS))
	}
	return threads
}

func (d *device) Norm(dst, x, gain ops.Tensor, eps float32) {
	launch(d, "norm", "norm_rows", driver.Grid{X: x.Rows}, d.threadsFor(x), &C.NormArguments{
		dst: d.rowsOf(dst), x: d.rowsOf(x), gain: C.uint64_t(gain.Addr), cols: C.int32_t(x.Cols), eps: C.float(eps),
	})
}

func (d *device) Add(r ops.Residual) {
	threads, eachRow := d.threadsFor(r.X), driver.Grid{X: r.X.Rows}
	add := C.AddArguments{
		x: d.rowsOf(r.X), y: d.rowsOf(r.Y), next: d.rowsOf(r.Next),
		post_gain: C.uint64_t(r.PostGain.Addr), next_gain: C.uint64_t(r.NextGain.Addr),
		rows: C.int32_t(r.X.Rows), cols: C.int32_t(r.X.Cols), scale: C.float(r.Scale), eps: C.float(r.Eps),
	}
	switch {
	case r.Fork.Given():
		fork := C.ForkArguments{add: add}
		for i, out := range r.Fork.Outs {
			fork.outs[i] = d.rowsOf(out)
			fork.gains[i] = C.uint64_t(r.Fork.Gains[i].Addr)
		}
		launch(d, "norm", "add_forking", eachRow, threads, &fork)
	case r.Join.Given():
		launch(d, "norm", "add_joining", eachRow, threads, &C.JoinArguments{
			add: add, z: d.rowsOf(r.Join.Z), y_gain: C.uint64_t(r.Join.YGain.Addr), z_gain: C.uint64_t(r.Join.ZGain.Addr),
		})
	default:
		// So many threads fit in a multiprocessor's registers.
		const residentThreads = 768
		grid := driver.Grid{X: min(r.X.Rows, d.gpu.Multiprocessors*max(1, residentThreads/threads))}
		launch(d, "norm", "add_residual", grid, threads, &add)
	}
}
