package model

import (
	"math"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
)

// projection is some of the tower's linear modules that read one input, with
// their outputs side by side. They are one matrix, unless each clamps its input
// and output to bounds of its own, as in E2B and E4B.
type projection struct {
	width   int
	fused   linear
	clipped []clippedLinear
}

type clippedLinear struct {
	linear                         linear
	inLow, inHigh, outLow, outHigh float32
}

func (b builder) projection(clipped bool, use ops.Use, rows, cols int, modules ...string) projection {
	j := projection{width: rows * len(modules)}
	var pieces []weights.Piece
	for _, module := range modules {
		b := b.in(module)
		if !clipped {
			pieces = append(pieces, b.weight("linear", rows, cols))
			continue
		}
		const open = math.MaxFloat32
		j.clipped = append(j.clipped, clippedLinear{
			b.linear("linear", rows, cols),
			b.set.Scalar(b.tensor("input_min"), -open), b.set.Scalar(b.tensor("input_max"), open),
			b.set.Scalar(b.tensor("output_min"), -open), b.set.Scalar(b.tensor("output_max"), open),
		})
	}
	if !clipped {
		j.fused = b.fused(use, pieces...)
	}
	return j
}

// apply sets y to the modules' outputs for x.
func (j projection) apply(p *Pass, y, x ops.Tensor) {
	if j.clipped == nil {
		j.fused.apply(p, y, x)
		return
	}
	defer p.Release(p.Mark())
	clamped := p.like(x)
	for i, l := range j.clipped {
		part := y.ColRange(i*l.linear.outputs(), l.linear.outputs())
		p.Clamp(clamped, x, l.inLow, l.inHigh)
		l.linear.apply(p, part, clamped)
		p.Clamp(part, part, l.outLow, l.outHigh)
	}
}

// gate returns an MLP's inner activations, for the modules gate and up.
func (j projection) gate(p *Pass, x ops.Tensor, act ops.Activation) ops.Tensor {
	if j.clipped == nil {
		return j.fused.gate(p, x, act)
	}
	inner := p.Activations(x.Rows, j.width/2)
	defer p.Release(p.Mark())
	both := p.Activations(x.Rows, j.width)
	j.apply(p, both, x)
	p.Gate(inner, both.ColRange(0, inner.Cols), both.ColRange(inner.Cols, inner.Cols), act)
	return inner
}
