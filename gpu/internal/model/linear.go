package model

import (
	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
)

// linear is some linear modules that read one input, with their outputs side by side.
// It is one matrix, unless the checkpoint has the modules in different formats. Then
// each module has its own.
type linear []ops.Matrix

// linear returns a module that every rank holds whole.
func (b builder) linear(module string, outputs, inputs int) linear {
	return b.fused(ops.ForLinear, b.weight(module, outputs, inputs))
}

// fused returns the layer that has the rows of pieces, one after another.
func (b builder) fused(use ops.Use, pieces ...weights.Piece) linear {
	return b.set.Linear(use, b.quantizable, pieces...)
}

func (l linear) inputs() int { return l[0].Cols }

func (l linear) outputs() (count int) {
	for _, matrix := range l {
		count += matrix.Rows
	}
	return count
}

// apply sets y to the outputs for x.
func (l linear) apply(p *Pass, y, x ops.Tensor) {
	first := 0
	for _, matrix := range l {
		p.Linear(y.ColRange(first, matrix.Rows), x, matrix)
		first += matrix.Rows
	}
}

// project returns the outputs for x.
func (l linear) project(p *Pass, x ops.Tensor) ops.Tensor {
	y := p.Activations(x.Rows, l.outputs())
	l.apply(p, y, x)
	return y
}

// gate returns an MLP's inner activations, for the modules gate and up. It takes the
// same scratch for one matrix as for two, since a keeper sizes the scratch before it
// knows the formats.
func (l linear) gate(p *Pass, x ops.Tensor, act ops.Activation) ops.Tensor {
	inner := p.Activations(x.Rows, l.outputs()/2)
	defer p.Release(p.Mark())
	both := p.Activations(x.Rows, l.outputs())
	if len(l) == 1 {
		p.GatedLinear(inner, x, l[0], act, both)
		return inner
	}
	l.apply(p, both, x)
	p.Gate(inner, both.ColRange(0, inner.Cols), both.ColRange(inner.Cols, inner.Cols), act)
	return inner
}
