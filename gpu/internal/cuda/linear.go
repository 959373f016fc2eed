//go:build cuda

package cuda

import (
	"troupe/gpu/internal/cuda/experts"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/ops"
)

// TakesFP8 tells selfcheck whether products with m round their activations to fp8.
func (d *device) TakesFP8(m ops.Matrix) bool { return product.TakesFP8(d.gpu, m) }

// multiply queues p with the matrix m on our own kernel.
func (d *device) multiply(p product.Product, m ops.Matrix) {
	p.Weights = product.WeightsOf(d.gpu, m)
	p.Rounded = d.scratch.rounded
	p.Run(d.stream)
	d.multipliedSinceRoute = d.multipliedSinceRoute || p.X.Rows > 0
}

// Linear takes the faster of two routes that give the same bits.
func (d *device) Linear(dst, x ops.Tensor, m ops.Matrix) {
	if !product.PrefersLibrary(d.gpu, m, x.Rows) {
		d.multiply(product.Product{Out: dst, X: x}, m)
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
		d.multiply(product.Product{Out: dst, X: x, Gated: true, Activation: act}, m)
		return
	}
	d.Linear(scratch, x, m)
	d.Gate(dst, scratch.ColRange(0, dst.Cols), scratch.ColRange(dst.Cols, dst.Cols), act)
}

func (d *device) Route(e ops.Experts) {
	d.multipliedSinceRoute = false
	if mixture := d.mixture(e); mixture != nil {
		mixture.Route(d.stream)
	}
}

func (d *device) Experts(e ops.Experts) {
	if mixture := d.mixture(e); mixture != nil {
		mixture.Run(d.stream, d.multipliedSinceRoute)
	}
}

// mixture returns nil if there is nothing to queue.
func (d *device) mixture(e ops.Experts) *experts.Mixture {
	if e.In.Rows == 0 {
		return nil
	}
	// These fail unless the rows are aligned.
	d.rowsOf(e.In)
	d.rowsOf(e.Out)
	mixture, err := experts.New(d.gpu, e, product.WeightsOf(d.gpu, e.GateUp), product.WeightsOf(d.gpu, e.Down))
	d.stream.Fail(err)
	return mixture
}
