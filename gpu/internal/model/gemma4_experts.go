package model

import (
	"fmt"
	"math"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
)

// experts is the mixture that runs beside the dense MLP in Gemma 4 26B-A4B. The
// ranks split every expert as they do an MLP.
type experts struct {
	mixture                                   ops.Experts
	router                                    linear
	routerGain, inputGain, denseGain, outGain ops.Tensor
}

func (c *gemmaConfig) checkExperts(b builder) error {
	if !c.HasExperts {
		return nil
	}
	if err := within(limit{"num_experts", c.Experts, maxCount}, limit{"top_k_experts", c.ChosenExperts, c.Experts},
		limit{"moe_intermediate_size", c.ExpertWidth, maxWidth}); err != nil {
		return err
	}
	return b.divisible(c.ExpertWidth, "rows of each expert")
}

func (b builder) experts(c *gemmaConfig) *experts {
	if !c.HasExperts {
		return nil
	}
	gateUp, down := b.expertPieces(c)
	return &experts{
		mixture: ops.Experts{
			GateUp: b.matrix(ops.ForExperts, gateUp...),
			Down:   b.matrix(ops.ForExperts, down...),
			Scales: b.set.Vector(b.tensor("router.per_expert_scale", c.Experts), 1),
			Chosen: c.ChosenExperts, Activation: ops.Activation(c.Activation),
		},
		router:     b.exact().linear("router.proj", c.Experts, c.Hidden),
		routerGain: b.set.Vector(b.tensor("router.scale", c.Hidden), float32(1/math.Sqrt(float64(c.Hidden)))),
		inputGain:  b.gain("pre_feedforward_layernorm_2", c.Hidden),
		denseGain:  b.gain("post_feedforward_layernorm_1", c.Hidden),
		outGain:    b.gain("post_feedforward_layernorm_2", c.Hidden),
	}
}

// expertPieces returns this rank's part of each expert: its gate and its up, and its down.
func (b builder) expertPieces(c *gemmaConfig) (gateUp, down []weights.Piece) {
	mine := b.share(c.ExpertWidth, 1)
	for expert := range c.Experts {
		if list := b.expertList(); list != "" {
			b := b.in(fmt.Sprint(list, ".", expert))
			gateUp = append(gateUp,
				b.weight("gate_proj", c.ExpertWidth, c.Hidden).WithRows(mine),
				b.weight("up_proj", c.ExpertWidth, c.Hidden).WithRows(mine))
			down = append(down, b.weight("down_proj", c.Hidden, c.ExpertWidth).WithCols(mine))
			continue
		}
		stacked := b.tensor("experts.gate_up_proj", c.Experts, 2*c.ExpertWidth, c.Hidden)
		gateRow := 2*expert*c.ExpertWidth + mine.First
		gateUp = append(gateUp,
			stacked.WithRows(weights.Span{First: gateRow, Count: mine.Count}),
			stacked.WithRows(weights.Span{First: gateRow + c.ExpertWidth, Count: mine.Count}))
		stacked = b.tensor("experts.down_proj", c.Experts, c.Hidden, c.ExpertWidth)
		down = append(down, stacked.WithRows(weights.Span{First: expert * c.Hidden, Count: c.Hidden}).WithCols(mine))
	}
	return gateUp, down
}

// expertList returns the module that has a child for each expert, or "" if the experts
// are stacked in two tensors. Plain checkpoints stack them, and most quantized ones do not.
func (b builder) expertList() string {
	switch {
	case b.has("moe.experts.0."):
		return "moe.experts"
	case b.has("experts.0."), b.setup.DummyWeights && b.quantized:
		return "experts"
	}
	return ""
}

// fork asks for the inputs of the router and of the experts, which are norms of the residual stream x.
func (e *experts) fork(p *Pass, x ops.Tensor) ops.Fork {
	return ops.Fork{Outs: [2]ops.Tensor{p.like(x), p.like(x)}, Gains: [2]ops.Tensor{e.routerGain, e.inputGain}}
}

// applyBeside runs the experts and the dense MLP, and returns what joins their outputs.
func (e *experts) applyBeside(p *Pass, inputs ops.Fork, dense func()) ops.Join {
	routerInput, x := inputs.Outs[0], inputs.Outs[1]
	m := e.mixture
	m.In = x
	m.Out = p.like(x)
	defer p.Release(p.Mark())
	m.Logits = p.New(x.Rows, e.router.outputs(), ops.F32)
	m.Scratch = p.New(x.Rows*m.Chosen, 3*m.Down.Cols+2*x.Cols, ops.F32)
	e.router.apply(p, m.Logits, routerInput)
	p.Route(m)
	// A device fetches the dense weights while it routes, and the experts' as soon as those are done.
	dense()
	p.Experts(m)
	p.sum(m.Out)
	return ops.Join{YGain: e.denseGain, Z: m.Out, ZGain: e.outGain}
}
