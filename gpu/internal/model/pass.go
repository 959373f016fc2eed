package model

import "troupe/gpu/internal/ops"

// Pass is what one run through a model works with. A function that returns a
// tensor leaves it in the arena, and releases its other scratch.
type Pass struct {
	ops.Math
	*ops.Arena
	Compute ops.DType
	Ranks   int
	Batch   *ops.Batch
}

// Activations returns scratch in the compute format.
func (p *Pass) Activations(rows, cols int) ops.Tensor { return p.New(rows, cols, p.Compute) }

// like returns scratch of x's shape.
func (p *Pass) like(x ops.Tensor) ops.Tensor { return p.Activations(x.Rows, x.Cols) }

// normed returns x's norm.
func (p *Pass) normed(x, gain ops.Tensor, eps float32) ops.Tensor {
	y := p.like(x)
	p.Norm(y, x, gain, eps)
	return y
}

// sum adds up the ranks' parts of x.
func (p *Pass) sum(x ops.Tensor) {
	if p.Ranks > 1 {
		p.AllReduce(x)
	}
}
