//go:build cuda

package cuda

import (
	"troupe/gpu/internal/cuda/experts"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/ops"
)

// Linear takes the faster of two routes that give the same bits.
func (d *device) Linear(dst, x ops.Tensor, m ops.Matrix) {
	if !product.PrefersLibrary(d.gpu, m, x.Rows) {
		product.Product{Out: dst, X: x, Weights: product.WeightsOf(m)}.Run(d.stream)
		return
	}
	library, err := d.blas()
	if err != nil {
		d.stream.Fail(err)
		return
	}
	library.Linear(dst, x, product.WeightsOf(m))
}

func (d *device) GatedLinear(dst, x ops.Tensor, m ops.Matrix, act ops.Activation, scratch ops.Tensor) {
	if !product.PrefersLibrary(d.gpu, m, x.Rows) {
		product.Product{Out: dst, X: x, Weights: product.WeightsOf(m), Gated: true, Activation: act}.Run(d.stream)
		return
	}
	d.Linear(scratch, x, m)
	d.Gate(dst, scratch.ColRange(0, dst.Cols), scratch.ColRange(dst.Cols, dst.Cols), act)
}

func (d *device) Experts(e ops.Experts) {
	// These fail unless the rows are aligned.
	d.rowsOf(e.In)
	d.rowsOf(e.Out)
	experts.Run(d.stream, e, product.WeightsOf(e.GateUp), product.WeightsOf(e.Down))
}
