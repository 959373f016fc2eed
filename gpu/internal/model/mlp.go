package model

import "troupe/gpu/internal/ops"

// mlp is one rank's rows of a gated MLP.
type mlp struct {
	gateUp, down linear
	activation   ops.Activation
}

func (b builder) mlp(hidden, width int, act activation) mlp {
	mine := b.share(width, 1)
	return mlp{
		gateUp: b.fused(ops.ForGated,
			b.weight("gate_proj", width, hidden).WithRows(mine), b.weight("up_proj", width, hidden).WithRows(mine)),
		down:       b.fused(ops.ForLinear, b.weight("down_proj", hidden, width).WithCols(mine)),
		activation: ops.Activation(act),
	}
}

// apply sets y to the MLP's output for x.
func (m mlp) apply(p *Pass, y, x ops.Tensor) {
	defer p.Release(p.Mark())
	m.down.apply(p, y, m.gateUp.gate(p, x, m.activation))
	p.sum(y)
}
