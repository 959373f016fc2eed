//go:build cuda

package cuda

import (
	"troupe/gpu/internal/cuda/experts"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/ops"
)

// TakesFP8 tells selfcheck whether products with m round their activations to fp8.
func (d *device) TakesFP8(m ops.Matrix) bool { return product.TakesFP8(d.gpu, m) }

func (d *device) product(dst, x ops.Tensor, m ops.Matrix) product.Product {
	return product.Product{Out: dst, X: x, Weights: product.WeightsOf(d.gpu, m), Rounded: d.scratch.rounded}
}

// Linear takes the faster of two routes that give the same bits.
func (d *device) Linear(dst, x ops.Tensor, m ops.Matrix) {
	if !product.PrefersLibrary(d.gpu, m, x.Rows) {
		d.product(dst, x, m).Run(d.stream)
		return
	}
	library, err := d.blas()
	if err != nil {
		d.stream.Fail(err)
		return
	}
	library.Linear(dst, x, product.WeightsOf(d.gpu, m))
}

func (d *device) GatedLinear(dst, x ops.Tensor, m ops.Matrix, act ops.Activation, scratch ops.Tensor) {
	if !product.PrefersLibrary(d.gpu, m, x.Rows) {
		p := d.product(dst, x, m)
		p.Gated = true
		p.Activation = act
		p.Run(d.stream)
		return
	}
	d.Linear(scratch, x, m)
	d.Gate(dst, scratch.ColRange(0, dst.Cols), scratch.ColRange(dst.Cols, dst.Cols), act)
}

func (d *device) Experts(e ops.Experts) {
	// These fail unless the rows are aligned.
	d.rowsOf(e.In)
	d.rowsOf(e.Out)
	experts.Run(d.stream, e, product.WeightsOf(d.gpu, e.GateUp), product.WeightsOf(d.gpu, e.Down))
}
