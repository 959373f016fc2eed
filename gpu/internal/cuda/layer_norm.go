//go:build cuda

package cuda

// #include "layer_norm.h"
import "C"

import (
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

func (d *device) LayerNorm(n ops.LayerNorm) {
	const threads = 256
	launch(d, "layer_norm", "layer_norm", driver.Grid{X: n.In.Rows}, threads, &C.LayerNormArguments{
		out: d.rowsOf(n.Out), in: d.rowsOf(n.In), in_bias: C.uint64_t(n.InBias.Addr),
		gain: C.uint64_t(n.Gain.Addr), bias: C.uint64_t(n.Bias.Addr), cols: C.int32_t(n.In.Cols), eps: C.float(n.Eps),
	})
}
